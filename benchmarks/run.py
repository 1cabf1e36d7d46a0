"""Every figure and plot of the docs.

    python benchmarks/run.py --data FOLDER --out DIR [PART...]

With no PART, all are run. A PART may be cut short at a hyphen: `scale` is all the scale parts.
Run it on an otherwise idle machine. docs/results.md lists the parts and the data that they need.
"""

import shutil
import sys
from contextlib import redirect_stdout
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import click
from experiments import RUNS
from harness import Setup

# name: its module, its function, and any arguments after the setup
PARTS = {
    **{f"accuracy-{name}": ("experiments", "measure", name) for name in RUNS},
    "whole-runs": ("experiments", "whole_runs"),
    **{f"run-time-{name}": ("run_times", "measure", name) for name in ("lahman", "sede")},
    "coverage": ("sql_coverage", "measure"),
    "normalized": ("normalized_text", "measure"),
    "printing": ("printing", "measure"),
    "rules": ("random_rewrites", "measure"),
    "wide-joins": ("planning_time", "measure"),
    "advice-risk": ("advice_risk", "measure"),
    "training": ("training_speed", "measure"),
    "prediction": ("prediction_speed", "measure"),
    "scale-queries": ("scale", "many_queries"),
    "scale-schema": ("scale", "many_tables"),
    "scale-logs": ("scale", "long_logs"),
    "scale-times": ("scale_times", "measure"),
    "log-reading": ("log_reading", "measure"),
    "hints": ("hint_obedience", "measure"),
    "advisor": ("advisor_speed", "measure"),
    **{f"causes-{name}": ("causes", "measure", name) for name in ("app", "demo")},
    **{f"indexes-{name}": ("index_advice", "measure", name) for name in ("app", "tpcds")},
    **{f"forecasts-{name}": ("forecasts", "measure", name) for name in ("app", "tpcds")},
    **{
        f"unseen-{name}": ("unseen_queries", "measure", name)
        for name in ("lahman", "sede", "tpcds")
    },
    "tuning-busy": ("busy_server", "measure"),
    "tuning-recorded": ("tuning_recorded", "measure"),
    **{
        f"tuning-{name}": ("tuning", "measure", name)
        for name in ("app", "tpcds", "sede", "lahman", "travel")
    },
}


class _Shown:
    """A file whose text also goes to the console, as soon as it is written."""

    def __init__(self, file):
        self._streams = (file, sys.stderr)

    def write(self, text):
        for stream in self._streams:
            stream.write(text)
            stream.flush()

    def flush(self):
        pass


def run_part(name, setup):
    module, function, *arguments = PARTS[name]
    with (setup.figures / f"{name}.md").open("w") as file, redirect_stdout(_Shown(file)):
        print(f"\n## {name}\n")
        try:
            getattr(import_module(module), function)(setup, *arguments)
        except click.ClickException as error:
            print(f"Not measured: {error.message}")
            sys.exit(1)


def parts_named(prefix):
    if names := [name for name in PARTS if f"{name}-".startswith(f"{prefix}-")]:
        return names
    raise click.BadParameter(f"there is no part {prefix}. Choose from {', '.join(PARTS)}.")


@click.command(help=__doc__, epilog=f"Parts: {', '.join(PARTS)}.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The folder of the outside data.",
)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Outside any project folder. It gets figures/ and work/.",
)
@click.option(
    "--shrink",
    default=1,
    type=click.IntRange(1, 50),
    help="Divide the scale parts' sizes and the tuning parts' budgets by this, for a rehearsal.",
)
@click.option(
    "--every",
    default=1,
    type=click.IntRange(1),
    help="In the parts that tune a workload, take only every Nth query, for a rehearsal.",
)
@click.option(
    "--method",
    "methods",
    multiple=True,
    default=Setup.methods,
    type=click.Choice(Setup.methods),
    help="In those parts, tune with plancast alone, or with the enable_* settings alone.",
)
@click.option(
    "--tpcds-rows",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The folder that `tpcgen-cli tpcds csv` wrote, unless it is tpcds/data in --data.",
)
@click.option(
    "--dsn",
    help="For one of those parts, a database that already holds its rows.",
)
@click.option(
    "--rival",
    "rivals",
    multiple=True,
    metavar="NAME=FILE",
    callback=lambda _, __, given: tuple(each.partition("=")[::2] for each in given),
    help="For the indexes parts, another advisor's CREATE INDEX statements; for the tuning parts, "
    "another folder of advice. {} in FILE stands for the workload's name.",
)
@click.argument("prefixes", metavar="[PART]...", nargs=-1)
def main(data, out, shrink, every, methods, tpcds_rows, dsn, rivals, prefixes):
    names = dict.fromkeys(name for prefix in prefixes for name in parts_named(prefix)) or PARTS
    figures, failed = out / "figures", []
    figures.mkdir(parents=True, exist_ok=True)
    for earlier in out.glob("work/*.slow.json"):  # Only the parts of one run share their times.
        earlier.unlink()
    for name in names:
        work = out / "work" / name
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir(parents=True)
        # In a process of its own, no part meets another's imports or garbage.
        setup = Setup(data, work, figures, shrink, every, methods, tpcds_rows, dsn, rivals)
        process = get_context("spawn").Process(target=run_part, args=(name, setup))
        process.start()
        process.join()
        if process.exitcode:
            failed.append(name)
    click.echo("".join((figures / f"{name}.md").read_text() for name in names))
    if failed:
        raise click.ClickException(f"These parts did not finish: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
