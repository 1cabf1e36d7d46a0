"""A log's entries to executions.

One execution can leave three entries: its text (log_statement), its duration, with or without the
text, and its plan (auto_explain). The plan comes before the duration in the simple protocol and
after it in the extended one.
"""

from collections import OrderedDict
from dataclasses import dataclass
from functools import lru_cache

from plancast.workloads.readers.log_formats import Entries, LogEntry
from plancast.workloads.readers.log_messages import Message, read_message
from plancast.workloads.readers.statements import SELECT, Statement, split_statements
from plancast.workloads.readers.tally import Tally

_OPEN_SESSIONS = 5000
_CACHED_CHARACTERS = 10_000
_PLANNED = (SELECT, "INSERT", "UPDATE", "DELETE", "MERGE", "SELECT INTO")


@dataclass(slots=True)
class _Execution:
    text: str
    parameters: str
    place: str
    statement_ms: float | None = None
    plan_ms: float | None = None
    plans: int = 0

    def is_of(self, message: Message) -> bool:
        # Before PostgreSQL 16, auto_explain shows no parameters.
        unknown = not self.parameters or not message.parameters
        return self.text == message.text and (unknown or self.parameters == message.parameters)

    def awaits(self, plan: Message) -> bool:
        """Each statement of a string has a plan entry, and each entry shows the whole string."""
        return self.is_of(plan) and (not self.plans or self.plans < _parsed(self.text)[1])

    def add_plan(self, plan: Message) -> None:
        self.plans += 1
        self.plan_ms = plan.milliseconds
        self.parameters = self.parameters or plan.parameters


@dataclass(slots=True)
class _Session:
    """Its last execution with a statement entry, and its last with only a plan so far."""

    logged: _Execution | None = None
    explained: _Execution | None = None
    awaits_duration: bool = False


class LogReader:
    """Reads the files of one log in order, since an execution's entries may span two."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._sessions: OrderedDict[str, _Session] = OrderedDict()

    def read(self, entries: Entries, name: str) -> None:
        for line, entry in entries:
            if entry is None:
                self._tally.dropped["damaged log entry"] += 1
            elif message := read_message(entry):
                self._take(message, entry, f"{name}, line {line}")
            elif entry.error_severity == "ERROR" and entry.session_id in self._sessions:
                self._sessions[entry.session_id].awaits_duration = False

    def finish(self) -> None:
        while self._sessions:
            self._close_oldest()
        _remembered.cache_clear()

    def _take(self, message: Message, entry: LogEntry, place: str) -> None:
        session = self._session(entry.session_id)
        logged = session.logged
        if message.kind == "statement":
            self._statement(session, message, place)
        elif message.kind == "plan":
            self._plan(session, message, place, nested=bool(entry.context))
        elif message.kind == "unreadable plan":
            self._tally.dropped["auto_explain entry that is neither text nor JSON"] += 1
        elif logged and (logged.is_of(message) if message.text else session.awaits_duration):
            session.awaits_duration = message.milliseconds is None
            if message.milliseconds is not None:
                logged.statement_ms = (logged.statement_ms or 0) + message.milliseconds

    def _statement(self, session: _Session, message: Message, place: str) -> None:
        self._count(session.logged)
        execution = _Execution(message.text, message.parameters, place, message.milliseconds)
        timed = message.milliseconds is not None
        if timed and session.explained and session.explained.is_of(message):
            execution.plans = session.explained.plans
        else:
            self._count(session.explained)
        session.logged, session.explained, session.awaits_duration = execution, None, not timed

    def _plan(self, session: _Session, message: Message, place: str, nested: bool) -> None:
        for execution in (session.logged, session.explained):
            if execution and not nested and execution.awaits(message):
                execution.add_plan(message)
                return
        execution = _Execution(message.text, "", place)
        execution.add_plan(message)
        if nested:  # run by a function, in the middle of the session's own statement
            self._count(execution)
        else:
            self._count(session.explained)
            session.explained = execution

    def _session(self, key: str) -> _Session:
        if key in self._sessions:
            self._sessions.move_to_end(key)
        else:
            if len(self._sessions) >= _OPEN_SESSIONS:
                self._close_oldest()
            self._sessions[key] = _Session()
        return self._sessions[key]

    def _close_oldest(self) -> None:
        _, session = self._sessions.popitem(last=False)
        self._count(session.logged)
        self._count(session.explained)

    def _count(self, execution: _Execution | None) -> None:
        if execution is None:
            return
        statements, planned = _parsed(execution.text)
        time = execution.plan_ms if execution.statement_ms is None else execution.statement_ms
        # The time of several statements cannot be shared out among them.
        time = time if planned == 1 else None
        for statement, kind in statements:
            self._tally.add(statement, kind, execution.place, 1, time, execution.parameters)


_Parsed = tuple[list[tuple[Statement, str]], int]


def _parse(text: str) -> _Parsed:
    """The statements of a string with their kinds, and how many of them have a plan."""
    statements = [(statement, statement.kind) for statement in split_statements(text)]
    return statements, sum(kind in _PLANNED for _, kind in statements)


_remembered = lru_cache(maxsize=2048)(_parse)


def _parsed(text: str) -> _Parsed:
    return _remembered(text) if len(text) <= _CACHED_CHARACTERS else _parse(text)
