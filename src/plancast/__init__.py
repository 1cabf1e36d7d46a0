"""plancast learns PostgreSQL's query plans."""

from os import PathLike, fspath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plancast.prediction.predictor import Predictor


def load(model: str | PathLike[str]) -> "Predictor":
    """Open the folder that `plancast train --out` wrote. Needs no server and no TensorFlow."""
    from plancast.prediction.folder import load_model
    from plancast.prediction.predictor import Predictor

    return Predictor(*load_model(fspath(model)))
