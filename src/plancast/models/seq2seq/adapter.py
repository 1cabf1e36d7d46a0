"""The thesis's two models behind the interface of the study."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from plancast.models.interface import Model, Questions, TrainingData
from plancast.models.seq2seq.settings import Seq2SeqSettings, Seq2SeqTasks

if TYPE_CHECKING:
    from pathlib import Path

    import pandas as pd

    from plancast.models.seq2seq.model import Seq2SeqModel
    from plancast.models.training import History, Progress
    from plancast.vectorizers.settings import BowSettings, GloveSettings
    from plancast.vectorizers.vectorizer import Vectorizer


@dataclass(eq=False)
class _Sequence(Model):
    tasks = tuple(Seq2SeqTasks.model_fields)
    Settings = Seq2SeqSettings
    enrichment = "seq2seq"
    accuracy = "teacher-forced token accuracy"

    lstm: Seq2SeqModel

    @classmethod
    def fit(
        cls, data: TrainingData, settings: Seq2SeqSettings, seed: int, progress: Progress
    ) -> Self:
        from plancast.models.seq2seq.training import train_seq2seq

        assert data.task
        frames = data.training, data.validation
        return cls(train_seq2seq(*frames, data.vectorizer, data.task, settings, seed, progress))

    def predict(self, questions: Questions) -> dict[str, list[list[str]]]:
        return {"model": self.lstm.predict(questions.queries)}

    def attention(self, query: pd.Series) -> tuple[list[str], list[str], Any]:
        return self.lstm.attention(query)

    def save(self, folder: Path) -> None:
        self.lstm.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        from plancast.models.seq2seq.model import Seq2SeqModel

        return cls(Seq2SeqModel.load(folder))

    @classmethod
    def parameters(cls, name: str, task: str | None) -> str:
        return f"seq2seq.{task}"

    @property
    def history(self) -> History:
        return self.lstm.history

    @property
    def details(self) -> dict[str, float]:
        return {"trainable_weights": self.lstm.trainable_weights}


class Bow(_Sequence):
    """An attention LSTM that reads names alone, through embeddings that it trains."""

    @staticmethod
    def vectorize(training: pd.DataFrame, settings: BowSettings, seed: int) -> Vectorizer:
        from plancast.vectorizers.bow import fit_bow

        return fit_bow(training, settings)


class Glove(_Sequence):
    """An attention LSTM that reads names alone, through frozen GloVe vectors."""

    @staticmethod
    def vectorize(training: pd.DataFrame, settings: GloveSettings, seed: int) -> Vectorizer:
        from plancast.vectorizers.glove import fit_glove

        return fit_glove(training, settings, seed)
