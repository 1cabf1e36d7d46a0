"""Compute sibling aggregates over the same tables in one pass, each under a FILTER of its own.

The siblings are scalar subqueries, or subqueries in FROM that have one row.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from plancast.rewrites.building import (
    flattened,
    ranges_of,
    substituted_outside_blocks,
    with_ranges,
    wrapped,
)
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    can_rearrange,
    may_fail,
    may_vary,
    one_row_aggregate,
    per_row,
    source_of,
    value_subqueries,
    with_conditions,
)
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Call, Column, Expr, Select, Sublink, Subquery
from plancast.sql.walk import (
    blocks_in,
    is_aggregated,
    joined_by,
    outer_columns,
    ranges_read,
    relations_of,
)


class _Sibling(NamedTuple):
    place: Sublink | Subquery
    rows: Select
    calls: list[Call]


def shared_scan(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select):
        return
    places: list[Sublink | Subquery] = [
        each for each in value_subqueries(per_row(node), facts) if len(each.query.names) == 1
    ]
    items = flattened(node)[0]
    if not is_aggregated(node) and not any(map(outer_columns, items)):
        places += [each for each in items if isinstance(each, Subquery) and not each.range.table]
    families: dict[Hashable, list[_Sibling]] = defaultdict(list)
    for place in places if len(places) > 1 else ():
        if (found := one_row_aggregate(place.query, facts)) and (tables := _tables(found[0])):
            sibling = _Sibling(place, *found)
            if _can_share(sibling, facts):
                families[tables, _correlation(sibling.rows)].append(sibling)
    for family in families.values():
        if len(family) > 1 and can_rearrange(node, facts) and (merged := _merged(node, family)):
            yield Rewrite(merged)


def _tables(rows: Select) -> tuple[Hashable, ...]:
    """What FROM reads, if that is only tables and CTEs under their own columns' names."""
    tables = tuple(map(source_of, rows.from_items))
    return tables if all(tables) and not rows.ctes else ()


def _correlation(rows: Select) -> frozenset[Column]:
    return frozenset(outer_columns(replace(rows, outputs=())))


def _can_share(sibling: _Sibling, facts: Facts) -> bool:
    if any(map(blocks_in, sibling.rows.where)) or any(c.within_group for c in sibling.calls):
        return False
    # What is computed from the aggregates stays where a scalar subquery was.
    is_scalar = isinstance(sibling.place, Sublink)
    moved = [replace(sibling.rows, outputs=()), *sibling.calls] if is_scalar else [sibling.rows]
    return not (any(may_fail(each, facts) for each in moved) or may_vary(moved[0], facts))


def _merged(select: Select, family: list[_Sibling]) -> Select | None:
    first = family[0].rows
    own = [each.range for each in relations_of(*first.from_items)]
    renamed = [
        dict(zip((r.range for r in relations_of(*each.rows.from_items)), own, strict=True))
        for each in family
    ]
    wheres = [with_ranges(e.rows, to).where for e, to in zip(family, renamed, strict=True)]
    common = [each for each in wheres[0] if all(each in where for where in wheres)]
    rests = [tuple(each for each in where if each not in common) for where in wheres]
    # An aggregate that read only outer columns would be the outer query's.
    if not all(ranges_read(e) and ranges_read(e) <= {*own} for rest in rests for e in rest):
        return None
    calls = [
        {call: _filtered(with_ranges(call, to), rest) for call in sibling.calls}
        for sibling, to, rest in zip(family, renamed, rests, strict=True)
    ]
    if all(rests):
        common.append(joined_by("or", *(joined_by("and", *e) for e in dict.fromkeys(rests))))
    rows = Select(from_items=first.from_items, where=tuple(common))
    subquery, columns = wrapped("totals", rows, [new for each in calls for new in each.values()])
    is_lateral = any(c.range in ranges_of(*select.from_items) for c in outer_columns(subquery))
    values: dict[Expr, Expr] = {}
    for (place, written, _), own_calls in zip(family, calls, strict=True):
        results = {old: columns[new] for old, new in own_calls.items()}
        shown = [substituted_outside_blocks(each.expr, results) for each in written.outputs]
        if isinstance(place, Sublink):
            values[place] = shown[0]
        else:
            values |= zip((Column(place.range, c) for c in place.columns), shown, strict=True)
    gone = {each.place.range for each in family if isinstance(each.place, Subquery)}
    if gone:
        items, conditions = flattened(select)
        kept = tuple(each for each in items if not ranges_of(each) & gone)
        select = replace(select, from_items=kept, where=tuple(conditions))
    select = with_conditions(select, values)
    select = replace(select, from_items=(*select.from_items, replace(subquery, lateral=is_lateral)))
    return None if any(c.range in gone for c in outer_columns(select)) else select


def _filtered(call: Call, conditions: tuple[Expr, ...]) -> Call:
    every = [*conditions, *filter(None, [call.filter])]
    return replace(call, filter=joined_by("and", *every)) if every else call
