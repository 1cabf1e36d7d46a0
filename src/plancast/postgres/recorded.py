"""The statements that a server's pg_stat_statements has recorded for one database."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd
import psycopg2
from psycopg2.errors import InsufficientPrivilege, ObjectNotInPrerequisiteState
from psycopg2.extras import RealDictCursor

from plancast.errors import PlancastError
from plancast.postgres.connection import message_of, read_only
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.names import quoted
from plancast.sql.normalized import is_own, parsable
from plancast.sql.parser import parse_select
from plancast.workloads.readers.stat_statements import read_stat_statements
from plancast.workloads.readers.tally import Tally

VIEW = "pg_stat_statements"

_OTHERWISE = "Or give the workload with --queries."
_PRELOAD = f"add {VIEW} to shared_preload_libraries and restart the server"
_CREATE = f"run `CREATE EXTENSION {VIEW}` in this database (for a standby, on its primary)"
_HIDDEN = "<insufficient privilege>"
_EXTENSION = f"""
SELECT current_database() AS database, current_user AS role,
    current_setting('{VIEW}.track', true) AS track,
    EXISTS (SELECT FROM pg_catalog.pg_settings WHERE name = '{VIEW}.max') AS is_loaded,
    (SELECT nspname FROM pg_catalog.pg_extension JOIN pg_catalog.pg_namespace n
        ON n.oid = extnamespace WHERE extname = '{VIEW}') AS schema
"""
_OF_DATABASE = "dbid = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())"


class NotRecorded(PlancastError):
    """pg_stat_statements cannot be read, or holds no query of this database's tables."""


def read_recorded(dsn: str, catalog: Catalog, say: Callable[[str], None]) -> pd.DataFrame:
    """The queries frame, costliest first, without nested statements and plancast's own."""
    server, rows = _read(dsn)
    shown = [row for row in rows if row["query"] != _HIDDEN]
    share = 1 - sum(map(_total_ms, shown)) / (sum(map(_total_ms, rows)) or 1)
    hidden = (
        f"{len(rows) - len(shown):,} statements of other roles, with {share:.0%} of the time, are"
        f" hidden from this one. Run `GRANT pg_read_all_stats TO {quoted(server['role'])}`."
    )
    tally = Tally(with_writes=True)
    cells = (
        [row["query"], str(row["calls"]), str(_total_ms(row)), str(row["rows"])]
        for row in sorted(shown, key=_total_ms, reverse=True)
        if row["query"] and row.get("toplevel", True) and not is_own(row["query"])
    )
    header = ["query", "calls", "total_exec_time", "rows"]
    read_stat_statements(enumerate([header, *cells]), ",", VIEW, tally)
    queries = tally.frame("").assign(source=VIEW)
    names = {table.name for table in catalog.tables if not table.name.startswith(VIEW)}
    queries = queries.loc[[_reads_any(sql, names) for sql in queries["sql"]]]
    if queries.empty:
        raise NotRecorded(
            f"{hidden if len(shown) < len(rows) else _why_empty(server)} {_OTHERWISE}"
        )
    say(f"Took {len(queries):,} queries of database {server['database']} from {VIEW}.")
    if len(shown) < len(rows):
        say(hidden)
    return queries.reset_index(drop=True)


def _read(dsn: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    with read_only(dsn) as connection, connection.cursor(cursor_factory=RealDictCursor) as cursor:
        cursor.execute(_EXTENSION)
        (server,) = cursor.fetchall()
        if not server["schema"]:
            steps = _CREATE if server["is_loaded"] else f"{_PRELOAD}, then {_CREATE}"
            raise NotRecorded(
                f"Database {server['database']} has no {VIEW}. To enable it, {steps}. {_OTHERWISE}"
            )
        try:
            # Its columns differ from version to version.
            cursor.execute(f"SELECT * FROM {quoted(server['schema'])}.{VIEW} WHERE {_OF_DATABASE}")
        except ObjectNotInPrerequisiteState:
            raise NotRecorded(
                f"{VIEW} records nothing until you {_PRELOAD}. {_OTHERWISE}"
            ) from None
        except InsufficientPrivilege as error:
            raise _refused(server, error) from None
        return server, list(cursor.fetchall())


def _refused(server: dict[str, Any], error: psycopg2.Error) -> NotRecorded:
    return NotRecorded(
        f"Cannot read {VIEW}: {message_of(error)}. Grant {quoted(server['role'])} USAGE on schema"
        f" {quoted(server['schema'])}, SELECT on the view, and pg_read_all_stats. {_OTHERWISE}"
    )


def _why_empty(server: dict[str, Any]) -> str:
    start = f"{VIEW} holds no query of the tables in database {server['database']}"
    if server["track"] == "none":
        return f"{start}, since {VIEW}.track is none. Set it to top."
    return (
        f"{start}. Each server records only what it ran itself, so let the application run on this"
        f" one, or export {VIEW} where it runs."
    )


def _total_ms(row: dict[str, Any]) -> float:
    return float(row["total_exec_time" if "total_exec_time" in row else "total_time"])


def _reads_any(sql: str, names: set[str]) -> bool:
    """Monitors and drivers read only the catalogs. What does not parse is reported later."""
    try:
        return not names.isdisjoint(_tables_in(parse_select(parsable(sql))))
    except (QueryError, RecursionError):
        return bool(sql)


def _tables_in(syntax: object) -> Iterator[str]:
    if isinstance(syntax, dict):
        if "relname" in syntax and syntax.get("schemaname") not in (
            "pg_catalog",
            "information_schema",
        ):
            yield syntax["relname"]
        syntax = list(syntax.values())
    for each in syntax if isinstance(syntax, list) else ():
        yield from _tables_in(each)
