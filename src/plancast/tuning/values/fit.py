"""Find values for a template whose time and rows are near the means that were recorded.

Many sets are drawn and planned. Those whose estimates fit best are run, each run corrects the
estimates of the sets like it, and the best set so far is varied for the next round.
"""

import math
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

from plancast.advice.stored import Values
from plancast.postgres.timing import Run, Stopwatch, TimedOut
from plancast.sql.errors import QueryError
from plancast.sql.query import Query
from plancast.tuning.countdown import countdown
from plancast.tuning.trials import outline
from plancast.tuning.values.choices import ValueChooser
from plancast.tuning.values.places import Place, Places
from plancast.tuning.values.terms import Assignment

_VARIANTS, _FIRST_DRAWS, _FURTHER_DRAWS, _MOST_RUNS = 3, 24, 8, 40
_RUNS_OWED, _ALWAYS_RUN_MS = 4, 500  # even past the time that is allowed
_MS_PER_COST = 0.01  # until a run has shown better
_NEAR = 0.6  # A distance of 0.7 is twice or half the time.
_EMPTY, _UNFINISHED = 1.5, 1.0  # distances
_BROAD = 0.5  # Where the means do not tell, a narrow range is likelier.
_CUT_OFF_TAKES = 8  # times its limit
_SAME_COST, _RARE, _RISKY = 0.01, 0.01, 0.2
_NOISE_MS = 0.3
# Each set is run for every plan of the search, so a slow query gets only one.
_MOST_SETS, _SEVERAL_BELOW_MS = 3, 100
_PLANNING_LIMIT_MS = 10_000
_PASSING = ("Gather", "Limit", "Result")


class Means(NamedTuple):
    """Of one run, as far as they are known."""

    ms: float | None = None
    rows: float | None = None


class FittedValues(NamedTuple):
    sets: list[Values]  # the nearest first
    measured: Means  # of the first, if it ran to its end


@dataclass(eq=False)
class _Drawn:
    values: Values
    variant: int
    changes: list[Assignment]
    outline: list[Any]
    cost: float
    planned_rows: float
    commonness: float
    breadth: float
    luck: float  # The planner cannot tell many values apart, so each gets a chance.
    ms: float | None = None  # once it has been run
    rows: float | None = None  # if it ran to its end
    is_empty: bool = False


def fitted(
    query: Query, stopwatch: Stopwatch, means: Means, lengths: dict[int, int], allowed_ms: float
) -> FittedValues:
    """Values under which a template comes near its recorded `means`, with lists of `lengths`.

    Raises QueryError if PostgreSQL takes none of the values.
    """
    return _Search(query, stopwatch, means, lengths, allowed_ms).run()


class _Search:
    def __init__(
        self, query: Query, watch: Stopwatch, means: Means, lengths: dict[int, int], ms: float
    ) -> None:
        self._left_ms = countdown(ms / 1000)
        self._sql, self._stopwatch, self._means = query.sql or "", watch, means
        self._aim_ms = means.ms and min(means.ms, max(ms / 2, _ALWAYS_RUN_MS))
        self._rng = Random(0)
        self._chooser = ValueChooser(self._rng, means.rows, lengths)
        places = Places(query, watch)
        givens = {tuple(g.items()): g for g in map(places.given, range(_VARIANTS))}.values()
        self._variants: list[tuple[Assignment, list[Place]]] = [
            (g, places.under(g)) for g in givens
        ]
        self._seen: set[Values] = set()
        self._waiting: list[_Drawn] = []
        self._ran: list[_Drawn] = []
        self._error = QueryError("no values could be drawn")

    def run(self) -> FittedValues:
        wanted = _MOST_SETS if (self._means.ms or 0) < _SEVERAL_BELOW_MS else 1
        half, least = self._left_ms() / 2, _FURTHER_DRAWS if self._aim_ms else 1
        for turn in range(_FIRST_DRAWS):
            if len(self._waiting) < least or self._left_ms() > half:
                self._draw(turn % _FURTHER_DRAWS / _FURTHER_DRAWS * 0.7)
        if not self._waiting:  # Some function does not take what its comparison suggests.
            self._plan(0, [{} for _ in self._variants[0][1]])
        for runs in range(_MOST_RUNS):
            # A set that may never finish would waste far more of the search's time.
            is_owed = self._aim_ms and runs < _RUNS_OWED and not self._finished()
            if not self._waiting or len(self._near()) >= wanted:
                break
            if self._left_ms() <= 0 and not is_owed:
                break
            self._waiting.remove(best := min(self._waiting, key=self._promise))
            self._measure(best)
            found = [each for each in self._ran if not each.is_empty]
            like = min(found, key=self._distance, default=None)
            for turn in range(_FURTHER_DRAWS):
                if self._left_ms() > 0:
                    self._draw(0.5 if like else 0, like if turn % 4 else None)
        if not (self._ran or self._waiting):
            raise self._error
        best = min(self._finished() or [*self._ran, *self._waiting], key=self._distance)
        others = (e for e in self._near() if e is not best and (e.ms or 0) < _SEVERAL_BELOW_MS)
        measured = Means() if best.rows is None else Means(best.ms, best.rows)
        return FittedValues([each.values for each in (best, *others)][:wanted], measured)

    def _finished(self) -> list[_Drawn]:
        return [each for each in self._ran if each.rows is not None]

    def _near(self) -> list[_Drawn]:
        return sorted((e for e in self._ran if self._distance(e) < _NEAR), key=self._distance)

    def _draw(self, boldness: float, like: _Drawn | None = None) -> None:
        """Plan a new set, or one that differs from `like` in a place or two."""
        rng = self._rng
        variant = like.variant if like else rng.randrange(len(self._variants))
        changes = list(self._chooser.changes(self._variants[variant][1], boldness))
        if like:
            free = [i for i, each in enumerate(changes) if each != like.changes[i]]
            varied = rng.sample(free, min(len(free), rng.choice((1, 1, 2))))
            changes = [changes[i] if i in varied else e for i, e in enumerate(like.changes)]
        self._plan(variant, changes, 0 if like else boldness)

    def _plan(self, variant: int, changes: list[Assignment], boldness: float = 0) -> None:
        given, places = self._variants[variant]
        merged = given | {n: value for each in changes[::-1] for n, value in each.items()}
        values = tuple(merged.get(number) for number in range(1, max(merged) + 1))
        if values in self._seen:
            return
        self._seen.add(values)
        try:
            found = self._stopwatch.explain(
                Run(self._sql, {"jit": "off"}, values), _PLANNING_LIMIT_MS
            )
        except TimedOut:
            raise QueryError("planning it timed out") from None
        except QueryError as error:
            self._error = error
            return
        cost, rows = found["Plan"]["Total Cost"] + 1, found["Plan"]["Plan Rows"]
        common, luck = (
            sum(map(Place.commonness, places, changes)),
            0.3 * (self._rng.random() + boldness),
        )
        breadth = max(map(Place.breadth, places, changes), default=0)
        self._waiting.append(
            _Drawn(values, variant, changes, outline(found), cost, rows, common, breadth, luck)
        )

    def _measure(self, drawn: _Drawn) -> None:
        limit = 2 * self._aim_ms + 50 if self._aim_ms else self._left_ms() / 2
        try:
            found = self._stopwatch.analyze(Run(self._sql, {}, drawn.values), limit)[1]
        except TimedOut:
            drawn.ms = max(_CUT_OFF_TAKES * limit, self._expected(drawn)[0])
        except QueryError as error:
            self._error = error
            return
        else:
            drawn.ms, drawn.rows = found["Execution Time"], found["Plan"]["Actual Rows"]
            drawn.is_empty = _finds_nothing(found["Plan"])
        self._ran.append(drawn)

    def _expected(self, drawn: _Drawn) -> tuple[float, float]:
        """A set's time and rows: the planner's, corrected as for the nearest set that has run."""
        alike = [each for each in self._ran if each.outline == drawn.outline]
        near = min(alike, key=lambda each: sum(map(abs, _ratios(drawn, each))), default=None)
        if not near:
            return drawn.cost * _MS_PER_COST, drawn.planned_rows
        scale = 1 if near.rows is None else (near.rows + 1) / (near.planned_rows + 1)
        by_cost, by_values = _ratios(drawn, near)
        # Where the planner sees no difference, common values may still bring more rows to a join.
        ms = (near.ms or 0) * math.exp(by_cost if abs(by_cost) > _SAME_COST else by_values)
        return ms, (drawn.planned_rows + 1) * scale - 1

    def _promise(self, drawn: _Drawn) -> float:
        """The distance that a set is expected at. Until one has finished, rare values go first."""
        risk = 0 if self._finished() else _RISKY * math.log(1 + drawn.commonness / _RARE)
        misfit = self._misfit(*self._expected(drawn), self._aim_ms)
        return misfit + _BROAD * drawn.breadth + risk + drawn.luck

    def _distance(self, drawn: _Drawn) -> float:
        if drawn.ms is not None and drawn.rows is not None:
            is_wrongly_empty = drawn.is_empty and self._means.rows != 0
            misfit = self._misfit(drawn.ms, drawn.rows, self._means.ms)
            return misfit + _EMPTY * is_wrongly_empty + _BROAD * drawn.breadth
        ms, rows = self._expected(drawn)
        return self._misfit(drawn.ms or ms, rows, self._means.ms) + _UNFINISHED

    def _misfit(self, ms: float, rows: float, wanted_ms: float | None) -> float:
        by_time = _apart(ms + _NOISE_MS, wanted_ms + _NOISE_MS) if wanted_ms else 0
        wanted = self._means.rows
        return by_time + (0 if wanted is None else _apart(max(rows, 0) + 1, wanted + 1) / 2)


def _ratios(one: _Drawn, other: _Drawn) -> tuple[float, float]:
    by_values = (one.commonness + _RARE) / (other.commonness + _RARE)
    return math.log(one.cost / other.cost), math.log(by_values)


def _apart(one: float, other: float) -> float:
    return abs(math.log(one / other))


def _finds_nothing(plan: dict[str, Any]) -> bool:
    """An aggregate of no rows gives a row all the same."""
    while plan["Actual Rows"] and (
        plan.get("Strategy") == "Plain" or plan["Node Type"] in _PASSING
    ):
        below = [each for each in plan.get("Plans", ()) if each["Parent Relationship"] == "Outer"]
        if not below:
            return False
        plan = below[0]
    return not plan["Actual Rows"]
