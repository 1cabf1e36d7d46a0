"""Compute a joined subquery's groups or window partitions only for the keys that are needed.

The subquery is made LATERAL, which suits a few keys and an index, or its rows are first reduced to
the keys that the other side of the join has.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from plancast.rewrites.building import (
    copied,
    equals,
    flattened,
    ranges_of,
    substituted_outside_blocks,
)
from plancast.rewrites.filters import filters_of
from plancast.rewrites.needed_keys import has_test, key_tests
from plancast.rewrites.per_key import key_of
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    can_rearrange,
    compared_by,
    may_vary,
    moves_freely,
    returns_sets,
)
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
    Select,
    Sublink,
    Subquery,
)
from plancast.sql.walk import (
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
    for each in filters_of(node):
        if isinstance(each, Sublink) and each.kind == "any" and each.operator == "=":
            reduced = (replace(each, query=new) for new in _listed(each, node, facts))
            yield from (Rewrite(substituted_outside_blocks(node, {each: new})) for new in reduced)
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
        offers = [with_last(lateral)] if _can_probe(inner, links, others, node, facts) else []
        tests = (
            test
            for link in links
            for test in key_tests(link.key, link.other, node, facts, subquery.range)
        )
        new = (e for e in tests if e[0] not in inner.where)
        new = (e for e in new if not (isinstance(e[0], Sublink) and has_test(inner, e[0].tested)))
        offers += [substituted(node, {item: filtered(*each)}) for each in new]
        yield from (Rewrite(_without_cte(each, item, facts)) for each in offers)


def _listed(test: Sublink, select: Select, facts: Facts) -> Iterator[Select]:
    """An IN's grouped subquery, for only the key that is tested or the keys that may be."""
    inner, tested = test.query, compared_by(test)
    if not isinstance(inner, Select) or not _is_whole(inner, facts) or outer_columns(inner):
        return
    for key, other in zip(facts.columns(inner), tested, strict=False):
        condition = equals(key, other)
        if not _is_key(key, inner, facts) or not ranges_read(other) or facts.can_fail(other):
            continue
        if key_of(condition, ranges_of(*inner.from_items), facts) != key or has_test(inner, key):
            continue
        if can_rearrange(select, facts) and not may_vary(inner, facts):
            tests = [(condition,)] * _leads_index(key, facts), key_tests(key, other, select, facts)
            new = (each for each in chain(*tests) if each[0] not in inner.where)
            yield from (replace(inner, where=(*inner.where, *each)) for each in new)


def _is_whole(inner: Select, facts: Facts) -> bool:
    is_cut = inner.limit or inner.offset
    return not (is_cut or has_grouping_sets(inner) or returns_sets(inner, facts))


def _is_key(key: Expr, inner: Select, facts: Facts) -> bool:
    """Whether every grouping and partition of a SELECT is by this, and it has at least one."""
    keys = [call.over.partition for call in windows_in(*terms_of(inner)) if call.over]
    keys += [inner.group] if is_aggregated(inner) else []
    keys += [] if inner.distinct is None else [inner.distinct or facts.columns(inner)]
    is_shared = bool(keys) and all(key in own for own in keys) and not windows_in(key)
    return is_shared and moves_freely(key, facts) and not facts.can_fail(key)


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
        is_shared = facts.query.references[item.cte] > 1 and may_vary(cte.query, facts)
        item = item if cte.recursive or is_shared else Subquery(item.range, cte.query, item.columns)
    if not isinstance(item, Subquery) or item.lateral or item.range.table:
        return None
    return item if isinstance(item.query, Select) and _is_whole(item.query, facts) else None


def _links(
    subquery: Subquery,
    inner: Select,
    conditions: Sequence[Expr],
    others: frozenset[Range],
    facts: Facts,
) -> Iterator[_Link]:
    for each in conditions:
        column = key_of(each, {subquery.range}, facts)
        if isinstance(each, Op) and isinstance(column, Column) and column.name in subquery.columns:
            key = inner.outputs[subquery.columns.index(column.name)].expr
            other = each.args[each.args[0] == column]
            reads = ranges_read(other)
            if _is_key(key, inner, facts) and reads and reads <= others:
                yield _Link(substituted_outside_blocks(each, {column: key}), key, other)


def _can_probe(
    inner: Select, links: list[_Link], others: list[FromItem], select: Select, facts: Facts
) -> bool:
    """Whether an index finds a key's rows, and no two runs can settle the same tie differently."""
    keys = {each.key for each in links}
    equal = [each for each in facts.before(inner, "group").equal_columns if each & keys]
    if not any(_leads_index(each, facts) for each in keys.union(*equal)):
        return False
    if not may_vary(inner, facts):
        return True
    own = ranges_of(*others)
    is_last = len(own) + 1 == len(ranges_of(*select.from_items))
    where = tuple(each for each in flattened(select)[1] if ranges_read(each) <= own)
    outside = facts.before(Select(from_items=tuple(others), where=where), "group")
    is_once = is_last and outside.is_key(each.other for each in links)
    return is_once and not any(may_vary(each, facts) for each in (*inner.from_items, *inner.where))


def _leads_index(key: Expr, facts: Facts) -> bool:
    column = facts.query.origin(key) if isinstance(key, Column) else None
    table = column.range.table if column else None
    return bool(column and table and any(e.columns[0] == column.name for e in table.indexes))


def _without_cte(select: Select, item: FromItem, facts: Facts) -> Select:
    """The SELECT without the CTE that only `item` read."""
    if isinstance(item, CteRef) and facts.query.references[item.cte] == 1:
        return replace(select, ctes=tuple(e for e in select.ctes if e.range is not item.cte))
    return select
