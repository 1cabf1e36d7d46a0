"""Bayesian linear regression that learns from one observation at a time, cut off or not."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]

_STANDARD = NormalDist()
_FARTHEST = 5.0  # standard deviations: errors have heavy tails, and a wilder one counts as this


class Belief:
    """A normal distribution of some weights, which at first have mean 0 and deviation 1."""

    def __init__(self, size: int) -> None:
        self.mean = np.zeros(size, np.float32)
        self._covariance = np.eye(size, dtype=np.float32)

    def variance(self, features: Vector) -> float:
        """The variance of the features' weighted sum."""
        return max(float(features @ self._covariance @ features), 0.0)

    def learn(self, features: Vector, error: float, noise: float, is_exact: bool) -> None:
        """The sum, with noise of that variance, was `error` above what was expected, or more."""
        deviation = math.sqrt(self.variance(features) + noise)
        shift, shrink = max(-_FARTHEST, min(error / deviation, _FARTHEST)), 1.0
        if not is_exact:  # the moments of a normal error that is known to exceed `shift`
            hazard = _STANDARD.pdf(shift) / _STANDARD.cdf(-shift)
            shift, shrink = hazard, hazard * (hazard - shift)
        gain = self._covariance @ features / deviation
        self.mean += shift * gain
        self._covariance -= np.outer(shrink * gain, gain)
