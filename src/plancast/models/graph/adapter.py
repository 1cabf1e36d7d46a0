"""The graph model behind the interface of the study."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from plancast.models.graph.settings import GraphSettings
from plancast.models.interface import Model, Questions, TrainingData

if TYPE_CHECKING:
    from pathlib import Path

    from plancast.models.graph.model import GraphModel
    from plancast.models.training import History, Progress


@dataclass(eq=False)
class Graph(Model):
    """A search by PostgreSQL's cost formulas, and a small network that ranks its close calls."""

    tasks = ("operator_impl", "operator_order", "full_plan")
    Settings = GraphSettings
    shared = True
    enrichment = "graph"
    baselines: ClassVar = {"cost": "the search's cheapest plan, with no network"}
    calibrated = ("full_plan",)
    accuracy = "exact match of whole plans"

    ranker: GraphModel

    @classmethod
    def fit(
        cls, data: TrainingData, settings: GraphSettings, seed: int, progress: Progress
    ) -> Self:
        from plancast.models.graph.training import train_graph_model

        frames = data.training, data.validation
        return cls(train_graph_model(*frames, data.catalog, settings, seed, progress))

    def predict(self, questions: Questions) -> dict[str, Any]:
        from plancast.models.graph.targets import predict_targets

        queries, task, catalog, all_operators = questions
        found = predict_targets(self.ranker, queries, catalog, all_operators)
        columns = {"model": found[task], "cost": found[f"{task}_by_cost"]}
        return columns | ({"confidence": found["confidence"]} if task in self.calibrated else {})

    def save(self, folder: Path) -> None:
        self.ranker.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        from plancast.models.graph.model import GraphModel

        return cls(GraphModel.load(folder))

    @property
    def history(self) -> History:
        return self.ranker.history

    @property
    def details(self) -> dict[str, float]:
        return {"trainable_weights": self.ranker.trainable_weights}
