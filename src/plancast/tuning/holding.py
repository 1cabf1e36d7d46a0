"""Whether a template's advice also holds for values that it was not proven on."""

import math
from collections.abc import Iterable

from plancast.advice.stored import Bound, Values
from plancast.postgres.timing import Interrupted, Run, TimedOut
from plancast.sql.errors import QueryError
from plancast.sql.printer import explainable
from plancast.sql.query import Query
from plancast.tuning.journal import Verdict
from plancast.tuning.races import SHORTEST_RACE_MS, Racer, Unproven
from plancast.tuning.same_rows import agree
from plancast.tuning.trials import outline
from plancast.tuning.values.others import draw_values


def hold(
    racer: Racer,
    query: Query,
    baseline: Run,
    advised: Run,
    verdict: Verdict,
    held: set[int],
) -> None:
    """Try the advice on values that the log lacks, and say in `verdict` which it is for."""
    tried: set[int] = set()
    choosing = frozenset(range(1, len(verdict.values[0]) + 1))
    try:
        sets, choosing = draw_values(query, verdict.values[0], racer.stopwatch)
        for values, varied in sets:
            if held.isdisjoint(varied):
                runs = baseline._replace(values=values), advised._replace(values=values)
                if is_harmed := harms(racer, query, *runs, verdict.default_ms or 0):
                    held.update(varied)
                if is_harmed is not None and any(values[n - 1] is not None for n in varied):
                    tried.update(varied)
    except (TimedOut, Interrupted):  # The gain stands for the values that it was proven on.
        tried, verdict.problem = set(), "there was no time to try other values"
    if held := held | (choosing - tried):
        own = [bound(values, held) for values in verdict.values]
        verdict.only_for = [each for i, each in enumerate(own) if each not in own[:i]]


def gains(racer: Racer, query: Query, advised: Run, values: Values, usual_ms: float) -> bool:
    """Whether proven advice holds, and is clearly faster, for one more set of values.

    Raises QueryError if it fails where the query as written does not.
    """
    default, advised = Run(explainable(query), {}, values), advised._replace(values=values)
    try:
        old, new = racer.race(default, advised, usual_ms)
        is_faster = new < math.inf and racer.is_gain(old, new)
        return is_faster and bool(agree(racer, query, default, advised, math.inf))
    except QueryError as error:
        if racer.failure(default, [values], error)[0] == "refuted":
            raise
        return False


def bound(values: Values, numbers: Iterable[int]) -> Bound:
    return {number: values[number - 1] for number in sorted(numbers)}


def harms(racer: Racer, query: Query, default: Run, advised: Run, usual_ms: float) -> bool | None:
    """Whether advice is slower or gives other rows. None if the query fails as written."""
    try:
        plan = outline(racer.stopwatch.explain(default, racer.limit_ms()))
    except QueryError:
        return None
    try:
        if plan == outline(racer.stopwatch.explain(advised, racer.limit_ms())):
            return False
        # A loss has to show twice, so that a moment of load does not narrow the advice.
        races = (racer.race(default, advised, usual_ms) for _ in range(2))
        if all(new == math.inf or racer.is_slower(([old], [new])) for old, new in races):
            return True
        return agree(racer, query, default, advised, SHORTEST_RACE_MS) is False
    except QueryError as error:
        finding, problem = racer.failure(default, [tuple(default.values)], error)
        if finding == "refuted":
            raise Unproven(finding, problem) from None
        return None
