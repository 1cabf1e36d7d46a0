"""What the parts share: their folders, and commands whose time and memory are measured."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import click
import msgspec

from plancast.models.graph.model import GraphModel
from plancast.sql.catalog import Catalog

# A process inherits its parent's peak memory, so each command gets a small parent of its own.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_PEAK_UNIT = 1 if sys.platform == "darwin" else 1024  # bytes


@dataclass(frozen=True)
class Setup:
    outside: Path | None
    work: Path  # this part's own, and empty at its start
    figures: Path
    shrink: int
    every: int = 1
    methods: tuple[str, ...] = ("plancast", "enable")
    tpcds_rows: Path | None = None
    dsn: str | None = None  # a database that already holds the part's workload
    rivals: tuple[tuple[str, str], ...] = ()  # each one's name, and its file of CREATE INDEX

    def data(self, name: str) -> Path:
        if not (self.outside and (self.outside / name).exists()):
            raise click.ClickException(f"It needs --data FOLDER, with {name} in it.")
        return self.outside / name


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # the peak of the largest process
    console: str


def timed(folder: Path, program: str, *arguments: object) -> Cost:
    """Run one of this environment's programs. Its console goes on in the folder's console.txt."""
    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    with (folder / "console.txt").open("a+") as console:
        start = console.tell()
        done = subprocess.run(
            [sys.executable, "-c", _LAUNCHER, *command],
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=console,
        )
        if done.returncode:
            raise click.ClickException(f"{program} failed; see {console.name}")
        console.seek(start)
        seconds, peak = map(float, done.stdout.split())
        return Cost(seconds, peak * _PEAK_UNIT / 1e9, console.read())


def new_project(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    timed(folder, "plancast", "init", folder)
    return folder


def kedro_run(project: Path, pipelines: str, parameters: list[str], *options: str) -> Cost:
    given = [f"--params={','.join(parameters)}"] if parameters else []
    return timed(project, "kedro", "run", f"--pipelines={pipelines}", *given, *options)


def stored(project: Path, name: str) -> Path:
    """The newest version of a dataset, by its path under data/ without the layer."""
    return max(project.glob(f"data/*/{name}/*/{Path(name).name}"))


def stored_model(project: Path) -> tuple[GraphModel, Catalog]:
    catalog = msgspec.json.decode(stored(project, "statistics.json").read_bytes(), type=Catalog)
    return GraphModel.load(stored(project, "graph_model")), catalog


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |")


def print_header(*names: str) -> None:
    print_row(*names)
    print_row(*["---"] * len(names))


def print_scores(project: Path) -> None:
    """Every metric of a project's runs, and how many queries came through."""
    files = sorted(project.glob("data/08_reporting/*/*/run.json/*/run.json"))
    runs = [json.loads(file.read_text()) for file in files]
    print_header("metric", *(f"{run['task']} {run['vectorizer']}" for run in runs))
    for name in dict.fromkeys(name for run in runs for name in run["metrics"]):
        values = (run["metrics"].get(name) for run in runs)
        print_row(name, *("" if value is None else round(value, 4) for value in values))
    print(f"\n{json.loads(stored(project, 'workload_summary.json').read_text())}\n")
