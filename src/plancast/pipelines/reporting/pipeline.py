from collections.abc import Iterator

from kedro.pipeline import Node, Pipeline

from plancast.pipelines.names import SEQUENCE_VECTORIZERS, TASKS
from plancast.pipelines.reporting import nodes
from plancast.pipelines.wiring import given

_PLOTS = ("accuracy_by_complexity", "learning_curves", "confusion_matrix")
_TITLE_INPUTS = ("params:workload.name", "params:split.by")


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
        for vectorizer in SEQUENCE_VECTORIZERS
        for node in _sequence_run(task, f"{task}.{vectorizer}")
    )
    return Pipeline([describe, *runs])


def _sequence_run(task: str, run: str) -> Iterator[Node]:
    plots = {plot: f"{run}.{plot}_plot" for plot in (*_PLOTS, "attention")}
    yield _score(task, run, f"{task}.enriched_baselines")
    yield Node(
        given(nodes.draw_sequence_run, run),
        [*_TITLE_INPUTS, f"{run}.results", f"{run}.model", f"{run}.attention"],
        list(plots.values()),
        name="draw",
        namespace=run,
    )
    inputs = {name: f"{run}.{name}" for name in ("scores", "model", "vectorizer")}
    yield Node(
        given(nodes.report_sequence_run, run),
        inputs
        | plots
        | {"training": f"{task}.training", "operator_counts": "operator_counts_plot"},
        f"{run}.run",
        name="track",
        namespace=run,
    )


def _score(task: str, run: str, *more_baselines: str) -> Node:
    predictions = [f"{run}.predictions", f"{task}.baselines", *more_baselines]
    return Node(
        nodes.score,
        [f"{task}.examples", f"{task}.unencoded", "workload_summary", *predictions],
        [f"{run}.results", f"{run}.scores"],
        name="score",
        namespace=run,
    )
