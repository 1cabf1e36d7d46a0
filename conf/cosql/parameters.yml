# CoSQL, from https://yale-lily.github.io/cosql
workload:
  name: cosql
  path: null   # the official zip or its folder; null looks for either in data/01_raw
