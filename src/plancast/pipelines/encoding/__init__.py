"""The splits, generated training queries, and each task's examples."""
