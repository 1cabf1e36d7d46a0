"""How far from the drawn values a template's advice holds.

The application's own values are unknown. So advice is tried on each placeholder's ladder, and is
kept to the rungs around the drawn value on which it does no harm.
"""

import math
from collections.abc import Callable, Set
from contextlib import suppress
from functools import cache

from msgspec import structs

from plancast.advice.spans import Span, elements_of
from plancast.advice.stored import Values
from plancast.advice.usable import Bound
from plancast.postgres.timing import Interrupted, Run, TimedOut
from plancast.sql.errors import QueryError
from plancast.sql.query import Query
from plancast.tuning.holding import harms
from plancast.tuning.journal import Verdict
from plancast.tuning.races import SHORTEST_RACE_MS, Racer, Unproven
from plancast.tuning.same_rows import agree
from plancast.tuning.trials import outline
from plancast.tuning.values.ladders import Ladder, ladders_of
from plancast.tuning.values.places import Places
from plancast.tuning.values.terms import Assignment

_SLOWEST = 10  # times the advice's usual time; values that take longer are left as written
_CLEAR_LOSS, _CLEAR_LOSS_MS = 1.3, 30  # needs no second look
_SIMILAR_ABOVE_MS, _SIMILAR_COST = 30, 1.2


def keep_to_reach(
    racer: Racer, query: Query, verdict: Verdict, drawn: int, earlier: Bound | None = None
) -> None:
    """Say in a verdict which values it is for. It was to be proven on `drawn` sets of them.

    Stored advice is tried only within its `earlier` bound, which stands if it does no harm there.
    """
    if verdict.finding != "proven":
        return
    try:
        if len(verdict.values) < drawn:
            raise Unproven("refuted", "it is slower for values that are like the recorded ones")
        verdict.only_for = [found] if (found := reach(racer, query, verdict, earlier)) else None
    except Unproven as reason:
        verdict.finding, verdict.problem = reason.finding, str(reason)
        verdict.default_ms = verdict.advised_ms = None
    except TimedOut:
        verdict.finding = "open"
        verdict.problem = "there was no time to try a faster plan on other values; raise --budget"
    except (Interrupted, QueryError) as error:
        verdict.finding, verdict.problem = "open", f"it could not be tried on other values: {error}"


def reach(
    racer: Racer,
    query: Query,
    verdict: Verdict,
    earlier: Bound | None = None,
    only: Set[int] | None = None,
) -> Bound:
    """The values that a verdict's advice does not harm, of all placeholders or `only` of some."""
    values = verdict.values[0]
    places = Places(query, racer.stopwatch).under(given := dict(enumerate(values, start=1)))
    places = [each for each in places if only is None or each.use.numbers & only]
    own = [[*ladders_of(each, values)] for each in places if each.use.chooses]
    ladders, test = [each for some in own for each in some], _Test(racer, query, verdict)
    limits = [_ends_within(each, given, earlier or {}) for each in ladders]
    ends = [[_last_good(a, end, test) for end in b] for a, b in zip(ladders, limits, strict=True)]
    # Each end was found with the other placeholders as drawn, so now all go to theirs at once.
    firsts = [i for i, each in enumerate(ladders) if any(each is some[0] for some in own)]
    for side in (0, 1):
        while (moved := [i for i in firsts if ends[i][side] != ladders[i].start])[1:]:
            together = {n: v for i in moved for n, v in ladders[i].rungs[ends[i][side]].items()}
            if not test.is_harm(together):
                break
            farthest = max(moved, key=lambda i: abs(ends[i][side] - ladders[i].start))
            start = ladders[farthest].start
            ends[farthest][side] = start + int((ends[farthest][side] - start) / 2)
    if earlier is not None and ends == limits:
        return earlier
    found: Bound = {}
    for ladder, (low, high) in zip(ladders, ends, strict=True):
        _narrow(found, ladder.bound(low, high))
    for use in (each.use for each in places if each.use.chooses and each.use.kind != "limit"):
        unbound = {n for n in use.numbers - found.keys() if values[n - 1] is not None}
        if unbound and test(dict.fromkeys(use.numbers)) in ("harm", "unknown"):  # "do not filter"
            found |= dict.fromkeys(unbound, Span())
    return dict(sorted(found.items()))


def _ends_within(ladder: Ladder, given: Assignment, bound: Bound) -> list[int]:
    def is_inside(rung: Assignment) -> bool:
        values = given | rung
        return all(
            held.holds_all(elements_of(values[n]), values.get(held.minus or 0))
            if isinstance(held, Span)
            else held == values[n]
            for n, held in bound.items()
        )

    inside = [ladder.start, *(i for i, each in enumerate(ladder.rungs) if is_inside(each))]
    return [min(inside), max(inside)]


def _last_good(ladder: Ladder, end: int, test: Callable[[Assignment], str]) -> int:
    """The rung nearest to an end up to which there was no harm, found by halving."""
    good, bad = ladder.start, end
    if all(test(ladder.rungs[i]) == "fine" for i in (end, (good + end) // 2) if i != good):
        return end
    while abs(bad - good) > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if test(ladder.rungs[middle]) == "fine" else (good, middle)
    return good


def _narrow(found: Bound, more: Bound) -> None:
    """Two ladders of one placeholder set different fields of its span."""
    for number, new in more.items():
        old = found.setdefault(number, new)
        if isinstance(old, Span) and isinstance(new, Span):
            fields = {name: value for name, value in structs.asdict(new).items() if value}
            found[number] = structs.replace(old, **fields)
        elif isinstance(old, Span):
            found[number] = new


class _Test:
    """Says of some changed values: "fine", "harm", or "unknown" if the advice is cut off."""

    def __init__(self, racer: Racer, query: Query, verdict: Verdict) -> None:
        self._racer, self._query, self._verdict = racer, query, verdict
        self._runs = Run(query.sql or "", {}), Run(verdict.sql, verdict.settings)
        self._found = cache(self._find)
        self._default_ms, self._advised_ms = verdict.default_ms or 0, verdict.advised_ms or 0
        longest = min(self._default_ms, _SLOWEST * self._advised_ms + 500)
        self._cut_ms = max(longest, 2 * self._advised_ms, SHORTEST_RACE_MS)
        self._usual = self._plans(verdict.values[0])

    def __call__(self, change: Assignment) -> str:
        return self._found(self._changed(change))

    def is_harm(self, change: Assignment) -> bool:
        """Where the advice takes too long to tell, whether the default finishes."""
        if (found := self(change)) == "unknown":
            with suppress(QueryError):
                default = self._runs[0]._replace(values=self._changed(change))
                return self._racer.timed(default, self._cut_ms / 1.1) < math.inf
        return found == "harm"

    def _changed(self, change: Assignment) -> Values:
        return tuple(change.get(n, each) for n, each in enumerate(self._verdict.values[0], start=1))

    def _find(self, values: Values) -> str:
        racer, (default, advised) = self._racer, (e._replace(values=values) for e in self._runs)
        try:
            plans = self._plans(values)
            if plans[0][0] == plans[1][0] or self._is_usual(plans):
                return "fine"
            new = racer.timed(advised, self._cut_ms)
            if new == math.inf:
                return "unknown"
            old = racer.timed(default, new + 2)
            if new > _CLEAR_LOSS * old + _CLEAR_LOSS_MS:
                return "harm"
            if old == math.inf and self._default_ms > SHORTEST_RACE_MS:
                return "fine"  # The default is too slow for its rows to be waited for.
            if not racer.is_slower(([old], [new])):
                is_other = agree(racer, self._query, default, advised, SHORTEST_RACE_MS) is False
                return "harm" if is_other else "fine"
        except QueryError:
            pass
        # This looks again at a loss, and at an error, which the default may have too.
        is_harmed = harms(racer, self._query, default, advised, self._cut_ms / 2)
        return "unknown" if is_harmed is None else "harm" if is_harmed else "fine"

    def _plans(self, values: Values) -> list[tuple[object, float]]:
        runs = (each._replace(values=values) for each in self._runs)
        found = (self._racer.stopwatch.explain(each, self._racer.limit_ms()) for each in runs)
        return [(outline(each), each["Plan"]["Total Cost"] + 1) for each in found]

    def _is_usual(self, plans: list[tuple[object, float]]) -> bool:
        """Slow runs are spared where both plans and their costs are those that were proven."""
        return self._advised_ms > _SIMILAR_ABOVE_MS and all(
            one == other and 1 / _SIMILAR_COST < cost / usual < _SIMILAR_COST
            for (one, cost), (other, usual) in zip(plans, self._usual, strict=True)
        )
