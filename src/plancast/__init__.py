"""plancast learns PostgreSQL's query plans."""

from os import PathLike, fspath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plancast.prediction.predictor import Predictor


def load(model: str | PathLike[str], dsn: str | None = None) -> "Predictor":
    """Open the folder that `plancast train --out` wrote. Needs no server and no TensorFlow.

    With `dsn`, expected times come from that server's own plans. It executes nothing.
    """
    from plancast.prediction.folder import load_model, load_run_time
    from plancast.prediction.predictor import Predictor

    return Predictor(*load_model(fspath(model)), load_run_time(fspath(model)), dsn)
