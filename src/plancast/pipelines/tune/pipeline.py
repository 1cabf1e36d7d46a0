from kedro.pipeline import Node, Pipeline

from plancast.pipelines.tune.nodes import choose_queries, export_advice, learn, measure


def create_pipeline() -> Pipeline:
    server = ["statistics", "tables", "servers", "params:workload.name"]
    learning = ["params:tune", "params:tree_conv", "params:seed"]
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
                learn,
                ["tune/outcomes", "tune/scores", "statistics", *learning],
                "tune/run",
                name="learn",
            ),
        ]
    )
