# The vectorization, modeling and reporting stages. See catalog.yml.

_table: &table
  type: plancast.runtime.stored.Stored
  # With no note of pandas's types, equal tables give equal bytes.
  dataset: {type: pandas.ParquetDataset, save_args: {index: false, compression: zstd, store_schema: false}}
  preview: rows

_json: &json
  type: plancast.runtime.stored.Stored
  dataset: {type: json.JSONDataset}
  preview: json

_plot: &plot
  type: plancast.runtime.stored.Stored
  dataset: {type: matplotlib.MatplotlibDataset, save_args: {format: png, dpi: 120}}
  load_bytes: true  # A Figure cannot be read back.
  preview: image

_vectorized: &vectorized {kedro-viz: {layer: vectorization}}
_modeled: &modeled {kedro-viz: {layer: modeling}}
_reported: &reported {kedro-viz: {layer: reporting}}

run_time/timings:
  <<: *table
  filepath: ${globals:data}/03_primary/run_time/timings.parquet
  metadata: {kedro-viz: {layer: plan_extraction}}

"{task}/{model}/vectorizer":
  type: plancast.runtime.stored.Stored
  filepath: ${globals:data}/05_model_input/{task}/{model}/vectorizer
  dataset:
    type: plancast.runtime.formats.RepeatsFolder
    holds: plancast.vectorizers.vectorizer.Vectorizer
  metadata: *vectorized

"{task}/{model}/model":
  type: plancast.runtime.stored.Stored
  filepath: ${globals:data}/06_models/{task}/{model}/model
  dataset:
    type: plancast.runtime.formats.RepeatsFolder
    holds: "{model}"
  metadata: *modeled

# A model that serves all of its tasks, such as `graph`.
"{model}_model":
  type: plancast.runtime.stored.Stored
  filepath: ${globals:data}/06_models/{model}_model
  dataset:
    type: plancast.runtime.formats.RepeatsFolder
    holds: "{model}"
  metadata: *modeled

"{task}/baselines":
  <<: *table
  filepath: ${globals:data}/07_model_output/{task}/baselines.parquet
  metadata: *modeled

"{task}/{model}/predictions":
  <<: *table
  filepath: ${globals:data}/07_model_output/{task}/{model}/predictions.parquet
  metadata: *modeled

"{task}/{model}/attention":
  <<: *json
  filepath: ${globals:data}/07_model_output/{task}/{model}/attention.json
  metadata: *modeled

workload_summary:
  <<: *json
  filepath: ${globals:data}/08_reporting/workload_summary.json
  metadata: *reported

operator_counts_plot:
  <<: *plot
  filepath: ${globals:data}/08_reporting/operator_counts.png
  metadata: *reported

"{task}/{model}/results":
  <<: *table
  filepath: ${globals:data}/08_reporting/{task}/{model}/results.parquet
  metadata: *reported

"{task}/{model}/scores":
  <<: *json
  filepath: ${globals:data}/08_reporting/{task}/{model}/scores.json
  metadata: *reported

"{task}/{model}/{plot}_plot":
  <<: *plot
  filepath: ${globals:data}/08_reporting/{task}/{model}/{plot}.png
  metadata: *reported

# A task's models side by side. These are drawn as a run ends, from the models that it had.
"{task}/{plot}_plot":
  <<: *plot
  filepath: ${globals:data}/08_reporting/{task}/{plot}.png
  metadata: *reported

# MLFLOW_TRACKING_URI overrides the store.
"{task}/{model}/run":
  type: plancast.runtime.mlflow_run.TrackedRun
  filepath: ${globals:data}/08_reporting/{task}/{model}/run.json
  store: {path: mlflow.db}
  metadata: *reported

# Only release 0.1 wrote these two.
graph_answers:
  <<: *table
  filepath: ${globals:data}/07_model_output/graph_answers.parquet
  metadata: *modeled

"{task}/enriched_baselines":
  <<: *table
  filepath: ${globals:data}/07_model_output/{task}/enriched_baselines.parquet
  metadata: *modeled
