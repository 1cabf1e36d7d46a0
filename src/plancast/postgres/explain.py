"""Ask the planner for each query's plan. Nothing is executed."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import msgspec
import psycopg2
from psycopg2.errors import QueryCanceled
from psycopg2.extensions import connection as Connection
from psycopg2.extensions import cursor as Cursor
from psycopg2.extras import register_default_json

from plancast.plans.tree import explained_nodes
from plancast.postgres.connection import (
    message_of,
    read_only,
    role_limits,
    roll_back,
    server_is_lost,
    set_local,
)
from plancast.postgres.statement import single_select
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import LimitError, QueryError
from plancast.sql.names import quoted
from plancast.sql.printer import sql_of

if TYPE_CHECKING:
    import pandas as pd

Plan = dict[str, Any]
_Outcome = tuple[str | None, str | None]  # the plan as JSON, or else why there is none

_GENERIC_PLAN_SINCE = 160_000
_WORTH_A_SECOND_CONNECTION = 50  # queries


def explain_queries(
    dsn: str,
    catalog: Catalog,
    queries: pd.DataFrame,
    timeout_seconds: float,
    progress: Callable[[int, int], None] | None = None,
    replicas: Sequence[str] = (),
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split the queries into plans and rejects. Each query is in exactly one, in its order.

    A reject's reason names a kind of failure. What follows its first colon may quote the query.
    `replicas` share the work, and must plan as the first server does. With none, a second
    connection to that server does.
    """
    import pandas as pd  # Prediction does without it.

    given = queries[["database", "sql", "problem"]].to_numpy()
    wanted = dict.fromkeys((db, sql) for db, sql, problem in given if not isinstance(problem, str))

    def report(left: int) -> None:
        if progress:
            progress(len(queries) - left, len(queries))

    outcomes = _outcomes([dsn, *replicas], catalog, list(wanted), timeout_seconds, report)
    rows = [
        (None, problem) if isinstance(problem, str) else outcomes[database, sql]
        for database, sql, problem in given
    ]
    found = pd.DataFrame(rows, columns=["plan", "reason"], dtype="str")
    table = queries.reset_index(drop=True).assign(plan=found["plan"], reason=found["reason"])
    table["stage"] = table["problem"].isna().map({True: "plan_extraction", False: "ingestion"})
    planned = table["plan"].notna()
    plans = table.loc[planned, ["query_id", "database", "sql", "weight", "plan"]]
    rejects = table.loc[~planned, ["query_id", "database", "sql", "stage", "reason"]]
    return plans.reset_index(drop=True), rejects.reset_index(drop=True)


def explain(connection: Connection, sql: str, settings: dict[str, str]) -> Plan:
    """The root node of one SELECT's plan, under `settings`, or a QueryError.

    A query with placeholders gets its generic plan. Each call is a transaction of its own, so
    that no lock outlives it.
    """
    statement = single_select(sql)
    try:
        with connection.cursor() as cursor:
            register_default_json(cursor, loads=msgspec.json.decode)
            set_local(cursor, settings)
            if not statement.has_parameters:
                plan = _root(cursor, f"EXPLAIN (FORMAT JSON) {statement.text}")
            elif connection.server_version >= _GENERIC_PLAN_SINCE:
                plan = _root(cursor, f"EXPLAIN (FORMAT JSON, GENERIC_PLAN) {statement.text}")
            else:
                plan = _prepared_plan(cursor, statement.text)
    except psycopg2.Error as error:
        if server_is_lost(connection, error):
            raise
        raise QueryError(_reason(error, statement.has_parameters)) from None
    except RecursionError:
        raise QueryError("the plan is nested too deeply") from None
    finally:
        if not connection.closed:
            roll_back(connection)
    if any(node["Node Type"] == "ModifyTable" for node in explained_nodes(plan)):
        raise QueryError("the statement writes")
    return plan


def _outcomes(
    dsns: list[str],
    catalog: Catalog,
    queries: list[tuple[str, str]],
    timeout_seconds: float,
    report_left: Callable[[int], None],
) -> dict[tuple[str, str], _Outcome]:
    """Each connection takes the next query, in a thread. One's failure stops them all."""
    outcomes: dict[tuple[str, str], _Outcome] = {}
    pending = iter(queries)
    stopped = Event()

    def plan_on(connection: Connection) -> None:
        seconds = min(timeout_seconds, role_limits(connection).statement_ms() / 1000)
        for query in pending:
            if stopped.is_set():
                break
            outcomes[query] = _outcome(connection, catalog, *query, seconds)
            report_left(len(queries) - len(outcomes))

    def join_in(dsn: str) -> None:
        connected = False
        try:
            with read_only(dsn) as connection:
                connected = True
                plan_on(connection)
        except BaseException:
            # A role may be allowed just one connection, which then does all of the work.
            if connected or dsn != first:
                stopped.set()
                raise

    first, *replicas = dsns
    helpers = replicas or [first] * (len(queries) > _WORTH_A_SECOND_CONNECTION)
    with ThreadPoolExecutor(len(dsns)) as threads, read_only(first) as connection:
        others = threads.map(join_in, helpers)
        try:
            plan_on(connection)
            list(others)
        finally:
            stopped.set()
    return outcomes


def _outcome(
    connection: Connection, catalog: Catalog, database: str, sql: str, timeout_seconds: float
) -> _Outcome:
    if database not in catalog.databases:
        return None, f"the database is missing: {database}"
    try:
        query = bind(sql, catalog.of(database))
        if any(own.name != alias for own, alias in query.aliases.items()):
            sql = sql_of(query)  # so that the plan's nodes can be told apart
    except LimitError as error:
        return None, str(error)
    except QueryError:
        pass  # The server may take what we cannot bind, or say better what is wrong.
    settings = {
        "search_path": ", ".join(map(quoted, catalog.databases[database])),
        "statement_timeout": str(math.ceil(timeout_seconds * 1000)),
        "jit": "off",  # It changes no plan, but EXPLAIN would spend time preparing code.
    }
    try:
        return msgspec.json.encode(explain(connection, sql, settings)).decode(), None
    except QueryError as error:
        return None, str(error)


def _prepared_plan(cursor: Cursor, text: str) -> Plan:
    """The generic plan on a server that has no GENERIC_PLAN option."""
    name = f"plancast_{uuid4().hex}"
    cursor.execute(
        f"SET LOCAL plan_cache_mode = force_generic_plan; SAVEPOINT prepared;"
        f" PREPARE {name} AS {text}"
    )
    try:
        cursor.execute(
            "SELECT cardinality(parameter_types) FROM pg_prepared_statements WHERE name = %s",
            [name],
        )
        nulls = ", ".join(["NULL"] * cursor.fetchall()[0][0])
        plan = _root(cursor, f"EXPLAIN (FORMAT JSON) EXECUTE {name} ({nulls})")
    finally:
        # A rollback does not undo PREPARE, and a pooler may switch sessions after one.
        if not cursor.connection.closed:
            cursor.execute(f"ROLLBACK TO prepared; DEALLOCATE {name}")
    if any(node.get("Subplans Removed") for node in explained_nodes(plan)):
        raise QueryError(
            "no generic plan: before version 16, PostgreSQL hides the partitions that a"
            " placeholder chooses between; give the query with its values"
        )
    return plan


def _root(cursor: Cursor, command: str) -> Plan:
    cursor.execute(command)
    plan: Plan = cursor.fetchall()[0][0][0]["Plan"]
    return plan


def _reason(error: psycopg2.Error, has_parameters: bool) -> str:
    if isinstance(error, QueryCanceled):
        return f"timed out: {message_of(error)}"
    words = "".join(f" {each}" if each.isupper() else each for each in type(error).__name__)
    prefix = "no generic plan, " if has_parameters else ""
    return f"{prefix}{words.strip().lower()}: {message_of(error)}"
