"""SQL text to a query graph: relations, joins, filters and blocks."""
