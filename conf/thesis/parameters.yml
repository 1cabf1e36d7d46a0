# The thesis as it was written. See docs/researcher.md for what the thesis leaves open.
workload:
  name: cosql
  path: null   # the official zip or its folder; null looks for either in data/01_raw

models: [glove, bow]

split:
  by: random
  flat_only: true

seq2seq:
  operator_impl: &plain
    # A one-way LSTM with concat attention, and none of plancast's additions.
    words_only: false
    bidirectional: false
    residual: false
    link_repeats: false
    align_operators: false
    copying: false
    phrases: 0
    # Every example counts once, and no weight is averaged.
    dropout: 0
    name_dropout: 0
    repeat_weighting: 1
    complexity_weighting: 0
    averaging: 0
    # Early stopping ends the training. With no averaging, a higher rate would stop it by chance.
    learning_rate: 0.003
    max_epochs: 100
    patience: 5
    earliest_stop: 0
    monitor: val_loss
    # Greedy decoding, of any token.
    constrained: false
    beam_width: 1
  operator_order: *plain
  full_plan: *plain
  raw_plan: *plain
