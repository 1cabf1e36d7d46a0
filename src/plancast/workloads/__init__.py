"""Where tables and queries come from."""
