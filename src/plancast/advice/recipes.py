"""A few ways to steer any query. They are among the first candidates that are proposed."""

from typing import NamedTuple

from msgspec import structs

from plancast.planner.candidates import CandidatePlan
from plancast.planner.planner import Planner
from plancast.plans.join_tree import JoinTree
from plancast.plans.tree import PlanNode
from plancast.rewrites.layouts import Among, Layout, Layouts
from plancast.sql.catalog import Catalog
from plancast.sql.query import Query

Settings = dict[str, str]


def off(*methods: str) -> Settings:
    return {f"enable_{method}": "off" for method in methods}


# Before version 18 a disabled method inflates the cost, which would switch compilation on.
NO_JIT = {"jit": "off"}
SERIAL = {"max_parallel_workers_per_gather": "0"}
# The number of workers stays within the server's own limit.
EAGER_PARALLEL = {
    "parallel_setup_cost": "0",
    "parallel_tuple_cost": "0.01",
    "min_parallel_table_scan_size": "0",
    "min_parallel_index_scan_size": "0",
}
CACHED = {"random_page_cost": "1.1"} | off("mergejoin")


class Recipe(NamedTuple):
    settings: Settings
    is_pinned: bool  # to the order of `Planners.order`; otherwise PostgreSQL picks one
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
# Practice times each on every query, and `predict` starts from the one that saved most.
FIXED_CHOICES = {
    "JIT off": Recipe(NO_JIT, False),
    "nested loops off": Recipe(NO_JIT | off("nestloop"), False),
    "a pinned order with early aggregation": RECIPES[0],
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


class Planners:
    """Hasty planners for one catalog, under any changes to its settings."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._planners: dict[frozenset[tuple[str, str]], Planner] = {}

    def under(self, settings: Settings) -> Planner:
        key = frozenset(settings.items())
        if key not in self._planners:
            changed = structs.replace(self._catalog, settings=self._catalog.settings | settings)
            self._planners[key] = Planner(changed, heuristic=True)
        return self._planners[key]

    def order(self, query: Query) -> PlanNode:
        """The plan whose join order all the recipes share."""
        search = self.under(CACHED | SERIAL).search(query, any_order=True)
        return CandidatePlan(search.cheapest, {}).plan()
