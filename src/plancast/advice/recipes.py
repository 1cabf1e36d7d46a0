"""A few ways to steer any query. Tuning tries them first, and a tuned model chooses among them."""

import math
from typing import NamedTuple

from msgspec import structs

from plancast.advice.aggregation.block import aggregating_block
from plancast.advice.aggregation.places import Among, places_in
from plancast.advice.aggregation.text import aggregate_early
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
    aggregates: Among | None = None  # early, if the query allows it


# A tuned model's outputs are in this order: to change it, change that format's version.
RECIPES = (
    Recipe(NO_JIT | CACHED | SERIAL, True, "results"),
    Recipe(NO_JIT | off("mergejoin"), True, "results"),
    Recipe(NO_JIT | CACHED | SERIAL | off("hashjoin"), True, "results"),
    Recipe(NO_JIT | off("nestloop", "mergejoin"), True, "tables"),
    Recipe(NO_JIT | off("nestloop", "mergejoin"), True),
    Recipe(NO_JIT | off("nestloop", "mergejoin") | EAGER_PARALLEL, False),
    Recipe(NO_JIT | CACHED | EAGER_PARALLEL, False),
)


class Steering:
    """The recipes as they apply to one query, with its joins in the order of `plan`."""

    def __init__(self, graph: QueryGraph, plan: PlanNode) -> None:
        self._grouping = grouping = Grouping(graph, plan)
        # The rewrite nests one block's joins, and pinning would freeze another's as written.
        is_simple = sum(len(block.relations) > 2 for block in graph.root.walk()) < 2
        self._block = block = aggregating_block(grouping) if is_simple else None
        self._places = {
            among: places_in(block, grouping.joins, among) if block else {}
            for among in dict.fromkeys(recipe.aggregates for recipe in RECIPES)
            if among
        }

    @property
    def merges(self) -> list[float]:
        """For each recipe, the logarithm of the rows that it should merge into one."""
        places = (self._places[each.aggregates] if each.aggregates else {} for each in RECIPES)
        return [math.fsum(map(math.log, each.values())) for each in places]

    def advice(self, recipe: Recipe) -> Advice:
        """The hints hold the settings alone, since those decide the methods."""
        grouping = self._grouping
        settings = (PINNED if recipe.is_pinned else {}) | recipe.settings
        if self._block and recipe.aggregates and (places := self._places[recipe.aggregates]):
            sql = aggregate_early(self._block, grouping.joins, places)
        elif recipe.is_pinned:
            sql = nest_joins(grouping, grouping.joins, exact=False)
        else:
            sql = grouping.graph.text
        return Advice(sql, settings, comment([], settings))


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
