"""Check what advice assumes against the schema that a live connection sees."""

from typing import Any

import psycopg2
from psycopg2.extensions import cursor as Cursor

from plancast.advice.assumptions import AssumedTable, Assumptions
from plancast.postgres.connection import message_of
from plancast.postgres.statistics import read_definitions
from plancast.sql.names import quoted
from plancast.sql.quoting import sql_string

_MOST_REMEMBERED = 256
_VERSION = "concat(xmin, ':', xmax, ctid)"  # of a row; quicker to print than a record

# A transaction that keeps its snapshot reads catalog rows that the planner no longer goes by.
_OUTDATED = """
SELECT current_setting('transaction_isolation') NOT LIKE 'read %' AND EXISTS (
    SELECT FROM (SELECT {oids} AS oids) AS named, LATERAL ({versions}) AS version
    WHERE age(xmax) <= age(pg_snapshot_xmin(pg_current_snapshot())::xid))
"""
_VOLATILE = "SELECT proname::text FROM pg_proc WHERE proname = ANY (%s) AND provolatile = 'v'"


class SchemaCheck:
    """One piece of advice's check, which is cheap enough to run before each use.

    `lock` locks the relations as the query would, so that no migration comes between the two.
    `stamp` gives the versions of their catalog rows, and the schema is read only for a new stamp.
    """

    def __init__(self, assumptions: Assumptions) -> None:
        self._assumptions, self._verdicts = assumptions, dict[str, str | None]()
        relations = assumptions.relations
        self._oids = f"ARRAY[{', '.join(map(_oid, relations))}]::oid[]"
        self._sources = _catalog_rows(assumptions)
        named = [f"{_name(r)} AS t{i}" for i, r in enumerate(relations) if r.lookup != "view"]
        # Reading the names takes the locks, and a CTE that nothing uses is never planned.
        self.lock = f"WITH locked AS (SELECT FROM {', '.join(named)}) SELECT;" if named else ""
        versions = "".join(f", ARRAY(SELECT {_VERSION} {each})" for each in self._sources)
        self.stamp = (
            f"(SELECT (pg_postmaster_start_time(), current_database(), oids{versions})::text"
            f" FROM (SELECT {self._oids} AS oids OFFSET 0) AS named)"
        )

    def problem(self, cursor: Cursor, stamp: str) -> str | None:
        """The assumption that is broken, if any, in the transaction that selected `stamp`."""
        try:
            return self._verdicts[stamp]
        except KeyError:
            pass
        cursor.execute("SAVEPOINT plancast_check")
        try:
            versions = " UNION ALL ".join(f"(SELECT xmax {each})" for each in self._sources)
            if _column(cursor, _OUTDATED.format(oids=self._oids, versions=versions))[0]:
                return "the schema has changed since the transaction began"
            verdict = self._judged(cursor)
        except psycopg2.Error as error:
            if cursor.connection.closed:
                raise
            return f"the schema could not be read: {message_of(error)}"
        finally:
            if not cursor.connection.closed:
                cursor.execute("ROLLBACK TO plancast_check; RELEASE plancast_check")
        if len(self._verdicts) >= _MOST_REMEMBERED:
            self._verdicts = {}
        self._verdicts[stamp] = verdict
        return verdict

    def _judged(self, cursor: Cursor) -> str | None:
        oids = _column(cursor, f"SELECT unnest({self._oids})")
        tables = read_definitions(cursor, filter(None, oids))
        volatile = _column(cursor, _VOLATILE, [list(self._assumptions.functions)])
        return self._assumptions.broken_by([tables.get(oid) for oid in oids], volatile)


def _catalog_rows(assumptions: Assumptions) -> list[str]:
    """FROM and WHERE for each kind of row whose change could break an assumption."""
    relations = assumptions.relations
    sources = [
        "FROM pg_class WHERE oid = ANY (oids)",
        "FROM pg_attribute WHERE attrelid = ANY (oids) AND attnum > 0",
    ]
    if any(each.keys for each in relations):
        sources.append("FROM pg_index WHERE indrelid = ANY (oids) AND indisunique")
        # A table that inherits can repeat its parent's keys.
        heir = "SELECT xmin, xmax, ctid FROM pg_inherits WHERE inhparent = parent LIMIT 1"
        sources.append(f"FROM unnest(oids) AS parent, LATERAL ({heir}) AS heir")
    if any(each.foreign_keys for each in relations):
        sources.append("FROM pg_constraint WHERE conrelid = ANY (oids) AND contype = 'f'")
        sources.append("FROM pg_trigger WHERE tgrelid = ANY (oids) AND tgisinternal")
        sources.append("FROM pg_class WHERE oid = ANY (oids) AND row_security_active(oid)")
    if any(each.definition for each in relations):
        sources.append("FROM pg_rewrite WHERE ev_class = ANY (oids)")
    if names := ", ".join(map(sql_string, assumptions.functions)):
        sources.append(f"FROM pg_proc WHERE proname IN ({names})")
    return sources


def _name(relation: AssumedTable) -> str:
    schema = "" if relation.lookup in ("search_path", "session") else f"{quoted(relation.schema)}."
    return schema + quoted(relation.name)


def _oid(relation: AssumedTable) -> str:
    if relation.lookup != "view":
        return f"{sql_string(_name(relation))}::regclass::oid"
    # The role needs no right to the schema that a view reads from, and a cast would.
    name, schema = sql_string(relation.name), sql_string(quoted(relation.schema))
    found = f"relname = {name} AND relnamespace = to_regnamespace({schema})"
    return f"(SELECT oid FROM pg_class WHERE {found})"


def _column(cursor: Cursor, sql: str, values: list[Any] | None = None) -> list[Any]:
    cursor.execute(sql, values)
    return [value for (value,) in cursor]
