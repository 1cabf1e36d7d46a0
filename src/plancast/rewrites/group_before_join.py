"""Group first, and then join the tables of which each group has just one row.

Unlike early aggregation it needs no second GROUP BY, so any aggregate will do, and HAVING comes
before the joins.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import substituted_outside_blocks, wrapped
from plancast.rewrites.join_list import Joined, JoinList, join_list
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import can_rearrange, may_fail, moves_freely, returns_sets
from plancast.sql.dependencies import Ties
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.properties import Facts
from plancast.sql.tree import NULL, Block, Column, Expr, Form, Select
from plancast.sql.walk import (
    aggregates_in,
    blocks_in,
    outer_columns,
    parts_in,
    ranges_read,
    relations_of,
    substituted,
    terms_of,
)


def group_before_join(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or not node.group or has_grouping_sets(node):
        return
    if len(relations_of(*node.from_items)) < 2 or not (joins := join_list(node, facts)):
        return
    terms, ties = terms_of(node), Ties(facts.before(node, "group"), node.group)
    calls: list[Expr] = list(dict.fromkeys(aggregates_in(*terms)))
    if not all(moves_freely(each, facts) and not may_fail(each, facts) for each in calls):
        return
    if returns_sets(node, facts) or any(f.kind == "grouping" for f in parts_in(Form, *terms)):
        return
    varying = {each for each in joins.ranges if not ties.agree(each)}
    first, later = joins.split(varying.union(*map(ranges_read, calls)))
    if not later or not _is_connected(first) or not can_rearrange(node, facts):
        return
    if joined := _regrouped(node, joins, first, calls, ties, facts):
        yield Rewrite(joined)


def _is_connected(joins: JoinList) -> bool:
    return any(each.on is None for each in joins.entries) and len(joins.split(())[1]) == 1


def _regrouped(
    select: Select, joins: JoinList, first: JoinList, calls: list[Expr], ties: Ties, facts: Facts
) -> Select | None:
    own = first.ranges
    entries = [each for each in joins.entries if each not in first.entries]
    links = [each for each in joins.conditions if each not in first.conditions]
    whole = [
        key
        for key in select.group
        if ranges_read(key) and ranges_read(key) <= own
        if moves_freely(key, facts) and not facts.can_fail(key)
    ]
    hidden = dict.fromkeys([*calls, *whole], NULL)
    above = [substituted_outside_blocks(each, hidden) for each in terms_of(select)]
    above += [*links, *(condition for each in entries for condition in each.on or ())]
    read = [column for each in above for column in outer_columns(each) if column.range in own]
    # Those are new keys, which must neither split a group nor merge values that differ.
    if not all(ties.are_alike(c) and facts.equal_values_are_alike(c) for c in read):
        return None
    keys = tuple(dict.fromkeys([*whole, *read]))
    if not keys or any(map(facts.can_fail, [*select.having, *read])):
        return None
    early = [
        each
        for each in select.having
        if not blocks_in(each) and not ranges_read(substituted_outside_blocks(each, hidden))
    ]
    rows = first.into(Select(group=keys, having=tuple(early)))
    subquery, columns = wrapped("grouped", rows, [*keys, *calls])
    plain = {key: new for key, new in columns.items() if isinstance(key, Column)}
    shown = replace(select, from_items=(), where=(), group=(), group_distinct=False)
    shown = replace(shown, having=tuple(each for each in select.having if each not in early))
    shown = substituted(substituted_outside_blocks(shown, columns), plain)
    entries = [
        each._replace(on=each.on and tuple(substituted(c, plain) for c in each.on))
        for each in entries
    ]
    conditions = [*(substituted(each, plain) for each in links), *shown.having]
    return JoinList([Joined(subquery), *entries], conditions).into(replace(shown, having=()))
