"""The figures of docs/results.md: whole workloads, timed afresh after each search.

Each folder has schema.sql, data/TABLE.csv.gz, and queries.sql or queries/. Travel's also has
slow.sql.
"""

import json
import time
from collections import Counter
from pathlib import Path
from statistics import median

from databases import load_database
from harness import Setup, stored, timed
from tuning_baseline import tune_settings_alone

from plancast.advice.pinning import Advice
from plancast.advice.stored import Entry, read_entries
from plancast.plans.tree import explained_nodes
from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import read_only, writable
from plancast.postgres.statistics import read_catalog
from plancast.runtime.launch import source_parameters
from plancast.tuning.journal import FILE, Trial, Verdict, read_journal
from plancast.tuning.outcomes import Tuned
from plancast.workloads.readers.workload import read_workload

# The workloads join ten tables at most, so the model need not meet wider queries.
TRAINING = (
    "generator.count=500,generator.max_tables=10,"
    "enrichment.graph.count=2000,enrichment.graph.max_tables=10"
)
# The specification's primary keys, and the index without which two queries run for hours.
TPCH_KEYS = """
ALTER TABLE region ADD PRIMARY KEY (r_regionkey);
ALTER TABLE nation ADD PRIMARY KEY (n_nationkey);
ALTER TABLE supplier ADD PRIMARY KEY (s_suppkey);
ALTER TABLE customer ADD PRIMARY KEY (c_custkey);
ALTER TABLE part ADD PRIMARY KEY (p_partkey);
ALTER TABLE partsupp ADD PRIMARY KEY (ps_partkey, ps_suppkey);
ALTER TABLE orders ADD PRIMARY KEY (o_orderkey);
ALTER TABLE lineitem ADD PRIMARY KEY (l_orderkey, l_linenumber);
CREATE INDEX ON lineitem (l_partkey, l_suppkey)
"""
BUDGET, SLOW_BUDGET, TPCH_BUDGET = 600, 300, 180  # seconds
ROUNDS = {"lahman": 9, "travel": 3, "tpch": 3}


def run(connection, sql: str, advice: Advice | None) -> tuple[float, Counter]:
    """As an application would, and with none of the tuner's own timing code."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT")  # begins the transaction
        started = time.perf_counter()
        if advice and advice.settings:
            cursor.execute("; ".join(f"SET LOCAL {n} = '{v}'" for n, v in advice.settings.items()))
        cursor.execute(advice.sql if advice else sql)
        rows = cursor.fetchall()
        ms = 1000 * (time.perf_counter() - started)
    connection.rollback()
    return ms, Counter(rows)


def median_times(dsn: str, queries: list[str], methods: dict[str, list], rounds: int) -> list[dict]:
    """Each query's median under each method, after a warm-up, in alternating order."""
    measured = []
    with read_only(dsn) as connection:
        for i, sql in enumerate(queries):
            arms = {"default": None} | {name: own[i] for name, own in methods.items() if own[i]}
            results = {name: run(connection, sql, advice)[1] for name, advice in arms.items()}
            times = {name: [] for name in arms}
            for turn in range(rounds):
                for name in list(arms)[:: -1 if turn % 2 else 1]:
                    times[name].append(run(connection, sql, arms[name])[0])
            differs = [name for name in arms if results[name] != results["default"]]
            measured.append({name: median(ms) for name, ms in times.items()} | {"differs": differs})
    return measured


def summed(measured: list[dict], name: str) -> dict:
    default = sum(each["default"] for each in measured)
    total = sum(each.get(name, each["default"]) for each in measured)
    return {
        "default_ms": round(default),
        "total_ms": round(total),
        "speedup": round(default / total, 2),
        "advised": sum(name in each for each in measured),
        "queries": len(measured),
        "over_10_percent_slower": sum(
            each.get(name, 0) > 1.1 * each["default"] for each in measured
        ),
        "results_differ": sum(name in each["differs"] for each in measured),
    }


def tuned(work: Path, name: str, dsn: str, queries: Path, budget: float, *options: object) -> Path:
    options += ("--budget", f"{budget}s", "--out", work / name)
    timed(work, "plancast", "tune", "--dsn", dsn, "--queries", queries, *options)
    return work / name


def records_of(out: Path) -> list:
    return read_journal((out / FILE).read_bytes(), out)[1]


def compare(
    work: Path, name: str, dsn: str, queries: Path, budget: float, *options: object
) -> dict:
    out = tuned(work, name, dsn, queries, budget, *options)
    entries = {"plancast": read_entries(out)}
    folders = {"plancast": out}
    if "--model" in options:
        folders["settings_alone"] = other = work / f"{name}_settings_alone"
        settings = source_parameters("").tune.model_copy(update={"budget": budget, "out": other})
        frame = read_workload(queries, "")[0]
        entries["settings_alone"] = tune_settings_alone(dsn, read_catalog(dsn), frame, settings)
    advice = {method: [each.advice for each in own] for method, own in entries.items()}
    measured = median_times(dsn, [each.query for each in entries["plancast"]], advice, ROUNDS[name])
    (work / f"{name}_queries.json").write_text(json.dumps(measured))
    figures = {
        method: summed(measured, method) | {"seconds": round(records_of(folder)[-1].at)}
        for method, folder in folders.items()
    }
    return figures | {"advice": kinds_of_advice(entries["plancast"])}


def kinds_of_advice(entries: list[Entry]) -> dict:
    def has_more(entry: Entry, *kinds: str) -> bool:
        new, old = (
            sum(n["Node Type"] in kinds and n.get("Partial Mode") != "Partial" for n in nodes)
            for nodes in map(explained_nodes, (entry.plan, entry.default_plan))
        )
        return new > old

    advised = [each for each in entries if each.advice]
    return {
        "aggregates_early": sum(has_more(each, "Aggregate", "Group") for each in advised),
        "more_parallel": sum(has_more(each, "Gather", "Gather Merge") for each in advised),
    }


def slow(work: Path, dsn: str, queries: Path, budget: float) -> dict:
    """The tuner's own figures: these defaults are too slow to be timed again."""
    out = tuned(work, "slow", dsn, queries, budget)
    outcomes = Tuned.load(stored(out, "tune/outcomes"))
    return {
        "queries": len(outcomes.outcomes),
        "advised": len(outcomes.advised),
        "advised_default_ms": round(sum(each.default_ms for each in outcomes.advised)),
        "advised_ms": round(sum(each.advised_ms for each in outcomes.advised)),
        "unverified": sum(bool(each.unverified_ms) for each in outcomes.outcomes),
    }


def gain_by_time(out: Path) -> list[tuple[float, float]]:
    """The gain by the search's own timings, up to its last run of a given query."""
    records = records_of(out)
    end = max(i for i, each in enumerate(records) if isinstance(each, Verdict))
    trials = [each for each in records[:end] if isinstance(each, Trial)]
    default = {each.target: each.ms for each in trials if not (each.settings or each.steps)}
    best, points = dict(default), []
    for each in trials:
        if each.finished:
            best[each.target] = min(best[each.target], each.ms)
        points.append((each.at, sum(default.values()) / sum(best.values())))
    return points


def plot(setup: Setup, names: tuple[str, ...]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.5 * len(names), 3.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for label, folder in (("plancast", name), ("enable_* alone", f"{name}_settings_alone")):
            axes.step(
                *zip(*gain_by_time(setup.work / folder), strict=True), where="post", label=label
            )
        axes.set(title=name, xlabel="seconds of search", ylabel="times faster", ylim=(1, None))
        axes.grid(alpha=0.3)
        axes.legend(loc="center right")
    figure.savefig(setup.figures / "gain_by_budget.png", dpi=110)


def show(name: str, figures: dict) -> None:
    print(f"{name}: {json.dumps(figures, indent=2)}\n")


def measure_workloads(setup: Setup) -> None:
    work, names = setup.work, ("lahman", "travel")
    with private_cluster() as server:
        for name, folder in zip(names, list(map(setup.data, names)), strict=True):
            dsn, model = load_database(server, folder), work / f"{name}_model"
            timed(work, "plancast", "train", "--dsn", dsn, "--out", model, "--params", TRAINING)
            queries, budget = folder / "queries.sql", BUDGET / setup.shrink
            show(name, compare(work, name, dsn, queries, budget, "--model", model))
    plot(setup, names)


def measure_joins(setup: Setup) -> None:
    """Lahman and travel with no model and no baseline."""
    with private_cluster() as server:
        for name in ("lahman", "travel"):
            folder, budget = setup.data(name), BUDGET / setup.shrink
            dsn = load_database(server, folder)
            show(name, compare(setup.work, name, dsn, folder / "queries.sql", budget))


def measure_slow(setup: Setup) -> None:
    folder = setup.data("travel")
    with private_cluster() as server:
        dsn = load_database(server, folder)
        show("slow", slow(setup.work, dsn, folder / "slow.sql", SLOW_BUDGET / setup.shrink))


def measure_tpch(setup: Setup) -> None:
    folder = setup.data("tpch/data").parent
    with private_cluster() as server:
        dsn = load_database(server, folder)
        with writable(dsn) as connection:
            connection.cursor().execute(TPCH_KEYS)
            connection.commit()
        budget = TPCH_BUDGET / setup.shrink
        show("tpch", compare(setup.work, "tpch", dsn, folder / "queries", budget))
