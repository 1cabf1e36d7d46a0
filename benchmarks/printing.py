"""Whether each benchmark query, bound and printed, gets the same plan and columns as before."""

from collections import Counter

from databases import load_database
from harness import Setup, print_header, print_row
from psycopg2.extensions import cursor as Cursor

from plancast.plans.tree import explained_nodes
from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import read_only, set_local, writable
from plancast.postgres.explain import explain
from plancast.postgres.load import load_tables
from plancast.postgres.statement import single_select
from plancast.postgres.statistics import read_catalog
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.sql.names import quoted
from plancast.sql.printer import sql_of
from plancast.workloads.cosql import read_cosql
from plancast.workloads.readers.statements import split_statements
from plancast.workloads.readers.workload import read_workload

# Aliases may change, and with them the text of conditions. Equal estimates vouch for those.
COMPARED = ("Node Type", "Relation Name", "Index Name", "Join Type", "Strategy")
COMPARED += ("Startup Cost", "Total Cost", "Plan Rows", "Plan Width")


def meaning(cursor: Cursor, sql: str, settings: dict[str, str]) -> list:
    plan = explain(cursor.connection, sql, settings)
    set_local(cursor, settings)
    cursor.execute(f"SELECT * FROM ({single_select(sql).text}) AS result LIMIT 0")
    columns = [each[:2] for each in cursor.description or ()]
    return [columns, *([node.get(key) for key in COMPARED] for node in explained_nodes(plan))]


def compare(name: str, dsn: str, catalog, queries) -> None:
    counts = Counter()
    with read_only(dsn) as connection, connection.cursor() as cursor:
        for database, sql in queries:
            settings = {"search_path": ", ".join(map(quoted, catalog.databases[database]))}
            settings["jit"] = "off"
            try:
                before = meaning(cursor, sql, settings)
            except QueryError:
                continue
            counts["accepted"] += 1
            try:
                printed = sql_of(bind(sql, catalog.of(database)))
                counts["printed"] += 1
                counts["same"] += (is_same := meaning(cursor, printed, settings) == before)
            except QueryError as error:
                is_same, printed = False, str(error)
            if not is_same:
                print(f"<!-- {sql}\n{printed} -->")
    print_row(name, counts["accepted"], counts["printed"], counts["same"])


def measure(setup: Setup) -> None:
    print_header("queries", "PostgreSQL accepts", "printed", "same plan, names and types")
    with private_cluster() as server:
        for name in ("job", "tpch", "tpcds", "sede", "app"):
            dsn = load_database(server, setup.data("travel" if name == "app" else name))
            folder = setup.data(name)
            if name == "app":
                script = (folder / "extend.sql").read_text()
                with writable(dsn) as connection:
                    connection.autocommit = True
                    for each in split_statements(script):
                        connection.cursor().execute(each.text)
            (database,) = (catalog := read_catalog(dsn)).databases
            frame, _ = read_workload(next(folder.glob("queries*")), database)
            compare(name, dsn, catalog, frame[["database", "sql"]].to_numpy())
        tables, frame = read_cosql(setup.data("cosql_dataset"))
        catalog = read_catalog(server, load_tables(server, tables))
        distinct = frame[frame["problem"].isna()][["database", "sql"]].drop_duplicates()
        compare("CoSQL", server, catalog, distinct.to_numpy())
