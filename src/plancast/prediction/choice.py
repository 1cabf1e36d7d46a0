"""Advice for a query that was never run.

The fixed choice that saved most in practice leads. The run-time model may veto it, or put one of
the rules' proposals in its place.
"""

import math
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plancast.advice.alternatives import (
    MOST_ALTERNATIVES,
    Alternative,
    alternatives,
    may_be_compiled,
)
from plancast.advice.assumptions import Assumptions, assumptions_of
from plancast.advice.pinning import Advice
from plancast.advice.planner_settings import NO_JIT
from plancast.advice.planners import Planners
from plancast.advice.recipes import FIXED_CHOICES, Recipe
from plancast.advice.safety import Hazard, TiePolicy, why_unsafe
from plancast.models.run_time.model import Estimate, RunTimeModel
from plancast.plans.tree import PlanNode
from plancast.prediction.policy import NOT_SURE, WIDE, Advise, why_no_advice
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
_LOOK_MS = 0.3  # to rewrite, plan and judge one alternative, for each node of the plan
_FOR_A_VETO, _FOR_ALL_LOOKS = 0.1, 0.1  # shares of the query's time
_MOST_SKEW = 2  # of the mean time over the median
_LEAST_SAVING, _VETO_RATIO = 0.1, 1.3

Judged = tuple[PlanFeatures, Estimate]


class Choice(NamedTuple):
    advice: Advice | None
    note: str  # what the advice does, or why there is none
    assumes: Assumptions | None = None


class _FixedChoice(NamedTuple):
    saves: float  # this share of the time, in practice
    name: str

    @property
    def recipe(self) -> Recipe:
        return FIXED_CHOICES[self.name]


class _Leader(NamedTuple):
    share: float  # of the time of the query as written
    alternative: Alternative
    note: str


class Chooser:
    """Chooses for any query on one catalog."""

    def __init__(self, model: RunTimeModel, catalog: Catalog) -> None:
        self._model, self._planners = model, Planners(catalog)
        worthy = (_FixedChoice(s, name) for name, s in model.savings.items() if s >= _LEAST_SAVING)
        self._fixed = max(worthy, default=None)
        self.pins_orders = bool(self._fixed and self._fixed.recipe.is_pinned)

    def choose(
        self, query: Query, plan: PlanNode, known: Judged | None, advise: Advise, ties: TiePolicy
    ) -> Choice:
        """The alternative to `plan` that should be fastest, of those unlikely to do harm.

        `known` is the model's view of that plan, if it has been worked out already.
        """
        written = Alternative(query, self._planners, known_plan=plan)
        return _Contest(self._model, written, known, advise == "always").winner(ties, self._fixed)


class _Contest:
    """One query's alternatives. Unless `is_bold`, it looks only as far as their time repays."""

    def __init__(
        self, model: RunTimeModel, written: Alternative, known: Judged | None, is_bold: bool
    ) -> None:
        self._model, self._written, self._is_bold = model, written, is_bold
        plan, self._before = known or self._judged(written)
        self._logs = _logs(plan, self._before)
        self._look_ms = _LOOK_MS * max(len(plan.work), 4)
        self._leaders = [_Leader(1.0, written, "")]  # each faster than the last
        self._looks = 0

    def winner(self, ties: TiePolicy, fixed: _FixedChoice | None) -> Choice:
        start = self._written
        is_wide = len(start.query.relations) >= WIDE
        if fixed and not (self._pays(fixed.saves) or (is_wide and fixed.recipe.is_pinned)):
            fixed = None
        if not (fixed or self._pays(1 / 3)):
            return Choice(None, TOO_QUICK)
        if reason := why_no_advice(start.query, ties):
            return Choice(None, reason)
        if fixed:
            with suppress(QueryError):
                start = self._follow(fixed)
        offers = alternatives(start, lambda: self._leaders[-1].alternative, self._pays)
        for each in islice(offers, MOST_ALTERNATIVES):
            with suppress(QueryError):
                self._consider(each)
            if not self._pays(_FOR_ALL_LOOKS / max(self._looks, 1)):
                break
        for _, each, note in reversed(self._leaders[1:]):
            if not _may_fail(each):
                with suppress(QueryError):
                    query = self._written.query
                    assumes = assumptions_of(query, with_foreign_keys=True) if each.steps else None
                    return Choice(each.advice(), note, assumes)
        return Choice(None, NOT_SURE)

    def _pays(self, share: float) -> bool:
        # The mean time lies above the median, and the more so the less is known.
        before = self._before
        ms = min(math.sqrt(before.ms * before.high), _MOST_SKEW * before.ms)
        return self._is_bold or self._look_ms < share * ms * self._leaders[-1].share

    def _follow(self, fixed: _FixedChoice) -> Alternative:
        """Let the fixed choice lead, unless the model foresees harm. Returns what to build on."""
        written, recipe = self._written, fixed.recipe
        if recipe.settings == NO_JIT and not may_be_compiled(written):
            return written
        made, share = written.following(recipe), 1 - fixed.saves
        # Early aggregation gains most where joins fan out unforeseen, and so unseen by the model.
        if not _aggregates_early(made) and self._pays(_FOR_A_VETO):
            if (ratio := self._compared(made)[1]) > _VETO_RATIO:
                return written
            share = min(share, ratio)
        note = f"{fixed.name} saved {fixed.saves:.0%} of the time of the queries that were tuned"
        self._leaders.append(_Leader(share, made, note))
        return written if recipe.is_pinned else made

    def _consider(self, alternative: Alternative) -> None:
        lead, leader, _ = self._leaders[-1]
        is_same_text = alternative.steps == leader.steps
        if is_same_text and alternative.settings == leader.settings:
            return
        estimate, ratio = self._compared(alternative)
        is_hedge = _is_hedged(alternative) and estimate.ms < _NEGLIGIBLE * self._before.ms
        is_safe = self._is_bold or _aggregates_early(alternative)
        is_ahead = ratio < lead and (is_safe or self._is_sure(estimate, ratio))
        if is_ahead or (is_hedge and is_same_text and ratio < 1):
            means, share = ", ".join(alternative.rules) or "settings alone", min(ratio, lead)
            note = f"it should be about {1 / share:.1f} times as fast, by {means}"
            self._leaders.append(_Leader(share, alternative, note))

    def _compared(self, alternative: Alternative) -> tuple[Estimate, float]:
        """The network's estimate, and the share of the query's time that it should take."""
        self._looks += 1
        plan, estimate = self._judged(alternative)
        logs = np.clip(_logs(plan, estimate) - self._logs, _LOWEST, _HIGHEST)
        return estimate, math.exp(_WEIGHTS @ logs)

    def _is_sure(self, estimate: Estimate, ratio: float) -> bool:
        before = self._before
        after = Estimate(*(each * ratio * before.ms / estimate.ms for each in estimate))
        risk = self._model.chance_faster(before, after, max(_HARM_RATIO, 1 + _HARM_MS / before.ms))
        return _LEAST_GAIN * ratio < self._leaders[-1].share and risk < _MOST_RISK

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
