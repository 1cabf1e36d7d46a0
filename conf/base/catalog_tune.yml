# The `tune` pipeline. Its advice, report and measurements go to the folder tune.out.

_tuned: &tuned {kedro-viz: {layer: tuning}}

tune/queries:
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/02_intermediate/tune/queries.parquet
  metadata: *tuned

tune/outcomes:
  type: plancast.datasets.formats.Folder
  filepath: ${globals:data}/07_model_output/tune/outcomes
  holds: plancast.tuning.outcomes.Tuned
  metadata: *tuned

# A run that fails after measuring goes on from here. After one that ends, the next measures more.
tune/earlier_outcomes:
  type: plancast.datasets.stored.Earlier
  of: [tune/outcomes]
  until: tune/run

tune/scores:
  type: plancast.datasets.formats.Summary
  filepath: ${globals:data}/08_reporting/tune/scores.json
  metadata: *tuned

tune/run:
  type: plancast.datasets.tracking.TrackedRun
  filepath: ${globals:data}/08_reporting/tune/run.json
  store: {path: mlflow.db}
  metadata: *tuned
