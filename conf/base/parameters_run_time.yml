# The `run_time` experiment. See docs/reference/models.md.
measure:
  budget: 2m             # to time the workload's queries, and then generated ones
  generated: 5000        # at most; `plancast train --measure` reads this too

# Its model, which `plancast train --measure` trains too.
tree_conv:
  members: 5             # pairs of network and booster, averaged; each holds out a fold of the templates
  width: 32
  rounds: 2              # tree convolutions
  steps: 4000            # at most; few timings get fewer
  batch_size: 48
  learning_rate: 0.006
  weight_decay: 0.1
  noise: 0.1             # added to the inputs, in their standard deviations
  trees: 100             # in each booster
