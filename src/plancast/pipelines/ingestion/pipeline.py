from kedro.pipeline import Node, Pipeline

from plancast.pipelines.ingestion.nodes import gather_queries, read_files, read_statistics


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                read_files,
                "params:workload",
                ["tables", "given_queries", "dropped_statements"],
                name="read_files",
            ),
            Node(
                read_statistics,
                ["tables", "servers", "params:workload.name"],
                "statistics",
                name="read_statistics",
            ),
            Node(
                gather_queries,
                ["given_queries", "statistics", "servers", "params:workload", "params:generator"],
                "queries",
                name="gather_queries",
            ),
        ]
    )
