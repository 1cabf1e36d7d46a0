"""The network's logits as calibrated probabilities."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plancast.vectorizers.graph import CANDIDATES


class Calibration(NamedTuple):
    sharpness: float = 1.0
    exact_scale: float = 1.0
    exact_shift: float = 0.0
    competitive_scale: float = 1.0
    competitive_shift: float = 0.0


def probabilities(
    outputs: NDArray[Any], calibration: Calibration
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """That each candidate is PostgreSQL's plan, and that the cheapest costs little more."""
    outputs = outputs.astype(np.float64)
    logits = outputs[:, :CANDIDATES] * calibration.sharpness
    shares = np.exp(logits - logits.max(axis=1, keepdims=True))
    judged = outputs[:, CANDIDATES:] * calibration[1::2] + calibration[2::2]
    among, competitive = (0.5 + 0.5 * np.tanh(judged / 2)).T
    return shares * (among / shares.sum(axis=1))[:, None], competitive
