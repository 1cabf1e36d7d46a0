"""Boosted trees on the network's inputs, summed up over the plan."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plancast.models.forest import Forest
from plancast.models.run_time.timings import Example
from plancast.vectorizers.run_time import KINDS, PlanFeatures

Logs = NDArray[np.float64]  # of milliseconds


def fit_booster(examples: Sequence[Example], logs: Logs, seed: int, **settings: float) -> Any:
    """scikit-learn's trees, which learn by how much `logs` exceed the first guesses."""
    from sklearn.ensemble import HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    booster = HistGradientBoostingRegressor(
        loss="absolute_error",
        max_leaf_nodes=16,
        min_samples_leaf=8,
        early_stopping=False,
        random_state=seed,
        **settings,
    )
    plans = [each.plan for each in examples]
    with threadpool_limits(1):
        return booster.fit(_flat(plans), logs - _guesses(plans), _weights(examples))


def forest_logs(forest: Forest, plans: Sequence[PlanFeatures]) -> Logs:
    """The logarithm of each plan's time, as [booster, plan]."""
    return forest.outputs(_flat(plans)).T + _guesses(plans)


def _weights(examples: Sequence[Example]) -> NDArray[np.float64]:
    """Generated queries together weigh no more than the given ones."""
    generated = np.array([each.timing.generated for each in examples])
    return np.where(generated, np.clip((~generated).sum() / max(generated.sum(), 1), 0.01, 1), 1)


def _guesses(plans: Sequence[PlanFeatures]) -> Logs:
    """The times that the network starts from. The trees start from them too."""
    return np.array([np.logaddexp.reduce(each.work) for each in plans])


def _flat(plans: Sequence[PlanFeatures]) -> NDArray[np.float64]:
    """The work of each kind of node, and the nodes' features: their largest, and by their work."""
    rows = []
    for plan in plans:
        work = np.exp(plan.work.astype(float))
        by_kind, shares = np.bincount(plan.kinds, work, len(KINDS)), work / work.sum()
        pooled = plan.nodes.max(axis=0), shares @ plan.nodes
        rows.append(np.concatenate([by_kind, by_kind / work.sum(), *pooled, plan.whole]))
    return np.array(rows)
