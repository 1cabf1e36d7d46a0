"""A log's entries to executions.

One execution can leave three entries: its text (log_statement), its duration, with or without the
text, and its plan (auto_explain). The plan comes before the duration in the simple protocol and
after it in the extended one.
"""

from collections import OrderedDict
from dataclasses import dataclass, field
from functools import lru_cache

from plancast.workloads.readers.log_formats import Entries
from plancast.workloads.readers.log_messages import Message, read_message
from plancast.workloads.readers.sample import Paths, Runs, Sample
from plancast.workloads.readers.search_path import SearchPath
from plancast.workloads.readers.statements import SELECT, Statement, split_statements
from plancast.workloads.readers.tally import Tally

_OPEN_SESSIONS = 20_000
_CACHED_CHARACTERS = 10_000
_PLANNED = (SELECT, "INSERT", "UPDATE", "DELETE", "MERGE", "SELECT INTO")
_SETS_PATH = "SET"  # in place of a path, for a statement such as SELECT set_config(...)
_NEW_SESSION = ("connection received: ", "connection authorized: ", "disconnection: ")


class _Execution(Runs, gc=False):
    """One run of a statement, with the statement's time if the log has it, else the plan's."""

    is_timed: bool = False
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
        self.ms = self.ms if self.is_timed else plan.milliseconds
        self.parameters = self.parameters or plan.parameters

    def add_time(self, milliseconds: float) -> None:
        self.ms = milliseconds + ((self.ms or 0.0) if self.is_timed else 0.0)
        self.is_timed = True


@dataclass(slots=True)
class _Session:
    """A session's last execution with a statement entry, and its last with only a plan so far."""

    is_known: bool  # False for all sessions together, where the log does not tell them apart
    logged: _Execution | None = None
    explained: _Execution | None = None
    bound: Message | None = None  # its last bind step
    awaits_duration: bool = False
    path: SearchPath = field(default_factory=SearchPath)


class LogReader:
    """Reads the files of one log in order, since an execution's entries may span two."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._sample = Sample(self._count)
        self._sessions: OrderedDict[str, _Session] = OrderedDict()
        self._files: list[str] = []

    def read(self, entries: Entries, name: str) -> None:
        self._files.append(name)
        sessions = self._sessions
        for line, entry in entries:
            if entry is None:
                self._tally.dropped["damaged log entry"] += 1
                continue
            session = sessions.get(key := entry.session_id)
            if message := read_message(entry):
                if session:
                    sessions.move_to_end(key)
                else:
                    session = self._opened(key)
                if message.kind == "statement":
                    self._statement(session, message, line)
                elif message.kind == "bind":
                    session.bound = message
                else:
                    self._other(session, message, line, nested=bool(entry.context))
            elif session and entry.error_severity == "ERROR":
                session.awaits_duration = False
                session.path.fail()
            elif session and entry.message.startswith(_NEW_SESSION):
                session.path = SearchPath()  # A process id is used again.

    def finish(self) -> None:
        while self._sessions:
            self._close_oldest()
        self._sample.flush()
        _remembered.cache_clear()

    def _statement(self, session: _Session, message: Message, line: int) -> None:
        if session.logged:
            self._sample.add(session.logged)
        if bound := session.bound:
            session.bound = None
            if not message.parameters and session.is_known and bound.text == message.text:
                message.parameters = bound.parameters
        execution = self._begun(session, message, line)
        timed = execution.is_timed = message.milliseconds is not None
        if explained := session.explained:
            if timed and explained.is_of(message):
                execution.plans, execution.paths = explained.plans, explained.paths
            else:
                self._sample.add(explained)
        session.logged, session.explained, session.awaits_duration = execution, None, not timed

    def _other(self, session: _Session, message: Message, line: int, nested: bool) -> None:
        logged = session.logged
        if message.kind == "plan":
            self._plan(session, message, line, nested)
        elif message.kind == "unreadable plan":
            self._tally.dropped["auto_explain entry that is neither text nor JSON"] += 1
        elif logged and (logged.is_of(message) if message.text else session.awaits_duration):
            session.awaits_duration = message.milliseconds is None
            if message.milliseconds is not None:
                logged.add_time(message.milliseconds)

    def _plan(self, session: _Session, message: Message, line: int, nested: bool) -> None:
        for execution in (session.logged, session.explained):
            if execution and not nested and execution.awaits(message):
                execution.add_plan(message)
                return
        execution = self._begun(session, message, line)
        execution.add_plan(message)
        if nested:  # run by a function, in the middle of the session's own statement
            self._sample.add(execution)
            return
        if session.explained:
            self._sample.add(session.explained)
        session.explained = execution

    def _begun(self, session: _Session, message: Message, line: int) -> _Execution:
        text, parameters, path = message.text, message.parameters, session.path
        paths: Paths = path.now
        if path.may_change(text, parameters):
            if not session.is_known:
                path = SearchPath()
            paths = tuple(
                _SETS_PATH if path.follow(statement, kind, parameters) else path.now
                for statement, kind in _parsed(text)[0]
            )
        return _Execution(text, parameters, paths, len(self._files), line, message.milliseconds)

    def _opened(self, key: str) -> _Session:
        if len(self._sessions) >= _OPEN_SESSIONS:
            self._close_oldest()
        return self._sessions.setdefault(key, _Session(is_known=bool(key)))

    def _close_oldest(self) -> None:
        _, session = self._sessions.popitem(last=False)
        for execution in filter(None, (session.logged, session.explained)):
            self._sample.add(execution)

    def _count(self, runs: Runs) -> None:
        statements, planned = _parsed(runs.text)
        # The time of several statements cannot be shared out among them.
        time = runs.ms if planned == 1 else None
        place = f"{self._files[runs.order - 1]}, line {runs.line}"
        paths = runs.paths if isinstance(runs.paths, tuple) else [runs.paths] * len(statements)
        for (statement, kind), path in zip(statements, paths, strict=True):
            kind = "SET" if path == _SETS_PATH and kind == SELECT else kind
            self._tally.add(statement, kind, place, runs.count, time, runs.parameters, path)


_Parsed = tuple[list[tuple[Statement, str]], int]


def _parse(text: str) -> _Parsed:
    """The statements of a string with their kinds, and how many of them have a plan."""
    statements = [(statement, statement.kind) for statement in split_statements(text)]
    return statements, sum(kind in _PLANNED for _, kind in statements)


_remembered = lru_cache(maxsize=2048)(_parse)


def _parsed(text: str) -> _Parsed:
    return _remembered(text) if len(text) <= _CACHED_CHARACTERS else _parse(text)
