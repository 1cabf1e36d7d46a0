"""What a vectorizer hands to the sequence model."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from plancast.errors import PlancastError
from plancast.folders import read_folder, write_folder
from plancast.vectorizers.cleansing import cleanse
from plancast.vectorizers.vocabulary import Vocabulary

if TYPE_CHECKING:
    import pandas as pd

_VERSION = 1
# Long enough to move an LSTM's gates, and that a few training steps do not rewrite a vector.
VECTOR_LENGTH = 4.0


@dataclass(frozen=True, eq=False)
class Vectorizer:
    inputs: Vocabulary
    outputs: Vocabulary
    width: int
    origin: str  # where the vectors come from
    # Frozen vectors for "inputs" and "outputs", a row for each token. None: the model learns them.
    embeddings: dict[str, np.ndarray] | None

    def save(self, folder: Path | str) -> None:
        data = [self.inputs.tokens, self.outputs.tokens, self.width, self.origin]
        write_folder(folder, "vectorizer", _VERSION, data, self.embeddings or {})

    @classmethod
    def load(cls, folder: Path | str) -> "Vectorizer":
        (inputs, outputs, width, origin), arrays = read_folder(folder, "vectorizer", _VERSION)
        return cls(Vocabulary(inputs), Vocabulary(outputs), width, origin, arrays or None)


def corpora(training: "pd.DataFrame") -> dict[str, list[list[str]]]:
    """The distinct texts of each side, cleansed: a repeat says nothing new about its words."""
    if training.empty:
        raise PlancastError("The training split has no examples. Use a larger workload.")
    return {
        side: [cleanse(text) for text in sorted(set(training[column]))]
        for side, column in (("inputs", "input"), ("outputs", "target"))
    }
