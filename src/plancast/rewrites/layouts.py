"""Join order and early aggregation together, as a plan or a search asks for them."""

import math
from functools import cached_property
from typing import Literal, NamedTuple

from plancast.plans.join_tree import Joins, Ranges
from plancast.rewrites.early_aggregation import AggregatingBlock, aggregating, early_aggregation
from plancast.rewrites.join_graph import JoinGraph
from plancast.rewrites.join_order import in_order, join_order
from plancast.rewrites.rewrite import CannotRewrite, Change, rewritable_blocks
from plancast.sql.properties import Facts
from plancast.sql.query import declared
from plancast.sql.tree import Column, Range, Select

# A table that is aggregated cannot be probed through its index. The results of joins can be
# aggregated at no such loss, and so can the table that the joins start from.
Among = Literal["tables", "results", "both"]

_MIXED = "the plan mixes the tables of a subquery, a LATERAL or an outer join with the others"
_WORTH_MERGING = 3  # rows for each key


class Layout(NamedTuple):
    """The order of a query's joins, and the sides of those that are aggregated early."""

    joins: Joins
    places: frozenset[Ranges] = frozenset()


class Layouts:
    """The layouts that one query can be given."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        blocks = rewritable_blocks(facts.query)
        self.graphs = [
            JoinGraph(b, facts) for b in blocks if isinstance(b, Select) and b.from_items
        ]

    @cached_property
    def aggregating(self) -> AggregatingBlock | None:
        """The widest SELECT that can aggregate early."""
        graphs = sorted(self.graphs, key=lambda graph: -len(graph.own))
        return next(filter(None, (aggregating(graph, self.facts) for graph in graphs)), None)

    def changes(self, layout: Layout, exact: bool = False) -> list[Change]:
        """The rewrites that give a layout, as nearly as they can. If `exact`, or CannotRewrite."""
        found, block = [], self.aggregating if layout.places else None
        for graph in self.graphs:
            if block and graph is block.graph:
                rewrite = block.rewrite(block.tree(layout.joins), layout.places)
                found.append(Change(early_aggregation, graph.select, rewrite))
                continue
            tree, is_exact = graph.completed(layout.joins)
            try:
                if exact and not is_exact:
                    raise CannotRewrite(_MIXED)
                if len(tree) > 1:
                    found.append(Change(join_order, graph.select, in_order(graph, tree)))
            except CannotRewrite:
                if exact:
                    raise
        return found

    def sides(self, joins: Joins) -> list[Ranges]:
        """The sides of joins that can be aggregated."""
        return block.sides(block.tree(joins)) if (block := self.aggregating) else []

    def places(self, joins: Joins, among: Among) -> dict[Ranges, float]:
        """Where the statistics say that aggregation pays, and how many rows it merges into one."""
        if not (block := self.aggregating):
            return {}
        places: dict[Ranges, float] = {}
        merged: dict[Ranges, float] = {}  # the repeats that are gone by then
        for outer, inner in block.tree(joins):
            starts = outer not in merged and inner not in merged
            for side in (outer, inner):
                kind = "results" if side in merged else "tables"
                done = merged.setdefault(side, 1.0)
                is_allowed = among in (kind, "both") or (starts and side == outer)
                if is_allowed and (rows := _repeats(block, side)) >= _WORTH_MERGING * done:
                    places[side], merged[side] = rows / done, rows
            merged[outer | inner] = merged[outer] * merged[inner]
        return places


def _repeats(block: AggregatingBlock, side: Ranges) -> float:
    """How many rows of some joined relations share each value of their keys, filters aside."""
    if not (keys := block.keys(side)):
        return 1.0
    classes = block.graph.classes
    held = {*keys, *(c for members in classes if not {*keys}.isdisjoint(members) for c in members)}
    joined = [column for members in classes for column in members]
    factors = (
        _rows_for_each(
            own, [c for c in held if c.range is own] or [c for c in joined if c.range is own]
        )
        for own in side & block.graph.own
    )
    return math.prod(sorted(factors))


def _rows_for_each(own: Range, columns: list[Column]) -> float:
    statistics = [(each := declared(column)) and each.statistics for column in columns]
    if not own.table or not all(statistics):
        return 1.0
    rows = max(own.table.rows, 1)
    counts = (max(each.distinct_among(rows), 1) for each in statistics if each)
    return max(rows / math.prod(sorted(counts)), 1.0)
