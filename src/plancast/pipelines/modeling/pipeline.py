from collections.abc import Iterator

from kedro.pipeline import Node, Pipeline

from plancast.pipelines.modeling import nodes
from plancast.pipelines.names import GRAPH_TASKS, SEQUENCE_VECTORIZERS, TASKS


def create_pipeline() -> Pipeline:
    return Pipeline([*_graph_nodes(), *(node for task in TASKS for node in _task_nodes(task))])


def _graph_nodes() -> Iterator[Node]:
    yield Node(
        nodes.train_graph,
        ["graph_training", "statistics", "params:graph", "params:seed"],
        "graph_model",
        name="train_graph",
    )
    yield Node(
        nodes.search_held_out,
        ["graph_model", "splits", "statistics", "params:encoding.all_operators"],
        "graph_answers",
        name="search_held_out",
    )
    for task in GRAPH_TASKS:
        yield Node(
            nodes.predict_with_graph,
            [f"params:name.{task}", "graph_answers", f"{task}/examples"],
            f"{task}/graph/predictions",
            name=f"predict_{task}_graph",
        )


def _task_nodes(task: str) -> Iterator[Node]:
    name, examples, training = f"params:name.{task}", f"{task}/examples", f"{task}/training"
    yield Node(
        nodes.predict_with_baselines,
        [name, examples],
        f"{task}/baselines",
        name=f"fit_baselines_{task}",
    )
    yield Node(
        nodes.predict_with_enriched_baselines,
        [name, examples, training],
        f"{task}/enriched_baselines",
        name=f"fit_enriched_baselines_{task}",
    )
    for vectorizer in SEQUENCE_VECTORIZERS:
        run, names = f"{task}/{vectorizer}", [name, f"params:name.{vectorizer}"]
        settings = [f"params:seq2seq.{task}", "params:seed"]
        yield Node(
            nodes.train_sequence_model,
            [*names, training, examples, f"{run}/vectorizer", *settings],
            f"{run}/model",
            name=f"train_{task}_{vectorizer}",
        )
        yield Node(
            nodes.predict_with_sequence_model,
            [*names, f"{run}/model", examples],
            [f"{run}/predictions", f"{run}/attention"],
            name=f"predict_{task}_{vectorizer}",
        )
