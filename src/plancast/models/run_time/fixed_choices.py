"""Which of the fixed choices that practice timed are worth advising."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from plancast.models.run_time.timings import Timing

AS_WRITTEN = ""
_FEWEST_TO_JUDGE = 8  # queries
_LEAST_SAVING = 0.1


class Saving(NamedTuple):
    choice: str
    share: float  # of the time that the choices before it leave


def savings_of(timings: Iterable[Timing]) -> list[Saving]:
    """The choice that saved most on all queries alike, and then those that add most to it.

    The first may be AS_WRITTEN. A later one counts only on the queries where it was faster.
    """
    if not (queries := _times(timings)):
        return []
    names = list(dict.fromkeys(name for each in queries for name in each))
    best, savings = [each[AS_WRITTEN] for each in queries], list[Saving]()
    while True:
        after = {name: [each.get(name, each[AS_WRITTEN]) for each in queries] for name in names}
        if savings:
            after = {name: list(map(min, best, times)) for name, times in after.items()}
        name = min(names, key=lambda each: sum(after[each]))
        if (share := 1 - sum(after[name]) / sum(best)) >= _LEAST_SAVING:
            best = after[name]
            savings.append(Saving(name, share))
        elif savings:
            return savings
        else:
            savings.append(Saving(AS_WRITTEN, 0))


def _times(timings: Iterable[Timing]) -> list[dict[str, float]]:
    """Each query's, by the choice. Generated ones count only if the workload's own are too few."""
    queries: dict[tuple[bool, str, float], dict[str, float]] = defaultdict(dict)
    for each in timings:
        if each.fixed_choice:
            ms = each.ms if each.finished else max(each.ms, each.default_ms)
            times = queries[each.generated, each.template, each.default_ms]
            times |= {AS_WRITTEN: each.default_ms, each.fixed_choice: ms}
    own = [times for (generated, *_), times in queries.items() if not generated]
    return next((each for each in (own, [*queries.values()]) if len(each) >= _FEWEST_TO_JUDGE), [])
