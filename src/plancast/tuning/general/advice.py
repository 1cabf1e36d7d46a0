"""Give proven advice its `general` form, for the values that it is measured not to slow down.

The rules are applied anew to the query with placeholders, so the new text is right for any value
by their preconditions. A rule that needed the constant no longer applies, and the constant stays.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

from plancast.advice.safety import left_open, why_unsafe
from plancast.advice.stored import TOLERATED, Entry, Values
from plancast.advice.usable import Bound, General
from plancast.plans.join_tree import JoinTree
from plancast.plans.tree import read_plan
from plancast.postgres.timing import Explained, Interrupted, Run, TimedOut
from plancast.rewrites.layouts import Layout, Layouts
from plancast.rewrites.rules import RULES
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.properties import Facts
from plancast.sql.query import Query
from plancast.tuning.candidate import Candidate
from plancast.tuning.draws import draw_values
from plancast.tuning.general.ladders import date_spans, list_span, page_span
from plancast.tuning.general.loosening import Role, loosened, roles_in
from plancast.tuning.holding import harms
from plancast.tuning.moves.layouts import LayoutMoves
from plancast.tuning.moves.rules import replayed, without_layout
from plancast.tuning.races import SHORTEST_RACE_MS, Racer, Unproven
from plancast.tuning.same_rows import agree
from plancast.tuning.trials import outline

SHARE_OF_BUDGET = 0.05
_MOST_OF_THE_REST = 0.5  # for any one query
_AS_FAST, _AS_FAST_MS = 1.5, 1.0  # the most that another plan may take of the proven one's time
_ROLES: tuple[Role, ...] = ("page", "date", "list", "cast")  # The later are given up first.
_FAILURES = (QueryError, TimedOut, Interrupted, Unproven)


def add_general_advice(racer: Racer, catalog: Catalog, entries: Iterable[Entry]) -> None:
    """While time lasts, first for the entries that save most for the time that they take."""
    advised = [each for each in entries if each.advice and not each.write]
    advised.sort(key=lambda e: -e.weight * (e.default_ms or 0) / max(e.advised_ms or 0, 1))
    for entry in advised:
        with suppress(*_FAILURES):
            entry.general = _general(_hurried(racer), catalog, entry)


def _hurried(racer: Racer) -> Racer:
    spared = (1 - _MOST_OF_THE_REST) * max(racer.left_ms(), 0)
    return replace(racer, left_ms=lambda: racer.left_ms() - spared)


def _general(racer: Racer, catalog: Catalog, entry: Entry) -> General | None:
    assert entry.advice
    values = entry.values[0] if entry.values else ()
    held = {n for n, each in (entry.only_for or [{}])[0].items() if isinstance(each, str)}
    roles, proven, tried = roles_in(entry.query, values), None, set[str]()
    for wanted in _subsets([each for each in _ROLES if each in roles]):
        loose = loosened(entry.query, values, wanted)
        if loose.sql in tried or (loose.sql == entry.query and held.isdisjoint(loose.roles)):
            continue
        tried.add(loose.sql)
        run = Run(entry.advice.sql, entry.advice.settings, values)
        proven = proven or racer.stopwatch.explain(run, racer.limit_ms())
        with suppress(QueryError):
            query = bind(loose.sql, catalog)
            if why_unsafe(query, TOLERATED) or {*left_open(query)} - {*entry.rests_on, "errors"}:
                continue
            texts = [entry.advice.sql] if loose.sql == entry.query else _texts(query, entry, proven)
            runs = (Run(sql, entry.advice.settings, loose.values) for sql in texts)
            if advised := next((r for r in runs if _is_as_fast(racer, r, entry, proven)), None):
                free = {n: r for n, r in loose.roles.items() if n in held or n > len(values)}
                spans = _Climb(racer, query, advised, entry).spans(free)
                return General(loose.sql, advised.sql, _with(entry, spans), left_open(query))
    return None


def _subsets(roles: list[Role]) -> Iterator[tuple[Role, ...]]:
    return (each for size in range(len(roles), 0, -1) for each in combinations(roles, size))


def _texts(query: Query, entry: Entry, proven: Explained) -> list[str]:
    """The query after the entry's steps, with its joins laid out as in the proven plan."""
    steps = without_layout(entry.steps)
    base = replayed(Candidate.written(query), steps, RULES)
    if len(steps) == len(entry.steps):
        return [base.sql]
    moves = LayoutMoves(base, Layouts(Facts(base.query)))
    tree = JoinTree(base.query, read_plan(proven["Plan"]))
    layouts = moves.of(tree), Layout(tree.joins)
    return [*dict.fromkeys(moves.candidate(each, {}).sql for each in layouts)]


def _is_as_fast(racer: Racer, run: Run, entry: Entry, proven: Explained) -> bool:
    is_alike = outline(racer.stopwatch.explain(run, racer.limit_ms())) == outline(proven)
    if is_alike and not without_layout(entry.steps):  # A rule may only add a filter.
        return True
    most = _AS_FAST * (entry.advised_ms or 0) + _AS_FAST_MS
    times = (racer.timed(run, most) for _ in range(3))
    return any(ms <= most and racer.is_gain(entry.default_ms or 0, ms) for ms in times)


def _with(entry: Entry, spans: Bound) -> list[Bound] | None:
    bounds = [each | spans for each in entry.only_for or [{}]]
    return [each for i, each in enumerate(bounds) if each and each not in bounds[:i]] or None


class _Climb:
    """Measures one piece of advice ever farther from the values that it was proven for."""

    def __init__(self, racer: Racer, query: Query, advised: Run, entry: Entry) -> None:
        self._racer, self._query, self._advised = racer, query, advised
        self._default = Candidate.written(query).run(tuple(advised.values))
        self._usual_ms = entry.default_ms or 0

    def spans(self, roles: dict[int, Role]) -> Bound:
        values: Values = tuple(self._advised.values)
        pages, dates, lists = ([n for n in roles if roles[n] == role] for role in _ROLES[:3])
        spans: Bound = {n: page_span(n, values, self._holds) for n in pages}
        if dates:
            spans |= date_spans(dates, values, self._holds)
        drawn = []
        with suppress(*_FAILURES):
            drawn = draw_values(self._query, values, self._racer.stopwatch).sets if lists else []
        for n in lists:
            known = next((each.values[n - 1] for each in drawn if each.varied == {n}), None)
            spans[n] = list_span(n, values, known, self._holds) or values[n - 1]
        return spans

    def _holds(self, changes: dict[int, str]) -> bool:
        racer, query = self._racer, self._query
        values = tuple(changes.get(n, each) for n, each in enumerate(self._advised.values, start=1))
        default, advised = (each._replace(values=values) for each in (self._default, self._advised))
        longest = 2 * self._usual_ms + SHORTEST_RACE_MS
        with suppress(*_FAILURES):
            if (ms := racer.timed(advised, longest)) == math.inf:
                return False
            # Mostly the default is far slower, and one round tells.
            is_faster = racer.timed(default, _AS_FAST * ms + _AS_FAST_MS) == math.inf
            if is_faster or harms(racer, query, default, advised, self._usual_ms) is False:
                return bool(agree(racer, query, default, advised, longest))
        return False
