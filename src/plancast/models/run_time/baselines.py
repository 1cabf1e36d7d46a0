"""The run-time model's simpler rivals: PostgreSQL's cost scaled to time, and boosted trees."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from plancast.models.run_time.timings import Example
from plancast.vectorizers.run_time import KINDS, PlanFeatures

Times = NDArray[np.float64]


def scaled_cost(training: Sequence[Example], plans: Sequence[PlanFeatures]) -> Times:
    """A straight line from the logarithm of the cost to that of the time, on the given queries."""
    training = [each for each in training if not each.timing.generated] or training
    costs = np.log1p([each.plan.cost for each in training])
    slope, offset = np.polyfit(costs, _logs(training), 1)
    return np.exp(offset + slope * np.log1p([each.cost for each in plans]))


def boosted_trees(training: Sequence[Example], plans: Sequence[PlanFeatures], seed: int) -> Times:
    """Trees on the network's inputs, summed up over the plan. A cut-off counts as the time."""
    trees = HistGradientBoostingRegressor(
        loss="absolute_error",
        learning_rate=0.06,
        max_iter=400,
        max_leaf_nodes=16,
        min_samples_leaf=8,
        max_features=0.3,
        early_stopping=False,
        random_state=seed,
    )
    known = [each.plan for each in training]
    with threadpool_limits(1):
        trees.fit(_flat(known), _logs(training) - _guesses(known), _weights(training))
        return np.exp(trees.predict(_flat(plans)) + _guesses(plans))


def _logs(examples: Sequence[Example]) -> Times:
    return np.log([each.timing.ms for each in examples])


def _weights(examples: Sequence[Example]) -> Times:
    """Generated queries together weigh no more than the given ones."""
    generated = np.array([each.timing.generated for each in examples])
    return np.where(generated, np.clip((~generated).sum() / max(generated.sum(), 1), 0.01, 1), 1)


def _guesses(plans: Sequence[PlanFeatures]) -> Times:
    """The logarithm of the time that the network starts from. The trees start from it too."""
    return np.array([np.logaddexp.reduce(each.work) for each in plans])


def _flat(plans: Sequence[PlanFeatures]) -> Times:
    """The work of each kind of node, and the nodes' features: their largest, and by their work."""
    rows = []
    for plan in plans:
        work = np.exp(plan.work.astype(float))
        by_kind, shares = np.bincount(plan.kinds, work, len(KINDS)), work / work.sum()
        pooled = plan.nodes.max(axis=0), shares @ plan.nodes
        rows.append(np.concatenate([by_kind, by_kind / work.sum(), *pooled, plan.whole]))
    return np.array(rows)
