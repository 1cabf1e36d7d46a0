"""Rules that turn a query tree into another with the same result."""
