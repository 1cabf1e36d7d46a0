from __future__ import annotations

from typing import TYPE_CHECKING

from plancast.runtime.console import step

if TYPE_CHECKING:
    import pandas as pd

    from plancast.vectorizers.settings import BowSettings, GloveSettings
    from plancast.vectorizers.vectorizer import Vectorizer


def vectorize_bow(training: pd.DataFrame, settings: BowSettings) -> Vectorizer:
    from plancast.vectorizers.bow import fit_bow

    return fit_bow(training, settings)


def vectorize_glove(
    task: str, training: pd.DataFrame, settings: GloveSettings, seed: int
) -> Vectorizer:
    with step(f"Fitting GloVe vectors for {task}"):
        from plancast.vectorizers.glove import fit_glove

        return fit_glove(training, settings, seed)
