"""Compute a correlated aggregate once for all keys, and LEFT JOIN the result.

A key with no rows has no group. Its aggregates are then null, as they were, and a count is made 0.
Where the outer query has filters, it is first offered for just the keys that pass those.
A subquery that reads more of an outer table than keys is joined to it, and grouped by its rows.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from plancast.rewrites.building import (
    ONE,
    ZERO,
    equals,
    ranges_of,
    substituted_outside_blocks,
    with_ranges,
    wrapped,
)
from plancast.rewrites.filters import detached, outer_join_of, preserved
from plancast.rewrites.per_key import Grouped, correlation, is_apart, key_of, left_joined, offers
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    can_rearrange,
    is_guarded,
    may_fail,
    one_row_aggregate,
    per_row,
    value_subqueries,
    with_conditions,
)
from plancast.sql.failures import ARITHMETIC, SPREADS
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    NULL,
    TRUE,
    Block,
    Call,
    Column,
    Expr,
    Form,
    Range,
    Relation,
    Scan,
    Select,
    Sublink,
    Subquery,
)
from plancast.sql.walk import (
    columns_of,
    outer_columns,
    ranges_read,
    relations_of,
    substituted,
)

_NULL_IF_EMPTY = {"sum", "avg", "min", "max", "bool_and", "bool_or", "every", *SPREADS}
_NULL_IF_EMPTY |= {"string_agg", "array_agg", "json_agg", "jsonb_agg"}
_NULL_IF_EMPTY |= {"percentile_cont", "percentile_disc"}


def grouped_join(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select):
        return
    places = per_row(node)
    found = [
        (sublink, *new)
        for sublink in value_subqueries(places, facts)
        if (new := _scalar(sublink, node, places, facts))
    ]
    laterals = [*filter(None, (_lateral(e, node, facts) for e in relations_of(*node.from_items)))]
    if (found or laterals) and can_rearrange(node, facts):
        yield from offers(node, found, facts)
        yield from map(Rewrite, laterals)


def _scalar(
    sublink: Sublink, select: Select, places: list[Expr], facts: Facts
) -> tuple[Expr, Grouped] | None:
    """A scalar subquery's value. Grouped by its keys, as ORMs write it, it is null and never 0."""
    block = sublink.query
    if not isinstance(block, Select) or len(block.outputs) != 1 or block.with_ties:
        return None
    uncut = replace(block, group=(), limit=None if block.limit == ONE else block.limit)
    if not (inner := one_row_aggregate(uncut, facts)):
        return None
    (rows, calls), value = inner, inner[0].outputs[0].expr
    parts = (replace(rows, outputs=()), *calls)
    if is_guarded(sublink, places) and any(may_fail(each, facts) for each in parts):
        return None
    group = grouped(rows, calls, ranges_of(*select.from_items), facts)
    if not (group := group or (None if block.group else _by_outer_row(*inner, select, facts))):
        return None
    if not block.group:
        return substituted_outside_blocks(value, group.values), group
    if value not in calls or not {*block.group} <= {key for key, _ in group.keys}:
        return None
    (column,) = columns_of(group.values[value])
    return column, group


def _lateral(relation: Relation, select: Select, facts: Facts) -> Select | None:
    """The SELECT with a grouped join for a LATERAL aggregate, of which each row gets one row."""
    if not isinstance(relation, Subquery) or not relation.lateral or select.group:
        return None
    join = outer_join_of(select, relation)
    if join and (set(join.on) - {TRUE} or join not in preserved(*select.from_items)):
        return None
    inner, parts = one_row_aggregate(relation.query, facts), detached(select, relation)
    if not inner or not parts:
        return None
    around = (substituted(each, dict.fromkeys(inner[1], NULL)) for each in inner[0].outputs)
    if any(may_fail(each, facts) for each in around):
        return None
    rest, conditions = parts
    group = grouped(*inner, ranges_of(*rest.from_items), facts)
    if not (group := group or _by_outer_row(*inner, rest, facts)):
        return None
    values = {
        Column(relation.range, name): substituted_outside_blocks(output.expr, group.values)
        for name, output in zip(relation.columns, inner[0].outputs, strict=True)
    }
    # ORDER BY would take a constant for a position, and an aggregate of outer columns is theirs.
    own = ranges_of(group.subquery, *rest.from_items)
    if not all(ranges_read(each) & own for each in values.values()):
        return None
    rest = replace(rest, where=(*rest.where, *(each for each in conditions if each != TRUE)))
    return left_joined(with_conditions(substituted(rest, values), {}), group)


def _by_outer_row(
    rows: Select, calls: Sequence[Call], select: Select, facts: Facts
) -> Grouped | None:
    """Aggregates for each row of the one table of `select` that they read, by that table's key."""
    own, outer = ranges_of(*rows.from_items), ranges_of(*select.from_items)
    read = set().union(*map(ranges_read, (*rows.where, *calls))) & outer
    kept = (each for each in preserved(*select.from_items) if isinstance(each, Scan))
    table = next((each for each in kept if {each.range} == read), None)
    if not table or any(c.range in outer for e in rows.from_items for c in outer_columns(e)):
        return None
    known = facts.of(table)
    key = next((each for each in known.keys if each and each <= known.present), None)
    # Without an equality it would be the same loop. An aggregate of outer columns is theirs.
    is_joined = any(key_of(e, own, facts) and ranges_read(e) & read for e in rows.where)
    is_theirs = any(ranges_read(each) and ranges_read(each).isdisjoint(own) for each in calls)
    if not key or not is_joined or is_theirs:
        return None
    twin = {table.range: Range(table.range.name, table.range.table)}
    moved = {call: with_ranges(call, twin) for call in calls}
    keys = tuple(each for each in known.columns if each in key)
    joined = with_ranges(Select(rows.ctes, (*rows.from_items, table), rows.where, group=keys), twin)
    subquery, columns = wrapped("per_row", joined, [*joined.group, *moved.values()])
    if not (is_apart(subquery, outer, facts) and _can_join(calls, facts)):
        return None
    pairs = [*zip(joined.group, keys, strict=True)]
    on = tuple(equals(columns[ours], theirs) for ours, theirs in pairs)
    values: dict[Expr, Expr] = {call: _after_join(call, columns[moved[call]]) for call in calls}
    return Grouped(subquery, on, values, pairs)


def grouped(
    rows: Select, calls: Sequence[Call], outer: Collection[Range], facts: Facts
) -> Grouped | None:
    """Aggregates over some rows for every key, if only equalities tie those to `outer`.

    Conditions and arguments meet other rows now. One that can fail was a hazard already.
    """
    if not (parts := correlation(rows, outer, facts)):
        return None
    select = Select(rows.ctes, rows.from_items, parts.local, group=parts.keys)
    subquery, columns = wrapped("per_key", select, [*parts.keys, *calls])
    if not (is_apart(subquery, outer, facts) and _can_join(calls, facts)):
        return None
    return parts.joining(subquery, columns, {e: _after_join(e, columns[e]) for e in calls})


def _can_join(calls: Iterable[Call], facts: Facts) -> bool:
    return all(is_null_or_zero_if_empty(e) and _only_overflows(e, facts) for e in calls)


def _only_overflows(call: Call, facts: Facts) -> bool:
    """A zero or a bad cast is likely among the keys that nobody asks for, and an overflow not."""
    return {*facts.failures(call)} <= {ARITHMETIC, f"{call.name}()"}


def _after_join(call: Call, column: Column) -> Expr:
    return Form("coalesce", (column, ZERO)) if call.name == "count" else column


def is_null_or_zero_if_empty(call: Call) -> bool:
    return call.name == "count" or call.name in _NULL_IF_EMPTY
