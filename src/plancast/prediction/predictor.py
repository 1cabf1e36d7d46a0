"""Query text to a predicted plan and advice."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, overload

import msgspec

from plancast.advice.pinning import Advice
from plancast.advice.safety import TiePolicy, left_open
from plancast.errors import PlancastError
from plancast.models.graph.model import GraphModel
from plancast.planner.blind_spots import blind_spot
from plancast.planner.planner import Planner
from plancast.plans.tree import PlanNode
from plancast.prediction.policy import Advise, advice_for
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.query import Query
from plancast.vectorizers.graph import CANDIDATES
from plancast.workloads.readers.statements import Statement

UNMEASURED = "unmeasured advice, from estimates alone; `plancast tune` measures"

_ANY_TIES = "it may return other rows among ties"
_CHUNK = 16


@dataclass(slots=True)
class Prediction:
    query: str
    plan: PlanNode | None = None  # None if the statement was not understood
    confidence: float | None = None  # the chance that PostgreSQL's plan is exactly this one
    note: str | None = None  # why there is no plan, no confidence or no advice; or a caveat
    advice: Advice | None = None
    alternatives: list[tuple[PlanNode, float]] = field(default_factory=list)  # the next likeliest

    def to_dict(self) -> dict[str, Any]:
        """The object that `plancast predict --format json` prints."""
        result = {
            "query": self.query,
            "plan": self.plan and self.plan.to_dict(),
            "confidence": self.confidence and round(self.confidence, 4),
            "note": self.note,
            "advice": self.advice and msgspec.to_builtins(self.advice),
        }
        if self.alternatives:
            result["alternatives"] = [
                {"plan": plan.to_dict(), "confidence": round(confidence, 4)}
                for plan, confidence in self.alternatives
            ]
        return result


class Predictor:
    """What `plancast.load` returns."""

    def __init__(self, model: GraphModel, catalog: Catalog) -> None:
        self.model, self.catalog = model, catalog
        self.planner = Planner(catalog)

    @overload
    def predict(  # type: ignore[overload-overlap]
        self, sql: str, advise: Advise = ..., k: int = ..., ties: TiePolicy = ...
    ) -> Prediction: ...
    @overload
    def predict(
        self, sql: Iterable[str], advise: Advise = ..., k: int = ..., ties: TiePolicy = ...
    ) -> list[Prediction]: ...
    def predict(
        self,
        sql: str | Iterable[str],
        advise: Advise = "auto",
        k: int = 1,
        ties: TiePolicy = "same",
    ) -> Prediction | list[Prediction]:
        """Predict for one statement or for several, with up to `k` plans for each.

        A statement that cannot be understood gets a note, and raises nothing. With `ties="any"`,
        advice may return other rows among those that a query leaves tied.
        """
        texts = [sql] if isinstance(sql, str) else sql
        predictions = list(
            self.stream((Statement(text, 1, 1, "") for text in texts), advise, k, ties)
        )
        return predictions[0] if isinstance(sql, str) else predictions

    def stream(
        self,
        statements: Iterable[Statement],
        advise: Advise = "auto",
        k: int = 1,
        ties: TiePolicy = "same",
    ) -> Iterator[Prediction]:
        """The same for the statements of a file, so that notes give their place in it."""
        if advise not in ("auto", "always"):
            raise PlancastError(f'advise must be "auto" or "always", not {advise!r}.')
        if ties not in ("same", "any"):
            raise PlancastError(f'ties must be "same" or "any", not {ties!r}.')
        if not 1 <= k <= CANDIDATES:
            raise PlancastError(f"k must be from 1 to {CANDIDATES}, not {k}.")
        return self._in_chunks(iter(statements), advise, k, ties)

    def _in_chunks(
        self, statements: Iterator[Statement], advise: Advise, k: int, ties: TiePolicy
    ) -> Iterator[Prediction]:
        while chunk := list(islice(statements, _CHUNK)):
            with _collector_paused():
                answers = list(self._answers(chunk, advise, k, ties))
            yield from answers

    def _answers(
        self, statements: list[Statement], advise: Advise, k: int, ties: TiePolicy
    ) -> Iterator[Prediction]:
        rankings = self.model.rank_all(
            self.planner, ((each.text, self.catalog) for each in statements)
        )
        for statement, ranking in zip(statements, rankings, strict=True):
            if isinstance(ranking, QueryError):
                yield not_understood(statement, ranking)
                continue
            plans = [(each.plan(), chance) for each, chance in ranking.candidates[:k]]
            (plan, confidence), *alternatives = plans
            advice, note = advice_for(self.planner, ranking, plan, advise, ties)
            prediction = Prediction(statement.text, plan, confidence, note, advice, alternatives)
            yield as_far_as_known(prediction, ranking.query, advise, ties)


def as_far_as_known(
    prediction: Prediction, query: Query, advise: Advise, ties: TiePolicy
) -> Prediction:
    """Say what is not known: advice is unmeasured, and a plan may be only a guess."""
    if reason := blind_spot(query):
        advice = prediction.advice if advise == "always" else None
        note = "; ".join(
            filter(None, [f"a guess, since {reason}", prediction.note if advice else None])
        )
        prediction = Prediction(prediction.query, prediction.plan, None, note, advice)
    if prediction.advice:
        tied = _ANY_TIES if ties == "any" and "ties" in left_open(query) else None
        prediction.note = "; ".join(filter(None, [prediction.note, tied, UNMEASURED]))
    return prediction


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Graphs and plans that outlive a collection can be freed only by a search of all memory."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def not_understood(statement: Statement, error: QueryError) -> Prediction:
    line, column = statement.place(error.offset or 0)
    return Prediction(statement.text, note=f"line {line}, column {column}: {error}")
