# Every stored dataset is versioned, is saved whole or not at all, and records what made it.
# A name that no entry matches is refused.

_ingested: &ingested {kedro-viz: {layer: ingestion}}
_planned: &planned {kedro-viz: {layer: plan_extraction}}
_encoded: &encoded {kedro-viz: {layer: encoding}}
_vectorized: &vectorized {kedro-viz: {layer: vectorization}}
_modeled: &modeled {kedro-viz: {layer: modeling}}
_reported: &reported {kedro-viz: {layer: reporting}}

# The DSNs come from conf/local/credentials.yml, and are never stored.
servers:
  type: plancast.datasets.servers.ServerCredentials
  scratch: {credentials: scratch}
  source: {credentials: source}

tables:
  type: plancast.datasets.formats.TableRows
  filepath: ${globals:data}/02_intermediate/tables
  metadata: *ingested

given_queries:
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/02_intermediate/given_queries.parquet
  metadata: *ingested

dropped_statements:
  type: plancast.datasets.formats.Summary
  filepath: ${globals:data}/02_intermediate/dropped_statements.json
  metadata: *ingested

statistics:
  type: plancast.datasets.formats.Snapshot
  filepath: ${globals:data}/02_intermediate/statistics.json
  metadata: *ingested

queries:
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/02_intermediate/queries.parquet
  metadata: *ingested

plans:
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/03_primary/plans.parquet
  metadata: *planned

rejects:
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/03_primary/rejects.parquet
  metadata: *planned

earlier_plans:
  type: plancast.datasets.stored.Earlier
  of: [plans, rejects]

splits:
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/04_feature/splits.parquet
  metadata: *encoded

# The plans of the queries that were generated for training.
"plans_for_{model}":
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/04_feature/plans_for_{model}.parquet
  metadata: *encoded

"earlier_plans_for_{model}":
  type: plancast.datasets.stored.Earlier
  of: ["plans_for_{model}"]

"{task}/examples":
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/04_feature/{task}/examples.parquet
  metadata: *encoded

"{task}/unencoded":
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/04_feature/{task}/unencoded.parquet
  metadata: *encoded

"{task}/training":
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/04_feature/{task}/training.parquet
  metadata: *encoded

graph_training:
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/04_feature/graph_training.parquet
  metadata: *encoded

"{task}/{vectorizer}/vectorizer":
  type: plancast.datasets.formats.Folder
  filepath: ${globals:data}/05_model_input/{task}/{vectorizer}/vectorizer
  holds: plancast.vectorizers.vectorizer.Vectorizer
  metadata: *vectorized

"{task}/{vectorizer}/model":
  type: plancast.datasets.formats.Folder
  filepath: ${globals:data}/06_models/{task}/{vectorizer}/model
  holds: plancast.models.seq2seq.model.Seq2SeqModel
  metadata: *modeled

"{task}/{vectorizer}/earlier_model":
  type: plancast.datasets.stored.Earlier
  of: ["{task}/{vectorizer}/model"]

# One graph model serves all of its tasks.
graph_model:
  type: plancast.datasets.formats.Folder
  filepath: ${globals:data}/06_models/graph_model
  holds: plancast.models.graph.model.GraphModel
  metadata: *modeled

earlier_graph_model:
  type: plancast.datasets.stored.Earlier
  of: [graph_model]

graph_answers:
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/07_model_output/graph_answers.parquet
  metadata: *modeled

"{task}/baselines":
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/07_model_output/{task}/baselines.parquet
  metadata: *modeled

"{task}/enriched_baselines":
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/07_model_output/{task}/enriched_baselines.parquet
  metadata: *modeled

"{task}/{vectorizer}/predictions":
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/07_model_output/{task}/{vectorizer}/predictions.parquet
  metadata: *modeled

"{task}/{vectorizer}/attention":
  type: plancast.datasets.formats.Summary
  filepath: ${globals:data}/07_model_output/{task}/{vectorizer}/attention.json
  metadata: *modeled

workload_summary:
  type: plancast.datasets.formats.Summary
  filepath: ${globals:data}/08_reporting/workload_summary.json
  metadata: *reported

operator_counts_plot:
  type: plancast.datasets.formats.Picture
  filepath: ${globals:data}/08_reporting/operator_counts.png
  metadata: *reported

"{task}/{vectorizer}/results":
  type: plancast.datasets.formats.Frame
  filepath: ${globals:data}/08_reporting/{task}/{vectorizer}/results.parquet
  metadata: *reported

"{task}/{vectorizer}/scores":
  type: plancast.datasets.formats.Summary
  filepath: ${globals:data}/08_reporting/{task}/{vectorizer}/scores.json
  metadata: *reported

"{task}/{vectorizer}/{plot}_plot":
  type: plancast.datasets.formats.Picture
  filepath: ${globals:data}/08_reporting/{task}/{vectorizer}/{plot}.png
  metadata: *reported

# MLFLOW_TRACKING_URI overrides the store.
"{task}/{vectorizer}/run":
  type: plancast.datasets.tracking.TrackedRun
  filepath: ${globals:data}/08_reporting/{task}/{vectorizer}/run.json
  store: {path: mlflow.db}
  metadata: *reported
