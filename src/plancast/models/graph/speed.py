"""A graph model that was fine-tuned on run times. It says which recipe should be fastest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plancast.folders import read_folder, write_folder
from plancast.models.graph.model import open_session
from plancast.models.training import History
from plancast.vectorizers.graph import Choice, batch_of

KIND, _VERSION = "speed", 2

# A recipe is advised only with this chance of a gain, and this little of doubling the time.
_LIKELY, _RISKED = 0.6, 0.1


class Situation(NamedTuple):
    """What the model sees of a query."""

    choice: Choice
    merges: list[float]  # for each recipe, how much it aggregates early


def inputs_of(situations: Sequence[Situation]) -> dict[str, NDArray[Any]]:
    merges = np.array([each.merges for each in situations], np.float32)
    return batch_of([each.choice for each in situations])._asdict() | {"merges": merges}


class Pick(NamedTuple):
    recipe: int
    chance: float  # that it beats the default
    is_sure: bool


def pick(outputs: Sequence[Sequence[float]]) -> Pick:
    """From each recipe's mean and spread of the logarithm of its time over the default's."""
    picks = []
    for recipe, (mean, spread) in enumerate(outputs):
        ratio = NormalDist(mean, spread)
        expected = mean + spread**2 / 2
        is_sure = expected < 0 and ratio.cdf(0) >= _LIKELY and ratio.cdf(math.log(2)) >= 1 - _RISKED
        picks.append((not is_sure, expected, Pick(recipe, ratio.cdf(0), is_sure)))
    return min(picks)[-1]


@dataclass(eq=False)
class SpeedModel:
    exported: bytes
    history: History

    def picks(self, situations: Sequence[Situation]) -> list[Pick]:
        batch = inputs_of(situations)
        inputs = {each.name: batch[each.name] for each in self._session.get_inputs()}
        return list(map(pick, self._session.run(None, inputs)[0].tolist()))

    def save(self, folder: Path | str) -> None:
        arrays = {"onnx": np.frombuffer(self.exported, np.uint8)}
        write_folder(folder, KIND, _VERSION, self.history, arrays)

    @classmethod
    def load(cls, folder: Path | str) -> "SpeedModel":
        history, arrays = read_folder(folder, KIND, _VERSION)
        return cls(arrays["onnx"].tobytes(), history)

    @cached_property
    def _session(self) -> Any:
        return open_session(self.exported)
