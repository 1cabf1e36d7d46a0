"""Run a user's queries against the clock: one at a time, read-only, and within time limits."""

import math
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from operator import methodcaller
from types import SimpleNamespace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar
from uuid import uuid4

import msgspec
import psycopg2
from psycopg2.errors import QueryCanceled
from psycopg2.extensions import connection as Connection
from psycopg2.extensions import cursor as Cursor
from psycopg2.extras import register_default_json

from plancast.plans.tree import explained_nodes
from plancast.postgres.connection import (
    ServerError,
    message_of,
    read_only,
    role_limits,
    roll_back,
    server_is_lost,
    set_local,
)
from plancast.postgres.statement import single_select
from plancast.sql.errors import QueryError
from plancast.sql.names import quoted


class Reader(Protocol):
    def add(self, row: bytes) -> None: ...


T = TypeVar("T")
R = TypeVar("R", bound=Reader)
Explained = dict[str, Any]  # EXPLAIN's document: "Plan", and "JIT" if code is compiled

_LOCK_TIMEOUT_MS, _PLANNING_MS = 2000, 1000
# The server then ends the query of a killed run, where it would otherwise run to its limit.
_WATCH_CLIENT = {"client_connection_check_interval": "1s"}
# Our runs would else count as the application's, or push its statements out.
_UNRECORDED = {"pg_stat_statements.track": "none"}
# After this many plans for a prepared statement, the server may keep a generic one.
_CUSTOM_PLANS = 5
_ATTEMPTS = 3
# A standby cancels what holds up its replay, as a serialization failure or a deadlock.
_CONFLICTS = ("40001", "40P01")
_LOCKED = "55P03"
# The role's limits on a transaction, on an idle one, and on an idle session.
SESSION_TIMEOUTS = ("25P04", "25P03", "57P05")
_ENDED_ON_PURPOSE = ("57P01", "57P02")


class Run(NamedTuple):
    sql: str
    settings: Mapping[str, str]
    values: Sequence[str | None] = ()  # if there are any, it runs as a prepared statement
    settled: bool = False  # whether that statement has long been in use


class Streamed(NamedTuple, Generic[R]):
    ms: float
    columns: list[tuple[str, int]]  # name and type
    reader: R


class TimedOut(Exception):
    """A statement reached its time limit. In `Stopwatch.stream`, `finished` ran before it."""

    def __init__(self, finished: Sequence[float] = ()) -> None:
        super().__init__()
        self.finished = finished


class Interrupted(Exception):
    """A lock or a standby's replay stopped a statement, which says nothing about the statement."""


STATEMENT_FAILURES = (QueryError, TimedOut, Interrupted)


@contextmanager
def stopwatch(dsn: str, search_path: Sequence[str]) -> Iterator["Stopwatch"]:
    with ExitStack() as session, ThreadPoolExecutor(1) as worker:
        yield Stopwatch(dsn, session, worker, search_path)


class Stopwatch:
    """Plans and times statements on one server.

    Each method raises TimedOut at its limit, Interrupted, or QueryError if the statement fails.
    Times are the client's, in milliseconds, and include the settings and the planning.
    No limit goes past `limits`, which are the role's own.
    """

    _connection: Connection

    def __init__(
        self, dsn: str, session: ExitStack, worker: ThreadPoolExecutor, search_path: Sequence[str]
    ) -> None:
        self._dsn, self._session, self._worker = dsn, session, worker
        self._connect()
        self._spare: Connection | None = None
        self._has_compiled, self._kinds = False, dict[Hashable, str]()
        self.limits = role_limits(self._connection)
        self._guards = {
            "search_path": ", ".join(map(quoted, search_path)),
            "lock_timeout": str(round(min(_LOCK_TIMEOUT_MS, self.limits.lock_ms))),
        }
        self._is_standby = self._connection.get_parameter_status("in_hot_standby") == "on"
        for guard in (_WATCH_CLIENT, _UNRECORDED):
            with suppress(QueryError):  # Windows refuses the first, and most roles the second.
                self._transaction(partial(set_local, settings=guard))
                self._guards |= guard

    def explain(self, run: Run, limit_ms: float) -> Explained:
        explained: Explained = self._execute("EXPLAIN (FORMAT JSON) ", run, limit_ms)[1]
        kind = "parallel" if has_workers(explained) else "serial"
        self._kinds[_key(run)] = "compiled" if "JIT" in explained else kind
        self._has_compiled |= "JIT" in explained
        return explained

    def analyze(self, run: Run, limit_ms: float) -> tuple[float, Explained]:
        """Run the query and count each node's rows. The result stays on the server."""
        # Counting buffers, as version 18 would, adds up to a half to a plan's time.
        options = "ANALYZE, TIMING OFF, BUFFERS OFF"
        with self._session_for(run):
            return self._execute(f"EXPLAIN ({options}, FORMAT JSON) ", run, limit_ms)

    def profile(self, run: Run, limit_ms: float, analyze: bool = True) -> Explained:
        """The plan in full and its planning time; with `analyze`, each node's time and buffers."""
        options = "ANALYZE, BUFFERS" if analyze else "SUMMARY"
        with self._session_for(run) if analyze else nullcontext():
            return self._execute(f"EXPLAIN ({options}, VERBOSE, FORMAT JSON) ", run, limit_ms)[1]

    def fetch(self, run: Run, limit_ms: float) -> float:
        """Run the query as an application does. The result must be known to be small."""
        with self._session_for(run):
            return self._execute("", run, limit_ms)[0]

    def rows(self, sql: str, limit_ms: float) -> list[tuple[Any, ...]]:
        """The result of a query that is not timed."""

        def read(cursor: Cursor) -> list[tuple[Any, ...]]:
            self._limit(cursor, limit_ms)
            cursor.execute(single_select(sql).text)
            return cursor.fetchall()

        return self._transaction(read)

    def stream(
        self, runs: Sequence[Run], new_reader: Callable[[], R], limit_ms: float
    ) -> list[Streamed[R]]:
        """Hand each run's rows to a reader of its own, in COPY's text form, in one snapshot."""
        outcomes: list[Streamed[R]] = []

        def copy(cursor: Cursor) -> None:
            outcomes.clear()
            for run in runs:
                text, reader = single_select(run.sql).text, new_reader()
                cursor.execute("SAVEPOINT copying")
                self._limit(cursor, limit_ms)
                cursor.execute(f"SELECT * FROM ({text}) AS result LIMIT 0")
                columns = [(each.name, each.type_code) for each in cursor.description or ()]
                self._limit(cursor, limit_ms)
                started = time.perf_counter()
                set_local(cursor, run.settings)
                # A cursor would stream too, but is never given a parallel plan.
                cursor.copy_expert(f"COPY ({text}) TO STDOUT", SimpleNamespace(write=reader.add))
                outcomes.append(Streamed(_since(started), columns, reader))
                cursor.execute("ROLLBACK TO copying")

        try:
            with self._session_for(*runs):
                self._transaction(copy)
        except TimedOut:
            raise TimedOut([each.ms for each in outcomes]) from None
        return outcomes

    @contextmanager
    def _session_for(self, *runs: Run) -> Iterator[None]:
        """Time a parallel plan in a session that has never compiled one.

        Each worker loads the libraries that its session has, and LLVM takes it 10 ms or more.
        """
        for run in (e for e in runs if self._has_compiled and _key(e) not in self._kinds):
            with suppress(TimedOut):
                self.explain(run, _PLANNING_MS)
        kinds = {self._kinds.get(_key(run), "compiled") for run in runs}
        if not self._has_compiled or "compiled" in kinds or "parallel" not in kinds:
            yield
            return
        first = self._connection
        if self._spare:
            self._connection = self._spare
        else:
            with suppress(ServerError):  # The role may be allowed just one.
                self._connect()
        is_own = self._connection is not first
        try:
            yield
        finally:
            self._spare = self._connection
            self._connection = first if is_own else self._connection

    def _execute(self, prefix: str, run: Run, limit_ms: float) -> tuple[float, Any]:
        text = single_select(run.sql).text
        prepared: list[str] = []

        def execute(cursor: Cursor) -> tuple[float, Any]:
            statement, values = text, None
            if run.values:
                name = f"plancast_{uuid4().hex}"
                self._limit(cursor, max(limit_ms, 10_000))
                cursor.execute(f"PREPARE {name} AS {text}")
                prepared.append(name)
                statement = f"EXECUTE {name} ({', '.join(['%s'] * len(run.values))})"
                values = run.values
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
            for name in prepared if not self._connection.closed else ():
                with suppress(*STATEMENT_FAILURES):  # A rollback leaves it.
                    self._transaction(methodcaller("execute", f"DEALLOCATE {name}"))

    def _limit(self, cursor: Cursor, limit_ms: float) -> None:
        allowed = min(limit_ms, self.limits.statement_ms(_since(self._began)))
        set_local(cursor, self._guards | {"statement_timeout": str(max(math.ceil(allowed), 1))})

    def _connect(self) -> None:
        self._connection = self._open()
        register_default_json(self._connection, loads=msgspec.json.decode)

    def _open(self) -> Connection:
        connection = self._session.enter_context(read_only(self._dsn))
        # One snapshot for both sides of a comparison, on a replica that keeps changing.
        connection.set_session(isolation_level="REPEATABLE READ")
        return connection

    def _begin(self, cursor: Cursor) -> None:
        self._began = time.perf_counter()

    def _end(self) -> None:
        roll_back(self._connection)

    def _transaction(self, work: Callable[[Cursor], T]) -> T:
        """Do `work` in a transaction of its own, and again if a standby's replay cancels it."""
        for _ in range(_ATTEMPTS - 1):
            with suppress(_Conflict):
                return self._attempt_or_explain(work)
        return self._attempt_or_explain(work)

    def _attempt_or_explain(self, work: Callable[[Cursor], T]) -> T:
        try:
            return self._attempt(work)
        except QueryCanceled:
            raise TimedOut from None
        except psycopg2.Error as error:
            if server_is_lost(self._connection, error):
                self._reconnect(error)
                raise _Conflict(message_of(error)) from None
            if error.pgcode in _CONFLICTS:
                raise _Conflict(message_of(error)) from None
            kind = Interrupted if error.pgcode == _LOCKED else QueryError
            raise kind(message_of(error)) from None

    def _reconnect(self, error: psycopg2.Error) -> None:
        """Go on after the server ended the session by a rule of its own, or else raise `error`."""
        # A standby's last words to a session that it ends do not always arrive.
        is_replay = self._is_standby and error.pgcode not in _ENDED_ON_PURPOSE
        if is_replay or error.pgcode in SESSION_TIMEOUTS:
            with suppress(ServerError):
                return self._connect()
        raise error

    def _attempt(self, work: Callable[[Cursor], T]) -> T:
        connection = self._connection
        try:
            with connection.cursor() as cursor:
                self._begin(cursor)
                # psycopg2 would hold Ctrl-C back until the statement ends.
                running = self._worker.submit(work, cursor)
                try:
                    return running.result()
                finally:
                    while not running.done():
                        connection.cancel()
                        wait([running], timeout=0.2)
        finally:
            if not connection.closed:
                self._end()


class _Conflict(Interrupted):
    """An interruption that is over at once, unlike a lock."""


def has_workers(explained: Explained) -> bool:
    return any("Workers Planned" in each for each in explained_nodes(explained["Plan"]))


def _key(run: Run) -> Hashable:
    return hash((run.sql, *run.settings.items(), *run.values))


def _since(started: float) -> float:
    return (time.perf_counter() - started) * 1000
