"""Find plans that run faster than PostgreSQL's own, and prove it by measurement."""
