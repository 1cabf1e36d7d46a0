"""The run-time model behind the interface of the study."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from plancast.models.interface import RUN_TIME, Model, Questions, TrainingData
from plancast.models.run_time.settings import NetworkSettings

if TYPE_CHECKING:
    from pathlib import Path

    from plancast.models.run_time.model import RunTimeModel
    from plancast.models.training import History, Progress


@dataclass(eq=False)
class TreeConvolution(Model):
    """Tree convolutions over the plan, with no names, that add up the times of its nodes."""

    tasks = (RUN_TIME,)
    Settings = NetworkSettings
    calibrated = (RUN_TIME,)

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

        estimates = self.timer.estimate(features_of(questions.queries, questions.catalog))
        return dict(zip(("model", "low", "high"), zip(*estimates, strict=True), strict=True))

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
        return {"trainable_weights": sum(each.size for each in self.timer.weights.values())}
