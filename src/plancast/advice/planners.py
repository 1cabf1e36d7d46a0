"""Heuristic planners for one catalog, under any changes to its settings."""

from msgspec import structs

from plancast.advice.planner_settings import CACHED, SERIAL, Settings
from plancast.planner.candidates import CandidatePlan
from plancast.planner.planner import Planner
from plancast.plans.tree import PlanNode
from plancast.sql.catalog import Catalog
from plancast.sql.query import Query


class Planners:
    """Keeps a planner for each change, since a planner keeps what it works out per table."""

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
