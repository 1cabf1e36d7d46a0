from kedro.pipeline import Node, Pipeline

from plancast.pipelines.tune.nodes import choose_queries, export_advice, fine_tune, measure


def create_pipeline() -> Pipeline:
    server = ["statistics", "tables", "servers", "params:workload.name"]
    return Pipeline(
        [
            Node(
                choose_queries,
                ["given_queries", "statistics", "servers", "params:workload", "params:tune.demo"],
                "tune/queries",
                name="choose_queries",
            ),
            Node(
                measure,
                ["tune/queries", *server, "params:tune", "params:seed"],
                "tune/outcomes",
                name="measure",
            ),
            Node(
                export_advice,
                ["tune/outcomes", "statistics", "params:tune"],
                "tune/scores",
                name="export_advice",
            ),
            Node(
                fine_tune,
                ["tune/outcomes", "tune/scores", "statistics", "params:tune", "params:seed"],
                "tune/run",
                name="fine_tune",
            ),
        ]
    )
