"""Other ways to run a query that need no server to be found: rules, a join order and settings."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from plancast.advice.hints import comment
from plancast.advice.pinning import Advice
from plancast.advice.planner_settings import EAGER_PARALLEL, NO_JIT, Settings, off
from plancast.advice.planners import Planners
from plancast.advice.recipes import RECIPES, QueryRecipes, Recipe
from plancast.planner.candidates import CandidatePlan
from plancast.planner.planner import Search
from plancast.plans.tree import PlanNode
from plancast.rewrites.early_aggregation import early_aggregation
from plancast.rewrites.fence import fence
from plancast.rewrites.join_order import PINNED, join_order
from plancast.rewrites.layouts import Layouts
from plancast.rewrites.rewrite import Change, Rule, Step, changed, changes_by
from plancast.rewrites.rules import RULES
from plancast.rewrites.semi_join_reduction import semi_join_reduction
from plancast.sql.errors import QueryError
from plancast.sql.printer import explainable, sql_of
from plancast.sql.properties import Facts
from plancast.sql.query import Query

MOST_ALTERNATIVES = 24  # of one query
_OFFERS_OF_A_RULE, _MOST_PLACES = 2, 12
# A rule can multiply a query's tables, and the server may take seconds to order a dozen.
_MOST_EFFORT = 5000
# The share of a query's time that one look may take: about what it saves on average. To ask every
# rule takes as long as three looks.
_FOR_NO_JIT, _FOR_RULES, _FOR_A_REWRITE = 0.2, 0.03, 0.1
_FOR_NO_LOOPS, _FOR_MORE = 0.04, 0.015
# Recipes apply the first two. The others fit nearly anywhere, and only a run shows where they gain.
_LEFT_OUT = (join_order, early_aggregation, fence, semi_join_reduction)


@dataclass(eq=False)
class Alternative:
    """A query's tree after some rules, and the settings to run it under. It has no text yet."""

    query: Query
    planners: Planners
    settings: Settings = field(default_factory=dict)
    steps: tuple[Step, ...] = ()
    known_search: Search | None = None

    @property
    def search(self) -> Search:
        """Raises QueryError for a rewrite too wide to plan."""
        if not self.known_search:
            search = self.planners.under(self.settings).search(self.query)
            if self.steps and search.effort > _MOST_EFFORT and not self.is_pinned:
                raise QueryError("PostgreSQL would take too long to plan it")
            self.known_search = search
        return self.known_search

    @cached_property
    def plan(self) -> PlanNode:
        """A plan much like PostgreSQL's."""
        return CandidatePlan(self.search.cheapest, {}).plan()

    @cached_property
    def order(self) -> PlanNode:
        """The plan whose joins a recipe pins."""
        return self.planners.order(self.query)

    @cached_property
    def facts(self) -> Facts:
        return Facts(self.query)

    @cached_property
    def layouts(self) -> Layouts:
        return Layouts(self.facts)

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(step.rule for step in self.steps))

    @property
    def is_pinned(self) -> bool:
        return PINNED.items() <= self.settings.items()

    @property
    def aggregates_early(self) -> bool:
        return early_aggregation.__name__ in self.rules

    @property
    def has_nested_loop(self) -> bool:
        return any(each.type == "Nested Loop" for each in self.plan.postorder())

    def after(self, changes: list[Change]) -> Alternative:
        """Raises QueryError if the changes cannot be made."""
        settings = NO_JIT | self.settings
        for each in changes:
            settings |= each.rewrite.settings
        steps = (*self.steps, *(each.step for each in changes))
        return Alternative(changed(self.query, changes), self.planners, settings, steps)

    def under(self, settings: Settings) -> Alternative:
        is_loopless = self.known_search and not self.has_nested_loop
        idle = NO_JIT | off("nestloop") if is_loopless else NO_JIT  # These change no plan.
        search = self.known_search if settings.items() <= idle.items() else None
        return replace(self, settings=NO_JIT | self.settings | settings, known_search=search)

    def following(self, recipe: Recipe) -> Alternative:
        """Raises QueryError if its joins cannot be laid out so."""
        made = self.under(recipe.settings)
        if not recipe.is_pinned:
            return made
        layout = QueryRecipes(self.layouts, self.order).layout(recipe)
        return made.after(self.layouts.changes(layout) if layout else []).under(PINNED)

    def advice(self) -> Advice:
        """Its hints hold the settings alone. Raises QueryError if no text can be vouched for."""
        sql = sql_of(self.query) if self.rules else explainable(self.query)
        return Advice(sql, dict(self.settings), comment([], self.settings))


def alternatives(
    written: Alternative,
    best: Callable[[], Alternative],
    pays: Callable[[float], bool] = lambda share: True,
) -> Iterator[Alternative]:
    """Those that most often gain come first, and the later ones build on the `best` so far.

    `pays` tells whether one more look takes less than a share of the best one's time.
    """
    if pays(_FOR_NO_JIT) and may_be_compiled(written):
        yield written.under({})
    if pays(_FOR_RULES) and not best().is_pinned and written.layouts.aggregating:
        with suppress(QueryError):
            if (made := written.following(RECIPES[0])).aggregates_early:
                yield made
    if pays(_FOR_RULES):
        yield from _rewritten(written, pays)
    for base in dict.fromkeys([best(), written]):
        if pays(_FOR_NO_LOOPS) and base.has_nested_loop:
            yield base.under(off("nestloop"))
    if (base := best()).rules and pays(_FOR_MORE) and not base.is_pinned:
        yield from _rewritten(base, pays)
    if pays(_FOR_MORE):
        yield written.under(off("nestloop", "mergejoin") | EAGER_PARALLEL)


def may_be_compiled(written: Alternative) -> bool:
    settings = written.query.catalog.settings
    threshold = float(settings.get("jit_above_cost", 1e5))
    return settings.get("jit") != "off" and 0 <= threshold < written.plan.cost


def _rewritten(base: Alternative, pays: Callable[[float], bool]) -> Iterator[Alternative]:
    """Each rule's first offers, each followed by the same rule wherever else it applies."""
    for rule in RULES:
        if rule not in _LEFT_OUT and rule.__name__ not in base.rules:
            for change in islice(changes_by(rule, base.facts), _OFFERS_OF_A_RULE):
                if not pays(_FOR_A_REWRITE):
                    return
                with suppress(QueryError):
                    if (made := _everywhere(rule, base.after([change]))).plan:
                        yield made
                    if len(made.steps) > len(base.steps) + 1:
                        break  # The next offer would lead to the same places.


def _everywhere(rule: Rule, first: Alternative) -> Alternative:
    """A rule applied until it has no place left; or just once, if it always finds another."""
    made = first
    for _ in range(_MOST_PLACES):
        if not (change := next(changes_by(rule, made.facts), None)):
            return made
        made = made.after([change])
    return first
