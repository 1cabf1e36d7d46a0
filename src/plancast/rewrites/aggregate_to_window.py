"""Compute an aggregate over the rows that share the outer row's key as a window, in one scan.

With an inequality as well, it is a running total or a rank.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import (
    ONE,
    ZERO,
    ranges_of,
    substituted_outside_blocks,
    wrapped,
)
from plancast.rewrites.filters import comparisons, preserved
from plancast.rewrites.grouped_join import is_null_or_zero_if_empty
from plancast.rewrites.per_key import key_of
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    ORDERED,
    can_rearrange,
    may_fail,
    one_row_aggregate,
    per_row,
    source_of,
    value_subqueries,
    with_conditions,
)
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    Block,
    Call,
    Column,
    Expr,
    Form,
    Op,
    Range,
    Select,
    SortKey,
    Sublink,
    Window,
)
from plancast.sql.walk import (
    blocks_in,
    columns_of,
    joined_by,
    outer_columns,
    ranges_read,
    relations_of,
    substituted,
)

_BEFORE_PEERS = "GROUPS BETWEEN UNBOUNDED PRECEDING AND {} PRECEDING"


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
    if may_fail(replace(rows, outputs=()), facts) or any(may_fail(each, facts) for each in calls):
        return None
    if not (source := source_of(rows.from_items[0])) or not all(
        map(is_null_or_zero_if_empty, calls)
    ):
        return None
    (own,), outer = ranges_of(*rows.from_items), ranges_of(*select.from_items)
    links = [each for each in rows.where if ranges_read(each) & outer]
    for table in relations_of(*select.from_items):
        if source_of(table) == source and (window := _window(links, own, table.range, facts)):
            break
    else:
        return None
    # A null compares with nothing, though it has a partition and a place in the order.
    known, keys = facts.of(rows.from_items[0]), [*window.partition, *(k.expr for k in window.order)]
    tests: list[Expr] = [Form("is not null", (key,)) for key in keys if not known.is_not_null(key)]
    tests += [each for each in rows.where if each not in links]
    windows = {call: _over(call, window, tests) for call in calls}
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


def _window(links: list[Expr], own: Range, outer: Range, facts: Facts) -> Window | None:
    """The window for some equalities and at most one inequality, each of a column with itself."""
    window = Window()
    for link in links:
        found = (e for e in comparisons(link, facts) if isinstance(link, Op))
        match next((each for each in found if ranges_read(each[0]) == {own}), None):
            case Column() as key, operator, value if value == Column(outer, key.name):
                pass
            case _:
                return None
        if operator == "=" and key_of(link, {own}, facts):
            window = replace(window, partition=(*window.partition, key))
        elif operator == "=" or window.order or facts.type_of(key) not in ORDERED:
            return None
        else:
            window = replace(window, order=(SortKey(key, operator[0] == ">", nulls_first=True),))
            if "=" not in operator:
                window = replace(window, frame=_BEFORE_PEERS, offsets=(ONE,))
    return window if links else None


def _over(call: Call, window: Window, tests: list[Expr]) -> Call:
    every = [*tests, *filter(None, [call.filter])]
    kept = joined_by("and", *every) if every else None
    return replace(call, is_aggregate=False, filter=kept, over=window)
