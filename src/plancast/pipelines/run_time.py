"""The run-time experiment. Its nodes belong to the stages of the other experiments."""

from collections.abc import Callable
from typing import Any

from kedro.pipeline import Node, Pipeline

from plancast.models.interface import RUN_TIME
from plancast.pipelines.modeling.nodes import train
from plancast.pipelines.modeling.pipeline import CATALOG_INPUTS
from plancast.pipelines.modeling.run_time import fit_baselines, predict
from plancast.pipelines.names import ModelRun, runs_of
from plancast.pipelines.plan_extraction.run_time import time_queries
from plancast.pipelines.reporting.run_time import draw, plots_of, score, track

_TIMINGS, _BASELINES = f"{RUN_TIME}/timings", f"{RUN_TIME}/baselines"
_KNOWN = {"timings": _TIMINGS, "statistics": "statistics", "seed": "params:seed"}


def create_pipeline() -> Pipeline:
    server = ["statistics", "tables", "servers", "params:workload.name"]
    measuring = ["queries", *server, "params:measure", "params:split.seed"]
    shared = [
        _node("plan_extraction", time_queries, measuring, _TIMINGS, "time_queries"),
        _node("modeling", fit_baselines, _KNOWN, _BASELINES, f"fit_baselines_{RUN_TIME}"),
    ]
    return Pipeline([*shared, *(node for run in runs_of(RUN_TIME) for node in _experiment(run))])


def _experiment(run: ModelRun) -> list[Node]:
    own, trained = f"{run.task}_{run.name}", {"trained": run.model}
    name = {"name": run.name_inputs["name"]}
    to_train = CATALOG_INPUTS | run.name_inputs | {"plans": _TIMINGS, "seed": "params:seed"}
    to_train["settings"] = f"params:{run.model_class.parameters(run.name, run.task)}"
    to_train["repeats"] = "params:repeats"
    to_score = name | {"timings": _TIMINGS, "predictions": run / "predictions"}
    to_score["baselines"] = _BASELINES
    scored = name | trained | {"workload": "params:workload.name", "results": run / "results"}
    plots = {plot: run / f"{plot}_plot" for plot in plots_of(run.name)}
    to_track = scored | plots | {"scores": run / "scores", "timings": _TIMINGS}
    to_track["statistics"] = "statistics"
    reporting = f"reporting.{own}"
    return [
        _node("modeling", train, to_train, run.model, f"train_{own}"),
        _node("modeling", predict, _KNOWN | trained, run / "predictions", f"predict_{own}"),
        _node(reporting, score, to_score, [run / "results", run / "scores"], "score"),
        _node(reporting, draw, scored, plots, "draw"),
        _node(reporting, track, to_track, run / "run", "track"),
    ]


def _node(
    namespace: str, function: Callable[..., Any], inputs: Any, outputs: Any, name: str
) -> Node:
    stage = namespace.partition(".")[0]
    return Node(function, inputs, outputs, name=name, namespace=namespace, tags=stage)
