"""Where in a join tree aggregation should pay, going by the statistics."""

import math
from typing import Literal

from plancast.advice.aggregation.block import AggregatingBlock
from plancast.advice.grouping import Joins
from plancast.queries.graph import ColumnRef, Relation

# A table that is aggregated cannot be probed through its index. The results of joins can be
# aggregated at no such loss, and so can the table that the joins start from.
Among = Literal["tables", "results", "both"]

_WORTH_MERGING = 3  # rows for each key


def places_in(block: AggregatingBlock, joins: Joins, among: Among) -> dict[int, float]:
    """Each with the number of rows that it should merge into one."""
    places: dict[int, float] = {}
    merged: dict[int, float] = {}  # the repeats that are gone by then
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


def _repeats(block: AggregatingBlock, mask: int) -> float:
    """How many rows of some joined relations share each value of their keys, filters aside."""
    if not (keys := block.keys(mask)):
        return 1.0
    held = {
        *keys,
        *(ref for each in block.classes if not set(keys).isdisjoint(each) for ref in each),
    }
    joined = [ref for members in block.classes for ref in members]
    total = 1.0
    for relation, own in block.mask_of.items():
        if own & mask:
            columns = [ref for ref in held if ref.relation is relation]
            total *= _rows_for_each(
                relation, columns or [r for r in joined if r.relation is relation]
            )
    return total


def _rows_for_each(relation: Relation, columns: list[ColumnRef]) -> float:
    statistics = [ref.column and ref.column.statistics for ref in columns]
    if not relation.table or not all(statistics):
        return 1.0
    rows = max(relation.table.rows, 1)
    counts = (max(s.distinct_among(rows), 1) for s in statistics if s)
    return max(rows / math.prod(counts), 1.0)
