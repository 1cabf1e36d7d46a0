"""The run-time model's simpler rivals: PostgreSQL's cost scaled to time, and boosted trees."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from plancast.models.forest import forest_of
from plancast.models.run_time.timings import Example
from plancast.models.run_time.trees import fit_booster, forest_logs
from plancast.vectorizers.run_time import PlanFeatures

Times = NDArray[np.float64]


def scaled_cost(training: Sequence[Example], plans: Sequence[PlanFeatures]) -> Times:
    """A straight line from the logarithm of the cost to that of the time, on the given queries."""
    training = [each for each in training if not each.timing.generated] or training
    costs = np.log1p([each.plan.cost for each in training])
    slope, offset = np.polyfit(costs, _logs(training), 1)
    return np.exp(offset + slope * np.log1p([each.cost for each in plans]))


def boosted_trees(training: Sequence[Example], plans: Sequence[PlanFeatures], seed: int) -> Times:
    """One large booster that learns from all timings, with no network. A cut-off is the time."""
    settings = {"learning_rate": 0.06, "max_iter": 400, "max_features": 0.3}
    booster = fit_booster(training, _logs(training), seed, **settings)
    return np.exp(forest_logs(forest_of([(booster, [0])], np.zeros(1)), plans)[0])


def _logs(examples: Sequence[Example]) -> Times:
    return np.log([each.timing.ms for each in examples])
