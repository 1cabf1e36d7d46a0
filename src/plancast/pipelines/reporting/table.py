"""The table that ends a run."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from plancast.evaluation.scores import BASELINES
from plancast.pipelines.names import TASKS
from plancast.runtime.mlflow_store import Tracker

_WIDTH = 120  # A narrower terminal wraps the lines, where rich would cut figures short.


def print_runs(runs: list[dict[str, Any]]) -> None:
    baselines = [*BASELINES]
    if any("cost_exact_match" in run["metrics"] for run in runs):
        baselines.append("cost")
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for header in ("task", "model"):
        table.add_column(header)
    for header in ("queries", "exact", "95% interval", *baselines, "tokens"):
        table.add_column(header, justify="right")
    for run in sorted(runs, key=lambda run: (TASKS.index(run["task"]), run["vectorizer"])):
        metrics = run["metrics"]
        table.add_row(
            run["task"],
            run["vectorizer"],
            f"{metrics['examples']:,}",
            f"[bold]{metrics['exact_match']:.1%}",
            f"{100 * metrics['exact_match_low']:.1f}-{metrics['exact_match_high']:.1%}",
            *(_percent(metrics.get(f"{name}_exact_match")) for name in baselines),
            f"{metrics['token_accuracy']:.1%}",
        )
    console = Console(width=_WIDTH, highlight=False)
    workload, split = runs[0]["workload"], runs[0]["split"]
    console.print(f"\n[bold]Exact match on the test queries of {workload} ({split} split)\n")
    console.print(table)
    console.print(f"\nBaselines: {', '.join(baselines)}. tokens: the model's token accuracy.\n")


def print_commands(tracker: Tracker, experiment_id: str, in_project: bool) -> None:
    """How to open the two UIs, as typed in the current folder."""
    page = f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    store = f"--backend-store-uri {shlex.quote(tracker.shown_uri)}"
    if tracker.is_served:
        print(f"Runs:     {tracker.shown_uri.rstrip('/')}{page}")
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
