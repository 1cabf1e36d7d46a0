from __future__ import annotations

from typing import TYPE_CHECKING, Any

from plancast.models.registry import models
from plancast.models.repeats import Fit, Repeats
from plancast.runtime.console import step

if TYPE_CHECKING:
    import pandas as pd


def vectorize(
    task: str, name: str, training: pd.DataFrame, settings: Any, seed: int, repeats: int
) -> Repeats:
    """Fit vocabularies, and any frozen embeddings, to the training examples, once for each seed."""
    fit = models()[name].vectorize
    assert fit
    with step(f"Vectorizing {task} with {name}"):
        return Repeats([Fit(fit(training, settings, seed + repeat)) for repeat in range(repeats)])
