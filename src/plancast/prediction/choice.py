"""Advice for a query that was never run.

The fixed choice that saved most in practice leads. The run-time model may veto it, or put in its
place another that was better on some queries, or one of the rules' proposals.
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
from plancast.advice.recipes import FIXED_CHOICES
from plancast.advice.safety import Hazard, TiePolicy, why_unsafe
from plancast.models.run_time.fixed_choices import AS_WRITTEN, Saving
from plancast.models.run_time.model import Estimate, RunTimeModel
from plancast.planner.planner import Search
from plancast.prediction.policy import NOT_SURE, WIDE, Advise, why_no_advice
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.query import Query
from plancast.vectorizers.run_time import PlanFeatures, plan_features

TOO_QUICK = "it should take too little time for any advice to pay"

# The model has met few queries, so its ratio of two plans is tempered by those of their rows and
# their costs. Each is bounded, since any of them can be wrong by orders of magnitude.
_WEIGHTS, _LOWEST, _HIGHEST = np.array([0.6, 0.15, 0.25]), -3, 2
_LEAST_GAIN = 1.2
_HARM_RATIO, _HARM_MS, _MOST_RISK = 2, 50, 0.15
# Nested loops may take thousands of times their estimate. Where a plan should take this share of
# the time without them, they have little more to win.
_NEGLIGIBLE = 0.05
_LOOK_MS = 0.3  # to rewrite, plan and judge one alternative, for each node of the plan
# Shares of the query's time.
_FOR_ANY_LOOK, _FOR_AN_ORDER, _FOR_A_VETO, _FOR_ALL_LOOKS = 0.2, 0.15, 0.1, 0.1
_MOST_SKEW = 2  # of the mean time over the median
_VETO_RATIO = 1.3

Judged = tuple[PlanFeatures, Estimate]


class Choice(NamedTuple):
    advice: Advice | None
    note: str  # what the advice does, or why there is none
    assumes: Assumptions | None = None


class _Leader(NamedTuple):
    share: float  # of the time of the query as written
    alternative: Alternative
    note: str


class Chooser:
    """Chooses for any query on one catalog."""

    def __init__(self, model: RunTimeModel, catalog: Catalog) -> None:
        self._model, self._planners = model, Planners(catalog)
        lead = model.savings[0].choice if model.savings else AS_WRITTEN
        self.pins_orders = lead != AS_WRITTEN and FIXED_CHOICES[lead].is_pinned

    def choose(
        self, query: Query, search: Search, known: Judged | None, advise: Advise, ties: TiePolicy
    ) -> Choice:
        """The alternative that should be fastest, of those unlikely to do harm.

        `known` is the model's view of the search's plan, if it has been worked out already.
        """
        written = Alternative(query, self._planners, known_search=search)
        saves_planning = self.pins_orders and len(query.relations) >= WIDE
        contest = _Contest(self._model, written, known, advise == "always")
        return contest.winner(ties, saves_planning)


class _Contest:
    """One query's alternatives. Unless `is_bold`, it looks only as far as their time repays."""

    def __init__(
        self, model: RunTimeModel, written: Alternative, known: Judged | None, is_bold: bool
    ) -> None:
        self._model, self._written, self._is_bold = model, written, is_bold
        self._looked_at = {_key(written): known} if known else {}
        plan, self._before = self._judged(written)
        self._logs = _logs(plan, self._before)
        self._look_ms = _LOOK_MS * max(len(plan.work), 4)
        self._leaders = [_Leader(1.0, written, "")]  # each faster than the last

    def winner(self, ties: TiePolicy, saves_planning: bool) -> Choice:
        start = self._written
        lead, *others = self._model.savings or [Saving(AS_WRITTEN, 0)]
        follows = lead.choice != AS_WRITTEN and (saves_planning or self._pays(lead.share))
        if not (follows or self._pays(_FOR_ANY_LOOK)):
            return Choice(None, TOO_QUICK)
        if reason := why_no_advice(start.query, ties):
            return Choice(None, reason)
        if not (start.search.limited or self._pays(_FOR_AN_ORDER)):
            start.order = start.plan  # It is nearly as good, and spares a search.
        if follows:
            with suppress(QueryError):
                start = self._follow(lead)
        for other in others:
            if self._pays(other.share):
                with suppress(QueryError):
                    self._challenge(other.choice)
        offers = alternatives(start, lambda: self._leaders[-1].alternative, self._pays)
        for each in islice(offers, MOST_ALTERNATIVES):
            with suppress(QueryError):
                self._consider(each)
            if not self._pays(_FOR_ALL_LOOKS / max(len(self._looked_at) - 1, 1)):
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

    def _follow(self, lead: Saving) -> Alternative:
        """Let the fixed choice lead, unless the model foresees harm. Returns what to build on."""
        written, recipe = self._written, FIXED_CHOICES[lead.choice]
        if recipe.settings == NO_JIT and not may_be_compiled(written):
            return written
        made, share = written.following(recipe), 1 - lead.share
        # Early aggregation gains most where joins fan out unforeseen, and so unseen by the model.
        # With no nested loops a quick query may scan whole tables, so that always gets a look.
        if not made.aggregates_early and (_is_hedged(made) or self._pays(_FOR_A_VETO)):
            if (ratio := self._compared(made)[1]) > _VETO_RATIO:
                return written
            share = min(share, ratio)
        note = f"{lead.choice} saved {lead.share:.0%} of the time of the queries that were tuned"
        self._leaders.append(_Leader(share, made, note))
        return written if recipe.is_pinned else made

    def _challenge(self, choice: str) -> None:
        """Set another fixed choice against the leader. The model has timed both on each query."""
        (lead, leader, _), made = self._leaders[-1], self._written.following(FIXED_CHOICES[choice])
        if leader is self._written:
            self._consider(made)
        elif _LEAST_GAIN * (ratio := self._judged(made)[1].ms / self._judged(leader)[1].ms) < 1:
            note = f"{choice} should suit it better than what saved most on the tuned queries"
            self._leaders.append(_Leader(lead * ratio, made, note))

    def _consider(self, alternative: Alternative) -> None:
        lead, leader, _ = self._leaders[-1]
        is_same_text = alternative.steps == leader.steps
        if is_same_text and alternative.settings == leader.settings:
            return
        estimate, ratio = self._compared(alternative)
        is_hedge = _is_hedged(alternative) and estimate.ms < _NEGLIGIBLE * self._before.ms
        is_safe = self._is_bold or alternative.aggregates_early
        # The same plan with no JIT is never much slower, however little is known of its time.
        is_safe |= alternative.known_search is self._written.search and _LEAST_GAIN * ratio < lead
        is_ahead = ratio < lead and (is_safe or self._is_sure(estimate, ratio))
        if is_ahead or (is_hedge and is_same_text and ratio < 1):
            means, share = ", ".join(alternative.rules) or "settings alone", min(ratio, lead)
            note = f"it should be about {1 / share:.1f} times as fast, by {means}"
            self._leaders.append(_Leader(share, alternative, note))

    def _compared(self, alternative: Alternative) -> tuple[Estimate, float]:
        """The model's estimate, and the share of the query's time that it should take."""
        plan, estimate = self._judged(alternative)
        logs = np.clip(_logs(plan, estimate) - self._logs, _LOWEST, _HIGHEST)
        return estimate, math.exp(_WEIGHTS @ logs)

    def _is_sure(self, estimate: Estimate, ratio: float) -> bool:
        before = self._before
        after = Estimate(*(each * ratio * before.ms / estimate.ms for each in estimate))
        risk = self._model.chance_faster(before, after, max(_HARM_RATIO, 1 + _HARM_MS / before.ms))
        return _LEAST_GAIN * ratio < self._leaders[-1].share and risk < _MOST_RISK

    def _judged(self, alternative: Alternative) -> Judged:
        if (key := _key(alternative)) not in self._looked_at:
            plan = plan_features(alternative.plan, alternative.query, alternative.settings, True)
            self._looked_at[key] = plan, self._model.estimate([plan])[0]
        return self._looked_at[key]


def _key(alternative: Alternative) -> object:
    return alternative.query, frozenset(alternative.settings.items())


def _may_fail(alternative: Alternative) -> bool:
    """Whether a rule has moved an expression that can fail, which only a run shows to be harmless.

    Early aggregation moves none. It adds products of counts, which are the joins' own rows.
    """
    is_moved = alternative.steps and not alternative.aggregates_early
    return bool(is_moved and why_unsafe(alternative.query, [Hazard.TIES, Hazard.VIEW]))


def _is_hedged(alternative: Alternative) -> bool:
    return alternative.settings.get("enable_nestloop") == "off"


def _logs(plan: PlanFeatures, estimate: Estimate) -> NDArray[np.float64]:
    """The logarithms of a plan's time by the model and by its rows, and of its cost."""
    return np.array([math.log(estimate.ms), np.logaddexp.reduce(plan.work), math.log1p(plan.cost)])
