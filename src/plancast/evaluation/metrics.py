"""How well predicted token sequences match their targets."""

from collections.abc import Sequence
from math import sqrt

import numpy as np
import pandas as pd

Tokens = Sequence[str]

_Z_95 = 1.959964
_RESAMPLES = 2000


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


def confidence_bins(confidence: pd.Series, exact: pd.Series) -> pd.DataFrame:
    """For each tenth of the scale in use: the mean `confidence`, and `right` out of `queries`."""
    frame = pd.DataFrame({"confidence": confidence, "exact": exact})
    return frame.groupby((confidence * 10).astype(int).clip(upper=9)).agg(
        confidence=("confidence", "mean"), right=("exact", "sum"), queries=("exact", "size")
    )


def calibration_error(bins: pd.DataFrame) -> float:
    """How far confidence lies from accuracy, on average over the queries."""
    gaps = (bins["confidence"] * bins["queries"] - bins["right"]).abs()
    return float(gaps.sum() / bins["queries"].sum())


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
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


def difference_interval(
    first: Sequence[bool], second: Sequence[bool], groups: Sequence[str]
) -> tuple[float, float]:
    """The 95% interval of one predictor's exact match minus another's, on the same queries.

    A bootstrap over groups, since queries with the same operators succeed or fail together.
    """
    gains = pd.Series(np.asarray(first, float) - np.asarray(second, float))
    totals = gains.groupby(np.asarray(groups)).agg(["sum", "size"]).to_numpy()
    random = np.random.default_rng(0)
    sums = np.array(
        [totals[random.integers(len(totals), size=len(totals))].sum(0) for _ in range(_RESAMPLES)]
    )
    low, high = np.quantile(sums[:, 0] / sums[:, 1], [0.025, 0.975])
    return float(low), float(high)
