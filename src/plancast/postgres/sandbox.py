"""A disposable server, on which indexes are built inside one transaction that never commits.

Three savepoints stand in it. Under `built`, objects are dropped to hide them, and come back with no
second build. Under `hidden` the transaction is read-only, and every query runs under `shown`.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property
from typing import NamedTuple

import psycopg2
from psycopg2.errors import QueryCanceled
from psycopg2.extensions import connection as Connection
from psycopg2.extensions import cursor as Cursor

from plancast.postgres.connection import message_of, writable
from plancast.postgres.timing import SESSION_TIMEOUTS, Explained, Run, Stopwatch, has_workers

_SHOW = "SAVEPOINT hidden; SET LOCAL transaction_read_only = on; SAVEPOINT shown"
_PARTS = """
SELECT relname, pg_relation_size(oid), indcheckxmin FROM pg_class JOIN pg_index ON indexrelid = oid
WHERE oid = %(name)s::regclass OR oid IN (SELECT relid FROM pg_partition_tree(%(name)s))
"""
_WAITING_WRITERS = """
SELECT count(*) FROM pg_locks WHERE NOT granted AND mode = 'RowExclusiveLock'
AND pg_backend_pid() = ANY (pg_blocking_pids(pid))
"""
_LIMIT_MS = 10_000


class SandboxLost(Exception):
    """The transaction has ended, or must, and the indexes with it."""


class Built(NamedTuple):
    names: tuple[str, ...]  # its own in plans, and those of its partitions
    bytes: int
    definition: str  # as pg_get_indexdef prints it after USING
    is_usable: bool  # Rows that an older transaction may still see hide it from its own.


@contextmanager
def sandbox(dsn: str, search_path: Sequence[str]) -> Iterator["Sandbox"]:
    with ExitStack() as session, ThreadPoolExecutor(1) as worker:
        yield Sandbox(dsn, session, worker, search_path)


class Sandbox(Stopwatch):
    """A Stopwatch that also builds indexes, and never commits. It may raise SandboxLost too."""

    def __init__(
        self, dsn: str, session: ExitStack, worker: ThreadPoolExecutor, search_path: Sequence[str]
    ) -> None:
        super().__init__(dsn, session, worker, search_path)
        self._clean_start_ms = self._worker_start_ms()

    def analyze(self, run: Run, limit_ms: float) -> tuple[float, Explained]:
        ms, explained = super().analyze(run, limit_ms)
        return self._as_if_clean(ms, explained), explained

    def fetch(self, run: Run, limit_ms: float) -> float:
        explained = self.explain(run, _LIMIT_MS)
        return self._as_if_clean(super().fetch(run, limit_ms), explained)

    def create(self, statements: Sequence[str], limit_ms: float) -> None:
        """Run all the statements or none. Then nothing is hidden."""

        def run(cursor: Cursor) -> None:
            self._limit(cursor, limit_ms)
            for each in statements:
                cursor.execute(each)
            # The limit would outlive its savepoint.
            cursor.execute("SET LOCAL statement_timeout TO DEFAULT; RELEASE built; SAVEPOINT built")

        self._under_built(run)

    def hide(self, indexes: Sequence[str], statistics: Sequence[str]) -> None:
        """Leave queries all that was built but these, which are named as SQL spells them."""

        def run(cursor: Cursor) -> None:
            self._limit(cursor, _LIMIT_MS)
            for kind, names in (("INDEX", indexes), ("STATISTICS", statistics)):
                if names:
                    cursor.execute(f"DROP {kind} {', '.join(names)}")
            cursor.execute("SET LOCAL statement_timeout TO DEFAULT")

        self._under_built(run)

    def described(self, index: str) -> Built:
        def read(cursor: Cursor) -> Built:
            self._limit(cursor, _LIMIT_MS)
            cursor.execute(
                "SET LOCAL TimeZone = UTC; SELECT pg_get_indexdef(%s::regclass)", [index]
            )
            definition = cursor.fetchall()[0][0].partition(" USING ")[2]
            cursor.execute(_PARTS, {"name": index})
            names, sizes, waits = zip(*cursor.fetchall(), strict=True)
            return Built(names, sum(sizes), definition, not any(waits))

        return self._transaction(read)

    def yield_to_writers(self) -> None:
        if self.rows(_WAITING_WRITERS, _LIMIT_MS)[0][0]:
            raise SandboxLost("another client began to write to a table that it had locked")

    def _under_built(self, change: Callable[[Cursor], None]) -> None:
        def run(cursor: Cursor) -> None:
            self._is_changing = True
            cursor.execute("ROLLBACK TO built")
            change(cursor)
            cursor.execute(_SHOW)
            self._is_changing = False

        self._transaction(run)

    def _session_for(self, *runs: Run) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # No other session sees what it has built.

    def _as_if_clean(self, ms: float, explained: Explained) -> float:
        """A time without what its workers lost by loading LLVM, as this one session makes them."""
        if self._has_compiled and has_workers(explained) and "JIT" not in explained:
            return max(ms - self._loading_ms, ms / 2)
        return ms

    @cached_property
    def _loading_ms(self) -> float:
        return max(self._worker_start_ms() - self._clean_start_ms, 0.0)

    def _worker_start_ms(self) -> float:
        is_renamed = self._connection.server_version >= 16_00_00
        run = Run(
            "SELECT 1", {"debug_parallel_query" if is_renamed else "force_parallel_mode": "on"}
        )
        return min(self._execute("", run, _LIMIT_MS)[0] for _ in range(3))

    def _open(self) -> Connection:
        connection = self._session.enter_context(writable(self._dsn))
        self._is_begun = self._is_changing = False
        return connection

    def _begin(self, cursor: Cursor) -> None:
        if not self._is_begun:
            super()._begin(cursor)
            cursor.execute(f"SAVEPOINT built; {_SHOW}")
            self._is_begun = True

    def _end(self) -> None:
        undo = f"ROLLBACK TO built; {_SHOW}" if self._is_changing else "ROLLBACK TO shown"
        with self._connection.cursor() as cursor:
            try:
                cursor.execute(undo)
            except QueryCanceled:  # A statement's timeout can fire just after it ends.
                cursor.execute(undo)
        self._is_changing = False

    def _reconnect(self, error: psycopg2.Error) -> None:
        if error.pgcode not in SESSION_TIMEOUTS:
            raise error
        raise SandboxLost(f"the server ended its transaction: {message_of(error)}")
