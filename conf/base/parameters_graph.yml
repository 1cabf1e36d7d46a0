# The graph model, which ranks the plans that the search proposes. See docs/reference/models.md.
graph:
  width: 32
  layers: 2 # tree convolutions: how far below a node its vector can see
  dropout: 0.1
  batch_size: 64
  learning_rate: 0.003
  max_epochs: 20
  patience: 5
