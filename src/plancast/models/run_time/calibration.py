"""Size the interval by each timing's error under the network that never saw it."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from plancast.models.run_time.batches import Targets
from plancast.models.run_time.model import COVERAGE, Calibration, scale_of
from plancast.models.run_time.network import batch_of, forward
from plancast.models.run_time.timings import Example

_FEWEST_TO_CALIBRATE = 40


def calibrate(weights: Any, parts: Iterable[tuple[list[Example], Targets]]) -> Calibration:
    columns = []
    for part, targets in parts:
        logs, scales = forward(weights, batch_of([each.plan for each in part]))
        errors = targets.logs - (logs * (targets.held_out > 0)).sum(axis=0)
        apart = errors - errors[targets.rivals]
        scale = scale_of(logs, scales)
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
    return Calibration(reach, own_reach, pair_reach / within, math.exp(np.median(errors[views[1]])))


def _quantile(scores: Any, weights: Any) -> float:
    """The conformal quantile, which is a little higher the fewer the scores are."""
    share = min(COVERAGE * (1 + 1 / len(scores)), 1)
    return max(float(np.quantile(scores, share, weights=weights, method="inverted_cdf")), 0.01)
