"""Conditions that keep a subquery's rows to the keys that the query around it may ask for."""

from collections.abc import Iterator

from plancast.rewrites.building import copied, equals, outputs_for
from plancast.rewrites.join_list import Joined, join_list
from plancast.rewrites.subqueries import may_fail, may_vary, moves_freely
from plancast.sql.properties import Facts
from plancast.sql.tree import Column, CteRef, Expr, Range, Scan, Select, Sublink
from plancast.sql.walk import blocks_in, columns_of, ranges_read, substituted


def key_tests(
    key: Expr, other: Expr, select: Select, facts: Facts, itself: Range | None = None
) -> Iterator[tuple[Expr, ...]]:
    """Ways to test that `key` is among the values of `other` that a SELECT's filters let through.

    The first reads only the table of `other`, and the second also those that are joined to it.
    Neither reads `itself`, the relation that is being reduced.
    """
    joins = join_list(select, facts)
    if not joins or not moves_freely(other, facts) or facts.can_fail(other):
        return
    tables = {own: e.item for e in joins.entries if _can_copy(e, facts) for own in e.ranges}
    tables = {own: item for own, item in tables.items() if own is not itself}
    usable = [c for c in joins.conditions if ranges_read(c) <= tables.keys() and not blocks_in(c)]
    near = ranges_read(other)
    if not near <= tables.keys():
        return
    far = set(near)
    while more := [r for c in usable if ranges_read(c) & far for r in ranges_read(c) - far]:
        far.update(more)
    for ranges in [near] + [far] * (far != near):
        where = tuple(c for c in usable if ranges_read(c) and ranges_read(c) <= ranges)
        if not any(len(ranges_read(each)) == 1 for each in where):
            continue
        if all(_carries_over(each, key, other, facts) for each in where):
            yield tuple(substituted(each, {other: key}) for each in where)
        else:
            items = tuple(item for own, item in tables.items() if own in ranges)
            keys = Select(from_items=items, where=where, outputs=outputs_for([other]))
            yield (Sublink("any", copied(keys)[0], key, "="),)


def has_test(select: Select, key: Expr | None) -> bool:
    """Whether WHERE already holds a key to the values of a subquery."""
    return any(isinstance(each, Sublink) and each.tested == key for each in select.where)


def _can_copy(entry: Joined, facts: Facts) -> bool:
    item = entry.item
    if isinstance(item, CteRef):
        return entry.on is None and not (may_vary(item, facts) or may_fail(item, facts))
    return entry.on is None and isinstance(item, Scan)


def _carries_over(condition: Expr, key: Expr, other: Expr, facts: Facts) -> bool:
    """Whether a filter reads only `other`, and says the same of any `key` that equals it."""
    return (
        isinstance(key, Column)
        and {*columns_of(condition)} == {other}
        and facts.type_of(key) == facts.type_of(other)
        and all(map(facts.equal_values_are_identical, (key, other)))
        and facts.is_transitive(equals(key, other))
        and not facts.can_fail(condition)
    )
