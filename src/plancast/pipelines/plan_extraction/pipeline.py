from kedro.pipeline import Node, Pipeline

from plancast.pipelines.plan_extraction.nodes import extract_plans

# What a node needs in order to EXPLAIN, beside its queries.
SERVER_INPUTS = (
    *("statistics", "tables", "servers"),
    *("params:workload.name", "params:explain.timeout_seconds"),
)


def create_pipeline() -> Pipeline:
    inputs = ["queries", *SERVER_INPUTS]
    return Pipeline([Node(extract_plans, inputs, ["plans", "rejects"], name="extract_plans")])
