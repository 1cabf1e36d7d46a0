"""How many queries of a benchmark suite encode, align and get a prediction.

Each folder has schema.sql and queries/*.sql. Rows are optional.
"""

from databases import load_database

from plancast.evaluation.examples import encode_examples
from plancast.planner.planner import Planner
from plancast.postgres.cluster import private_cluster
from plancast.postgres.explain import explain_queries
from plancast.postgres.statistics import read_catalog
from plancast.sql.errors import QueryError
from plancast.vectorizers.graph import vectorize_all
from plancast.workloads.readers.workload import read_workload


def measure(setup):
    with private_cluster() as server:
        for folder in map(setup.data, ("job", "tpch", "tpcds")):
            dsn = load_database(server, folder)
            catalog = read_catalog(dsn, None)
            queries, _ = read_workload(folder / "queries", folder.name)
            plans, _ = explain_queries(dsn, catalog, queries, timeout_seconds=60)
            examples, _ = encode_examples(plans, catalog, "operator_impl", all_operators=True)
            results = vectorize_all(Planner(catalog), ((sql, catalog) for sql in plans["sql"]))
            predicted = sum(not isinstance(result, QueryError) for result in results)
            print(
                f"{folder.name} on PostgreSQL {catalog.server_version // 10_000}: {len(queries)} "
                f"read, {len(plans)} planned, {len(examples)} aligned, {predicted} predicted"
            )
