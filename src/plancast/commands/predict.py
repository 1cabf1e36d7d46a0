import gc
import sys
from collections.abc import Iterable
from io import TextIOWrapper
from pathlib import Path
from typing import Any, BinaryIO

import click

import plancast
from plancast.commands.options import (
    Duration,
)
from plancast.errors import PlancastError

_TOO_SLOW = 3  # An error is 1, and a wrong option 2.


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
@click.option(
    "--dsn",
    help="Tell if this database has drifted from the model, and take expected times from its own "
    "plans. Nothing is executed.",
)
@click.option(
    "--fail-over",
    type=Duration(),
    help=f"Exit with {_TOO_SLOW} if a query is expected to take longer than this, as in 500ms.",
)
@click.option("--encoding", default="utf-8", show_default=True, help="Of FILE, as in cp1252.")
@click.argument("file", type=click.File("rb"))
def predict(
    model: Path,
    form: str,
    advise: Any,
    ties: Any,
    k: int,
    dsn: str | None,
    fail_over: float | None,
    encoding: str,
    file: BinaryIO,
) -> None:
    """Predict PostgreSQL's plan and time for each statement in FILE (- for standard input)."""
    from plancast.plans.render import printable_lines
    from plancast.prediction.formats import FORMATS

    predictor = plancast.load(model, dsn)
    if fail_over and not predictor.run_time:
        raise PlancastError(
            f"--fail-over needs run times, and {model} has learned none. Add them with "
            "`plancast train --measure 5m`."
        )
    if predictor.server:
        _report_drift(predictor.catalog, predictor.server.catalog)
    name = getattr(file, "name", "The input")
    statements = _statements(file, name, encoding)
    gc.freeze()  # The catalog stays to the end, and need not be searched for garbage.
    shown = printable_lines if sys.stdout.isatty() else str
    predictor.may_hurry = not fail_over
    times = []
    for prediction in predictor.stream(statements, advise, k, ties):
        # Without `color`, click would cut what looks like a terminal's codes out of literals.
        click.echo(shown(FORMATS[form](prediction)), color=True)
        times.append(prediction.expected_ms)
    if fail_over:
        _check_times(name, zip(statements, times, strict=True), 1000 * fail_over)


def _statements(file: BinaryIO, name: str, encoding: str) -> list[Any]:
    from plancast.workloads.readers.statements import read_statements

    try:
        text = TextIOWrapper(file, encoding)
        statements = read_statements(iter(lambda: text.read(1 << 20), ""), name)
    except LookupError:
        raise PlancastError(f"--encoding {encoding} is not known. Try cp1252 or utf-16.") from None
    except UnicodeError as error:
        raise PlancastError(
            f"{name} is not in {encoding} ({error}). Give its --encoding."
        ) from None
    if not statements:
        raise PlancastError(f"{name} holds no statement. Give a file of SQL queries.")
    return [each.explained() for each in statements]


def _check_times(name: str, times: Iterable[tuple[Any, float | None]], limit_ms: float) -> None:
    """A query that has no time must not pass for a fast one."""
    from plancast.plans.render import printable
    from plancast.prediction.formats import rough_time
    from plancast.workloads.readers.statements import SELECT, UNKNOWN

    is_slow = is_unknown = False
    for statement, ms in times:
        if ms is not None and ms <= limit_ms:
            continue
        if ms is not None:
            is_slow, verdict = True, f"expected to take {rough_time(ms)}, over {limit_ms:,.12g} ms"
        elif statement.kind in (SELECT, UNKNOWN):
            is_unknown, verdict = True, "no expected time, since it was not understood"
        else:
            verdict = f"{statement.kind} is not checked"
        click.echo(printable(f"{name}, line {statement.line}: {verdict}"), err=True)
    if is_slow:
        sys.exit(_TOO_SLOW)
    if is_unknown:
        raise PlancastError(
            "--fail-over could not check every query. Correct those, or train again."
        )


def _report_drift(catalog: Any, fresh: Any) -> None:
    from plancast.plans.render import printable
    from plancast.postgres.drift import find_drift

    if changes := find_drift(catalog, fresh):
        lines = ["The database has drifted from the model; run `plancast train` again.", *changes]
    else:
        lines = ["The database still matches the model."]
    click.echo("\n  ".join(map(printable, lines)), err=True)
