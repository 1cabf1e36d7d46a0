# The `run_time` experiment. See docs/reference/models.md.
measure:
  budget: 2m             # to time the workload's queries, and then generated ones

# Its network, which `plancast train --measure` trains too. Any of these may be changed:
# members, width, rounds, steps, batch_size, learning_rate, weight_decay, noise.
tree_conv: {}
