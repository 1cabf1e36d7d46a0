# The `tune` pipeline. Its advice, report and measurements go to the folder tune.out.

_table: &table
  type: plancast.runtime.stored.Stored
  # With no note of pandas's types, equal tables give equal bytes.
  dataset: {type: pandas.ParquetDataset, save_args: {index: false, compression: zstd, store_schema: false}}
  preview: rows

_json: &json
  type: plancast.runtime.stored.Stored
  dataset: {type: json.JSONDataset}
  preview: json

_tuned: &tuned {kedro-viz: {layer: tuning}}

tune/queries:
  <<: *table
  filepath: ${globals:data}/02_intermediate/tune/queries.parquet
  metadata: *tuned

tune/outcomes:
  type: plancast.runtime.stored.Stored
  filepath: ${globals:data}/07_model_output/tune/outcomes
  dataset:
    type: plancast.runtime.formats.Folder
    holds: plancast.tuning.outcomes.Tuned
  metadata: *tuned

tune/scores:
  <<: *json
  filepath: ${globals:data}/08_reporting/tune/scores.json
  metadata: *tuned

tune/run:
  type: plancast.runtime.mlflow_run.TrackedRun
  filepath: ${globals:data}/08_reporting/tune/run.json
  store: {path: mlflow.db}
  metadata: *tuned
