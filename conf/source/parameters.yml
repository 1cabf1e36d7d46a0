# Your own database, which is only ever read. Its DSN is `source` in conf/local/credentials.yml,
# or else what libpq's variables name. Give queries with --params workload.path=PATH
workload:
  name: source

# Wide joins are where a predicted plan saves time, so the model must meet them.
generator: &wide
  count: 500             # when no queries are given
  max_tables: 20
  size_decay: 0.9

enrichment:
  graph:
    <<: *wide
    count: 800           # The network ranks and judges no better with twice as many.

tune:
  budget: 10m
