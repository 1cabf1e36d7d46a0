"""Other ways to run a query that need no server to be found: rules, a join order and settings."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from plancast.advice.hints import comment
from plancast.advice.pinning import Advice
from plancast.advice.planner_settings import EAGER_PARALLEL, NO_JIT, Settings, off
from plancast.advice.planners import Planners
from plancast.advice.recipes import RECIPES, QueryRecipes, Recipe
from plancast.planner.candidates import CandidatePlan
from plancast.plans.tree import PlanNode
from plancast.rewrites.early_aggregation import early_aggregation
from plancast.rewrites.join_order import PINNED, join_order
from plancast.rewrites.layouts import Layouts
from plancast.rewrites.rewrite import Change, Rule, Step, changed, changes_by
from plancast.rewrites.rules import RULES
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
_FOR_AGGREGATING, _FOR_NO_JIT, _FOR_RULES, _FOR_A_REWRITE = 0.3, 0.2, 0.03, 0.1
_FOR_NO_LOOPS, _FOR_MORE = 0.04, 0.015


@dataclass(eq=False)
class Alternative:
    """A query's tree after some rules, and the settings to run it under. It has no text yet."""

    query: Query
    planners: Planners
    settings: Settings = field(default_factory=dict)
    steps: tuple[Step, ...] = ()
    known_plan: PlanNode | None = None

    @property
    def plan(self) -> PlanNode:
        """A plan much like PostgreSQL's. Raises QueryError for a rewrite too wide to plan."""
        if not self.known_plan:
            search = self.planners.under(self.settings).search(self.query)
            if self.steps and search.effort > _MOST_EFFORT:
                raise QueryError("PostgreSQL would take too long to plan it")
            self.known_plan = CandidatePlan(search.cheapest, {}).plan()
        return self.known_plan

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(step.rule for step in self.steps))

    @property
    def is_pinned(self) -> bool:
        return PINNED.items() <= self.settings.items()

    def after(self, changes: list[Change]) -> Alternative:
        """Raises QueryError if the changes cannot be made."""
        settings = NO_JIT | self.settings
        for each in changes:
            settings |= each.rewrite.settings
        steps = (*self.steps, *(each.step for each in changes))
        return Alternative(changed(self.query, changes), self.planners, settings, steps)

    def under(self, settings: Settings) -> Alternative:
        plan = None if settings else self.known_plan  # JIT changes no plan.
        return replace(self, settings=NO_JIT | self.settings | settings, known_plan=plan)

    def following(self, recipe: Recipe) -> Alternative:
        """Raises QueryError if its joins cannot be laid out so."""
        made = self.under(recipe.settings)
        if not recipe.is_pinned:
            return made
        layouts = Layouts(Facts(self.query))
        layout = QueryRecipes(layouts, self.planners.order(self.query)).layout(recipe)
        return made.after(layouts.changes(layout) if layout else []).under(PINNED)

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
    facts = Facts(written.query)
    if pays(_FOR_NO_JIT) and may_be_compiled(written):
        yield written.under({})
    if pays(_FOR_AGGREGATING) and not best().is_pinned:
        yield from _aggregated_early(written, facts)
    if pays(_FOR_RULES):
        yield from _rewritten(written, facts, pays)
    for base in dict.fromkeys([best(), written]):
        if pays(_FOR_NO_LOOPS) and any(n.type == "Nested Loop" for n in base.plan.postorder()):
            yield base.under(off("nestloop"))
    if (base := best()).rules and pays(_FOR_MORE) and not base.is_pinned:
        yield from _rewritten(base, Facts(base.query), pays)
    if pays(_FOR_MORE):
        yield written.under(off("nestloop", "mergejoin") | EAGER_PARALLEL)


def may_be_compiled(written: Alternative) -> bool:
    settings = written.query.catalog.settings
    threshold = float(settings.get("jit_above_cost", 1e5))
    return settings.get("jit") != "off" and 0 <= threshold < written.plan.cost


def _aggregated_early(written: Alternative, facts: Facts) -> Iterator[Alternative]:
    if not (layouts := Layouts(facts)).aggregating:
        return
    with suppress(QueryError):
        recipe, order = RECIPES[0], written.planners.order(written.query)
        if (layout := QueryRecipes(layouts, order).layout(recipe)) and layout.places:
            yield written.after(layouts.changes(layout)).under(recipe.settings | PINNED)


def _rewritten(
    base: Alternative, facts: Facts, pays: Callable[[float], bool]
) -> Iterator[Alternative]:
    """Each rule's first offers, each followed by the same rule wherever else it applies."""
    for rule in RULES:
        if rule not in (join_order, early_aggregation) and rule.__name__ not in base.rules:
            for change in islice(changes_by(rule, facts), _OFFERS_OF_A_RULE):
                if not pays(_FOR_A_REWRITE):
                    return
                with suppress(QueryError):
                    if (made := _everywhere(rule, base.after([change]))).plan:
                        yield made


def _everywhere(rule: Rule, first: Alternative) -> Alternative:
    """A rule applied until it has no place left; or just once, if it always finds another."""
    made = first
    for _ in range(_MOST_PLACES):
        if not (change := next(changes_by(rule, Facts(made.query)), None)):
            return made
        made = made.after([change])
    return first
