bow:
  width: 128              # of the embeddings that the model trains

glove:
  path: null              # a Stanford vectors file; null fits GloVe to the training corpus
  width: 128              # when fitted; a file's vectors keep their own width
  window: 5               # tokens on each side that count as context
  iterations: 30          # AdaGrad passes over the co-occurrence counts
  refinement_epochs: 5    # of Word2Vec on the training corpus, starting from the GloVe vectors
