from collections.abc import Iterator

from kedro.pipeline import Node, Pipeline

from plancast.pipelines.modeling import nodes
from plancast.pipelines.names import GRAPH_TASKS, SEQUENCE_VECTORIZERS, TASKS
from plancast.pipelines.wiring import given, named


def create_pipeline() -> Pipeline:
    return Pipeline([*_graph_nodes(), *(node for task in TASKS for node in _task_nodes(task))])


def _graph_nodes() -> Iterator[Node]:
    yield Node(
        nodes.train_graph,
        ["graph_training", "statistics", "params:graph", "params:seed", "earlier_graph_model"],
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
            given(nodes.predict_with_graph, task),
            ["graph_answers", f"{task}/examples"],
            f"{task}/graph/predictions",
            name=named("predict", f"{task}/graph"),
        )


def _task_nodes(task: str) -> Iterator[Node]:
    examples, training = f"{task}/examples", f"{task}/training"
    yield Node(
        given(nodes.predict_with_baselines, task),
        examples,
        f"{task}/baselines",
        name=named("fit_baselines", task),
    )
    yield Node(
        given(nodes.predict_with_enriched_baselines, task),
        [examples, training],
        f"{task}/enriched_baselines",
        name=named("fit_enriched_baselines", task),
    )
    for vectorizer in SEQUENCE_VECTORIZERS:
        run = f"{task}/{vectorizer}"
        settings = [f"params:seq2seq.{task}", "params:seed"]
        yield Node(
            given(nodes.train_sequence_model, task, vectorizer),
            [training, examples, f"{run}/vectorizer", *settings, f"{run}/earlier_model"],
            f"{run}/model",
            name=named("train", run),
        )
        yield Node(
            given(nodes.predict_with_sequence_model, task, vectorizer),
            [f"{run}/model", examples],
            [f"{run}/predictions", f"{run}/attention"],
            name=named("predict", run),
        )
