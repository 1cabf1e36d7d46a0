"""What ends a run: the models side by side, and how to open the two UIs.

It is no node, since tags choose which models there are to compare.
"""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from plancast.evaluation import run_time
from plancast.evaluation.comparison import Comparison
from plancast.evaluation.scores import BASELINES
from plancast.models.interface import RUN_TIME
from plancast.models.registry import models
from plancast.pipelines.names import TASKS, ModelRun
from plancast.pipelines.reporting.run_time import baselines_of
from plancast.pipelines.reporting.story import setting
from plancast.runtime.mlflow_store import Tracker
from plancast.runtime.passwords import masked

_WIDTH = 120  # A narrower terminal wraps the lines, where rich would cut figures short.

# The metrics in each view of MLflow's list of runs. Its own cuts their names short, and shows none.
_VIEWS = {"scores": ("exact_match", "rule_exact_match"), "times": ("q_median", "trees_q_median")}

Summary = dict[str, Any]  # what a run's dataset loads


def compare_runs(runs: list[Summary], catalog: Any, tracker: Tracker) -> None:
    """Print the table, and give each task's runs the plots of all its models."""
    runs = sorted(runs, key=lambda run: (TASKS.index(run["task"]), run["vectorizer"]))
    name = catalog.load("params:workload.name")
    where = setting("your database" if name == "source" else name, catalog.load("params:split"))
    repeats = catalog.load("params:repeats")
    where += f", mean of {repeats} seeds" if repeats > 1 else ""
    console = Console(width=_WIDTH, highlight=False, soft_wrap=True)
    console.print(f"\n[bold]Exact match on the test queries of {where}\n")
    console.print(_table(runs))
    console.print("\nRight of the interval are the baselines, and the model's token accuracy.")
    for task in TASKS:
        if len(of_task := [run for run in runs if run["task"] == task]) > 1:
            _compare(of_task, f"{task}: {where}", catalog, tracker)
    print()
    _save_view(tracker, "scores")


def compare_times(runs: list[Summary], tracker: Tracker) -> None:
    """Print the table of the run-time experiment."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header in ("plans", "predictor"):
        table.add_column(header)
    for header in ("queries", "median", "p95", "in the 90% interval"):
        table.add_column(header, justify="right")
    for planner, prefix in run_time.PLANNERS.items():
        rows = {run["vectorizer"]: (run["metrics"], prefix) for run in runs}
        for run in runs:
            rows |= {n: (run["metrics"], f"{prefix}{n}_") for n in baselines_of(run["vectorizer"])}
        for name, (metrics, start) in rows.items():
            errors = (f"{metrics[f'{start}q_{each}']:.2f}" for each in ("median", "p95"))
            count, covered = f"{metrics['examples']:,.0f}", metrics.get(f"{start}coverage")
            table.add_row(planner, name, count, *errors, _percent(covered))
    console = Console(width=_WIDTH, highlight=False, soft_wrap=True)
    console.print("\n[bold]q-error on test queries of unseen templates\n", table, "")
    print("q-error: the factor between the predicted time and the measured one; 1 is exact")
    print("plans: the server's, from EXPLAIN, or plancast's own, which need no server")
    for name, what in {
        n: w for r in runs for n, w in baselines_of(r["vectorizer"]).items()
    }.items():
        print(f"{name}: {what}")
    print()
    _save_view(tracker, "times")


def _save_view(tracker: Tracker, key: str) -> None:
    name, scores = "attributes.`Run Name`", [f"metrics.`{each}`" for each in _VIEWS[key]]
    others = [f"attributes.`{each}`" for each in ("Description", "Dataset", "Models")]
    view = {
        "selectedColumns": [*scores, *others],
        "columnOrder": [name, *scores],
        "columnWidths": {name: 440},
    }
    with tracker.opened() as (client, number):
        client.set_experiment_tag(number, f"mlflow.sharedViewState.{key}", json.dumps(view))


def _table(runs: list[Summary]) -> Table:
    own = (name for run in runs for name in models()[run["vectorizer"]].baselines)
    baselines = [*BASELINES, *dict.fromkeys(own)]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for header in ("task", "model"):
        table.add_column(header)
    for header in ("queries", "exact", "95% interval", *baselines, "tokens"):
        table.add_column(header, justify="right")
    for run in runs:
        metrics = run["metrics"]
        table.add_row(
            run["task"],
            run["vectorizer"],
            f"{metrics['examples']:,.0f}",
            f"[bold]{metrics['exact_match']:.1%}",
            f"{100 * metrics['exact_match_low']:.1f}-{metrics['exact_match_high']:.1%}",
            *(_percent(metrics.get(f"{name}_exact_match")) for name in baselines),
            f"{metrics['token_accuracy']:.2%}",
        )
    return table


def _compare(runs: list[Summary], title: str, catalog: Any, tracker: Tracker) -> None:
    # Not at the top: `tune` ends here too, and has no use for matplotlib.
    from plancast.evaluation.comparison_plots import comparison_plot, models_by_complexity

    task = runs[0]["task"]
    names = {run["vectorizer"]: ModelRun(task, run["vectorizer"]) / "results" for run in runs}
    sources = {name: catalog[name] for name in names.values()}
    comparison = Comparison({model: sources[name].load() for model, name in names.items()})
    parameters = dict(
        item for each in sources.values() for item in each.manifest().parameters.items()
    )
    if gap := comparison.glove_minus_bow():
        luck = ". One seed may be lucky: add --params repeats=5" if comparison.seeds == 1 else ""
        print(f"{task}, glove - bow: {gap.in_points()}{luck}")
    plots = {"comparison": comparison_plot, "models_by_complexity": models_by_complexity}
    for name, draw in plots.items():
        plot = catalog[f"{task}/{name}_plot"]
        plot.will_be_made(parameters, sources)
        plot.save(draw(comparison, title))
        with tracker.opened() as (client, _), plot.opened() as path:
            for run in runs:
                client.log_artifact(run["run_id"], path)
    with tracker.opened() as (client, _):
        for run in (run for run in runs if gap and run["vectorizer"] in ("glove", "bow")):
            for suffix, value in zip(("", "_low", "_high"), gap or (), strict=True):
                client.log_metric(
                    run["run_id"], f"glove_minus_bow{suffix}", value, synchronous=True
                )


def print_commands(tracker: Tracker, run: Summary, in_project: bool) -> None:
    """How to open the two UIs, as typed in the current folder."""
    page = f"/#/experiments/{run['experiment_id']}/runs?workflowType=machine_learning"
    if run["task"] in (*TASKS, RUN_TIME):
        page += f"&viewStateShareKey={'times' if run['task'] == RUN_TIME else 'scores'}"
    uri = masked(tracker.uri, tracker.uri)
    store = f"--backend-store-uri {shlex.quote(uri)}"
    if tracker.is_served:
        print(f"Runs:     {uri.rstrip('/')}{page}")
    else:
        here = not tracker.override and tracker.path.parent == Path.cwd()
        command = _command("mlflow", "mlflow ui") if here else f"{_program('mlflow ui')} {store}"
        print(f"Runs:     {command}, then http://127.0.0.1:5000{page}")
    if in_project:
        print(f"Pipeline: {_command('viz', 'kedro viz run')}, then http://127.0.0.1:4141")


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def _command(make_target: str, direct: str) -> str:
    in_checkout = Path("Makefile").exists() and Path("src/plancast").exists()
    return f"make {make_target} (or {_program(direct)})" if in_checkout else _program(direct)


def _program(command: str) -> str:
    """With its folder, if the virtualenv is not active."""
    folder = Path(sys.executable).parent
    if str(folder) in os.get_exec_path():
        return command
    shown = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    return f"{shlex.quote(str(shown))}/{command}"
