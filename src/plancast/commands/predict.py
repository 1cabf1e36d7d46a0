"""`plancast predict`."""

import gc
import sys
from pathlib import Path
from typing import Any, TextIO

import click

import plancast
from plancast.errors import PlancastError


@click.command()
@click.option("--model", required=True, type=click.Path(path_type=Path), help="From `train --out`.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["tree", "json", "sql", "hints"]),
    default="tree",
    show_default=True,
    help="A readable tree, one JSON object a line, SQL for a stock server, or pg_hint_plan hints.",
)
@click.option(
    "--advise",
    type=click.Choice(["auto", "always"]),
    default="auto",
    show_default=True,
    help="Advise where it should save time, or wherever it is safe.",
)
@click.option(
    "--ties",
    type=click.Choice(["same", "any"]),
    default="same",
    show_default=True,
    help="With any, advice may return other rows where a query leaves ties open, as LIMIT may.",
)
@click.option("-k", default=1, show_default=True, help="How many of the likeliest plans to show.")
@click.option("--dsn", help="Tell if this database has drifted from the model's snapshot.")
@click.argument("file", type=click.File(encoding="utf-8-sig"))
def predict(
    model: Path, form: str, advise: Any, ties: Any, k: int, dsn: str | None, file: TextIO
) -> None:
    """Predict PostgreSQL's plan for each statement in FILE (- for standard input)."""
    from plancast.plans.render import printable_lines
    from plancast.prediction.formats import FORMATS
    from plancast.workloads.readers.statements import read_statements

    predictor = plancast.load(model)
    if dsn is not None:
        _report_drift(predictor.catalog, dsn)
    name = getattr(file, "name", "The input")
    try:
        statements = read_statements(iter(lambda: file.read(1 << 20), ""), name)
    except UnicodeDecodeError as error:
        raise PlancastError(f"{name} is not UTF-8 ({error}). Save it as UTF-8.") from None
    if not statements:
        raise PlancastError(f"{name} holds no statement. Give a file of SQL queries.")
    gc.freeze()  # The catalog stays to the end, and need not be searched for garbage.
    shown = printable_lines if sys.stdout.isatty() else str
    for prediction in predictor.stream(statements, advise, k, ties):
        # Without `color`, click would cut what looks like a terminal's codes out of literals.
        click.echo(shown(FORMATS[form](prediction)), color=True)


def _report_drift(catalog: Any, dsn: str) -> None:
    from plancast.plans.render import printable
    from plancast.postgres.drift import find_drift
    from plancast.postgres.statistics import read_catalog

    if changes := find_drift(catalog, read_catalog(dsn, None)):
        lines = ["The database has drifted from the model; run `plancast train` again.", *changes]
    else:
        lines = ["The database still matches the model."]
    click.echo("\n  ".join(map(printable, lines)), err=True)
