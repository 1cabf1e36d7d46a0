"""A trained run-time model. It runs on NumPy, and holds no text of any query."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plancast.folders import read_folder, write_folder
from plancast.models.forest import Forest
from plancast.models.run_time.fixed_choices import Saving
from plancast.models.run_time.network import batch_of, forward, node_outputs
from plancast.models.run_time.trees import forest_logs
from plancast.models.training import History
from plancast.vectorizers.run_time import PlanFeatures
from plancast.workloads.identity import template_id

KIND, _VERSION = "run_time", 2
COVERAGE, DEVIATIONS = 0.9, 1.645  # That share of a normal error is within so many deviations.
_BATCH_SIZE = 32


class Estimate(NamedTuple):
    """A plan's median time, and the interval that holds it nine times in ten."""

    ms: float
    low: float
    high: float

    @property
    def spread(self) -> float:
        """The standard deviation of the time's logarithm."""
        return math.log(self.high / self.ms) / DEVIATIONS


class ErrorSpread(NamedTuple):
    """What the errors were on timings that a member had not seen."""

    reach: float  # of the interval to either side, in scales of the error
    modelled_reach: float  # the same for the planner model's plans
    pair_scale: float  # of the error in the ratio of two plans of one query, in their reaches
    median_error: float  # the q-error, from the planner model's plans
    trees_share: float  # in the blend with the least error


@dataclass(eq=False)
class RunTimeModel:
    """Each member is a network and a booster, blended in the logarithm of the time."""

    weights: dict[str, NDArray[np.float32]]
    forest: Forest  # with an output for each member
    calibration: ErrorSpread
    measured: int  # the timings that it learned from
    history: History
    steered: int = 0  # the templates that it saw run with settings of their own
    # By `shape_key` and template, the factor by which a timed plan differed from its estimate.
    corrections: dict[str, dict[str, float]] = field(default_factory=dict)
    savings: list[Saving] = field(default_factory=list)

    def estimate(self, plans: Sequence[PlanFeatures]) -> list[Estimate]:
        found: list[Estimate] = []
        for start in range(0, len(plans), _BATCH_SIZE):
            part = plans[start : start + _BATCH_SIZE]
            logs, scales = forward(self.weights, batch_of(part))
            spread, modelled = self.calibration, [each.modelled for each in part]
            reaches = np.where(modelled, spread.modelled_reach, spread.reach)
            # The networks disagree on a plan that is unlike any that they learned from.
            reach = np.maximum(reaches * scales.mean(axis=0), DEVIATIONS * logs.std(axis=0))
            middle = logs.mean(axis=0)
            if share := spread.trees_share:
                middle = middle + share * (forest_logs(self.forest, part).mean(axis=0) - middle)
            found += map(Estimate, *np.exp([middle, middle - reach, middle + reach]).tolist())
        return found

    def corrected(self, estimate: Estimate, sql: str, plan: PlanFeatures) -> Estimate:
        """By the clock, if it has seen this plan of this template: some errors no input shows."""
        factors = self.corrections.get(shape_key(plan))
        factor = factors.get(template_id(sql), 1) if factors else 1
        return Estimate(*(factor * each for each in estimate))

    def node_logs(self, plan: PlanFeatures) -> NDArray[np.float64]:
        """The logarithm of each node's own milliseconds, for a caller that corrects them live."""
        factors = node_outputs(self.weights, batch_of([plan]))[:, :, 0].mean(axis=0)
        return (plan.work + factors).astype(float)

    def chance_faster(self, plan: Estimate, other: Estimate, by: float = 1.0) -> float:
        """The chance that a plan is at least `by` times as fast as another of the same query."""
        reach = math.hypot(math.log(plan.high / plan.ms), math.log(other.high / other.ms))
        lead = math.log(other.ms / plan.ms / by) / (self.calibration.pair_scale * reach)
        return (1 + math.tanh(lead / 2)) / 2

    def save(self, folder: Path | str) -> None:
        data = {"calibration": self.calibration, "measured": self.measured, "history": self.history}
        data |= {"steered": self.steered, "corrections": self.corrections, "savings": self.savings}
        write_folder(folder, KIND, _VERSION, data, self.weights | self.forest._asdict())

    @classmethod
    def load(cls, folder: Path | str) -> "RunTimeModel":
        data, arrays = read_folder(folder, KIND, _VERSION)
        forest = Forest(*map(arrays.pop, Forest._fields))
        data["savings"] = [Saving(*each) for each in data["savings"]]
        return cls(arrays, forest, ErrorSpread(*data.pop("calibration")), **data)


def shape_key(plan: PlanFeatures) -> str:
    """A key that plans of one shape share, whatever their estimates."""
    shape = plan.kinds.tobytes() + plan.places.tobytes() + bytes([plan.modelled])
    return blake2b(shape, digest_size=8).hexdigest()
