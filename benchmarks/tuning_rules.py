"""Tuning on the queries that people have: an application's, TPC-DS, and the Data Explorer's.

Stock settings, no model and no new index. Every query is then timed afresh through `Advisor`.
"""

import json
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import geometric_mean, median

import psycopg2
from databases import create_database, load_database
from harness import Setup, print_header, print_row
from psycopg2.errors import QueryCanceled
from tuning import tuned
from tuning_baseline import tune_settings_alone

from plancast.advice.matching import Matcher
from plancast.advice.safety import why_unsafe
from plancast.advice.stored import TOLERATED, read_entries
from plancast.postgres.advisor import Advisor
from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import read_only, writable
from plancast.postgres.statistics import read_catalog
from plancast.runtime.launch import source_parameters
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.sql.names import quoted
from plancast.workloads.readers.workload import read_workload

BUDGET = 300  # seconds
CUT_OFF_MS = 60_000  # A run that is cut off counts with this time.
ROUNDS, ONCE_ABOVE_MS = 3, 500
SLOW_MS, FLOOR_MS = 50, 1  # the queries that the mean is over, and the least that a time counts as


def load(setup: Setup, server: str, name: str) -> tuple[str, Path]:
    """A workload's database, and the path of its queries."""
    folder = setup.data(name)
    if name == "sede":
        return load_database(server, folder), folder / "queries.sql"
    if name == "app":
        dsn = load_database(server, setup.data("travel"))
        with writable(dsn) as connection:
            connection.autocommit = True
            # A VACUUM has to be sent alone.
            script, *vacuums = (folder / "extend.sql").read_text().split("\nVACUUM")
            for sql in (script, *(f"VACUUM{rest}" for rest in vacuums)):
                connection.cursor().execute(sql)
        return dsn, folder / "queries.sql"
    rows = setup.tpcds_rows or setup.data("tpcds/data")
    with create_database(server, name) as (dsn, cursor):
        cursor.execute((folder / "schema.sql").read_text())
        cursor.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        for (table,) in cursor.fetchall():
            with (rows / f"{table}.csv").open("rb") as file:
                cursor.copy_expert(f"COPY {quoted(table)} FROM STDIN (FORMAT csv, HEADER)", file)
        cursor.execute((folder / "keys.sql").read_text())
        cursor.execute("VACUUM ANALYZE")
    return dsn, folder / "queries"


def run(connection, sql: str, advisor: Advisor | None) -> tuple[float, list | str]:
    """A query's time, and its rows or else what kept it from giving any."""
    with connection.cursor() as cursor:
        cursor.execute(f"SET LOCAL statement_timeout = {CUT_OFF_MS}")
        started = time.perf_counter()
        try:
            advisor.execute(cursor, sql) if advisor else cursor.execute(sql)
            ms, result = 1000 * (time.perf_counter() - started), cursor.fetchall()
        except QueryCanceled:
            ms, result = CUT_OFF_MS, "cut off"
        except psycopg2.Error:
            ms, result = 1000 * (time.perf_counter() - started), "failed"
    connection.rollback()
    return ms, result


def differ(rows: list | str, others: list | str) -> bool:
    def bag(result: list, digits: int) -> Counter:
        return Counter(
            repr([f"{cell:.{digits}g}" if isinstance(cell, float) else cell for cell in row])
            for row in result
        )

    if isinstance(rows, str) or isinstance(others, str):
        return rows != "cut off" and rows != others
    # A float sum's last digits are left open, and may fall on either side of one rounding.
    return rows != others and all(bag(rows, n) != bag(others, n) for n in (5, 4))


def afresh(dsn: str, queries: list[str], folders: dict[str, Path]) -> list[dict]:
    """The median of alternating runs after a first one. A slow first run is the only one."""
    advisors = {name: Advisor(folder) for name, folder in folders.items()}
    matchers = {name: Matcher(read_entries(folder)) for name, folder in folders.items()}
    measured = []
    with read_only(dsn) as connection:
        for sql in queries:
            found = {name: next(iter(each.matches(sql)), None) for name, each in matchers.items()}
            arms = {"default": None} | {name: advisors[name] for name in found if found[name]}
            firsts = {name: run(connection, sql, advisor) for name, advisor in arms.items()}
            times = {name: [ms] if ms > ONCE_ABOVE_MS else [] for name, (ms, _) in firsts.items()}
            quick = [name for name in arms if not times[name]]
            for turn in range(ROUNDS if len(arms) > 1 else 1):
                for name in quick[:: -1 if turn % 2 else 1]:
                    times[name].append(run(connection, sql, arms[name])[0])
            rows = firsts["default"][1]
            measured.append(
                {
                    "ms": {name: median(ms) for name, ms in times.items()},
                    "default": rows if isinstance(rows, str) else "ran",
                    "differs": [name for name in arms if differ(rows, firsts[name][1])],
                    "rules": {
                        name: sorted({step.rule for step in match.entry.steps})
                        for name, match in found.items()
                        if match
                    },
                    "sql": sql,
                }
            )
    return measured


def pairs_of(measured: list[dict], method: str) -> list[tuple[float, float]]:
    return [(e["ms"]["default"], e["ms"].get(method, e["ms"]["default"])) for e in measured]


def mean_gain(pairs: list[tuple[float, float]]) -> str:
    gains = [old / max(new, FLOOR_MS) for old, new in pairs if old >= SLOW_MS]
    return f"{geometric_mean(gains):.2f}x of {len(gains)}" if gains else ""


def is_refused(sql: str, catalog) -> bool:
    try:
        return bool(why_unsafe(bind(sql, catalog), TOLERATED))
    except QueryError:
        return True


def print_figures(measured: list[dict], methods: list[str]) -> None:
    print_header("", "default, ms", "tuned, ms", "total", "mean", "advised", "slower", "other rows")
    for method in methods:
        pairs = pairs_of(measured, method)
        before, after = map(sum, zip(*pairs, strict=True))
        print_row(
            *(method, f"{before:,.0f}", f"{after:,.0f}", f"{before / after:.2f}x"),
            mean_gain(pairs),
            sum(method in each["ms"] for each in measured),
            sum(new > max(1.1 * old, FLOOR_MS) for old, new in pairs),
            sum(method in each["differs"] for each in measured),
        )
    fates = Counter(each["default"] for each in measured)
    print(
        f"\nOf the defaults, {fates['failed']} failed, and {fates['cut off']} were cut off at"
        f" {CUT_OFF_MS // 1000} s: those count with that time, and their rows are not compared.\n"
    )


def print_rules(measured: list[dict]) -> None:
    """A query counts in full for each rule in its advice."""
    by_rule = defaultdict(list)
    for each, pair in zip(measured, pairs_of(measured, "plancast"), strict=True):
        if "plancast" in each["rules"]:
            for rule in each["rules"]["plancast"] or ["settings alone"]:
                by_rule[rule].append(pair)
    saved = {rule: sum(old - new for old, new in pairs) for rule, pairs in by_rule.items()}
    print_header("rule", "queries", "saved, ms", "mean")
    for rule in sorted(saved, key=saved.get, reverse=True):
        print_row(rule, len(by_rule[rule]), f"{saved[rule]:,.0f}", mean_gain(by_rule[rule]))


def measure(setup: Setup, name: str) -> None:
    work, budget, folders = setup.work, BUDGET / setup.shrink, {}
    with private_cluster() as server:
        dsn, path = load(setup, server, name)
        queries = list(read_workload(path, "")[0]["sql"])[:: setup.every]
        (path := work / "queries.sql").write_text("".join(f"{sql}\n;\n" for sql in queries))
        catalog = read_catalog(dsn)
        if "plancast" in setup.methods:
            folders["plancast"] = tuned(work, name, dsn, path, budget)
        if "enable" in setup.methods:
            folders["enable_* alone"] = out = work / f"{name}_settings_alone"
            settings = source_parameters("").tune.model_copy(update={"budget": budget, "out": out})
            tune_settings_alone(dsn, catalog, read_workload(path, "")[0], settings)
        measured = afresh(dsn, queries, folders)
    (work / f"{name}_queries.json").write_text(json.dumps(measured, indent=1))
    refused = sum(is_refused(sql, catalog) for sql in queries)
    print(
        f"{len(queries)} queries, {budget:.0f} s. plancast refuses {refused / len(queries):.1%}.\n"
    )
    print_figures(measured, list(folders))
    if "plancast" in folders:
        print_rules(measured)
