"""plancast learns PostgreSQL's query plans."""
