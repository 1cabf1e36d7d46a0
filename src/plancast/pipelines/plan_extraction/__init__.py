"""PostgreSQL's plan for each query."""
