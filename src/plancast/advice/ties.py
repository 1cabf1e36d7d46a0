"""The sort keys that would settle a query's ties."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from plancast.advice.safety import Hazard, Risk, risks
from plancast.sql.dependencies import Properties, Ties
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.printer import order_text
from plancast.sql.properties import Facts
from plancast.sql.query import Query
from plancast.sql.tree import Call, Cast, Column, Expr, Scan, Select, SetOp, SortKey
from plancast.sql.walk import is_aggregated, mapped, relations_of, terms_of, windows_in


def ties_of(query: Query) -> list[Risk]:
    return [risk for risk in risks(query) if risk.hazard is Hazard.TIES]


def how_to_settle(query: Query) -> str:
    """Each place where a query leaves ties open, with the ORDER BY that would settle them."""
    facts, parts = Facts(query), []
    for risk in ties_of(query):
        order = risk.block and _total_order(facts, risk.block, risk.call)
        keys = order and order_text(query, order, None if risk.call else risk.block)
        parts.append(f"{risk.reason}; ORDER BY {keys} would settle it" if keys else risk.reason)
    return ", and ".join(dict.fromkeys(parts))


def settled(query: Query) -> Query:
    """The query with those orders, which leave it just one of the answers that it could return."""
    facts = Facts(query)
    orders = {
        (risk.block, risk.call): _total_order(facts, risk.block, risk.call)
        for risk in ties_of(query)
        if risk.block
    }

    def change(node: Any, block: Any) -> Any:
        is_block = isinstance(node, Select | SetOp)
        new = mapped(node, lambda each: change(each, node if is_block else block))
        if not (order := orders.get((node, None) if is_block else (block, node))):
            return new
        old = node.over.order if isinstance(node, Call) and node.over else node.order
        added = tuple(change(key, node if is_block else block) for key in order[len(old) :])
        if isinstance(new, Call) and new.over:
            return replace(new, over=replace(new.over, order=new.over.order + added))
        return replace(new, order=new.order + added)

    return query.with_root(change(query.root, None))


def _total_order(facts: Facts, block: Select | SetOp, call: Call | None) -> tuple[SortKey, ...]:
    """The ORDER BY of a block, an aggregate or a window, with as few more keys as settle it."""
    shown: Sequence[Expr] | None = None  # For a window, each row must have a place of its own.
    given: list[Expr] = []
    if isinstance(block, SetOp):
        rows, order = facts.before(block, "limit"), block.order
        pool = shown = list(rows.columns)
    elif call and call.over:
        rows, order, given = facts.before(block, "window"), call.over.order, [*call.over.partition]
        pool = _identifying(facts, block) or _read(facts, block)
    elif call:
        rows, order, shown = facts.before(block, "group"), call.order, call.args
        given = [] if has_grouping_sets(block) else [*block.group]
        pool = [*([] if call.distinct else _row_keys(facts, block)), *shown]
    else:
        rows, order = facts.before(block, "distinct"), block.order
        missing = [each for each in block.distinct or () if each not in [k.expr for k in order]]
        order, shown = order + tuple(map(SortKey, missing)), rows.columns
        pool = [*([] if block.distinct == () else _identifying(facts, block)), *shown]
    given += [key.expr for key in order if not key.using]
    return order + tuple(SortKey(_sortable(facts, e)) for e in _needed(rows, given, pool, shown))


def _needed(
    rows: Properties, given: list[Expr], pool: list[Expr], shown: Sequence[Expr] | None
) -> list[Expr]:
    """The pool without each value that the others make needless, dropping the last ones first."""

    def settles(keys: list[Expr]) -> bool:
        ties = Ties(rows, [*given, *keys])
        return (
            ties.are_one_row
            if shown is None
            else all(e in keys or ties.are_alike(e) for e in shown)
        )

    known = Ties(rows, given)
    kept = [each for each in dict.fromkeys(pool) if not known.are_alike(each)]
    for each in kept[::-1]:
        if settles(fewer := [other for other in kept if other != each]):
            kept = fewer
    return kept


def _identifying(facts: Facts, select: Select) -> list[Expr]:
    """Values that may tell apart the rows that reach a SELECT's windows."""
    if has_grouping_sets(select):
        return [each.expr for each in select.outputs if not windows_in(each.expr)]
    if is_aggregated(select):
        return list(select.group)
    keys = list(_row_keys(facts, select))
    return (
        keys
        if facts.before(select, "window").is_key(keys) or not windows_in(*terms_of(select))
        else []
    )


def _row_keys(facts: Facts, select: Select) -> Iterator[Expr]:
    """The columns of a key of each relation that has one. A table's come without nulls."""
    for relation in relations_of(*select.from_items):
        rows = facts.of(relation)
        if isinstance(relation, Scan):
            keys = (frozenset(Column(relation.range, n) for n in k) for k in relation.table.keys)
            key = next((each for each in keys if each <= rows.present), frozenset[Expr]())
        else:
            key = min(rows.keys, key=len, default=frozenset())
        yield from (each for each in rows.columns if each in key)


def _read(facts: Facts, select: Select) -> list[Expr]:
    """The columns that the query reads. Rows that are alike in them may swap places unnoticed."""
    used = facts.query.used
    return [
        Column(each.range, name)
        for each in relations_of(*select.from_items)
        for name in each.columns
        if name in used[each.range]
    ]


def _sortable(facts: Facts, value: Expr) -> Expr:
    """Text can be sorted, as json cannot, and tells `1 mon` from `30 days`."""
    return value if facts.equal_values_are_alike(value) else Cast(value, "text", "text")
