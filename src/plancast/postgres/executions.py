"""An application's call of `cursor.execute`, alike for psycopg2 and psycopg 3, sync or async.

What talks to the server is written once, as coroutines. With a sync driver they never wait.
A driver is imported only once the application has shown one of its cursors.
"""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from functools import cache
from inspect import isawaitable, iscoroutinefunction
from typing import Any, TypeVar

from plancast.advice.matching import Match
from plancast.errors import PlancastError
from plancast.postgres.binding import Binding
from plancast.sql.fingerprint import Argument

T = TypeVar("T")
Rows = list[tuple[Any, ...]]

IDLE, OPEN, FAILED = 0, 2, 3  # libpq's states of a transaction
_WRITES = ("insert", "update", "delete")


class Execution:
    """`execute` runs a text and its parameters on `cursor`, perhaps through a framework.

    Each known driver has a subclass. With any other, a statement can only run as written.
    """

    is_bound = False  # whether the values go to the server apart from the text
    result: Any = None  # what `execute` returned for the advice
    # For a framework that calls an async driver from sync code.
    wait: Callable[[Any], Any] | None = None

    def __init__(
        self,
        cursor: Any,
        sql: Any,
        parameters: Any,
        execute: Callable[..., Any],
        options: Mapping[str, Any],
    ) -> None:
        self.connection: Any = self if type(self) is Execution else cursor.connection
        self._cursor = cursor
        self._name: str | None = getattr(cursor, "name", None)
        self._sql, self._parameters = sql, parameters
        self._execute, self._options = execute, options

    def as_written(self) -> Any:
        values = () if self._parameters is None else (self._parameters,)
        return self._execute(self._sql, *values, **self._options)

    def statement(self, may_match: Callable[[str], bool]) -> tuple[str, Sequence[Argument]] | None:
        """What the server would get, unless it is plain that no advice is for it."""
        if self.connection is self:
            raise PlancastError("its cursor is not one of psycopg2 or psycopg 3")
        if isinstance(self._sql, str) and self._sql[:6].lower() in _WRITES:
            return None
        with suppress(Exception):  # The driver will tell the application what is wrong with it.
            return self._sent(may_match)
        return None

    def can_take(self, match: Match) -> bool:
        """Whether the cursor and the session allow for a piece of advice."""
        if self.connection.closed or (status := self.status()) not in (IDLE, OPEN):
            return False
        if self._name:  # It fails only as it is read, and lasts only as long as its transaction.
            is_lost = self.connection.autocommit and status == IDLE and not self._cursor.withhold
            if is_lost or "errors" in match.rests_on:
                return False
        # Otherwise the server reads a backslash as our lexer does not.
        return self.connection.info.parameter_status("standard_conforming_strings") == "on"

    def status(self) -> int:
        return int(self.connection.info.transaction_status)

    def can_run_again(self) -> bool:
        return not self.connection.closed

    async def is_alone(self) -> bool:
        """Whether the statement would be a transaction of its own."""
        return bool(self.connection.autocommit) and self.status() == IDLE

    async def run(self, sql: str, parameters: Any = None) -> None:
        """Run another text in the statement's place."""
        self.result = await self._awaited(self._execute(sql, parameters, **self._options))

    async def aside(self, sql: str, values: Sequence[Any] | None = None) -> Rows:
        """Run statements on a plain cursor of the same connection, and give the last one's rows."""
        raise NotImplementedError

    def _sent(self, may_match: Callable[[str], bool]) -> tuple[str, Sequence[Argument]] | None:
        raise NotImplementedError

    async def _awaited(self, value: Any) -> Any:
        if not isawaitable(value):
            return value
        return self.wait(value) if self.wait else await value


class _Psycopg2Execution(Execution):
    def can_take(self, match: Match) -> bool:
        return not self.connection.async_ and super().can_take(match)

    def can_run_again(self) -> bool:
        return super().can_run_again() and not (self._name and self._cursor.query)

    async def is_alone(self) -> bool:
        if await super().is_alone():
            await self.aside("SELECT")  # Inside `with connection`, this begins a transaction.
        return await super().is_alone()

    async def run(self, sql: str, parameters: Any = None) -> None:
        if self._name:  # It can be executed only once.
            await self.aside(f"EXPLAIN {sql}")
        await super().run(sql, parameters)

    async def aside(self, sql: str, values: Sequence[Any] | None = None) -> Rows:
        with self.connection.cursor(cursor_factory=_psycopg2().cursor) as cursor:
            cursor.execute(sql, values)
            return cursor.fetchall() if cursor.description else []

    def _sent(self, may_match: Callable[[str], bool]) -> tuple[str, Sequence[Argument]]:
        encoding = _psycopg2().encodings[self.connection.encoding]
        return self._cursor.mogrify(self._sql, self._parameters).decode(encoding), ()


class _Psycopg3Execution(Execution):
    _binding: Binding | None = None

    def can_take(self, match: Match) -> bool:
        # A pipeline's results come too late for the check.
        return super().can_take(match) and not self.connection.pgconn.pipeline_status

    async def run(self, sql: str, parameters: Any = None) -> None:
        if self._binding:
            # Prepared, a text that the advice has left as it was must get a plan of its own.
            sql, parameters = self._binding.rebound(f"{sql}\n/* plancast */")
        await super().run(sql, parameters)

    async def aside(self, sql: str, values: Sequence[Any] | None = None) -> Rows:
        from psycopg import AsyncClientCursor, AsyncConnection, ClientCursor
        from psycopg.rows import tuple_row

        kind = AsyncClientCursor if isinstance(self.connection, AsyncConnection) else ClientCursor
        cursor = kind(self.connection, row_factory=tuple_row)
        await self._awaited(cursor.execute(sql, values))
        while cursor.nextset():
            pass
        return [] if cursor.rownumber is None else await self._awaited(cursor.fetchall())

    def _sent(self, may_match: Callable[[str], bool]) -> tuple[str, Sequence[Argument]] | None:
        if hasattr(self._cursor, "mogrify"):
            return self._cursor.mogrify(self._sql, self._parameters), ()
        self._binding = binding = Binding(self._cursor, self._sql, self._parameters)
        self.is_bound = True
        return (binding.text, binding.arguments()) if may_match(binding.text) else None


def execution_of(
    cursor: Any,
    sql: Any,
    parameters: Any,
    execute: Callable[..., Any],
    options: Mapping[str, Any] = {},
) -> Execution:
    kind = _kind_of(_connection_class(cursor))
    return kind(cursor, sql, parameters, execute, options)


def is_async(cursor: Any) -> bool:
    return _is_async(cursor.__class__) or _is_async(_connection_class(cursor))


def finished(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that never waits."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("a sync driver waited")


def _connection_class(cursor: Any) -> type:
    return getattr(cursor, "connection", None).__class__  # as a tracing proxy gives it


@cache
def _kind_of(connection: type) -> type[Execution]:
    packages = {each.__module__.partition(".")[0] for each in connection.__mro__}
    if "psycopg2" in packages:
        return _Psycopg2Execution
    return _Psycopg3Execution if "psycopg" in packages else Execution


@cache
def _is_async(kind: type) -> bool:
    return iscoroutinefunction(getattr(kind, "execute", None))


@cache
def _psycopg2() -> Any:
    from psycopg2 import extensions

    return extensions
