"""What every model of the study implements. docs/reference/new-model.md shows how to add one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    from pathlib import Path

    import pandas as pd

    from plancast.models.training import Progress
    from plancast.sql.catalog import Catalog

QUESTION_COLUMNS = ["database", "sql", "input", "kinds"]
RUN_TIME = "run_time"  # the one task whose answer is a number


class ModelSettings(BaseModel):
    """A model's parameters, which are checked before a run starts. An unknown name is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class TrainingData(NamedTuple):
    """All that a model may learn from. The test split is never among it.

    Both frames have `query_id`, `database`, `sql`, `weight`, `generated`, and `plan`, which is
    EXPLAIN's JSON. With a task they also have its `input`, `kinds`, `complexity` and `target`.
    For RUN_TIME they have instead `template`, `ms`, and whether the run `finished` in that time.
    """

    training: pd.DataFrame
    validation: pd.DataFrame
    task: str | None  # None for a model that is `shared`
    catalog: Catalog  # `catalog.of(database)` has one database's tables, indexes and statistics
    all_operators: bool  # the parameter `encoding.all_operators`
    vectorizer: Any = None  # what `vectorize` returned


class Questions(NamedTuple):
    """The queries to predict, with QUESTION_COLUMNS and no answer.

    For RUN_TIME the columns are `database`, `sql` and `plan`, which is null if there is no server.
    """

    queries: pd.DataFrame
    task: str
    catalog: Catalog
    all_operators: bool


class Model(ABC):
    """A predictor of plans or times. A subclass's first docstring line describes its runs.

    Every command of Kedro imports the class, so import large libraries inside its methods.
    """

    tasks: ClassVar[tuple[str, ...]]
    Settings: ClassVar[type[BaseModel]] = ModelSettings

    # One fit serves all of `tasks`.
    shared: ClassVar[bool] = False
    # It also trains on the queries that the parameters `enrichment.<this>` generate.
    enrichment: ClassVar[str | None] = None
    # More columns of `predict`, each with a phrase that says what that baseline is.
    baselines: ClassVar[Mapping[str, str]] = {}
    # The tasks for which `predict` has a column `confidence`: the chance of an exact match.
    # For RUN_TIME it has `low` and `high`, which hold the time nine times in ten.
    calibrated: ClassVar[tuple[str, ...]] = ()
    # What `accuracy` and `val_accuracy` measure in `history`.
    accuracy: ClassVar[str] = "accuracy"
    # For RUN_TIME, what `loss` and `val_loss` measure there.
    loss: ClassVar[str] = "Loss"
    # A step of the vectorization stage: (training frame, the parameters NAME, seed) -> Vectorizer.
    vectorize: ClassVar[Callable[..., Any] | None] = None
    # A method: a row of queries -> input tokens, output steps and weights [step, token], to draw.
    attention: ClassVar[Callable[..., Any] | None] = None

    @classmethod
    @abstractmethod
    def fit(cls, data: TrainingData, settings: Any, seed: int, progress: Progress) -> Self:
        """Train a model. `progress(done, total)` moves the bar."""

    @abstractmethod
    def predict(self, questions: Questions) -> Mapping[str, Sequence[Any]]:
        """Columns with a value for each query: `model`, and each of `baselines`.

        A value is a text like the task's `target`, or its cleansed tokens. An empty one is wrong.
        For RUN_TIME it is a number of milliseconds.
        """

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the model into an empty folder."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path) -> Self:
        """Read what `save` wrote. The folder may be gone once this returns."""

    @classmethod
    def parameters(cls, name: str, task: str | None) -> str:
        """The dotted name of the parameters that `fit` gets as its settings."""
        return name

    @property
    def history(self) -> Sequence[Mapping[str, float]]:
        """The metrics of each epoch, as `plancast.models.training.run_epochs` returns them."""
        return []

    @property
    def details(self) -> Mapping[str, str | float]:
        """More for the MLflow run: texts become parameters, and numbers metrics."""
        return {}
