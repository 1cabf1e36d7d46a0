"""How well predicted token sequences match their targets."""

from collections.abc import Sequence
from math import sqrt

import numpy as np
import pandas as pd

Tokens = Sequence[str]

_Z_95 = 1.959964
_RESAMPLES = 4000


def compare(predictions: Sequence[Tokens], targets: Sequence[Tokens]) -> pd.DataFrame:
    """For each query: whether it is `exact`, and its `right` tokens out of its `positions`.

    A pair has as many positions as the longer of the two has tokens, so a missing token and a
    surplus token are each one error. Padding and the end token are not positions.
    """
    rows = []
    for predicted, target in zip(predictions, targets, strict=True):
        right = sum(a == b for a, b in zip(predicted, target, strict=False))
        positions = max(len(predicted), len(target))
        rows.append((right == positions, right, positions))
    return pd.DataFrame(rows, columns=["exact", "right", "positions"])


def exact_match(compared: pd.DataFrame) -> float:
    """The share of queries whose whole sequence is right."""
    return float(compared["exact"].mean())


def token_accuracy(compared: pd.DataFrame) -> float:
    """The share of all positions that hold the right token."""
    return float(compared["right"].sum() / compared["positions"].sum())


def tenth_of(confidence: pd.Series) -> pd.Series:
    return (confidence * 10).astype(int).clip(upper=9)


def confidence_bins(confidence: pd.Series, exact: pd.Series) -> pd.DataFrame:
    """For each tenth of the scale in use: the mean `confidence`, and `right` out of `queries`."""
    frame = pd.DataFrame({"confidence": confidence, "exact": exact})
    return frame.groupby(tenth_of(confidence)).agg(
        confidence=("confidence", "mean"), right=("exact", "sum"), queries=("exact", "size")
    )


def calibration_error(bins: pd.DataFrame) -> float:
    """How far confidence lies from accuracy, on average over the queries."""
    gaps = (bins["confidence"] * bins["queries"] - bins["right"]).abs()
    return float(gaps.sum() / bins["queries"].sum())


def wilson_interval(successes: float, trials: int) -> tuple[float, float]:
    """The 95% interval of a share of independent trials."""
    centre = successes + _Z_95**2 / 2
    spread = _Z_95 * sqrt(successes * (trials - successes) / trials + _Z_95**2 / 4)
    total = trials + _Z_95**2
    share = successes / trials
    # Rounding must not move a bound past the share itself when that is 0 or 1.
    return (
        min(share, max(0.0, (centre - spread) / total)),
        max(share, min(1.0, (centre + spread) / total)),
    )


def mean_interval(
    values: Sequence[float], groups: Sequence[str], seeds: Sequence[int] | None = None
) -> tuple[float, float]:
    """The 95% interval of a mean over queries and seeds, by a bootstrap of groups and of seeds.

    Queries with the same operators succeed or fail together, so they are drawn together. Each
    seed must have a value for each query.
    """
    frame = pd.DataFrame({"value": np.asarray(values, float), "group": np.asarray(groups)})
    frame["seed"] = 0 if seeds is None else np.asarray(seeds)
    totals = frame.groupby(["group", "seed"])["value"].sum().unstack().to_numpy()
    count = totals.shape[1]
    sizes = frame.groupby("group").size().to_numpy()
    # Most groups have the same few totals, so drawing among the distinct ones is much quicker.
    kinds, repeats = np.unique(np.c_[sizes, totals], axis=0, return_counts=True)
    random = np.random.default_rng(0)
    drawn = random.multinomial(len(sizes), repeats / len(sizes), _RESAMPLES) @ kinds
    drawn_seeds = random.multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    means = (drawn[:, 1:] * drawn_seeds).sum(axis=1) / drawn[:, 0]
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)


def share_interval(
    right: Sequence[bool], groups: Sequence[str], seeds: Sequence[int]
) -> tuple[float, float]:
    """The 95% interval of a share of queries: the bootstrap's, widened to Wilson's if need be.

    Where every answer is right, so is each resample: the bootstrap alone would claim certainty.
    """
    low, high = mean_interval(right, groups, seeds)
    count = len(set(seeds))
    independent = wilson_interval(sum(right) / count, len(right) // count)
    return min(low, independent[0]), max(high, independent[1])


def difference_interval(
    first: Sequence[float],
    second: Sequence[float],
    groups: Sequence[str],
    seeds: Sequence[int] | None = None,
) -> tuple[float, float]:
    """The 95% interval of one predictor's exact match minus another's, on the same queries."""
    return mean_interval(list(np.asarray(first, float) - np.asarray(second, float)), groups, seeds)
