from kedro.pipeline import Node, Pipeline

from plancast.pipelines.modeling.pipeline import CATALOG_INPUTS
from plancast.pipelines.names import TASKS, ModelRun, runs_of
from plancast.pipelines.reporting import nodes


def create_pipeline() -> Pipeline:
    describe = Node(
        nodes.describe_workload,
        ["params:workload.name", "queries", "dropped_statements", "rejects", "splits"],
        ["workload_summary", "operator_counts_plot"],
        name="describe_workload",
    )
    return Pipeline([describe, *(node for run in runs_of(*TASKS) for node in _report(run))])


def _report(run: ModelRun) -> list[Node]:
    examples, namespace = f"{run.task}/examples", f"{run.task}_{run.name}"
    given = run.name_inputs | {"split": "params:split"}
    to_score = {
        "examples": examples,
        "training": run.training,
        "predictions": run / "predictions",
        "baselines": f"{run.task}/baselines",
        "unencoded": f"{run.task}/unencoded",
        "workload": "workload_summary",
    }
    scored = given | {"workload": "params:workload.name", "results": run / "results"}
    scored["trained"] = run.model
    plots = {plot: run / f"{plot}_plot" for plot in nodes.plots_of(run.task, run.name)}
    to_draw = {"attention": run / "attention"} if "attention" in plots else {}
    to_track = CATALOG_INPUTS | plots | {"scores": run / "scores", "examples": examples}
    to_track["operator_counts"] = "operator_counts_plot"
    if run.model_class.vectorize:
        to_track["vectorizers"] = run / "vectorizer"
    outputs = [run / "results", run / "scores"]
    return [
        Node(nodes.score, given | to_score, outputs, name="score", namespace=namespace),
        Node(nodes.draw, scored | to_draw, plots, name="draw", namespace=namespace),
        Node(nodes.track, scored | to_track, run / "run", name="track", namespace=namespace),
    ]
