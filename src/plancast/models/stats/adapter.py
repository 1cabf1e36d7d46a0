"""The stats model behind the interface of the study."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from plancast.errors import PlancastError
from plancast.models.interface import Model, Questions, TrainingData
from plancast.models.stats.settings import StatsSettings

if TYPE_CHECKING:
    from pathlib import Path

    from plancast.models.stats.network import StatsNetwork
    from plancast.models.stats.trees import Trees
    from plancast.models.training import History, Progress

_VERSION = 1


@dataclass(eq=False)
class Stats(Model):
    """An attention network that sees sizes, indexes and row estimates, but no names or costs."""

    tasks = ("operator_impl", "operator_order")
    Settings = StatsSettings
    shared = True
    enrichment = "stats"
    baselines: ClassVar = {"trees": "boosted trees on the same inputs and queries"}
    accuracy = "share of joins and scans chosen rightly, given the plan above them"

    network: StatsNetwork
    trees: Trees
    epochs: History

    @classmethod
    def fit(
        cls, data: TrainingData, settings: StatsSettings, seed: int, progress: Progress
    ) -> Self:
        from plancast.models.stats.examples import examples_of
        from plancast.models.stats.training import train_network
        from plancast.models.stats.trees import train_trees

        reading = data.catalog, data.all_operators
        training = list(examples_of(data.training, *reading, settings.max_tables))
        validation = list(examples_of(data.validation, *reading))
        if not (training and validation):
            raise PlancastError(
                f"The stats model needs validation queries that read a table, and training queries"
                f" of 1 to {settings.max_tables} tables. Raise enrichment.stats.count or"
                " stats.max_tables, or leave it out with --tags=bow,glove,graph."
            )
        # The network's steps are too small to keep a second core busy.
        with ThreadPoolExecutor(1) as thread:
            trees = thread.submit(train_trees, training, settings.trees, seed)
            network, history = train_network(training, validation, settings, seed, progress)
            return cls(network, trees.result(), history)

    def predict(self, questions: Questions) -> dict[str, list[str]]:
        from plancast.models.stats.examples import answer
        from plancast.models.stats.network import NetworkScorer
        from plancast.models.stats.trees import TreeScorer

        network, trees = partial(NetworkScorer, self.network), partial(TreeScorer, self.trees)
        return answer(questions, {"model": network, "trees": trees})

    def save(self, folder: Path) -> None:
        from plancast.folders import write_folder

        arrays = {f"network.{i}": each for i, each in enumerate(self.network.get_weights())}
        for name, forest in self.trees._asdict().items():
            arrays |= {f"{name}.{i}": each for i, each in enumerate(forest)}
        stored = {"width": self.network.width, "history": self.epochs}
        write_folder(folder, "stats", _VERSION, stored, arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        from plancast.folders import read_folder
        from plancast.models.forest import Forest
        from plancast.models.stats.network import StatsNetwork
        from plancast.models.stats.trees import Trees

        stored, arrays = read_folder(folder, "stats", _VERSION)

        def named(prefix: str) -> list[Any]:
            return [each for name, each in arrays.items() if name.startswith(f"{prefix}.")]

        network = StatsNetwork(stored["width"])
        network.set_weights(named("network"))
        trees = Trees(*(Forest(*named(name)) for name in Trees._fields))
        return cls(network, trees, stored["history"])

    @property
    def history(self) -> History:
        return self.epochs

    @property
    def details(self) -> dict[str, float]:
        weights = self.network.trainable_weights
        return {"trainable_weights": sum(each.shape.num_elements() for each in weights)}
