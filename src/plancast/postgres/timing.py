"""Run a user's queries against the clock: one at a time, read-only, and within time limits."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import msgspec
import psycopg2
from psycopg2.errors import QueryCanceled
from psycopg2.extensions import connection as Connection
from psycopg2.extensions import cursor as Cursor
from psycopg2.extras import register_default_json

from plancast.postgres.connection import message_of, read_only, roll_back, server_is_lost, set_local
from plancast.postgres.statement import single_select
from plancast.queries.errors import QueryError
from plancast.queries.names import quoted

T = TypeVar("T")
Explained = dict[str, Any]  # EXPLAIN's document: "Plan", and "JIT" if code is compiled

_LOCK_TIMEOUT = "2s"
# The server then ends the query of a killed run, where it would otherwise run to its limit.
_WATCH_CLIENT = {"client_connection_check_interval": "1s"}
_FLOAT_TYPES = (700, 701)
# After this many plans for a prepared statement, the server may keep a generic one.
_CUSTOM_PLANS = 5


class Run(NamedTuple):
    sql: str
    settings: Mapping[str, str]
    values: Sequence[str | None] = ()  # if there are any, it runs as a prepared statement
    settled: bool = False  # whether that statement has long been in use


class Columns(NamedTuple):
    described: list[tuple[str, int]]  # name and type
    floats: list[int]  # positions


class TimedOut(Exception):
    pass


@contextmanager
def stopwatch(dsn: str, search_path: Sequence[str]) -> Iterator["Stopwatch"]:
    with read_only(dsn) as connection, ThreadPoolExecutor(1) as worker:
        yield Stopwatch(connection, worker, search_path)


class Stopwatch:
    """Each method raises TimedOut at its limit, and QueryError if the statement fails.

    Times are the client's, in milliseconds, and include the settings and the planning.
    """

    def __init__(
        self, connection: Connection, worker: ThreadPoolExecutor, search_path: Sequence[str]
    ) -> None:
        self._connection, self._worker = connection, worker
        self._guards = {
            "search_path": ", ".join(map(quoted, search_path)),
            "lock_timeout": _LOCK_TIMEOUT,
        }
        # One snapshot for both sides of a comparison, on a replica that keeps changing.
        connection.set_session(isolation_level="REPEATABLE READ")
        register_default_json(connection, loads=msgspec.json.decode)
        with suppress(QueryError):  # A server on Windows refuses it.
            self._transaction(lambda cursor: set_local(cursor, _WATCH_CLIENT))
            self._guards |= _WATCH_CLIENT

    def explain(self, run: Run, limit_ms: float) -> Explained:
        return self._execute("EXPLAIN (FORMAT JSON) ", run, limit_ms)[1]

    def analyze(self, run: Run, limit_ms: float) -> tuple[float, Explained]:
        """Runs the query and counts each node's rows. The result stays on the server."""
        return self._execute("EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) ", run, limit_ms)

    def fetch(self, run: Run, limit_ms: float) -> float:
        """Runs it as an application does. The result must be known to be small."""
        return self._execute("", run, limit_ms)[0]

    def stream(
        self, runs: Sequence[tuple[Run, Callable[[bytes], None]]], limit_ms: float
    ) -> list[tuple[float, Columns]]:
        """Hand each row to its run's reader, in COPY's text form. All see the same snapshot."""

        def copy(cursor: Cursor) -> list[tuple[float, Columns]]:
            outcomes = []
            for run, read in runs:
                text = single_select(run.sql).text
                cursor.execute("SAVEPOINT copying")
                self._limit(cursor, limit_ms)
                cursor.execute(f"SELECT * FROM ({text}) AS result LIMIT 0")
                described = [(each.name, each.type_code) for each in cursor.description or ()]
                floats = [i for i, (_, kind) in enumerate(described) if kind in _FLOAT_TYPES]
                started = time.perf_counter()
                set_local(cursor, run.settings)
                # A cursor would stream too, but is never given a parallel plan.
                cursor.copy_expert(f"COPY ({text}) TO STDOUT", SimpleNamespace(write=read))
                outcomes.append((_since(started), Columns(described, floats)))
                cursor.execute("ROLLBACK TO copying")
            return outcomes

        return self._transaction(copy)

    def _execute(self, prefix: str, run: Run, limit_ms: float) -> tuple[float, Any]:
        text, name = single_select(run.sql).text, f"plancast_{uuid4().hex}"

        def execute(cursor: Cursor) -> tuple[float, Any]:
            statement, values = text, None
            if run.values:
                self._limit(cursor, max(limit_ms, 10_000))
                cursor.execute(f"PREPARE {name} AS {text}")
                statement, values = (
                    f"EXECUTE {name} ({', '.join(['%s'] * len(run.values))})",
                    run.values,
                )
                for _ in range(_CUSTOM_PLANS + 1 if run.settled else 0):
                    cursor.execute(f"EXPLAIN {statement}", values)
            self._limit(cursor, limit_ms)
            started = time.perf_counter()
            set_local(cursor, run.settings)
            cursor.execute(prefix + statement, values)
            return _since(started), cursor.fetchall()[0][0][0] if prefix else None

        try:
            return self._transaction(execute)
        finally:
            if run.values and not self._connection.closed:
                with suppress(QueryError, TimedOut):  # A rollback does not undo PREPARE.
                    self._transaction(lambda cursor: cursor.execute(f"DEALLOCATE {name}"))

    def _limit(self, cursor: Cursor, limit_ms: float) -> None:
        set_local(cursor, self._guards | {"statement_timeout": str(max(math.ceil(limit_ms), 1))})

    def _transaction(self, work: Callable[[Cursor], T]) -> T:
        connection = self._connection
        try:
            with connection.cursor() as cursor:
                # psycopg2 would hold Ctrl-C back until the statement ends.
                running = self._worker.submit(work, cursor)
                try:
                    return running.result()
                finally:
                    while not running.done():
                        connection.cancel()
                        wait([running], timeout=0.2)
        except QueryCanceled:
            raise TimedOut from None
        except psycopg2.Error as error:
            if server_is_lost(connection, error):
                raise
            raise QueryError(message_of(error)) from None
        finally:
            if not connection.closed:
                roll_back(connection)


def _since(started: float) -> float:
    return (time.perf_counter() - started) * 1000
