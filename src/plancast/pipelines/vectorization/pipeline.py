from kedro.pipeline import Node, Pipeline

from plancast.pipelines.names import TASKS
from plancast.pipelines.vectorization.nodes import vectorize_bow, vectorize_glove
from plancast.pipelines.wiring import given, named


def create_pipeline() -> Pipeline:
    return Pipeline(node for task in TASKS for node in _vectorizers(task))


def _vectorizers(task: str) -> list[Node]:
    return [
        Node(
            vectorize_bow,
            [f"{task}/training", "params:bow"],
            f"{task}/bow/vectorizer",
            name=named("vectorize", f"{task}/bow"),
        ),
        Node(
            given(vectorize_glove, task),
            [f"{task}/training", "params:glove", "params:seed"],
            f"{task}/glove/vectorizer",
            name=named("vectorize", f"{task}/glove"),
        ),
    ]
