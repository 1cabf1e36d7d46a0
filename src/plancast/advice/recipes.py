"""A few ways to steer any query. They are among the first candidates that are proposed."""

from typing import NamedTuple

from plancast.advice.planner_settings import CACHED, EAGER_PARALLEL, NO_JIT, SERIAL, Settings, off
from plancast.plans.join_tree import JoinTree
from plancast.plans.tree import PlanNode
from plancast.rewrites.layouts import Among, Layout, Layouts


class Recipe(NamedTuple):
    settings: Settings
    is_pinned: bool  # to the planner model's order; otherwise PostgreSQL picks one
    aggregates: Among | None = None  # early, if the query allows it


RECIPES = (
    Recipe(NO_JIT | CACHED | SERIAL, True, "results"),
    Recipe(NO_JIT | off("mergejoin"), True, "results"),
    Recipe(NO_JIT | CACHED | SERIAL | off("hashjoin"), True, "results"),
    Recipe(NO_JIT | off("nestloop", "mergejoin"), True, "tables"),
    Recipe(NO_JIT | off("nestloop", "mergejoin"), True),
    Recipe(NO_JIT | off("nestloop", "mergejoin") | EAGER_PARALLEL, False),
    Recipe(NO_JIT | CACHED | EAGER_PARALLEL, False),
)
# Practice times each on every query, and `predict` chooses among those that saved time.
FIXED_CHOICES = {
    "JIT off": Recipe(NO_JIT, False),
    "nested loops off": Recipe(NO_JIT | off("nestloop"), False),
    "a pinned order with early aggregation": RECIPES[0],
    "a pinned order with hash joins": RECIPES[3],
}


class QueryRecipes:
    """The recipes as they apply to one query, with its joins in the order of `plan`."""

    def __init__(self, layouts: Layouts, plan: PlanNode) -> None:
        query = layouts.facts.query
        self._joins, self._layouts = JoinTree(query, plan).joins, layouts
        # Early aggregation takes one wide join, and no `%s` that it could reorder.
        self._is_simple = sum(len(g.own) > 2 for g in layouts.graphs) < 2 and not query.spellings

    def layout(self, recipe: Recipe) -> Layout | None:
        """A recipe's layout, unless it leaves the text as it is."""
        if not recipe.is_pinned:
            return None
        among = self._is_simple and recipe.aggregates
        places = self._layouts.places(self._joins, among) if among else {}
        return Layout(self._joins, frozenset(places))
