from __future__ import annotations

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from plancast.commands.options import (
    Duration,
    dsns_option,
    encoding_option,
    params_option,
    queries_option,
)
from plancast.errors import PlancastError

if TYPE_CHECKING:
    from plancast.models.run_time.model import RunTimeModel
    from plancast.models.run_time.timings import Timing


@click.command()
@dsns_option
@queries_option
@encoding_option
@click.option(
    "--out",
    required=True,
    metavar="MODEL",
    type=click.Path(file_okay=False, path_type=Path),
    help="The model's folder.",
)
@click.option(
    "--measure",
    type=Duration(),
    help="RUN the queries, and generated ones, for up to this long, as in 5m, to learn run times. "
    "They run one at a time, in read-only transactions.",
)
@params_option
def train(
    dsns: tuple[str, ...],
    queries: tuple[Path, ...],
    encoding: str | None,
    out: Path,
    measure: float | None,
    params: str,
) -> None:
    """Train a model of your own database's plans, and with --measure of its run times.

    It writes nothing to the database. Without --measure it only runs EXPLAIN, and executes nothing.
    Without --queries it also generates some.
    """
    from plancast.prediction.folder import check_model_folder, earlier_times, save_model
    from plancast.runtime.launch import run_on_source

    check_model_folder(out)
    given = {"workload.encoding": encoding} if encoding else {}
    load = run_on_source(
        ["operator_impl", "full_plan"], dsns, queries, out, params, ["graph"], given
    )
    model, catalog = load("graph_model")[0].ranker, load("statistics")
    run_time, timings = earlier_times(out, catalog)
    save_model(out, model, catalog, run_time, timings)
    if measure:
        timings = _measured(load, measure, timings)
        save_model(out, model, catalog, run_time, timings)  # They outlast a failure to learn.
        try:
            run_time = _learned(load, timings)
        except PlancastError as error:
            raise PlancastError(f"{error} The model in {out} already predicts plans.") from None
        save_model(out, model, catalog, run_time, timings)
    elif run_time:
        click.echo(
            f"Times:    kept from {run_time.measured:,} earlier runs; --measure adds to them"
        )
    click.echo(f"Model:    plancast predict --model {shlex.quote(str(out))} FILE")


def _measured(load: Callable[[str], Any], seconds: float, earlier: list[Timing]) -> list[Timing]:
    from plancast.models.run_time.timings import timings_of
    from plancast.runtime.console import say, step
    from plancast.tuning.measuring import measure_queries, what_ran

    dsn, catalog, queries = load("servers").source[0], load("statistics"), load("queries")
    seed = load("params:seed") + len(earlier)  # A second run generates other queries.
    most = load("params:measure").generated
    with step("Timing queries", " s") as progress:
        measured = measure_queries(dsn, catalog, queries, seconds, seed, progress, (), most)
    say(what_ran(measured))
    timed = set(measured.timings["sql"])
    return [each for each in earlier if each.settings or each.sql not in timed] + timings_of(
        measured.timings
    )


def _learned(load: Callable[[str], Any], timings: list[Timing]) -> RunTimeModel:
    from plancast.models.run_time.training import fit
    from plancast.runtime.console import step

    seed, settings = load("params:seed"), load("params:tree_conv")
    with step(f"Learning run times from {len(timings):,} runs") as progress:
        model = fit(timings, load("statistics"), seed, settings, progress)
    error = model.calibration.median_error
    click.echo(
        f"Times:    within a factor of {error:.2f} for half of the queries that were held out"
    )
    return model
