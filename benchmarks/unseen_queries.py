"""`predict`'s advice on queries that were never run, beside the best single fixed choice.

The model learns from Lahman's queries.sql, or from every other query of `sede` or TPC-DS, and is
asked about Lahman's unseen.sql, or the rest. The fixed choice is the best with hindsight, on the
held-out queries themselves. Both keep to what advice promises, and both count their own time.
"""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median
from types import SimpleNamespace

from afresh import CUT_OFF_MS, ONCE_ABOVE_MS, differ, digests, run
from databases import load_database
from harness import Setup, print_header, print_row, timed
from tuning import tuned, workload

import plancast
from plancast.advice.alternatives import Alternative
from plancast.advice.pinning import Advice
from plancast.advice.planner_settings import NO_JIT, off
from plancast.advice.planners import Planners
from plancast.advice.recipes import RECIPES, Recipe
from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import read_only, set_local
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import Run, TimedOut, stopwatch
from plancast.prediction.policy import why_no_advice
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.tuning.trials import outline
from plancast.workloads.readers.workload import read_workload

BUDGET, PRACTICE = 45, "tune.practice_share=0.7,tune.max_indexes=0"
# The plan model has no part in the choice, so it is trained briefly.
TRAINING = "generator.count=100,generator.max_tables=6,enrichment.graph.count=0,graph.max_epochs=1"
FIXED = {
    "JIT off": Recipe(NO_JIT, False),
    "JIT and nested loops off": Recipe(NO_JIT | off("nestloop"), False),
    **{f"recipe {number}": each for number, each in enumerate(RECIPES, 1)},
}
ROUNDS = 2
Adviser = Callable[[str], Advice | None]


@contextmanager
def halves(setup: Setup, name: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """A DSN, the queries to learn from, and those that are held out."""
    if name != "lahman":
        with workload(setup, name) as (dsn, queries, _, _):
            yield dsn, queries[::2], queries[1::2]
        return
    folder = setup.data(name)
    parts = [list(read_workload(folder / f, "")[0]["sql"]) for f in ("queries.sql", "unseen.sql")]
    if setup.dsn:
        yield setup.dsn, *parts
    else:
        with private_cluster() as server:
            yield load_database(server, folder), *parts


def fixed_advice(recipe: Recipe, catalog, planners: Planners, sql: str) -> Advice | None:
    with suppress(QueryError):
        if not why_no_advice(query := bind(sql, catalog), "any"):
            return Alternative(query, planners).following(recipe).advice()
    return None


def fixed_advisers(catalog) -> dict[str, Adviser]:
    planners = Planners(catalog)
    return {name: partial(fixed_advice, each, catalog, planners) for name, each in FIXED.items()}


def best_fixed(dsn: str, queries: list[str]) -> str:
    """The choice with the least total. Another is dropped as soon as it has lost."""
    catalog, totals, known = read_catalog(dsn), {}, {}
    advisers = fixed_advisers(catalog)
    queries = [sql for sql in queries if advisers["JIT off"](sql)]
    with stopwatch(dsn, catalog.search_path) as watch:
        for name in sorted(FIXED, key=lambda each: "enable_nestloop" not in FIXED[each].settings):
            bar, total = min(totals.values(), default=CUT_OFF_MS), 0.0
            with suppress(TimedOut):
                for sql in queries:
                    advice = advisers[name](sql)
                    own = Run(advice.sql, advice.settings) if advice else Run(sql, {})
                    with suppress(QueryError):
                        if (key := (sql, repr(outline(watch.explain(own, bar))))) not in known:
                            known[key] = watch.analyze(own, bar - total)[0]
                        total += known[key]
                totals[name] = total
    return min(totals, key=totals.get)


def timed_advice(dsn: str, queries: list[str], advisers: dict[str, Adviser]) -> list[dict]:
    """As in `afresh`, but each adviser is asked once, and that time is kept beside the query's."""

    def execute(advice: Advice, cursor, sql: str) -> None:
        set_local(cursor, advice.settings)
        cursor.execute(advice.sql)

    measured = []
    for sql in queries:
        with ExitStack() as stack:
            arms, own = {"default": None}, {}
            for name, adviser in advisers.items():
                started = time.perf_counter()
                if advice := adviser(sql):
                    arms[name] = SimpleNamespace(execute=partial(execute, advice))
                own[name] = 1000 * (time.perf_counter() - started)
            sessions = {name: stack.enter_context(read_only(dsn)) for name in arms}
            firsts = {name: run(sessions[name], sql, arm) for name, arm in arms.items()}
            times = {name: [ms] if ms > ONCE_ABOVE_MS else [] for name, (ms, _) in firsts.items()}
            quick = [name for name in arms if not times[name]]
            for turn in range(ROUNDS if len(arms) > 1 else 1):
                for name in quick[:: -1 if turn % 2 else 1]:
                    times[name].append(run(sessions[name], sql, arms[name])[0])
            rows = {name: digests(result) for name, (_, result) in firsts.items() if len(arms) > 1}
            differs = [name for name in rows if differ(rows["default"], rows[name])]
            ms = {name: median(each) for name, each in times.items()}
            measured.append({"sql": sql, "ms": ms, "own_ms": own, "differs": differs})
    return measured


def compare(work: Path, dsn: str, taught: list[str], held_out: list[str], fixed: str) -> None:
    predictor = plancast.load(work / "tuned/model")
    advisers = {"the model": lambda sql: predictor.predict(sql, ties="any").advice}
    advisers[fixed] = fixed_advisers(predictor.catalog)[fixed]
    for adviser in advisers.values():  # warms each, on other queries
        list(map(adviser, taught[:20]))
    measured = timed_advice(dsn, held_out, advisers)
    for each in measured:
        each["has_ties"] = False
        with suppress(QueryError):
            each["has_ties"] = bool(why_no_advice(bind(each["sql"], predictor.catalog), "same"))
    (work / "queries.json").write_text(json.dumps(measured, indent=1))
    print_figures(measured)


def print_figures(measured: list[dict]) -> None:
    default = sum(each["ms"]["default"] for each in measured)
    print(f"{len(measured)} held-out queries take {default:,.0f} ms as written.\n")
    print_header(
        *("with --ties any", "total, ms", "own, ms", "gain", "advised"),
        *("twice and 50 ms slower", "other rows: with no ties; with ties", "total without, ms"),
    )
    for name in measured[0]["own_ms"]:
        before = [each["ms"]["default"] for each in measured]
        own = [each["own_ms"][name] for each in measured]
        after = [e["ms"].get(name, e["ms"]["default"]) + e["own_ms"][name] for e in measured]
        differs = [each["has_ties"] for each in measured if name in each["differs"]]
        strict = zip(measured, before, own, after, strict=True)
        print_row(
            *(name, f"{sum(after):,.0f}", f"{sum(own):,.0f}", f"{default / sum(after):.2f}x"),
            sum(name in each["ms"] for each in measured),
            sum(new > max(2 * old, old + 50) for old, new in zip(before, after, strict=True)),
            f"{differs.count(False)}; {differs.count(True)}",
            f"{sum(old + ms if e['has_ties'] else new for e, old, ms, new in strict):,.0f}",
        )


def tune_model(work: Path, dsn: str, taught: list[str], budget: float) -> None:
    (path := work / "taught.sql").write_text("".join(f"{sql}\n;\n" for sql in taught))
    timed(work, "plancast", "train", "--dsn", dsn, "--out", "model", "--params", TRAINING)
    tuned(work, "tuned", dsn, path, budget, "--model", "model", "--params", PRACTICE)


def measure(setup: Setup, name: str) -> None:
    with halves(setup, name) as (dsn, taught, held_out):
        tune_model(setup.work, dsn, taught, BUDGET / setup.shrink)
        compare(setup.work, dsn, taught, held_out, best_fixed(dsn, held_out))
