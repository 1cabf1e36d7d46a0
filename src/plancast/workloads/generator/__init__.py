"""A seeded generator of SELECT statements for any catalog."""
