"""Encoded queries and plans to numbers."""
