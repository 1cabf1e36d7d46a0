"""What is learned from the members' errors, once they are trained."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median_high
from typing import Any

import numpy as np

from plancast.models.forest import Forest
from plancast.models.run_time.batches import Targets
from plancast.models.run_time.model import COVERAGE, ErrorSpread, RunTimeModel, shape_key
from plancast.models.run_time.network import batch_of, forward
from plancast.models.run_time.timings import Example
from plancast.models.run_time.trees import forest_logs
from plancast.workloads.identity import template_id

_FEWEST_TO_CALIBRATE = 40
_PAST_LIMIT = 1.5
_STEPS = 10  # from the network alone to the trees alone


def calibrate(
    weights: Any, forest: Forest, parts: Iterable[tuple[list[Example], Targets]]
) -> ErrorSpread:
    """Blend network and trees, and size the interval, by timings that each member never saw."""
    columns, done = [], 0
    for part, targets in parts:
        plans = [each.plan for each in part]
        # Its scale too is that member's alone: those of the others already know the answer.
        outputs = *forward(weights, batch_of(plans)), forest_logs(forest, plans)
        unseen = [(each * (targets.held_out > 0)).sum(axis=0) for each in outputs]
        kinds = np.transpose([(each.plan.modelled, each.timing.generated) for each in part])
        known = targets.logs, targets.finished, done + targets.rivals, targets.held_out.sum(axis=0)
        columns.append([*unseen, *known, *kinds])
        done += len(part)
    network, scale, trees, logs, finished, rivals, weight, modelled, generated = np.hstack(columns)

    def typical(rows: Any) -> Any:
        given = rows & (generated == 0)
        return given if given.sum() >= _FEWEST_TO_CALIBRATE else rows

    views = typical(modelled == 0), typical(modelled == modelled.max())
    signed = logs - network - np.outer(np.linspace(0, 1, _STEPS + 1), trees - network)
    # A run that was cut off before its estimate shows no error.
    sizes = np.where(finished, abs(signed), np.maximum(signed, 0))
    best = int(np.argmin(sizes @ (weight * (views[0] | views[1]))))
    errors, rivals = sizes[best], rivals.astype(int)
    ratios = abs(signed[best] - signed[best][rivals]) / np.hypot(scale, scale[rivals])
    paired = (rivals != np.arange(done)) * finished
    reach, own_reach = (_quantile((errors / scale)[rows], weight[rows]) for rows in views)
    pairs, ratios = paired > 0, ratios / np.where(modelled, own_reach, reach)
    pair_reach = (
        _quantile(ratios[pairs], weight[pairs]) if pairs.sum() >= _FEWEST_TO_CALIBRATE else 1
    )
    # Nine in ten logistic errors lie within this many scales.
    within = math.log((1 + COVERAGE) / (1 - COVERAGE))
    median_error = math.exp(np.median(errors[views[1]]))
    return ErrorSpread(reach, own_reach, pair_reach / within, median_error, best / _STEPS)


def corrections(model: RunTimeModel, examples: Sequence[Example]) -> dict[str, dict[str, float]]:
    """For each plan of the given queries, its median time over its estimate."""
    given = [each for each in examples if not (each.timing.generated or each.timing.settings)]
    factors = defaultdict(list)
    for (timing, plan), estimate in zip(
        given, model.estimate([e.plan for e in given]), strict=True
    ):
        # A cut-off run took some more than its limit.
        ms = timing.ms if timing.finished else max(_PAST_LIMIT * timing.ms, estimate.ms)
        factors[shape_key(plan), template_id(timing.sql)].append(max(ms, 0.01) / estimate.ms)
    found: dict[str, dict[str, float]] = {}
    for (shape, template), each in factors.items():
        found.setdefault(shape, {})[template] = float(f"{median_high(each):.3g}")
    return found


def _quantile(scores: Any, weights: Any) -> float:
    """The conformal quantile, which is a little higher the fewer the scores are."""
    share = min(COVERAGE * (1 + 1 / len(scores)), 1)
    return max(float(np.quantile(scores, share, weights=weights, method="inverted_cdf")), 0.01)
