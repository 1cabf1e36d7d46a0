"""SQLite databases and queries, carried over to PostgreSQL."""
