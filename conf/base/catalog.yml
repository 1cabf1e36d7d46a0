# `Stored` wraps a dataset: each version is saved whole or not at all, and records what made it.
# A name that no entry matches is refused.

_table: &table
  type: plancast.runtime.stored.Stored
  # With no note of pandas's types, equal tables give equal bytes.
  dataset: {type: pandas.ParquetDataset, save_args: {index: false, compression: zstd, store_schema: false}}
  preview: rows

_json: &json
  type: plancast.runtime.stored.Stored
  dataset: {type: json.JSONDataset}
  preview: json

_ingested: &ingested {kedro-viz: {layer: ingestion}}
_planned: &planned {kedro-viz: {layer: plan_extraction}}
_encoded: &encoded {kedro-viz: {layer: encoding}}

# How a node is told its task or its model: `params:name.bow` is the text "bow".
"params:name.{name}":
  type: MemoryDataset
  data: "{name}"

# The DSNs come from conf/local/credentials.yml, and are never stored.
servers:
  type: plancast.runtime.servers.ServerCredentials
  scratch: {credentials: scratch}
  source: {credentials: source}

tables:
  type: plancast.runtime.stored.Stored
  filepath: ${globals:data}/02_intermediate/tables
  dataset:
    type: plancast.runtime.formats.Folder
    holds: plancast.workloads.tables.Tables
  preview: tables
  metadata: *ingested

given_queries:
  <<: *table
  filepath: ${globals:data}/02_intermediate/given_queries.parquet
  metadata: *ingested

dropped_statements:
  <<: *json
  filepath: ${globals:data}/02_intermediate/dropped_statements.json
  metadata: *ingested

statistics:
  type: plancast.runtime.stored.Stored
  filepath: ${globals:data}/02_intermediate/statistics.json
  dataset:
    type: plancast.runtime.formats.Struct
    holds: plancast.sql.catalog.Catalog
  preview: tables
  metadata: *ingested

queries:
  <<: *table
  filepath: ${globals:data}/02_intermediate/queries.parquet
  metadata: *ingested

plans:
  <<: *table
  filepath: ${globals:data}/03_primary/plans.parquet
  metadata: *planned

rejects:
  <<: *table
  filepath: ${globals:data}/03_primary/rejects.parquet
  metadata: *planned

splits:
  <<: *table
  filepath: ${globals:data}/04_feature/splits.parquet
  metadata: *encoded

"{task}/examples":
  <<: *table
  filepath: ${globals:data}/04_feature/{task}/examples.parquet
  metadata: *encoded

"{task}/unencoded":
  <<: *table
  filepath: ${globals:data}/04_feature/{task}/unencoded.parquet
  metadata: *encoded

"{task}/training":
  <<: *table
  filepath: ${globals:data}/04_feature/{task}/training.parquet
  metadata: *encoded

# The plans that a group of models trains and validates on, generated ones among them.
"{group}_training":
  <<: *table
  filepath: ${globals:data}/04_feature/{group}_training.parquet
  metadata: *encoded

# The generated plans alone, as release 0.1.0 stored them. No node writes them now.
"plans_for_{group}":
  <<: *table
  filepath: ${globals:data}/04_feature/plans_for_{group}.parquet
