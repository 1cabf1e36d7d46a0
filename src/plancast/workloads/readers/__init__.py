"""Readers of SQL files, server logs and exports of pg_stat_statements."""
