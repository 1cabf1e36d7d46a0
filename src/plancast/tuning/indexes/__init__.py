"""Indexes and statistics for a whole workload: proposed, estimated or measured, and chosen."""
