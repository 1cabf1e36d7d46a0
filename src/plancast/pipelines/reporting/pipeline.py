from collections.abc import Callable, Iterator

from kedro.pipeline import Node, Pipeline

from plancast.pipelines.names import TASKS, vectorizers_of
from plancast.pipelines.reporting import nodes

_PLOTS = ("accuracy_by_complexity", "learning_curves", "confusion_matrix")


def create_pipeline() -> Pipeline:
    describe = Node(
        nodes.describe_workload,
        ["params:workload.name", "queries", "dropped_statements", "rejects", "splits"],
        ["workload_summary", "operator_counts_plot"],
        name="describe_workload",
    )
    runs = (
        node
        for task in TASKS
        for vectorizer in vectorizers_of(task)
        for node in (_graph_run if vectorizer == "graph" else _sequence_run)(
            task, f"{task}/{vectorizer}"
        )
    )
    return Pipeline([describe, *runs])


def _sequence_run(task: str, run: str) -> Iterator[Node]:
    model, plots = f"{run}/model", (*_PLOTS, "attention")
    yield _score(task, run, f"{task}/enriched_baselines")
    yield _draw(nodes.draw_sequence_run, run, plots, model, f"{run}/attention")
    inputs = {"model": model, "training": f"{task}/training", "vectorizer": f"{run}/vectorizer"}
    yield _track(nodes.report_sequence_run, run, plots, inputs)


def _graph_run(task: str, run: str) -> Iterator[Node]:
    plots = (*_PLOTS, "reliability") if task == "full_plan" else _PLOTS
    yield _score(task, run)
    yield _draw(nodes.draw_run, run, plots, "graph_model")
    inputs = {"model": "graph_model", "plans": "graph_training"}
    yield _track(nodes.report_graph_run, run, plots, inputs)


def _score(task: str, run: str, *more_baselines: str) -> Node:
    predictions = [f"{run}/predictions", f"{task}/baselines", *more_baselines]
    return Node(
        nodes.score,
        [f"{task}/examples", f"{task}/unencoded", "workload_summary", *predictions],
        [f"{run}/results", f"{run}/scores"],
        name="score",
        namespace=run.replace("/", "_"),
    )


def _draw(function: Callable, run: str, plots: tuple[str, ...], *inputs: str) -> Node:
    return Node(
        function,
        [
            f"params:name.{run}",
            "params:workload.name",
            "params:split.by",
            f"{run}/results",
            *inputs,
        ],
        [f"{run}/{plot}_plot" for plot in plots],
        name="draw",
        namespace=run.replace("/", "_"),
    )


def _track(function: Callable, run: str, plots: tuple[str, ...], inputs: dict[str, str]) -> Node:
    pictures = {plot: f"{run}/{plot}_plot" for plot in plots}
    return Node(
        function,
        {"name": f"params:name.{run}"}
        | inputs
        | pictures
        | {"scores": f"{run}/scores", "operator_counts": "operator_counts_plot"},
        f"{run}/run",
        name="track",
        namespace=run.replace("/", "_"),
    )
