# The sequence model, for each task. See docs/reference/models.md.
# Change one with, for example, --params seq2seq.full_plan.beam_width=1
seq2seq:
  operator_impl: &shared
    layers: 2                 # LSTM layers, in the encoder and in the decoder
    units: 64                 # their width
    attention_units: 32
    words_only: true          # the encoder skips the input's punctuation
    bidirectional: true       # the encoder reads both ways, with half the units each
    residual: true            # a layer after the first adds to its input
    link_repeats: true        # the encoder connects the places where one name occurs
    align_operators: true     # output step n is shown input operator n
    copying: false            # the decoder may copy input tokens, unseen ones too
    phrases: 0                # merges of frequent boilerplate into single output steps
    dropout: 0.1
    name_dropout: 0.5         # a token of n training inputs is hidden with chance this / (this + n)
    repeat_weighting: 0.5     # an example that occurs n times weighs n ** this
    complexity_weighting: 1.0 # and is multiplied by its number of operators ** this
    batch_size: 32
    learning_rate: 0.01       # the peak: it warms up, then falls along a cosine
    averaging: 0.05           # the kept weights are a running mean over this share of the steps
    max_epochs: 25
    token_budget: 3000000     # fewer epochs where they would read more tokens than this
    patience: 5               # epochs without a better `monitor` before training stops
    earliest_stop: 0.7        # but not before this share of the epochs, while the rate is high
    monitor: val_accuracy     # or val_loss
    constrained: true         # decode only well-formed outputs
    beam_width: 1             # 1 is greedy decoding
  operator_order: &copying
    <<: *shared
    units: 96
    align_operators: false
    copying: true
    name_dropout: 0.25
    learning_rate: 0.006
    beam_width: 4
  full_plan:
    <<: *copying
    words_only: false
    phrases: 40
  raw_plan:
    <<: *copying
    words_only: false
    name_dropout: 0.5
    complexity_weighting: 0.0
    phrases: 200
    token_budget: 8000000
