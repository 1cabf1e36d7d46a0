"""The share of its query's best time that a plan should save, learned as the search goes on.

Each node's time is first guessed from the rows that runs have shown, by the trained network if
there is one. A belief for each query corrects those times, so plans that share a slow node share
its lesson. One for the whole workload learns how far to trust the result, and which operators,
rules and settings win on this server.
"""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plancast.advice.planner_settings import NO_JIT, Settings
from plancast.models.run_time.model import RunTimeModel
from plancast.tuning.belief import Belief, Vector
from plancast.tuning.candidate import Candidate
from plancast.tuning.rows import KeyedTree, KnownRows
from plancast.vectorizers.run_time import KINDS, plan_features

# Deviations of a logarithm of time before any run. A query's belief has a weight for all nodes, one
# for their sizes, one for each kind, and the rest for single nodes, which share them by a hash.
_OF_ALL, _OF_SIZE, _OF_KIND, _OF_NODE, _OF_PLAN = 1.5, 0.2, 0.6, 0.7, 0.3
_FOR_NODES, _FOR_TRAITS = 127, 160  # weights: a query's belief takes 100 kB
_DEVIATIONS = np.array([_OF_ALL, _OF_SIZE, *[_OF_KIND] * len(KINDS), *[_OF_NODE] * _FOR_NODES])
_GATHERS = [i for i, kind in enumerate(KINDS) if kind.startswith("Gather")]

# The logit of the share saved, as fitted to the journals of four workloads. Most plans save
# nothing and a few nearly all, which a normal error in the time's logarithm forecasts badly.
_PRIOR = {
    "any": -1.9,
    "runs": -0.55,  # the logarithm of those that the query has had
    "place": -0.55,  # and of the plan's place among the proposals
    "size": 0.2,  # and of the best time, in tenths of a second
    "lead": 0.7,  # by how much it should be faster than the best, as a logarithm
    "lag": -0.5,
    "doubt": 0.9,  # the deviation of that
    "cheaper": 0.45,  # by the planner's cost, where no new setting distorts that
}
_UNSEEN = {"lead": 0.2, "lag": 0.2, "doubt": 0.5, "cheaper": 0.1}  # what a proposal usually has
_OF_PRIOR, _OF_RULE, _OF_SETTING, _OF_OPERATOR = 0.2, 0.4, 0.2, 0.6  # deviations of the weights
_DISPERSION, _LEAST_SLOPE = 0.4, 0.02


class Sketch(NamedTuple):
    """What the beliefs see of a plan."""

    logs: NDArray[np.float64]  # [node], of the first guess at its milliseconds
    weights: NDArray[np.intp]  # [3, node], those that correct it
    cost: float
    settings: Settings
    operators: Vector  # the share of the time in each kind
    means: Vector  # its rules and settings


class Turn(NamedTuple):
    """Where a query's search stands."""

    best_ms: float
    runs: int
    place: int  # of a plan among the proposals, from 1


class Forecast(NamedTuple):
    saved: float  # the share of the best time. A run that is cut off there takes the rest.
    features: Vector


class Forecaster:
    """What the queries of one workload share: a logistic regression, updated after each run."""

    def __init__(self, trained: RunTimeModel | None = None) -> None:
        self._belief, self.trained = Belief(_FOR_TRAITS), trained
        self._places: dict[Hashable, int] = {}

    def vector(self, traits: Mapping[Hashable, float]) -> Vector:
        places = [self._places.setdefault(name, len(self._places)) % _FOR_TRAITS for name in traits]
        return np.bincount(places or [0], [*traits.values()] or [0], _FOR_TRAITS).astype(np.float32)

    def forecast(
        self, turn: Turn, signs: Mapping[str, float] = _UNSEEN, traits: Vector | float = 0
    ) -> Forecast:
        """With no `signs`, it is for a proposal that has not been looked at."""
        known = {"any": 1, "runs": math.log(turn.runs), "place": math.log(turn.place), **signs}
        known["size"] = min(max(math.log(turn.best_ms / 100), -3), 2)
        features = traits + self.vector({name: _OF_PRIOR * each for name, each in known.items()})
        logit = sum(_PRIOR[name] * each for name, each in known.items())
        logit += float(self._belief.mean @ features)
        return Forecast((1 + math.tanh(logit / 2)) / 2, features)

    def learn(self, forecast: Forecast, saved: float) -> None:
        slope = max(forecast.saved * (1 - forecast.saved), _LEAST_SLOPE)
        error = (saved - forecast.saved) / slope
        self._belief.learn(forecast.features, error, _DISPERSION / slope, True)


class QueryForecaster:
    """The forecasts for one query's plans."""

    def __init__(self, workload: Forecaster, rows: KnownRows) -> None:
        self.workload, self._rows, self._belief = workload, rows, Belief(len(_DEVIATIONS))

    def sketch(self, candidate: Candidate, tree: KeyedTree) -> Sketch:
        """It holds until a run shows new rows."""
        plan = plan_features(self._rows.corrected(tree), tree.query, candidate.settings)
        trained, vector = self.workload.trained, self.workload.vector
        logs = (trained.node_logs(plan) if trained else plan.work).astype(float)
        # A node is known by the tables below it, and again by those with its kind and outer input.
        outer = np.where(plan.links[:, 0] < 0, 0, plan.places[plan.links[:, 0]])
        places = plan.places, 31 * plan.places + 17 * outer + plan.kinds + 1
        weights = 2 + np.stack([plan.kinds, *(len(KINDS) + each % _FOR_NODES for each in places)])
        shares = np.bincount(plan.kinds, np.exp(logs - np.logaddexp.reduce(logs)), len(KINDS))
        operators: dict[Hashable, float] = dict(zip(KINDS, shares, strict=True))
        operators["parallel"] = float(shares[_GATHERS].any())
        means: dict[Hashable, float] = {step.rule: _OF_RULE for step in candidate.steps}
        means |= dict.fromkeys(candidate.settings.items(), _OF_SETTING)
        traits = _OF_OPERATOR * vector(operators), vector(means)
        return Sketch(logs, weights, plan.cost, candidate.settings, *traits)

    def forecast(self, plan: Sketch, best: Sketch, turn: Turn) -> Forecast:
        (log, slope), (best_log, best_slope) = self._linear(plan), self._linear(best)
        is_fair = plan.settings.items() <= (best.settings | NO_JIT).items()
        signs = {
            "lead": min(max(best_log - log, 0), 3),
            "lag": min(max(log - best_log, 0), 2),
            "doubt": min(math.sqrt(self._belief.variance(slope - best_slope)), 2),
            "cheaper": is_fair * min(max(math.log1p(best.cost) - math.log1p(plan.cost), 0), 3),
        }
        traits = plan.operators - best.operators + np.maximum(plan.means - best.means, 0)
        return self.workload.forecast(turn, signs, traits)

    def learn(self, plan: Sketch, ms: float, finished: bool) -> None:
        log, slope = self._linear(plan)
        self._belief.learn(slope, math.log(max(ms, 0.01)) - log, _OF_PLAN**2, finished)

    def _linear(self, plan: Sketch) -> tuple[float, Vector]:
        """The logarithm of a plan's time, and its slope in each weight."""
        factors, sizes = self._belief.mean * _DEVIATIONS, np.clip(plan.logs, -3, 12) / 3
        logs = plan.logs + factors[0] + factors[1] * sizes + factors[plan.weights].sum(axis=0)
        shares = np.exp(logs - (total := float(np.logaddexp.reduce(logs))))
        slope = np.bincount(plan.weights.ravel(), np.tile(shares, 3), len(factors))
        slope[:2] = 1, shares @ sizes
        return min(total, 40), (slope * _DEVIATIONS).astype(np.float32)
