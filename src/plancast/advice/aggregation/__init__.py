"""Aggregate before joining, so that a join meets each key once and not each row."""
