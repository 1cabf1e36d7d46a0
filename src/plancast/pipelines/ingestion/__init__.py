"""Tables, their statistics and the workload's queries."""
