from __future__ import annotations

import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from plancast.errors import PlancastError
from plancast.runtime.console import is_kedro, remedied, say, step
from plancast.runtime.reuse import reusable

if TYPE_CHECKING:
    import pandas as pd

    from plancast.models.run_time.settings import NetworkSettings
    from plancast.runtime.mlflow_run import Report
    from plancast.runtime.parameters import WorkloadSettings
    from plancast.runtime.servers import Servers
    from plancast.sql.catalog import Catalog
    from plancast.tuning.outcomes import Tuned
    from plancast.tuning.settings import TuneSettings
    from plancast.workloads.generator.settings import GeneratorSettings
    from plancast.workloads.tables import Tables


def choose_queries(
    given: pd.DataFrame,
    statistics: Catalog,
    servers: Servers,
    workload: WorkloadSettings,
    demo: GeneratorSettings,
) -> pd.DataFrame:
    """Take the user's queries or their server's, or else the demo's and any generated ones."""
    import pandas as pd

    from plancast.postgres.recorded import read_recorded
    from plancast.workloads.generator.generate import generate_queries
    from plancast.workloads.lahman import APPLICATION
    from plancast.workloads.readers.workload import read_workload
    from plancast.workloads.sessions import with_schemas

    if workload.name == "cosql":
        raise PlancastError("Tuning takes the Lahman demo, or your own database with --env source.")
    (database,) = statistics.databases
    if workload.path:
        return with_schemas(given, statistics).assign(database=database)
    if workload.name == "source":
        return read_recorded(servers.source[0], statistics, say).assign(database=database)
    generated = generate_queries(statistics, demo, workload.seed)
    own = read_workload(APPLICATION, database)[0]
    return pd.concat([own, generated], ignore_index=True) if demo.count else own


@reusable("outcome of a run that stopped after it had measured everything", until="tune/run")
def measure(
    queries: pd.DataFrame,
    statistics: Catalog,
    tables: Tables,
    servers: Servers,
    workload: str,
    settings: TuneSettings,
    seed: int,
) -> Tuned:
    """Search for faster plans within the budget, and prove the best against the clock."""
    from plancast.postgres.standby import standby_cost
    from plancast.prediction.folder import earlier_times, load_model
    from plancast.tuning.run import tune_workload

    model = run_time = None
    if settings.model:
        model, _ = load_model(folder := Path(settings.model).expanduser())
        run_time, _ = earlier_times(folder, statistics)
    copies = servers.copies(tables, workload, statistics)
    for each in copies:
        if cost := standby_cost(each.dsn, settings.proof.timeout):
            _advise(f"{each} {cost}")
    if model and settings.practice_share:
        say(
            f"For up to {settings.practice_share:.0%} of the budget, generated queries will be"
            " running too, on the workload's tables. --params tune.practice_share=0 turns that off."
        )
    where = f" on {len(copies)} servers" if copies[1:] else ""
    with step(f"Tuning{where}", " s") as progress:
        tuned = tune_workload(
            copies, statistics, queries, settings, model, seed, progress, _advise, run_time
        )
    tuned.database = f"{copies[0].database} on {copies[0]}" if workload == "source" else workload
    if tuned.resumed_at:
        say(f"This run went on from one that had stopped after {tuned.resumed_at:,.0f} s.")
    return tuned


def export_advice(tuned: Tuned, statistics: Catalog, settings: TuneSettings) -> dict[str, float]:
    """Write the advice and the report, and return figures that hold none of the queries' text."""
    from plancast.tuning.export import export

    export(settings.folder, tuned, statistics, is_kedro())
    before, after = tuned.total_ms()
    return {
        "queries_read": len(tuned.outcomes),
        "queries_advised": len(tuned.advised),
        "queries_unverified": sum(bool(each.unverified_ms) for each in tuned.outcomes),
        "indexes": len(tuned.indexes.recommended) if tuned.indexes else 0,
        "plans_run": sum(each.plans_run for each in tuned.outcomes),
        "seconds": tuned.seconds,
        "default_ms": before,
        "advised_ms": after,
        "speedup": before / after if after else 1.0,
    }


def learn(
    tuned: Tuned,
    scores: dict[str, float],
    statistics: Catalog,
    settings: TuneSettings,
    network: NetworkSettings,
    seed: int,
) -> Report:
    """Teach the given model the run times that were measured, and record the run in MLflow."""
    from plancast.models.run_time.timings import FEWEST_TEMPLATES
    from plancast.prediction.folder import earlier_times, load_model, save_model
    from plancast.runtime.mlflow_run import Report
    from plancast.tuning.summary import coverage

    # The console's other lines may quote a query or an error, and so stay out of MLflow.
    about = f"{len(tuned.advised):,} queries have advice, for {scores['speedup']:.2f}x."
    run = partial(Report, description=f"{about} {coverage(tuned)}", seconds=tuned.seconds)
    if not settings.model:
        return run("tune", "none", {}, scores, [], {}, _nothing)
    source, out = Path(settings.model).expanduser(), settings.folder / "model"
    (base, _), (run_time, earlier) = load_model(source), earlier_times(source, statistics)
    latest = {(t.sql, frozenset(t.settings.items())): t for t in (*earlier, *tuned.timings)}
    timings = list(latest.values())
    if (count := len({each.template for each in timings if each.finished})) < FEWEST_TEMPLATES:
        save_model(out, base, statistics, run_time, timings)
        say(
            f"The model has learned nothing yet: {count} different queries ran to their end, and"
            f" it takes {FEWEST_TEMPLATES}. Raise --budget or tune.practice_share."
        )
        return run("tune", "graph", {}, scores, [], {}, _nothing)
    from plancast.models.run_time.training import fit

    with step(f"Learning run times from {len(timings):,} runs of {count:,} queries") as progress:
        run_time = fit(timings, statistics, seed, network, progress)
    save_model(out, base, statistics, run_time, timings)
    say(f"Model:    plancast predict --model {shlex.quote(str(out))} FILE")
    scores = scores | {"timings": len(timings), "q_error_median": run_time.calibration.median_error}
    return run("tune", "graph", {}, scores, run_time.history, {}, run_time.save)


def conclude(tuned: Tuned, settings: TuneSettings) -> None:
    """The console's last lines, once every node has run."""
    from plancast.tuning.export import REPORT
    from plancast.tuning.summary import summary, what_to_do

    folder = settings.folder.resolve()
    say(f"Later:    plancast check --dsn DSN {shlex.quote(str(folder))}")
    say(f"Report:   {folder / REPORT}")
    for line in ("", *summary(tuned), *what_to_do(tuned)):
        _advise(line)


def _advise(text: str) -> None:
    say(remedied(text))


def _nothing(folder: Path) -> None:
    pass
