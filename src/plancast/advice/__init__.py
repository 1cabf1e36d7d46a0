"""A plan to the SQL, settings and hints that make PostgreSQL follow it."""
