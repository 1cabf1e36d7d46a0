"""Compute an aggregate over the rows that share the outer row's key as a window, in one scan."""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import (
    ZERO,
    ranges_of,
    substituted_outside_blocks,
    with_ranges,
    wrapped,
)
from plancast.rewrites.filters import preserved
from plancast.rewrites.grouped_join import grouped
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    can_rearrange,
    may_fail,
    one_row_aggregate,
    per_row,
    source_of,
    value_subqueries,
    with_conditions,
)
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Call, Column, Expr, Form, Select, Sublink, Window
from plancast.sql.walk import (
    blocks_in,
    columns_of,
    joined_by,
    outer_columns,
    relations_of,
    substituted,
)


def aggregate_to_window(node: Block, facts: Facts) -> Iterator[Rewrite]:
    # GROUP BY may rest on the table's primary key, which a subquery would not pass on.
    if not isinstance(node, Select) or node.group:
        return
    for sublink in value_subqueries(per_row(node), facts):
        inner = one_row_aggregate(sublink.query, facts)
        new = inner and _windowed(node, sublink, *inner, facts)
        if new and can_rearrange(node, facts):
            yield Rewrite(new)


def _windowed(
    select: Select, sublink: Sublink, rows: Select, calls: list[Call], facts: Facts
) -> Select | None:
    if len(rows.from_items) != 1 or len(rows.outputs) != 1 or rows.ctes:
        return None
    if any(each.distinct or each.order for each in calls) or any(map(blocks_in, rows.where)):
        return None
    if may_fail(replace(rows, outputs=()), facts) or not (source := source_of(rows.from_items[0])):
        return None
    group = grouped(rows, calls, ranges_of(*select.from_items), facts)
    if not group or len(group.keys) < len(group.on):
        return None
    (own,), keys = ranges_of(*rows.from_items), [key for key, _ in group.keys]
    for table in relations_of(*select.from_items):
        moved = [with_ranges(key, {own: table.range}) for key in keys]
        is_plain = all(isinstance(each, Column) for each in keys)
        if is_plain and source_of(table) == source and moved == [o for _, o in group.keys]:
            break
    else:
        return None
    # A null key equals nothing, though it has a partition.
    known = facts.of(rows.from_items[0])
    tests: list[Expr] = [Form("is not null", (key,)) for key in keys if not known.is_not_null(key)]
    tests += group.subquery.query.where  # type: ignore[union-attr]
    windows = {call: _over(call, keys, tests) for call in calls}
    read = [c for c in columns_of(select) if c.range is table.range]
    inside = {c: Column(own, c.name) for c in read}
    scan = Select(from_items=rows.from_items)
    subquery, columns = wrapped(table.range.name, scan, [*inside.values(), *windows.values()])
    if outer_columns(subquery) or any(map(facts.can_fail, read)):
        return None
    results: dict[Expr, Expr] = {call: columns[window] for call, window in windows.items()}
    if table not in preserved(*select.from_items):
        results |= {c: Form("coalesce", (results[c], ZERO)) for c in calls if c.name == "count"}
    value = substituted_outside_blocks(rows.outputs[0].expr, results)
    shown = {old: columns[new] for old, new in inside.items()}
    return substituted(with_conditions(select, {sublink: value}), {table: subquery, **shown})


def _over(call: Call, keys: list[Expr], tests: list[Expr]) -> Call:
    every = [*tests, *filter(None, [call.filter])]
    kept = joined_by("and", *every) if every else None
    return replace(call, is_aggregate=False, filter=kept, over=Window(tuple(keys)))
