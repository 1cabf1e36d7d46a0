"""The network's logits as calibrated probabilities."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plancast.vectorizers.graph import CANDIDATES

NEVER = 1e9  # a lead that no rival has


class Calibration(NamedTuple):
    sharpness: float = 1.0
    exact_scale: float = 1.0
    exact_shift: float = 0.0
    competitive_scale: float = 1.0
    competitive_shift: float = 0.0
    # By how much a rival's logit must pass the cheapest plan's to overrule it.
    lead: float = 0.0


def probabilities(
    outputs: NDArray[Any], calibration: Calibration
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The chances that each candidate is PostgreSQL's, and that the cheapest costs little more."""
    outputs = outputs.astype(np.float64)
    logits = restrained(outputs[:, :CANDIDATES], calibration.lead) * calibration.sharpness
    shares = np.exp(logits - logits.max(axis=1, keepdims=True))
    judged = outputs[:, CANDIDATES:] * calibration[1:5:2] + calibration[2:5:2]
    among, competitive = (0.5 + 0.5 * np.tanh(judged / 2)).T
    return shares * (among / shares.sum(axis=1))[:, None], competitive


def restrained(logits: NDArray[Any], lead: float) -> NDArray[Any]:
    """Where no rival leads by more than `lead`, each at best ties with the cheapest, which wins."""
    cheapest = logits[:, :1]
    overrules = logits.max(axis=1, keepdims=True) - cheapest > lead
    return np.where(overrules, logits, np.minimum(logits, cheapest))
