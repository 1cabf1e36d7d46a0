# The `tune` pipeline and `plancast tune`. See docs/reference/tune.md.
tune:
  budget: 1m             # for the search and the proofs together; 10m under --env source
  out: data/09_advice    # advice, report and measurements; a local folder
  model: null            # a folder from `plancast train`, to propose plans and to learn run times
  max_work_mem: null     # such as 64MB; null never goes above the server's work_mem
  max_queries: 500       # the costliest are tuned, and the rest left alone
  patience: 300          # plans in a row with no gain, after which a query's search ends
  forecast: true         # choose each run by what it should save; false takes turns in a fixed order
  practice_share: 0.2    # of the budget, with a model: yours and generated queries are run to teach it
  ties: same             # or any: advice may return other rows among those that tie
  sandbox: false         # true declares the server disposable: indexes are built, measured and rolled back
  max_indexes: 10        # that are recommended; 0 looks for none
  max_index_size: null   # of all of them together, such as 2GB
  proof:
    timeout: 60s         # for any one statement
    min_speedup: 1.15    # a clear gain is this ratio,
    min_saving_ms: 1.0   # and this much for each run, which is about what Advisor may add
    float_tolerance: 1.0e-9  # relative
  demo:                  # generated queries to tune beside the demo's dozen; see `generator`
    count: 0
    min_tables: 4
    max_tables: 9
    size_decay: 1.0
    advanced_share: 0.1
    join_on_share: 0.5
