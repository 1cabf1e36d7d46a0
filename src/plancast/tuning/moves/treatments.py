"""The moves from one plan, in the order in which they promise to treat its symptoms.

No rule says what it treats. Its rewrite is explained, and shows whether the symptom has gone.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from plancast.sql.errors import QueryError
from plancast.tuning.candidate import Candidate
from plancast.tuning.symptoms import Symptom
from plancast.tuning.trials import Planned, Trials

_FAR_CHEAPER, _NO_DEARER = 0.3, 1.05  # of the estimated cost
_FIRST_OF_A_KIND = 2
# A wide, quick query takes longer to explain than to run, so not all of its rewrites can be.
_RUNS_WORTH, _LEAST_MS = 3, 30
# The planner's costs say least about these: it expects the walk to end early, for one.
_GRAVE: set[Symptom] = {"subplan", "long walk"}


class _Offer(NamedTuple):
    candidate: Candidate
    cost: float  # over that of the plan that it would replace
    cures: set[Symptom]


def ranked(
    trials: Trials,
    patient: Planned,
    symptoms: Sequence[Symptom],
    rewrites: Iterable[Candidate],
    settings: Iterable[Candidate],
) -> tuple[list[Candidate], list[Candidate]]:
    """The candidates that promise a gain, likeliest first, and then the other rewrites."""
    offers, left_ms = [], _RUNS_WORTH * trials.best_ms + _LEAST_MS
    for candidate in rewrites:
        if left_ms <= 0:
            break
        with suppress(QueryError):
            planned = trials.planned(candidate)
            left_ms -= planned.ms
            gone = Counter(patient.symptoms) - Counter(planned.symptoms)
            cost = (planned.plan["Total Cost"] + 1) / (patient.plan["Total Cost"] + 1)
            if planned.signature != patient.signature:
                offers.append(_Offer(candidate, cost, gone.keys() & symptoms))
    offers.sort(key=lambda each: each.cost)
    cheap = [each.candidate for each in offers if each.cost < _FAR_CHEAPER]
    curing = [each.candidate for each in offers if each.cures & _GRAVE]
    fair = [each.candidate for each in offers if each.cost < _NO_DEARER or "filter" in each.cures]
    first, *others = [*settings] or [patient.candidate]
    leading = [*cheap[:_FIRST_OF_A_KIND], *curing[:_FIRST_OF_A_KIND], first]
    leading += [*fair[: 2 * _FIRST_OF_A_KIND], *others, *curing[: 2 * _FIRST_OF_A_KIND]]
    return [*dict.fromkeys(leading)], [o.candidate for o in offers if o.candidate not in leading]
