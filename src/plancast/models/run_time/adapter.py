"""The run-time model behind the interface of the study."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from plancast.models.interface import RUN_TIME, Model, Questions, TrainingData
from plancast.models.run_time.settings import NetworkSettings

if TYPE_CHECKING:
    from pathlib import Path

    from plancast.models.run_time.model import RunTimeModel
    from plancast.models.training import History, Progress


@dataclass(eq=False)
class TreeConvolution(Model):
    """Tree convolutions over the plan, with no names, blended with boosted trees."""

    tasks = (RUN_TIME,)
    Settings = NetworkSettings
    loss = "Mean log q-error of the networks"
    calibrated = (RUN_TIME,)
    baselines: ClassVar = {"network": "tree_conv's network, before it is blended with trees"}

    timer: RunTimeModel

    @classmethod
    def fit(
        cls, data: TrainingData, settings: NetworkSettings, seed: int, progress: Progress
    ) -> Self:
        from plancast.models.run_time.timings import timings_of
        from plancast.models.run_time.training import fit

        return cls(fit(timings_of(data.training), data.catalog, seed, settings, progress))

    def predict(self, questions: Questions) -> dict[str, Any]:
        from plancast.models.run_time.timings import features_of

        plans, timer = features_of(questions.queries, questions.catalog), self.timer
        alone = replace(timer, calibration=timer.calibration._replace(trees_share=0))
        model, low, high = zip(*timer.estimate(plans), strict=True)
        network = [each.ms for each in alone.estimate(plans)]
        return {"model": model, "low": low, "high": high, "network": network}

    def save(self, folder: Path) -> None:
        self.timer.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        from plancast.models.run_time.model import RunTimeModel

        return cls(RunTimeModel.load(folder))

    @property
    def history(self) -> History:
        return self.timer.history

    @property
    def details(self) -> dict[str, float]:
        weights = sum(each.size for each in self.timer.weights.values())
        return {"trainable_weights": weights, "trees_share": self.timer.calibration.trees_share}
