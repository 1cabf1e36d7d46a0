"""Queries that lock rows, such as a job queue's. They are never run, but need indexes as any do."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from msgspec import structs

from plancast.advice.safety import why_unsafe
from plancast.advice.stored import TOLERATED, Entry
from plancast.postgres.timing import Interrupted, TimedOut
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.sql.printer import sql_of
from plancast.sql.tree import Select
from plancast.sql.walk import mapped
from plancast.tuning.indexes.cases import Case, QueryForm
from plancast.tuning.outcomes import Outcome
from plancast.tuning.targets import Target
from plancast.tuning.trials import ServerSession, Trials

_FOR_ONE = 0.3  # of the time that is left


def locking_cases(
    session: ServerSession, outcomes: Mapping[Target, Outcome], left_ms: Callable[[], float]
) -> Iterator[Case]:
    """Each as its SELECT without the locks, timed once."""
    numbered = sorted(enumerate(outcomes, 1), key=lambda e: (-e[1].logged_ms, -e[1].weight))
    for number, target in numbered:
        is_untried = not (outcomes[target].plans_run or target.problem)
        may_lock = any(word in target.sql.lower() for word in ("update", "share"))
        if is_untried and may_lock and left_ms() > 0:
            with suppress(QueryError, Interrupted):
                if case := _case(session, number, target, _FOR_ONE * left_ms()):
                    yield case


def _case(session: ServerSession, number: int, target: Target, limit_ms: float) -> Case | None:
    query = bind(target.sql, session.catalog)
    if (root := _unlocked(query.root)) is query.root or query.doubt:
        return None
    query = bind(sql := sql_of(query.with_root(root)), session.catalog)
    if why_unsafe(query, TOLERATED):
        return None
    trials = Trials(session, replace(target, sql=sql), query)
    written, entry = trials.default.candidate, Entry(sql, weight=target.weight)
    try:
        ms, explained = session.stopwatch.analyze(written.run(trials.values[0]), limit_ms)
    except TimedOut:
        return Case(
            number, trials, entry, [QueryForm(written, limit_ms)], at_least=True, is_fixed=True
        )
    return Case(number, trials, entry, [QueryForm(written, ms, explained["Plan"])], is_fixed=True)


def _unlocked(node: Any) -> Any:
    node = mapped(node, _unlocked)
    return structs.replace(node, locks=()) if isinstance(node, Select) and node.locks else node
