"""Tuning whole workloads: an application's, TPC-DS, the Data Explorer's, and joins that fan out.

Stock settings, no model and no new index. Every query is then timed afresh through `Advisor`.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from afresh import Method, afresh, mean_gain, pairs_of, print_figures
from databases import create_database, load_database
from harness import Setup, print_header, print_row, timed
from tuning_baseline import tune_settings_alone

from plancast.advice.safety import why_unsafe
from plancast.advice.stored import TOLERATED
from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import writable
from plancast.postgres.statistics import read_catalog
from plancast.runtime.launch import source_parameters
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.sql.names import quoted
from plancast.tuning.journal import FILE, read_journal
from plancast.workloads.readers.workload import read_workload

BUDGET = 300  # seconds
WRITES = ("UPDATE", "DELETE")  # `app` has two, which cannot be timed in a read-only session


class Workload(NamedTuple):
    dsn: str
    queries: list[str]
    path: Path  # a file of those queries
    slow_defaults: Path  # for `afresh`


@contextmanager
def workload(setup: Setup, name: str) -> Iterator[Workload]:
    """A workload's queries, in the database of --dsn or else loaded into a private server."""
    source = setup.data(name) / ("queries" if name == "tpcds" else "queries.sql")
    statements = read_workload(source, "")[0]["sql"]
    queries = [sql for sql in statements if not sql.startswith(WRITES)][:: setup.every]
    (path := setup.work / "queries.sql").write_text("".join(f"{sql}\n;\n" for sql in queries))
    files = path, setup.work.parent / f"{name}.slow.json"
    if setup.dsn:
        yield Workload(setup.dsn, queries, *files)
    else:
        with private_cluster() as server:
            yield Workload(load(setup, server, name), queries, *files)


def load(setup: Setup, server: str, name: str) -> str:
    """Create a workload's database, and return its DSN."""
    folder = setup.data(name)
    if name not in ("app", "tpcds"):
        return load_database(server, folder)
    if name == "app":
        dsn = load_database(server, setup.data("travel"))
        with writable(dsn) as connection:
            connection.autocommit = True
            # A VACUUM has to be sent alone.
            script, *vacuums = (folder / "extend.sql").read_text().split("\nVACUUM")
            for sql in (script, *(f"VACUUM{rest}" for rest in vacuums)):
                connection.cursor().execute(sql)
        return dsn
    rows = setup.tpcds_rows or setup.data("tpcds/data")
    with create_database(server, name) as (dsn, cursor):
        cursor.execute((folder / "schema.sql").read_text())
        cursor.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        for (table,) in cursor.fetchall():
            with (rows / f"{table}.csv").open("rb") as file:
                cursor.copy_expert(f"COPY {quoted(table)} FROM STDIN (FORMAT csv, HEADER)", file)
        cursor.execute((folder / "keys.sql").read_text())
        cursor.execute("VACUUM ANALYZE")
    return dsn


def tuned(work: Path, name: str, dsn: str, queries: Path, budget: float, *options: object) -> Path:
    options += ("--budget", f"{budget}s", "--out", work / name)
    timed(work, "plancast", "tune", "--dsn", dsn, "--queries", queries, *options)
    return work / name


def records_of(out: Path) -> list:
    return read_journal((out / FILE).read_bytes(), out)[1]


def is_refused(sql: str, catalog) -> bool:
    try:
        return bool(why_unsafe(bind(sql, catalog), TOLERATED))
    except QueryError:
        return True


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
    work, budget, methods = setup.work, BUDGET / setup.shrink, {}
    with workload(setup, name) as (dsn, queries, path, slow_defaults):
        catalog = read_catalog(dsn)
        if "plancast" in setup.methods:
            methods["plancast"] = Method(out := tuned(work, name, dsn, path, budget))
            methods["plancast, pasted"] = Method(out, is_pasted=True)
        for rival, folder in setup.rivals:
            methods[f"{rival}, pasted"] = Method(Path(folder.format(name)), is_pasted=True)
        if "enable" in setup.methods:
            methods["enable_* alone"] = Method(out := work / f"{name}_settings_alone")
            update = {"budget": budget, "out": str(out)}
            settings = source_parameters("").tune.model_copy(update=update)
            tune_settings_alone(dsn, catalog, read_workload(path, "")[0], settings)
        measured = afresh(dsn, queries, methods, slow_defaults)
    (work / f"{name}_queries.json").write_text(json.dumps(measured, indent=1))
    refused = sum(is_refused(sql, catalog) for sql in queries)
    print(
        f"{len(queries)} queries, {budget:.0f} s. plancast refuses {refused / len(queries):.1%}.\n"
    )
    print_figures(measured, list(methods))
    if "plancast" in methods:
        print_rules(measured)
