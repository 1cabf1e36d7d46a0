"""Apply stored advice from an application. Importing this loads no driver and no model."""

import logging
from pathlib import Path
from threading import Lock, RLock
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from plancast.advice.matching import Match, Matcher
from plancast.advice.usable import read_usable
from plancast.errors import PlancastError
from plancast.plans.render import printable
from plancast.postgres.applying import AdviceFailed, Applier
from plancast.postgres.executions import Execution, execution_of, finished, is_async
from plancast.postgres.schema_check import HAS_INDEXES, NO_INDEX

_log = logging.getLogger("plancast.advisor")
# Threads or tasks that share a connection take turns, or one would run under another's settings.
_turns: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


class Counts(NamedTuple):
    """What became of the statements so far. Each counts once."""

    hits: int = 0  # ran under advice
    misses: int = 0  # had none, or none for their values or for today's indexes
    stale: int = 0  # had advice whose assumptions no longer hold
    failed: int = 0  # ran as written after the advice or Advisor had failed


class Advisor:
    """`Advisor(folder).execute(cursor, sql, parameters)` stands in for `cursor.execute`."""

    def __init__(self, path: Path | str) -> None:
        self._matcher = Matcher(read_usable(path))
        self._appliers: dict[int, Applier] = {}
        self._indexed: set[int] = set()  # the lines whose indexes were last seen to exist
        self._counts, self._lock = dict.fromkeys(Counts._fields, 0), Lock()
        self._logged: set[str] = set()

    @property
    def counts(self) -> Counts:
        with self._lock:
            return Counts(**self._counts)

    def execute(self, cursor: Any, sql: Any, parameters: Any = None, **options: Any) -> Any:
        """Run a statement, and return whether advice was applied. Await it for an async cursor.

        Advice is applied only while the schema is as it assumes, and if it fails the statement
        runs as written. The settings end as they began. `options` go to `cursor.execute`.
        """
        execution = execution_of(cursor, sql, parameters, cursor.execute, options)
        if is_async(cursor):
            return self._execute_async(execution)
        connection = execution.connection
        with _turns.get(connection) or _turns.setdefault(connection, RLock()):
            if not (is_applied := finished(self.attempt(execution))):
                execution.as_written()
        return is_applied

    async def attempt(self, execution: Execution) -> bool:
        """Run a statement under advice if that can be done. If not, the caller has to run it."""
        outcome = "failed"
        try:
            choices = self._choices(execution)
        except Exception as error:  # Another's message may quote the statement.
            cause = error if isinstance(error, PlancastError) else type(error).__name__
            self._warn(f"A statement runs as written, since it could not be matched: {cause}.")
        else:
            outcome = await self._apply(execution, choices) if choices else "misses"
        with self._lock:
            self._counts[outcome] += 1
        return outcome == "hits"

    async def _execute_async(self, execution: Execution) -> bool:
        from asyncio import Lock as AsyncLock

        connection = execution.connection
        async with _turns.get(connection) or _turns.setdefault(connection, AsyncLock()):
            if not (is_applied := await self.attempt(execution)):
                await execution.as_written()
        return is_applied

    def _choices(self, execution: Execution) -> list[tuple[Match, Applier]]:
        """A statement's advice. That for the indexes as they were last seen comes first."""
        if not (statement := execution.statement(self._matcher.may_match)):
            return []
        found = [each for each in self._matcher.matches(*statement) if execution.can_take(each)]
        found.sort(key=lambda m: (m.number, bool(m.entry.needs) != (m.number in self._indexed)))
        return [(each, self._applier(each)) for each in found]

    async def _apply(self, execution: Execution, choices: list[tuple[Match, Applier]]) -> str:
        """Try each piece of advice in turn, and name the count that the statement adds to."""
        outcome, problems = "misses", dict[int, str]()
        for match, applier in choices:
            try:
                problem = await applier.apply(execution, match.sql)
            except AdviceFailed as failure:
                outcome, problems = "failed", {match.number: str(failure)}
                break
            if not problem:
                return "hits"
            if problem == HAS_INDEXES:
                self._indexed.add(match.number)
            elif problem == NO_INDEX:
                self._indexed.discard(match.number)
            else:
                outcome, problems[match.number] = "stale", problem
        for number, problem in problems.items():
            self._warn(
                f"Query {number} runs as written, without its advice: {printable(problem)}."
                " Run `plancast tune` again."
            )
        return outcome

    def _applier(self, match: Match) -> Applier:
        key = id(match.entry)
        return self._appliers.get(key) or self._appliers.setdefault(key, Applier(match))

    def _warn(self, message: str) -> None:
        with self._lock:
            is_new = message not in self._logged
            self._logged.add(message)
        if is_new:
            _log.warning("%s", message)
