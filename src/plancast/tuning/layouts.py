"""What a candidate's text decides: the order of its joins, and where it aggregates early."""

from random import Random
from typing import NamedTuple, get_args

from plancast.advice.aggregation.block import aggregating_block
from plancast.advice.aggregation.places import Among, places_in
from plancast.advice.aggregation.text import aggregate_early
from plancast.advice.grouping import Grouping, Joins, Masks
from plancast.advice.nesting import nest_joins
from plancast.plans.tree import PlanNode
from plancast.queries.graph import QueryGraph
from plancast.tuning.trees import Trees

_REORDERED, _PLACED_ANEW = 0.6, 0.35


class Layout(NamedTuple):
    joins: Joins
    places: frozenset[int] = frozenset()


class Layouts:
    """Those of one query."""

    def __init__(self, graph: QueryGraph) -> None:
        self._masks = Masks(graph)
        self._trees = Trees(self._masks)
        self._block = aggregating_block(self._masks)

    @property
    def can_change(self) -> bool:
        return self._trees.can_change or bool(self._block)

    def of(self, grouping: Grouping) -> Layout:
        """The layout that a real plan has."""
        if not self._block:
            return Layout(grouping.joins)
        leaves = self._block.mask_of
        # A subquery's own aggregates are not the rewrite's.
        inner = {mask for relation, mask in leaves.items() if relation.source}
        sets = {
            sum(mask for mask in leaves.values() if mask & each) for each in grouping.aggregated
        }
        return Layout(
            grouping.joins, frozenset(sets - inner).intersection(self._sides(grouping.joins))
        )

    def following(self, plan: PlanNode) -> list[Layout]:
        """A plan's order as it is, and with the results of its joins aggregated."""
        joins = Grouping(self._masks.graph, plan).joins
        early = self._placed(joins, "results")
        return [Layout(joins), early] if early.places else [Layout(joins)]

    def changed(self, layout: Layout, random: Random) -> Layout:
        joins, places = layout
        is_reordered = self._trees.can_change and (not self._block or random.random() < _REORDERED)
        if is_reordered:
            joins = self._trees.changed(joins, random)
        if (places or not is_reordered) and random.random() < _PLACED_ANEW:
            return self._placed(joins, random.choice(get_args(Among)))
        sides = self._sides(joins)
        if sides and not is_reordered:
            places ^= {random.choice(sides)}
        return Layout(joins, places.intersection(sides))

    def text(self, layout: Layout) -> str:
        if self._block and layout.places:
            return aggregate_early(self._block, *layout)
        return nest_joins(self._masks, layout.joins, exact=False)

    def _placed(self, joins: Joins, among: Among) -> Layout:
        return Layout(joins, frozenset(places_in(self._block, joins, among) if self._block else ()))

    def _sides(self, joins: Joins) -> list[int]:
        """Those that can be aggregated."""
        if not (block := self._block):
            return []
        return [side for join in block.tree(joins) for side in join if block.keys(side)]
