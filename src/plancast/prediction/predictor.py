"""Query text to a predicted plan, its time, and advice."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import msgspec

from plancast.advice.assumptions import Assumptions
from plancast.advice.pinning import Advice
from plancast.advice.safety import TiePolicy, left_open
from plancast.errors import PlancastError
from plancast.models.graph.model import GraphModel, Ranking
from plancast.models.run_time.model import Estimate, RunTimeModel
from plancast.planner.blind_spots import blind_spot
from plancast.planner.candidates import CandidatePlan
from plancast.planner.planner import Planner
from plancast.plans.tree import PlanNode
from plancast.prediction.policy import (
    NO_BETTER_ORDER,
    NOT_SURE,
    NOTHING_TO_PIN,
    WIDE,
    Advise,
    advice_for,
    why_no_advice,
)
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.query import Query
from plancast.vectorizers.graph import CANDIDATES
from plancast.vectorizers.run_time import PlanFeatures, own_plan_features
from plancast.workloads.readers.statements import Statement

if TYPE_CHECKING:
    from plancast.prediction.choice import Choice

UNMEASURED = "unmeasured advice, from estimates alone; `plancast tune` measures"

_ANY_TIES = "it may return other rows among ties"
_CHUNK = 16
_SLOW_MS = 100
_FEWEST_STEERED = 10  # queries whose alternatives a model has timed, before it may pick among any


@dataclass(slots=True)
class Prediction:
    query: str
    plan: PlanNode | None = None  # None if the statement was not understood
    confidence: float | None = None  # the chance that PostgreSQL's plan is exactly this one
    note: str | None = None  # why there is no plan, no confidence or no advice; or a caveat
    advice: Advice | None = None
    alternatives: list[tuple[PlanNode, float]] = field(default_factory=list)  # the next likeliest
    # The median time of the query as written, if the model has times; and its 90% interval.
    expected_ms: float | None = None
    expected_ms_low: float | None = None
    expected_ms_high: float | None = None
    timed_by_server_plan: bool = False
    assumes: Assumptions | None = None  # of the schema, if the advice is a rule's rewrite

    def to_dict(self) -> dict[str, Any]:
        """The object that `plancast predict --format json` prints."""
        result = {
            "query": self.query,
            "plan": self.plan and self.plan.to_dict(),
            "confidence": self.confidence and round(self.confidence, 4),
            "note": self.note,
            "advice": self.advice and msgspec.to_builtins(self.advice),
            "expected_ms": self.expected_ms,
            "expected_ms_low": self.expected_ms_low,
            "expected_ms_high": self.expected_ms_high,
        }
        if self.assumes:
            result["assumes"] = msgspec.to_builtins(self.assumes)
        if self.alternatives:
            result["alternatives"] = [
                {"plan": plan.to_dict(), "confidence": round(confidence, 4)}
                for plan, confidence in self.alternatives
            ]
        return result


class _Time(NamedTuple):
    estimate: Estimate | None = None
    by_server: bool = False
    refusal: QueryError | None = None  # why the server gave no plan
    modelled: tuple[PlanFeatures, Estimate] | None = None  # the planner model's plan, uncorrected


class Predictor:
    """What `plancast.load` returns."""

    def __init__(
        self,
        model: GraphModel,
        catalog: Catalog,
        run_time: RunTimeModel | None = None,
        dsn: str | None = None,
    ) -> None:
        self.model, self.catalog, self.run_time = model, catalog, run_time
        self.planner, self._hasty_planner = Planner(catalog), Planner(catalog, heuristic=True)
        self.may_hurry = True  # to advice, at some cost to the plan and its time
        self._chooser = None
        if run_time and run_time.steered >= _FEWEST_STEERED:
            from plancast.prediction.choice import Chooser  # The rules are slow to import.

            self._chooser = Chooser(run_time, catalog)
        self.server = None
        if dsn is not None:
            from plancast.prediction.server_plans import ServerPlans

            self.server = ServerPlans(dsn)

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
        hasty = [self._in_haste(each.text, advise, ties) if k == 1 else None for each in statements]
        rest = [
            (each, found)
            for each, found in zip(statements, hasty, strict=True)
            if not isinstance(found, Prediction)
        ]
        thorough = self._thoroughly(rest, advise, k, ties)
        return (found if isinstance(found, Prediction) else next(thorough) for found in hasty)

    def _in_haste(self, sql: str, advise: Advise, ties: TiePolicy) -> "Prediction | Choice | None":
        """Advice on a wide query, without the long search for a join order that it replaces.

        If it finds none, the Choice says why.
        """
        if not (self.may_hurry and self._chooser and self._chooser.pins_orders):
            return None
        try:
            if len((query := bind(sql, self.catalog)).relations) < WIDE:
                return None
            if why_no_advice(query, ties):
                return None
            ranking = Ranking(query, search := self._hasty_planner.search(query), [], 0.0)
        except QueryError:
            return None
        (time,) = self._times([sql], [ranking])
        choice = self._chooser.choose(query, search, time.modelled, advise, ties)
        if not choice.advice or self._schema_change(choice.assumes):
            return choice
        plan = CandidatePlan(search.cheapest, {}).plan()
        prediction = Prediction(sql, plan, None, choice.note, choice.advice, assumes=choice.assumes)
        return _with_time(as_far_as_known(prediction, query, advise, ties), time)

    def _thoroughly(
        self,
        asked: list[tuple[Statement, "Choice | None"]],
        advise: Advise,
        k: int,
        ties: TiePolicy,
    ) -> Iterator[Prediction]:
        texts = [each.text for each, _ in asked]
        rankings = list(self.model.rank_all(self.planner, ((sql, self.catalog) for sql in texts)))
        times = self._times(texts, rankings)
        for (statement, choice), ranking, time in zip(asked, rankings, times, strict=True):
            if isinstance(ranking, QueryError):
                yield _with_time(not_understood(statement, ranking), time)
                continue
            plans = [(each.plan(), chance) for each, chance in ranking.candidates[:k]]
            (plan, confidence), *alternatives = plans
            query, search = ranking.query, ranking.search
            if self._chooser and not choice:
                choice = self._chooser.choose(query, search, time.modelled, advise, ties)
            advice, note, assumes = self._advice(ranking, plan, choice, advise, ties)
            prediction = Prediction(statement.text, plan, confidence, note, advice, alternatives)
            prediction.assumes = assumes
            yield _with_time(as_far_as_known(prediction, query, advise, ties), time)

    def _advice(
        self,
        ranking: Ranking,
        plan: PlanNode,
        choice: "Choice | None",
        advise: Advise,
        ties: TiePolicy,
    ) -> tuple[Advice | None, str | None, Assumptions | None]:
        """A tuned model's choice, and else a join order that saves planning time."""
        if choice and choice.advice:
            if change := self._schema_change(choice.assumes):
                return None, f"the schema has changed since the model was made: {change}", None
            return choice
        advice, note = advice_for(self.planner, ranking, plan, advise, ties)
        return advice, choice.note if choice and not advice else note, None

    def _schema_change(self, assumes: Assumptions | None) -> str | None:
        return assumes.broken_in(self.server.catalog) if assumes and self.server else None

    def _times(self, texts: list[str], rankings: list[Ranking | QueryError]) -> list[_Time]:
        """From the server's plan where it gives one, and else from the planner model's."""
        if not self.run_time:
            return [_Time()] * len(texts)
        served = self.server.features(texts) if self.server else [None] * len(texts)
        plans: list[PlanFeatures | None] = []
        refusals = []
        for ranking, plan in zip(rankings, served, strict=True):
            refusals.append(plan if isinstance(plan, QueryError) else None)
            if isinstance(plan, PlanFeatures):
                plans.append(plan)
            elif isinstance(ranking, QueryError):
                plans.append(None)
            else:
                plans.append(own_plan_features(ranking.search, ranking.query))
        estimates = iter(self.run_time.estimate([each for each in plans if each]))
        times = [_Time()] * len(texts)
        for i, (sql, plan, refusal) in enumerate(zip(texts, plans, refusals, strict=True)):
            if plan:
                corrected = self.run_time.corrected(estimate := next(estimates), sql, plan)
                modelled = (plan, estimate) if plan.modelled else None
                times[i] = _Time(corrected, not plan.modelled, refusal, modelled)
        return times


def _with_time(prediction: Prediction, time: _Time) -> Prediction:
    notes, estimate = [prediction.note], time.estimate
    if prediction.note in (NOTHING_TO_PIN, NO_BETTER_ORDER, NOT_SURE):
        if not estimate:
            notes.append("if it runs slowly, `plancast tune` looks for a faster form")
        elif estimate.ms >= _SLOW_MS:
            notes.append("it is slow to run, and `plancast tune` looks for a faster form")
    if time.refusal:
        notes.append(f"the time is from this plan, as the server gave none ({time.refusal})")
    prediction.note = "; ".join(filter(None, notes)) or None
    if estimate:
        rounded = [float(f"{each:.4g}") for each in estimate]
        prediction.expected_ms, prediction.expected_ms_low, prediction.expected_ms_high = rounded
        prediction.timed_by_server_plan = time.by_server
    return prediction


def as_far_as_known(
    prediction: Prediction, query: Query, advise: Advise, ties: TiePolicy
) -> Prediction:
    """Say what is not known: advice is unmeasured, and a plan may be only a guess."""
    if reason := blind_spot(query):
        advice = prediction.advice if advise == "always" else None
        note = "; ".join(
            filter(None, [f"a guess, since {reason}", prediction.note if advice else None])
        )
        assumes = prediction.assumes if advice else None
        prediction = Prediction(
            prediction.query, prediction.plan, None, note, advice, assumes=assumes
        )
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
