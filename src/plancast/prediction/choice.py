"""Advice for a query that was never run: the rules propose, and the run-time model picks."""

import math
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plancast.advice.alternatives import MOST_ALTERNATIVES, Alternative, alternatives
from plancast.advice.assumptions import Assumptions, assumptions_of
from plancast.advice.pinning import Advice
from plancast.advice.recipes import Planners
from plancast.advice.safety import Hazard, TiePolicy, why_unsafe
from plancast.models.run_time.model import Estimate, RunTimeModel
from plancast.plans.tree import PlanNode
from plancast.prediction.policy import NOT_SURE, Advise, why_no_advice
from plancast.rewrites.early_aggregation import early_aggregation
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.query import Query
from plancast.vectorizers.run_time import PlanFeatures, plan_features

TOO_QUICK = "it should take too little time for any advice to pay"

# The network has met few queries, so its ratio of two plans is tempered by those of their rows and
# their costs. Each is bounded, since any of them can be wrong by orders of magnitude.
_WEIGHTS, _LOWEST, _HIGHEST = np.array([0.6, 0.15, 0.25]), -3, 2
_LEAST_GAIN = 1.2
_HARM_RATIO, _HARM_MS, _MOST_RISK = 2, 50, 0.15
# Nested loops may take thousands of times their estimate. Where a plan should take this share of
# the time without them, they have little more to win.
_NEGLIGIBLE = 0.05
_LOOK_MS = 0.6  # to rewrite, plan and judge one alternative, for each of its relations

Judged = tuple[PlanFeatures, Estimate]


class Choice(NamedTuple):
    advice: Advice | None
    note: str  # what the advice does, or why there is none
    assumes: Assumptions | None = None


class Chooser:
    """Chooses for any query on one catalog."""

    def __init__(self, model: RunTimeModel, catalog: Catalog) -> None:
        self._model, self._planners = model, Planners(catalog)

    def choose(
        self, query: Query, plan: PlanNode, known: Judged | None, advise: Advise, ties: TiePolicy
    ) -> Choice:
        """The alternative to `plan` that should be fastest, of those unlikely to do harm.

        `known` is the model's view of that plan, if it has been worked out already.
        """
        written = Alternative(query, self._planners, known_plan=plan)
        return _Contest(self._model, written, known, advise == "always").winner(ties)


class _Contest:
    """One query's alternatives. Unless `is_bold`, it looks only as far as their time repays."""

    def __init__(
        self, model: RunTimeModel, written: Alternative, known: Judged | None, is_bold: bool
    ) -> None:
        self._model, self._written, self._is_bold = model, written, is_bold
        plan, self._before = known or self._judged(written)
        self._logs = _logs(plan, self._before)
        self._look_ms = _LOOK_MS * max(len(written.query.relations), 2)
        self._leaders = [(1.0, written)]  # each faster than the last, with its share of the time

    def winner(self, ties: TiePolicy) -> Choice:
        query = self._written.query
        if not self._pays(1 / 3):
            return Choice(None, TOO_QUICK)
        if reason := why_no_advice(query, ties):
            return Choice(None, reason)
        offers = alternatives(self._written, lambda: self._leaders[-1][1], self._pays)
        for each in islice(offers, MOST_ALTERNATIVES):
            with suppress(QueryError):
                self._consider(each)
        for ratio, each in reversed(self._leaders[1:]):
            if not _may_fail(each):
                with suppress(QueryError):
                    means = ", ".join(each.rules) or "settings alone"
                    note = f"it should be about {1 / ratio:.1f} times as fast, by {means}"
                    assumes = assumptions_of(query, with_foreign_keys=True) if each.steps else None
                    return Choice(each.advice(), note, assumes)
        return Choice(None, NOT_SURE)

    def _pays(self, share: float) -> bool:
        # The mean time lies above the median, and the more so the less is known.
        ms = math.sqrt(self._before.ms * self._before.high) * self._leaders[-1][0]
        return self._is_bold or self._look_ms < share * ms

    def _consider(self, alternative: Alternative) -> None:
        plan, estimate = self._judged(alternative)
        logs = _logs(plan, estimate)
        ratio = math.exp(_WEIGHTS @ np.clip(logs - self._logs, _LOWEST, _HIGHEST))
        lead, leader = self._leaders[-1]
        is_hedge = _is_hedged(alternative) and estimate.ms < _NEGLIGIBLE * self._before.ms
        # Early aggregation gains most where joins fan out unforeseen, and seldom loses much.
        is_safe = self._is_bold or _aggregates_early(alternative)
        if is_hedge and alternative.steps == leader.steps and ratio < 1:
            self._leaders.append((min(ratio, lead), alternative))
        elif ratio < lead and (is_safe or self._is_sure(estimate, ratio)):
            self._leaders.append((ratio, alternative))

    def _is_sure(self, estimate: Estimate, ratio: float) -> bool:
        before = self._before
        after = Estimate(*(each * ratio * before.ms / estimate.ms for each in estimate))
        risk = self._model.chance_faster(before, after, max(_HARM_RATIO, 1 + _HARM_MS / before.ms))
        return _LEAST_GAIN * ratio < 1 and risk < _MOST_RISK

    def _judged(self, alternative: Alternative) -> Judged:
        plan = plan_features(alternative.plan, alternative.query, alternative.settings, True)
        return plan, self._model.estimate([plan])[0]


def _may_fail(alternative: Alternative) -> bool:
    """Whether a rule has moved an expression that can fail, which only a run shows to be harmless.

    Early aggregation moves none. It adds products of counts, which are the joins' own rows.
    """
    is_moved = alternative.steps and not _aggregates_early(alternative)
    return bool(is_moved and why_unsafe(alternative.query, [Hazard.TIES, Hazard.VIEW]))


def _aggregates_early(alternative: Alternative) -> bool:
    return early_aggregation.__name__ in alternative.rules


def _is_hedged(alternative: Alternative) -> bool:
    return alternative.settings.get("enable_nestloop") == "off"


def _logs(plan: PlanFeatures, estimate: Estimate) -> NDArray[np.float64]:
    """The logarithms of a plan's time by the network and by its rows, and of its cost."""
    return np.array([math.log(estimate.ms), np.logaddexp.reduce(plan.work), math.log1p(plan.cost)])
