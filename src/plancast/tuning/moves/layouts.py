"""Moves that change the order of a candidate's joins, and where it aggregates early."""

from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import get_args

from plancast.plans.join_tree import Joins, JoinTree, Ranges
from plancast.rewrites.join_order import PINNED, grouping, hosts, regrafted
from plancast.rewrites.layouts import Among, Layout, Layouts
from plancast.sql.errors import QueryError
from plancast.sql.tree import Scan
from plancast.tuning.candidate import Candidate

_REORDERED, _PLACED_ANEW = 0.6, 0.35
_ATTEMPTS = 20


class LayoutMoves:
    """The moves between the layouts of one base candidate."""

    def __init__(self, base: Candidate, layouts: Layouts) -> None:
        self._base, self._layouts = base, layouts
        self._graphs = [graph for graph in layouts.graphs if len(graph.parts) > 2]
        self._printed: dict[object, Candidate] = {}

    @property
    def can_change(self) -> bool:
        return bool(self._graphs or self._layouts.aggregating)

    def of(self, tree: JoinTree) -> Layout:
        """The layout that a real plan has."""
        if not (block := self._layouts.aggregating):
            return Layout(tree.joins)
        parts = block.graph.entries
        merged = {frozenset().union(*(r for r in parts if r & each)) for each in tree.aggregated}
        # A subquery's own aggregates are not the rewrite's.
        merged -= {ranges for ranges, item in parts.items() if not isinstance(item, Scan)}
        return Layout(tree.joins, frozenset(merged.intersection(self._layouts.sides(tree.joins))))

    def following(self, joins: Joins) -> list[Layout]:
        """An order as it is, and with the results of its joins aggregated."""
        early = self._placed(joins, "results")
        return [Layout(joins), early] if early.places else [Layout(joins)]

    def changed(self, layout: Layout, random: Random) -> Layout:
        joins, places = layout
        is_reordered = self._graphs and (
            not self._layouts.aggregating or random.random() < _REORDERED
        )
        if is_reordered:
            joins = self._reordered(joins, random)
        if (places or not is_reordered) and random.random() < _PLACED_ANEW:
            return self._placed(joins, random.choice(get_args(Among)))
        sides = self._layouts.sides(joins)
        if sides and not is_reordered:
            places ^= {random.choice(sides)}
        return Layout(joins, places.intersection(sides))

    def candidate(self, layout: Layout, settings: dict[str, str]) -> Candidate:
        """The base in a layout; or as it is, if that has no text."""
        if (key := (grouping(layout.joins), layout.places)) not in self._printed:
            made = self._base
            with suppress(QueryError):
                if changes := self._layouts.changes(layout):
                    made = replace(made.after(changes), base=made)
            self._printed[key] = made
        return self._printed[key].under(self._base.settings | settings | PINNED)

    def _placed(self, joins: Joins, among: Among) -> Layout:
        return Layout(joins, frozenset[Ranges](self._layouts.places(joins, among)))

    def _reordered(self, joins: Joins, random: Random) -> Joins:
        """The order with one subtree of one SELECT cut off, and joined somewhere else."""
        trees = [graph.with_subqueries(joins) for graph in self._graphs]
        chosen = random.randrange(len(trees))
        graph, tree = self._graphs[chosen], trees[chosen]
        for _ in range(_ATTEMPTS):
            cut = random.choice([side for join in tree for side in join])
            moved = regrafted(tree, cut, random.choice(hosts(tree, cut)))
            # Now and then, a product of two small tables is the best start.
            if graph.products(moved) <= graph.products(tree) + (random.random() < 0.01):
                trees[chosen] = moved
                break
        return [join for each in reversed(trees) for join in each]
