# Change any parameter for one run with, for example, --params split.by=random
# or for good in conf/local/parameters.yml.

seed: 0                  # of the embeddings and the models
repeats: 1               # trains each model this many times, with the seeds from `seed` on
models: null             # those that run if no tag names any, such as [glove, bow]; null is all

workload:
  name: lahman           # set by the environment: --env cosql, --env source
  path: null             # queries to read: a path, a list, or -; null generates them (see `generator`)
  encoding: null         # of those files, if it is not UTF-8
  seed: 0                # of those generated queries

explain:
  timeout_seconds: 10    # to plan one query; a slower one is rejected

dask:
  address: null          # of the scheduler, as in tcp://HOST:8786; see docs/reference/configuration.md

split:
  by: unseen_input       # or random (the thesis's), or unseen_database
  seed: 0
  flat_only: false       # true leaves out the queries that have a subquery or a set operation

encoding:
  # Whether operator_impl and operator_order also get aggregates, DISTINCT, sorts, limits and set
  # operations, beside the thesis's joins and scans. The plan tasks always do.
  all_operators: false

# Generated queries that are added to the training split. The settings are those of `generator`.
# One that has the joins and scans of a validation or test query is left out.
enrichment:
  seed: 1
  seq2seq:               # for the bow and glove runs
    count: 0
    min_tables: 1
    max_tables: 8
    size_decay: 0.7
    advanced_share: 0.2
    join_on_share: 0.5
  stats:                 # for the stats model, which learns wide joins from narrow ones
    count: 12000
    min_tables: 2
    max_tables: 5
    size_decay: 0.7
    advanced_share: 0.2
    join_on_share: 0.5
  graph:                 # for the graph model
    count: 1000
    min_tables: 1
    max_tables: 8
    size_decay: 0.7
    advanced_share: 0.2
    join_on_share: 0.5
