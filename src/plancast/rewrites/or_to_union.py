"""Turn an OR across tables, or with a subquery, into a UNION ALL with a branch for each arm.

A branch leaves out the rows of those before it, so each row comes once and no key is needed.
"""

from collections.abc import Iterator
from functools import reduce

from msgspec.structs import replace

from plancast.rewrites.building import as_subquery, copied, outputs_for, ranges_of
from plancast.rewrites.filters import filters_of, without_filters
from plancast.rewrites.preconditions import is_repeatable, ungrouped_columns
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import can_restructure, may_fail
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    Block,
    Column,
    CteRef,
    Expr,
    Form,
    Range,
    Select,
    SetOp,
    Sublink,
)
from plancast.sql.walk import (
    columns_of,
    joined_by,
    operands,
    parts_in,
    ranges_read,
    substituted,
    terms_of,
    walk,
)

_MOST_BRANCHES = 4


def or_to_union(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or not node.from_items:
        return
    own = ranges_of(*node.from_items)
    for either in filters_of(node):
        arms = _arms(either, own)
        if not 1 < len(arms) <= _MOST_BRANCHES or facts.can_fail(either):
            continue
        copies = (*node.from_items, *node.where)
        if not can_restructure(node, facts) or not all(is_repeatable(e, facts) for e in copies):
            return
        # A subquery has no primary key, so GROUP BY must name all that it shows.
        group = (*node.group, *(more := ungrouped_columns(node)))
        if has_grouping_sets(node) or not all(map(facts.equal_values_are_alike, more)):
            return
        rest = without_filters(node, [either])
        shown = [*dict.fromkeys(c for e in terms_of(node) for c in columns_of(e) if c.range in own)]
        branches: list[Block] = []
        for at, arm in enumerate(arms):
            earlier = (Form("is not true", (each,)) for each in arms[:at])
            where = (*rest.where, *operands("and", arm), *earlier)
            branches.append(copied(Select((), rest.from_items, where, outputs_for(shown)))[0])
        union = reduce(lambda a, b: SetOp((), "union", True, a, b, Range("")), branches)
        rows = as_subquery("matched", union)
        columns = {a: Column(rows.range, b) for a, b in zip(shown, rows.columns, strict=True)}
        above = substituted(replace(node, from_items=(), where=(), group=group), columns)
        # A CTE that comes to be read twice is computed whole, for columns and rows that may fail.
        read = {e.cte for part in copies for e in walk(part) if isinstance(e, CteRef)}
        if not any(may_fail(facts.query.ctes[each].query, facts) for each in read):
            yield Rewrite(replace(above, from_items=(rows,)))


def _arms(either: Expr, own: frozenset[Range]) -> list[Expr]:
    """The arms, with those that one scan can test kept together, and subqueries last."""
    together: dict[object, list[Expr]] = {}
    for arm in sorted(operands("or", either), key=lambda each: bool(parts_in(Sublink, each))):
        if not (read := frozenset(ranges_read(arm) & own)):
            return []  # Its branch would be the whole join.
        is_alone = len(read) > 1 or parts_in(Sublink, arm)
        together.setdefault(arm if is_alone else read, []).append(arm)
    return [joined_by("or", *each) for each in together.values()]
