from kedro.pipeline import Node, Pipeline

from plancast.pipelines.names import TASKS
from plancast.pipelines.vectorization.nodes import vectorize_bow, vectorize_glove


def create_pipeline() -> Pipeline:
    return Pipeline(node for task in TASKS for node in _vectorizers(task))


def _vectorizers(task: str) -> list[Node]:
    return [
        Node(
            vectorize_bow,
            [f"{task}/training", "params:bow"],
            f"{task}/bow/vectorizer",
            name=f"vectorize_{task}_bow",
        ),
        Node(
            vectorize_glove,
            [f"params:name.{task}", f"{task}/training", "params:glove", "params:seed"],
            f"{task}/glove/vectorizer",
            name=f"vectorize_{task}_glove",
        ),
    ]
