"""Apply stored advice from an application that uses psycopg2."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psycopg2
from psycopg2.errors import ProgramLimitExceeded
from psycopg2.extensions import TRANSACTION_STATUS_IDLE, encodings
from psycopg2.extensions import cursor as Cursor

from plancast.advice.matching import Match, Matcher
from plancast.advice.stored import read_entries
from plancast.plans.render import printable
from plancast.postgres.schema_check import SchemaCheck
from plancast.sql.quoting import sql_string

_log = logging.getLogger("plancast.advisor")


class Advisor:
    """`Advisor(folder).execute(cursor, sql, parameters)` stands in for `cursor.execute`."""

    def __init__(self, path: Path | str) -> None:
        entries = read_entries(path)
        self._matcher = Matcher(entries)
        self._checks = {
            number: SchemaCheck(entry.assumes)
            for number, entry in enumerate(entries, start=1)
            if entry.advice and entry.assumes
        }
        self._logged: set[tuple[int, str | None]] = set()

    def execute(self, cursor: Any, sql: Any, parameters: Any = None) -> bool:
        """Run a statement, and return whether advice was applied.

        It is applied only while the schema is as it assumes, and if it fails the statement runs as
        written. The settings end as they began.
        """
        sent = cursor.mogrify(sql, parameters).decode(encodings[cursor.connection.encoding])
        for match in self._matcher.matches(sent):
            check = self._checks.get(match.number)
            problem = _apply(cursor, match, check) if check else match.entry.note
            if check and not problem:
                return True
            if (match.number, problem) not in self._logged:
                self._logged.add((match.number, problem))
                _log.warning(
                    "Query %d runs as written, without its advice: %s. Run `plancast tune` again.",
                    match.number,
                    printable(problem or "what it assumes is not stored"),
                )
        cursor.execute(sql, parameters)
        return False


def _apply(cursor: Any, match: Match, check: SchemaCheck) -> str | None:
    """Run the advice, or else return the assumption that is broken, or how it failed."""
    assert match.entry.advice
    connection, settings = cursor.connection, match.entry.advice.settings
    if cursor.name and "errors" in match.entry.rests_on:
        return "it can fail, and a named cursor would fail only as it is read"
    with connection.cursor(cursor_factory=Cursor) as aside:
        # SET LOCAL needs a transaction. Even under autocommit, one may begin with any statement.
        if connection.autocommit and _is_idle(connection):
            aside.execute("SELECT")
        is_alone = connection.autocommit and _is_idle(connection)
        shown = "".join(f", current_setting({sql_string(name)})" for name in settings)
        begin = "BEGIN" if is_alone else "SAVEPOINT plancast_advice"
        try:
            # A select list is computed in order, and so reads the settings before it sets them.
            aside.execute(f"{begin};{check.lock}SELECT {check.stamp}{shown}{_set(settings)}")
            stamp, *values = aside.fetchall()[0]
            end = f"SELECT 1{_set(dict(zip(settings, values, strict=False)))}"
            try:
                if not (problem := check.problem(aside, stamp)):
                    cursor.execute(match.sql)
            except psycopg2.DatabaseError as error:
                # A timeout, a lock or a lost server is no fault of the advice.
                is_servers = isinstance(error, psycopg2.OperationalError)
                is_servers &= not isinstance(error, ProgramLimitExceeded)  # such as an array's size
                if is_servers or cursor.name or connection.closed:
                    raise
                problem = f"it failed with {type(error).__name__}"  # The message may quote a row.
                end = "ROLLBACK TO plancast_advice"
            if not is_alone:
                aside.execute(f"{end};RELEASE plancast_advice")
        finally:
            if is_alone and not connection.closed:
                aside.execute("COMMIT")
    return problem


def _is_idle(connection: Any) -> bool:
    return bool(connection.info.transaction_status == TRANSACTION_STATUS_IDLE)


def _set(settings: Mapping[str, str]) -> str:
    pairs = (", ".join(map(sql_string, each)) for each in settings.items())
    return "".join(f", set_config({pair}, true)" for pair in pairs)
