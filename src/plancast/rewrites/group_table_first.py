"""Group a large table by the columns that the query still needs, before it is joined.

Each group keeps its number of rows, and whatever counts or sums above multiplies by that. Unlike
early aggregation it leaves the join order to the planner, and suits any nesting of outer joins.
Look-ups that filter the table, or that make its groups fewer, may be joined to it first.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from plancast.rewrites.building import (
    COUNT_ROWS,
    ONE,
    ranges_of,
    substituted_outside_blocks,
    wrapped,
)
from plancast.rewrites.filters import own_filters, preserved
from plancast.rewrites.join_list import Joined, JoinList, join_list
from plancast.rewrites.partials import combined, is_decomposable, result_of, steps_of
from plancast.rewrites.preconditions import ungrouped_columns
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import can_rearrange, moves_freely
from plancast.sql.nulls import is_null
from plancast.sql.properties import Facts
from plancast.sql.query import declared
from plancast.sql.tree import NULL, Block, Call, Column, Expr, Form, Range, Scan, Select
from plancast.sql.walk import (
    aggregates_in,
    blocks_in,
    columns_of,
    equality_of,
    is_aggregated,
    ranges_read,
    relations_of,
    substituted,
    terms_of,
    walk,
    windows_in,
)

_WORTH_MERGING, _FEW_GROUPS = 3, 10  # rows for each group
_LARGE = 0.1  # of the rows of the largest table
_GROUPS = "groups"


class _Side(NamedTuple):
    """Some relations of a SELECT with their conditions, and the rest with `table` for them all."""

    table: Scan
    rows: Select
    rest: Select


def group_table_first(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or len(relations := relations_of(*node.from_items)) < 2:
        return
    terms = terms_of(node)
    found = aggregates_in(*terms)
    is_distinct = node.distinct == () and not (found or windows_in(*terms))
    if not (is_distinct or (is_aggregated(node) and node.distinct is None)):
        return
    made = (
        facts.query.source(e) for e in facts.query.relations.values() if e.range.name == _GROUPS
    )
    if node in made or not all(is_decomposable(each, facts) for each in found):
        return
    calls = [each for each in dict.fromkeys(found) if isinstance(each, Call) and not each.distinct]
    least = _LARGE * max((_rows(each) for each in walk(node) if isinstance(each, Scan)), default=0)
    scans = (each for each in relations if isinstance(each, Scan) and _rows(each) >= least)
    for scan in sorted(scans, key=_rows, reverse=True):
        rest, filters = own_filters(node, scan)
        alone = _Side(scan, Select((), (scan,), tuple(filters)), rest)
        for side in filter(None, (_with_look_ups(node, scan, facts), alone)):
            if (new := _grouped(side, calls, facts)) and can_rearrange(node, facts):
                yield Rewrite(new)


def _with_look_ups(select: Select, scan: Scan, facts: Facts) -> _Side | None:
    joins = join_list(select, facts)
    if not joins or Joined(scan) not in joins.entries:
        return None
    tables = {e.item.range: e.item for e in joins.entries if isinstance(e.item, Scan)}
    shown = [column for term in terms_of(select) for column in columns_of(term)]
    taken = {scan.range: scan}
    for pair in filter(None, map(equality_of, joins.conditions)):
        for ours, key in (pair, pair[::-1]):
            other = tables.get(key.range)
            if other and ours.range is scan.range and facts.of(other).is_key([key]):
                most = max((_values(c) for c in shown if c.range is key.range), default=0)
                if Joined(other) in joins.entries and _WORTH_MERGING * most <= _values(ours):
                    taken[other.range] = other
    if not 1 < len(taken) < len(joins.ranges):
        return None
    own = [c for c in joins.conditions if not blocks_in(c) and set() < ranges_read(c) <= {*taken}]
    entries = [each for each in joins.entries if each.item == scan or not each.ranges <= {*taken}]
    rest = JoinList(entries, [each for each in joins.conditions if each not in own])
    return _Side(scan, Select((), tuple(taken.values()), tuple(own)), rest.into(select))


def _grouped(side: _Side, calls: list[Call], facts: Facts) -> Select | None:
    scan, rows, rest = side
    own, is_nullable = ranges_of(*rows.from_items), scan not in preserved(*rest.from_items)
    moved = [call for call in calls if _can_move(call, own, is_nullable, facts)]
    keys = _read(rest, own, moved)
    # Where few values decide a computed argument, it is cheaper to compute it for each group.
    plain = [call for call in moved if not call.filter and isinstance(call.args[0], Column)]
    more = _read(rest, own, plain)
    if 0 < _FEW_GROUPS * math.prod(map(_values, more)) <= _rows(scan) and _merge(more, facts):
        moved, keys = plain, more
    if not keys or not _merge(keys, facts) or facts.before(rows, "group").is_key(keys):
        return None
    # A subquery passes on no primary key for GROUP BY to lean on.
    leaning = ungrouped_columns(replace(rest, from_items=rows.from_items))
    if leaning or _WORTH_MERGING * max(map(_values, keys)) > _rows(scan):
        return None
    partials = [step for call in moved for step in steps_of(call)]
    counted = [COUNT_ROWS] * (len(moved) < len(calls))
    rows = replace(rows, group=tuple(keys))
    subquery, columns = wrapped(_GROUPS, rows, [*keys, *counted, *partials])
    weights: list[Expr] = [columns[each] for each in counted]
    if is_nullable:  # A row with no match stands for itself.
        weights = [Form("coalesce", (each, ONE)) for each in weights]

    def value_of(step: Call) -> Expr:
        return combined(step, columns[step]) if step in partials else combined(step, None, weights)

    results = {call: result_of(call, value_of, facts) for call in calls}
    above = substituted_outside_blocks(rest, results)
    return substituted(above, {scan: subquery, **{key: columns[key] for key in keys}})


def _can_move(call: Call, own: frozenset[Range], is_nullable: bool, facts: Facts) -> bool:
    """Whether it reads only the side, is safe on any row, and skips a row that has no match."""
    parts = [*call.args, *filter(None, [call.filter])]
    if not call.args or not set() < ranges_read(call) <= own or not moves_freely(call, facts):
        return False
    skips_nulls = not is_nullable or is_null(facts, call.args[0], own)
    return skips_nulls and not any(map(facts.can_fail, parts))


def _read(select: Select, own: frozenset[Range], moved: Sequence[Call]) -> list[Column]:
    above = substituted_outside_blocks(select, dict.fromkeys(moved, NULL))
    return [*dict.fromkeys(each for each in columns_of(above) if each.range in own)]


def _merge(keys: Sequence[Column], facts: Facts) -> bool:
    """Whether one of each column's equal values can stand for all."""
    return all(
        declared(each) and facts.equal_values_are_identical(each) and not facts.can_fail(each)
        for each in keys
    )


def _rows(scan: Scan) -> float:
    return max(scan.table.rows, 0)


def _values(column: Column) -> float:
    """How many distinct values it has, or 0 if that is not known."""
    statistics = (own := declared(column)) and own.statistics
    table = column.range.table
    return statistics.distinct_among(table.rows) if statistics and table else 0
