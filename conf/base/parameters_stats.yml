# The network that learns the planner from statistics. See docs/reference/models.md.
stats:
  width: 96
  batch_size: 64        # queries
  learning_rate: 0.01   # at the start: it falls in a straight line
  epochs: 8
  estimate_weight: 3.0  # of the auxiliary loss on PostgreSQL's costs and rows
  sparsity: 0.001       # the L1 penalty on the weights that read the inputs
  max_tables: 6         # wider queries are slow to train on, and are only predicted
  trees: 60             # boosting rounds of the `trees` baseline
