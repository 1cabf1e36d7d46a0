"""What is learned from the networks' errors, once they are trained."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median_high
from typing import Any

import numpy as np

from plancast.models.run_time.batches import Targets
from plancast.models.run_time.model import COVERAGE, ErrorSpread, RunTimeModel, plan_key
from plancast.models.run_time.network import batch_of, forward
from plancast.models.run_time.timings import Example

_FEWEST_TO_CALIBRATE = 40
_PAST_LIMIT = 1.5


def calibrate(weights: Any, parts: Iterable[tuple[list[Example], Targets]]) -> ErrorSpread:
    """Size the interval by each timing's error under the network that never saw it."""
    columns = []
    for part, targets in parts:
        logs, scales = forward(weights, batch_of([each.plan for each in part]))
        # Its scale too is that network's alone: those of the others already know the answer.
        log, scale = ((each * (targets.held_out > 0)).sum(axis=0) for each in (logs, scales))
        errors = targets.logs - log
        apart = errors - errors[targets.rivals]
        paired = (targets.rivals != np.arange(len(part))) * targets.finished
        kinds = np.transpose([(each.plan.modelled, each.timing.generated) for each in part])
        # A run that was cut off before its estimate shows no error.
        errors = np.where(targets.finished, abs(errors), np.maximum(errors, 0))
        both = np.hypot(scale, scale[targets.rivals])
        weight = targets.held_out.sum(axis=0)
        columns.append([errors, scale, abs(apart) / both, paired, weight, *kinds])
    errors, scale, ratios, paired, weight, modelled, generated = np.concatenate(columns, axis=1)

    def typical(rows: Any) -> Any:
        given = rows & (generated == 0)
        return given if given.sum() >= _FEWEST_TO_CALIBRATE else rows

    views = typical(modelled == 0), typical(modelled == modelled.max())
    reach, own_reach = (_quantile((errors / scale)[rows], weight[rows]) for rows in views)
    pairs, ratios = paired > 0, ratios / np.where(modelled, own_reach, reach)
    pair_reach = (
        _quantile(ratios[pairs], weight[pairs]) if pairs.sum() >= _FEWEST_TO_CALIBRATE else 1
    )
    # Nine in ten logistic errors lie within this many scales.
    within = math.log((1 + COVERAGE) / (1 - COVERAGE))
    return ErrorSpread(reach, own_reach, pair_reach / within, math.exp(np.median(errors[views[1]])))


def corrections(model: RunTimeModel, examples: Sequence[Example]) -> dict[str, float]:
    """For each plan of the given queries, its median time over its estimate."""
    given = [each for each in examples if not (each.timing.generated or each.timing.settings)]
    factors = defaultdict(list)
    for (timing, plan), estimate in zip(
        given, model.estimate([e.plan for e in given]), strict=True
    ):
        # A cut-off run took some more than its limit.
        ms = timing.ms if timing.finished else max(_PAST_LIMIT * timing.ms, estimate.ms)
        factors[plan_key(timing.sql, plan)].append(max(ms, 0.01) / estimate.ms)
    return {key: float(f"{median_high(each):.3g}") for key, each in factors.items()}


def _quantile(scores: Any, weights: Any) -> float:
    """The conformal quantile, which is a little higher the fewer the scores are."""
    share = min(COVERAGE * (1 + 1 / len(scores)), 1)
    return max(float(np.quantile(scores, share, weights=weights, method="inverted_cdf")), 0.01)
