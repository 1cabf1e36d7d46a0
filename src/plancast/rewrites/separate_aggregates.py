"""Aggregate each side of a fan-out alone, so that the sides are never multiplied.

Each group must be one row of the tables that GROUP BY reads. Every other side then becomes a
subquery for each row, which suits a few groups, or a grouped join, which suits many.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from plancast.rewrites.building import copied, exists, substituted_outside_blocks
from plancast.rewrites.grouped_join import grouped
from plancast.rewrites.join_list import Joined, JoinList, join_list
from plancast.rewrites.per_key import left_joined
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.semi_join import ignores_repeats
from plancast.rewrites.subqueries import (
    IDEMPOTENT,
    can_rearrange,
    may_fail,
    may_vary,
    moves_freely,
    returns_sets,
)
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.nulls import is_null
from plancast.sql.properties import Facts
from plancast.sql.tree import NULL, Block, Call, Expr, Form, Output, Select, Sublink
from plancast.sql.walk import (
    aggregates_in,
    mapped,
    parts_in,
    ranges_read,
    relations_of,
    terms_of,
)

_SKIP_NULLS = ("count", "sum", "avg", *IDEMPOTENT)


class _AggregatedSide(NamedTuple):
    rows: Select  # for one row of the core
    is_required: bool  # whether a row of the core is dropped if there are none
    calls: dict[Call, Call]  # as written, and over `rows`


def separate_aggregates(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or not node.group or has_grouping_sets(node):
        return
    terms = terms_of(node)
    calls = list(dict.fromkeys(aggregates_in(*terms)))
    if (
        not calls
        or len(relations_of(*node.from_items)) < 2
        or not (joins := join_list(node, facts))
    ):
        return
    outside = (substituted_outside_blocks(each, dict.fromkeys(calls, NULL)) for each in terms)
    core, branches = joins.split(set().union(*map(ranges_read, outside)))
    if not branches or not any(each.on is None for each in core.entries):
        return
    if not all(isinstance(each, Call) and _can_move(each, facts) for each in calls):
        return
    if len(branches) > 1 and not all(ignores_repeats(each, facts) for each in calls):
        return
    found = [_side(each, calls, facts) for each in branches]  # type: ignore[arg-type]
    sides = [each for each in found if each]
    moved = [call for side in sides for call in side.calls]
    if len(sides) < len(found) or len(moved) != len(calls) or {*moved} != {*calls}:
        return
    if any(facts.can_fail(each) for each in (*node.having, *node.group)):
        return  # Those would be run before the joins drop any row.
    if returns_sets(node, facts) or any(f.kind == "grouping" for f in parts_in(Form, *terms)):
        return
    select = core.into(replace(node, group=(), group_distinct=False))
    if facts.before(select, "group").is_key(node.group) and can_rearrange(node, facts):
        are_few = node.limit or any(len(ranges_read(each)) == 1 for each in core.conditions)
        fans_out = len(sides) > 1
        forms = [_with_subqueries(select, sides) if are_few or fans_out else None]
        if fans_out or not sides[0].is_required:  # The rest is group_before_join's.
            forms.append(_with_joins(select, sides, core, facts))
        yield from map(Rewrite, filter(None, forms if are_few else forms[::-1]))


def _can_move(call: Call, facts: Facts) -> bool:
    is_sure = not (may_fail(call, facts) or may_vary(call, facts))
    return is_sure and facts.is_built_in(call) and moves_freely(call, facts)


def _side(branch: JoinList, calls: list[Call], facts: Facts) -> _AggregatedSide | None:
    own, (first, *others) = branch.ranges, branch.entries
    ours = [c for c in calls if ranges_read(c) & own or not ranges_read(c)]
    is_required = any(each.on is None for each in branch.entries)
    if not is_required:
        # With no match there is one row of nulls, which must count for nothing.
        stay_null = all(
            any(facts.rejects_nulls(c, own - e.ranges) for c in e.on or ()) for e in others
        )
        skip = all(
            c.name in _SKIP_NULLS and c.args and is_null(facts, c.args[0], own) for c in ours
        )
        if branch.conditions or not (stay_null and skip):
            return None
        branch = JoinList([Joined(first.item), *others], list(first.on or ()))
    rows = branch.into(Select())
    if may_vary(rows, facts):  # Each aggregate gets a copy.
        return None
    known = facts.before(rows, "group")
    plain = (c for c in ours if c.distinct and c.name == "count" and known.is_key(c.args))
    return _AggregatedSide(
        rows, is_required, {c: c for c in ours} | {c: replace(c, distinct=False) for c in plain}
    )


def _with_subqueries(select: Select, sides: list[_AggregatedSide]) -> Select:
    values = {
        old: Sublink("scalar", replace(side.rows, outputs=(Output(new, new.name),)))
        for side in sides
        for old, new in side.calls.items()
    }

    def fresh(node: Any) -> Any:
        if node in values:
            return copied(values[node])[0]
        return node if isinstance(node, Block) else mapped(node, fresh)

    # A sort key that names an output must stay that very expression.
    outputs, shown = tuple(map(fresh, select.outputs)), replace(select, having=())
    named = {
        old.expr: new.expr for old, new in zip(select.outputs[::-1], outputs[::-1], strict=True)
    }
    shown = substituted_outside_blocks(shown, {e: fresh(e) for e in terms_of(shown)} | named)
    shown = replace(shown, outputs=outputs)
    tests = [exists(side.rows) for side in sides if side.is_required]
    return replace(shown, where=(*select.where, *tests, *map(fresh, select.having)))


def _with_joins(
    select: Select, sides: list[_AggregatedSide], core: JoinList, facts: Facts
) -> Select | None:
    values, tests = dict[Expr, Expr](), list[Expr]()
    for side in sides:
        if not (group := grouped(side.rows, list(side.calls.values()), core.ranges, facts)):
            return None
        values |= {old: group.values[new] for old, new in side.calls.items()}
        if side.is_required:
            select = replace(select, from_items=(*select.from_items, group.subquery))
            tests += group.on
        else:
            select = left_joined(select, group)
    select = substituted_outside_blocks(select, values)
    return replace(select, where=(*select.where, *tests, *select.having), having=())
