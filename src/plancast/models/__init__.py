"""The networks and their baselines."""
