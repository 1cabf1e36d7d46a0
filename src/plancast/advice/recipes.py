"""A few ways to steer any query. Tuning tries them first, and a tuned model chooses among them."""

from typing import NamedTuple

from msgspec import structs

from plancast.advice.grouping import Grouping
from plancast.advice.hints import comment
from plancast.advice.nesting import nest_joins
from plancast.advice.pinning import PINNED, Advice
from plancast.plans.tree import PlanNode
from plancast.queries.catalog import Catalog
from plancast.queries.graph import QueryGraph
from plancast.search.planner import Planner
from plancast.vectorizers.graph import Choice, vectorize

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
    is_pinned: bool  # to the order of `Planners.choice`; otherwise PostgreSQL picks one


# A tuned model's outputs are in this order: to change it, change that format's version.
RECIPES = (
    Recipe(NO_JIT | off("nestloop", "mergejoin"), True),
    Recipe(NO_JIT | CACHED | SERIAL, True),
    Recipe(NO_JIT | off("nestloop", "mergejoin") | EAGER_PARALLEL, False),
    Recipe(NO_JIT | CACHED | EAGER_PARALLEL, False),
    Recipe(NO_JIT | CACHED | SERIAL | off("hashjoin"), True),
    Recipe(NO_JIT | off("mergejoin") | {"random_page_cost": "20"}, True),
)


def advice_from(recipe: Recipe, graph: QueryGraph, plan: PlanNode) -> Advice:
    """The hints hold the settings alone, since those decide the methods."""
    sql, settings = graph.text, recipe.settings
    if recipe.is_pinned:
        grouping = Grouping(graph, plan)
        sql, settings = nest_joins(grouping, grouping.joins, exact=False), PINNED | settings
    return Advice(sql, dict(settings), comment([], settings))


class Planners:
    """Hasty planners for one catalog, under any changes to its settings."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._planners: dict[frozenset[tuple[str, str]], Planner] = {}

    def under(self, settings: Settings) -> Planner:
        key = frozenset(settings.items())
        if key not in self._planners:
            changed = structs.replace(self._catalog, settings=self._catalog.settings | settings)
            self._planners[key] = Planner(changed, hasty=True)
        return self._planners[key]

    def choice(self, graph: QueryGraph) -> Choice:
        """The one search that all the recipes share."""
        return vectorize(self.under(CACHED | SERIAL), graph, any_order=True)
