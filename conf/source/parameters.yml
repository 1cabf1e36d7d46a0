# Your own database, which is only ever read. Its DSN is `source` in conf/local/credentials.yml,
# or else what libpq's variables name. Give queries with --params workload.path=PATH
workload:
  name: source
