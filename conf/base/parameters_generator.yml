# The queries of the Lahman demo.
generator:
  count: 3000
  # Tables in a statement, with those of its subqueries: 1 to 20.
  min_tables: 1
  max_tables: 8
  # How frequent a size is beside the next smaller one. 1 makes all sizes alike.
  size_decay: 0.7
  # Queries with a subquery, CTE, set operation, outer join, window or the like.
  advanced_share: 0.2
  # Queries that spell their joins as JOIN ... ON. The others list their tables with commas.
  join_on_share: 0.5
