"""BoW, in the thesis's sense: integer token ids into an embedding that the model trains."""

from typing import TYPE_CHECKING

from plancast.vectorizers.settings import BowSettings
from plancast.vectorizers.vectorizer import Vectorizer, corpora
from plancast.vectorizers.vocabulary import Vocabulary

if TYPE_CHECKING:
    import pandas as pd


def fit_bow(training: "pd.DataFrame", settings: BowSettings) -> Vectorizer:
    inputs, outputs = map(Vocabulary.fit, corpora(training).values())
    return Vectorizer(inputs, outputs, settings.width, "trained with the model", None)
