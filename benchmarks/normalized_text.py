"""How much of a real server's pg_stat_statements can be planned, and matched to its statements.

Each workload is run on empty tables, for the server to record it. The text is then planned as
`train` does, and as `tune` does with drawn values. Last, each template is given out as its own
advice, to see whether the statement that it came from is recognized.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import psycopg2
from databases import create_database
from harness import Setup, print_header, print_row

from plancast.advice.matching import Matcher
from plancast.advice.pinning import Advice
from plancast.advice.safety import left_open
from plancast.advice.stored import Entry
from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import writable
from plancast.postgres.explain import explain, explain_queries
from plancast.postgres.recorded import read_recorded
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import Run, stopwatch
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.sql.printer import explainable
from plancast.tuning.general.advice import for_any_types
from plancast.tuning.targets import targets_of, written_out
from plancast.tuning.trials import outline
from plancast.tuning.values.fit import Means, fitted
from plancast.workloads.readers.workload import read_workload
from plancast.workloads.repaired import as_templates, made_plannable

WORKLOADS = ("app", "tpch", "tpcds", "sede")
RECORDING = {"shared_preload_libraries": "pg_stat_statements"}


def statements_of(setup: Setup, name: str) -> list[str]:
    folder = setup.data(name)
    return list(read_workload(next(folder.glob("queries*")), "")[0]["sql"])[:: setup.every]


def record_anew(cursor) -> None:
    cursor.execute("CREATE EXTENSION IF NOT EXISTS pg_stat_statements")
    cursor.execute("SELECT oid FROM pg_database WHERE datname = current_database()")
    cursor.execute("SELECT pg_stat_statements_reset(0, %s, 0)", cursor.fetchone())


@contextmanager
def recorded(setup: Setup, server: str, name: str) -> Iterator[str]:
    """A database of empty tables that has run a workload."""
    schema = (setup.data("travel" if name == "app" else name) / "schema.sql").read_text()
    if name == "app":
        script = (setup.data(name) / "extend.sql").read_text().partition("\nVACUUM")[0]
        schema += "".join(each for each in script.splitlines(True) if "EXTENSION" not in each)
    try:
        with create_database(server, f"recorded_{name}") as (dsn, cursor):
            cursor.execute(f"{schema}; SET jit = off")
            record_anew(cursor)
            for sql in statements_of(setup, name):
                with suppress(psycopg2.DataError):  # such as a division by the count of no rows
                    cursor.execute(sql)
        yield dsn
    finally:
        with writable(server) as connection:
            connection.autocommit = True
            connection.cursor().execute(f"DROP DATABASE recorded_{name} (FORCE)")


def shape(connection, sql: str) -> object:
    """A statement's plan and cost, and the names and types of its columns."""
    try:
        plan = explain(connection, sql, {"jit": "off"})
        (cursor := connection.cursor()).execute(f"SELECT * FROM ({sql}\n) AS result LIMIT 0")
    except (QueryError, psycopg2.Error):
        return object()
    finally:
        connection.rollback()
    return outline({"Plan": plan}), plan["Total Cost"], [each[:2] for each in cursor.description]


def counts(dsn: str, statements: list[str], failures: list[str]) -> Counter:
    catalog = read_catalog(dsn)
    queries = read_recorded(dsn, catalog, lambda _: None).assign(
        database=next(iter(catalog.databases))
    )
    found = Counter(texts=len(queries))
    with writable(dsn) as connection:
        for sql in queries["sql"]:
            with suppress(psycopg2.Error):
                connection.cursor().execute(f"PREPARE bare AS {sql}\n; DEALLOCATE bare")
                found["bare"] += 1
            connection.rollback()
        plans, rejects = explain_queries(dsn, catalog, made_plannable(queries, catalog), 60)
        found["generic"] = len(plans)
        failures += [f"generic: {each.reason}\n{each.sql}" for each in rejects.itertuples()]
        entries = []
        with stopwatch(dsn, catalog.search_path) as watch:
            for i in range(len(queries)):
                (target,) = targets_of(as_templates(queries[i : i + 1], catalog, 1))
                try:
                    if target.problem:
                        raise QueryError(target.problem)
                    query = bind(target.sql, catalog)
                    values = fitted(query, watch, Means(), {}, 0).sets[0] if target.uses else ()
                    watch.explain(Run(written_out(target.sql, values), {"jit": "off"}), 60_000)
                    advice = Advice(explainable(query), {}, "")
                    entries.append(Entry(target.sql, advice=advice, rests_on=left_open(query)))
                except QueryError as error:
                    failures.append(f"drawn: {error}\n{target.sql}")
        for entry in entries:
            entry.general = for_any_types(catalog, entry)
        found["drawn"], matcher = len(entries), Matcher(entries)
        for sql in statements:
            found["statements"] += 1
            if not (match := next(matcher.matches(sql), None)):
                failures.append(f"not matched:\n{sql}")
                continue
            found["matched"] += 1
            own = explainable(bind(sql, catalog))  # with the aliases that advice has
            if shape(connection, own) != shape(connection, match.sql):
                found["changed"] += 1
                failures.append(f"changed:\n{sql}\n{match.sql}")
    return found


def measure(setup: Setup) -> None:
    """--dsn may name a scratch server of any version that preloads pg_stat_statements."""
    failures: list[str] = []
    with nullcontext(setup.dsn) if setup.dsn else private_cluster(RECORDING) as server:
        with writable(server) as connection:
            print(f"PostgreSQL {connection.server_version // 10_000}\n")
        print_header(
            "",
            "texts",
            "taken as they are",
            "generic plan",
            "drawn values",
            "matched",
            "with another plan or columns",
        )
        for name in WORKLOADS:
            with recorded(setup, server, name) as dsn:
                found = counts(dsn, statements_of(setup, name), failures)
            shares = (f"{found[e] / found['texts']:.1%}" for e in ("bare", "generic", "drawn"))
            matched = f"{found['matched']} of {found['statements']}"
            print_row(name, found["texts"], *shares, matched, found["changed"])
    (setup.work / "failures.txt").write_text("\n\n".join(failures))
