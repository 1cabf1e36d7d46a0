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

"{task}/{vectorizer}/vectorizer":
  type: plancast.runtime.stored.Stored
  filepath: ${globals:data}/05_model_input/{task}/{vectorizer}/vectorizer
  dataset:
    type: plancast.runtime.formats.Folder
    holds: plancast.vectorizers.vectorizer.Vectorizer
  metadata: *vectorized

"{task}/{vectorizer}/model":
  type: plancast.runtime.stored.Stored
  filepath: ${globals:data}/06_models/{task}/{vectorizer}/model
  dataset:
    type: plancast.runtime.formats.Folder
    holds: plancast.models.seq2seq.model.Seq2SeqModel
  metadata: *modeled

# One graph model serves all of its tasks.
graph_model:
  type: plancast.runtime.stored.Stored
  filepath: ${globals:data}/06_models/graph_model
  dataset:
    type: plancast.runtime.formats.Folder
    holds: plancast.models.graph.model.GraphModel
  metadata: *modeled

graph_answers:
  <<: *table
  filepath: ${globals:data}/07_model_output/graph_answers.parquet
  metadata: *modeled

"{task}/baselines":
  <<: *table
  filepath: ${globals:data}/07_model_output/{task}/baselines.parquet
  metadata: *modeled

"{task}/enriched_baselines":
  <<: *table
  filepath: ${globals:data}/07_model_output/{task}/enriched_baselines.parquet
  metadata: *modeled

"{task}/{vectorizer}/predictions":
  <<: *table
  filepath: ${globals:data}/07_model_output/{task}/{vectorizer}/predictions.parquet
  metadata: *modeled

"{task}/{vectorizer}/attention":
  <<: *json
  filepath: ${globals:data}/07_model_output/{task}/{vectorizer}/attention.json
  metadata: *modeled

workload_summary:
  <<: *json
  filepath: ${globals:data}/08_reporting/workload_summary.json
  metadata: *reported

operator_counts_plot:
  <<: *plot
  filepath: ${globals:data}/08_reporting/operator_counts.png
  metadata: *reported

"{task}/{vectorizer}/results":
  <<: *table
  filepath: ${globals:data}/08_reporting/{task}/{vectorizer}/results.parquet
  metadata: *reported

"{task}/{vectorizer}/scores":
  <<: *json
  filepath: ${globals:data}/08_reporting/{task}/{vectorizer}/scores.json
  metadata: *reported

"{task}/{vectorizer}/{plot}_plot":
  <<: *plot
  filepath: ${globals:data}/08_reporting/{task}/{vectorizer}/{plot}.png
  metadata: *reported

# MLFLOW_TRACKING_URI overrides the store.
"{task}/{vectorizer}/run":
  type: plancast.runtime.mlflow_run.TrackedRun
  filepath: ${globals:data}/08_reporting/{task}/{vectorizer}/run.json
  store: {path: mlflow.db}
  metadata: *reported
