from kedro.pipeline import Node, Pipeline

from plancast.pipelines.names import TASKS, runs_of
from plancast.pipelines.vectorization.nodes import vectorize


def create_pipeline() -> Pipeline:
    return Pipeline(
        Node(
            vectorize,
            run.name_inputs
            | {"training": run.training, "settings": f"params:{run.name}"}
            | {"seed": "params:seed", "repeats": "params:repeats"},
            run / "vectorizer",
            name=f"vectorize_{run.task}_{run.name}",
        )
        for run in runs_of(*TASKS)
        if run.model_class.vectorize
    )
