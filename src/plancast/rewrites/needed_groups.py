"""Compute a joined subquery's groups or window partitions only for the keys that are needed.

The subquery is made LATERAL, which suits a few keys and an index, or its rows are first reduced to
the keys that the other side of the join has.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from plancast.rewrites.building import (
    copied,
    flattened,
    outputs_for,
    ranges_of,
    substituted_outside_blocks,
)
from plancast.rewrites.grouped_join import key_of
from plancast.rewrites.join_list import join_list
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import can_rearrange, moves_freely, returns_sets
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    Block,
    Column,
    CteRef,
    Expr,
    FromItem,
    Op,
    Range,
    Scan,
    Select,
    Sublink,
    Subquery,
)
from plancast.sql.walk import (
    blocks_in,
    is_aggregated,
    joins_of,
    outer_columns,
    ranges_read,
    substituted,
    terms_of,
    windows_in,
)


class _Link(NamedTuple):
    """An equality on a key of the subquery, as it would be written inside."""

    condition: Op
    key: Expr
    other: Expr


def needed_groups(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select):
        return
    for item, conditions, others, with_last in _joined(node):
        if not (subquery := _as_subquery(item, facts)):
            continue
        inner = subquery.query
        assert isinstance(inner, Select)
        links = list(_links(subquery, inner, conditions, ranges_of(*others), facts))
        if not links or not (can_rearrange(node, facts) and can_rearrange(inner, facts)):
            continue

        def filtered(*more: Expr, subquery: Subquery = subquery, inner: Select = inner) -> Subquery:
            return replace(subquery, query=copied(replace(inner, where=(*inner.where, *more)))[0])

        lateral = replace(filtered(*(each.condition for each in links)), lateral=True)
        offers = [with_last(lateral)]
        tests = (test for link in links for test in _key_tests(link, node, facts))
        offers += [substituted(node, {item: filtered(e)}) for e in tests if not _has_test(inner, e)]
        yield from (Rewrite(_without_cte(each, item, facts)) for each in offers)


def _joined(
    select: Select,
) -> Iterator[tuple[FromItem, Sequence[Expr], list[FromItem], Callable[[Subquery], Select]]]:
    """Each entry, its conditions, what they may read, and how to put a lateral one in its place."""
    items, conditions = flattened(select)
    for item in items:
        others = [each for each in items if each is not item]
        if isinstance(item, Subquery | CteRef) and not any(
            column.range is item.range for each in others for column in outer_columns(each)
        ):

            def last(new: Subquery, others: list[FromItem] = others) -> Select:
                return replace(select, from_items=(*others, new), where=tuple(conditions))

            yield item, conditions, others, last
    for join in joins_of(*items):
        if join.kind in ("inner", "left"):

            def in_place(new: Subquery, old: FromItem = join.right) -> Select:
                return substituted(select, {old: new})

            yield join.right, join.on, [join.left], in_place


def _as_subquery(item: FromItem, facts: Facts) -> Subquery | None:
    """A subquery or CTE that groups or partitions its rows, and cuts none off."""
    if isinstance(item, CteRef):
        cte = facts.query.ctes[item.cte]
        item = item if cte.recursive else Subquery(item.range, cte.query, item.columns)
    if not isinstance(item, Subquery) or item.lateral or item.range.table:
        return None
    inner = item.query
    if not isinstance(inner, Select) or inner.limit or inner.offset:
        return None
    return None if has_grouping_sets(inner) or returns_sets(inner, facts) else item


def _links(
    subquery: Subquery,
    inner: Select,
    conditions: Sequence[Expr],
    others: frozenset[Range],
    facts: Facts,
) -> Iterator[_Link]:
    keys = [call.over.partition for call in windows_in(*terms_of(inner)) if call.over]
    keys += [inner.group] if is_aggregated(inner) else []
    keys += [] if inner.distinct is None else [inner.distinct or facts.columns(inner)]
    for each in conditions if keys else ():
        column = key_of(each, {subquery.range}, facts)
        if isinstance(each, Op) and isinstance(column, Column) and column.name in subquery.columns:
            key = inner.outputs[subquery.columns.index(column.name)].expr
            other = each.args[each.args[0] == column]
            reads = ranges_read(other)
            is_key = all(key in own for own in keys) and not windows_in(key)
            is_plain = moves_freely(key, facts) and not facts.can_fail(key)
            if is_key and is_plain and reads and reads <= others:
                yield _Link(substituted_outside_blocks(each, {column: key}), key, other)


def _key_tests(link: _Link, select: Select, facts: Facts) -> Iterator[Sublink]:
    """IN over the other side's table, and then over those joined to it, with their filters."""
    if not (joins := join_list(select, facts)) or not moves_freely(link.other, facts):
        return
    scans = {
        e.item.range: e.item for e in joins.entries if e.on is None and isinstance(e.item, Scan)
    }
    usable = [c for c in joins.conditions if ranges_read(c) <= scans.keys() and not blocks_in(c)]
    near = ranges_read(link.other)
    if not near <= scans.keys() or facts.can_fail(link.other):
        return
    far = set(near)
    while more := [r for c in usable if ranges_read(c) & far for r in ranges_read(c) - far]:
        far.update(more)
    for ranges in [near] + [far] * (far != near):
        where = tuple(c for c in usable if ranges_read(c) and ranges_read(c) <= ranges)
        if any(len(ranges_read(each)) == 1 for each in where):
            items = tuple(scan for own, scan in scans.items() if own in ranges)
            keys = Select(from_items=items, where=where, outputs=outputs_for([link.other]))
            yield Sublink("any", copied(keys)[0], link.key, "=")


def _has_test(inner: Select, test: Sublink) -> bool:
    return any(isinstance(each, Sublink) and each.tested == test.tested for each in inner.where)


def _without_cte(select: Select, item: FromItem, facts: Facts) -> Select:
    """The SELECT without the CTE that only `item` read."""
    if isinstance(item, CteRef) and facts.query.references[item.cte] == 1:
        return replace(select, ctes=tuple(e for e in select.ctes if e.range is not item.cte))
    return select
