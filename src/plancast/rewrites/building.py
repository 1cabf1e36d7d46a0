"""Tree-building helpers that several rules share."""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

from msgspec.structs import astuple, replace

from plancast.sql.names import clipped
from plancast.sql.query import Query
from plancast.sql.syntax import UNNAMED
from plancast.sql.tree import (
    STAR,
    WHOLE_ROW,
    Block,
    Call,
    Cast,
    Column,
    Const,
    Cte,
    Expr,
    Form,
    FromItem,
    Join,
    Node,
    Op,
    Output,
    Param,
    Range,
    Relation,
    Select,
    SetOp,
    Sublink,
    Subquery,
    column_keys,
    visible,
)
from plancast.sql.walk import N, columns_of, mapped, relations_of, walk

ZERO, ONE = Const("integer", "0"), Const("integer", "1")
COUNT_ROWS = Call("count", is_aggregate=True, star=True)


def copied(node: N) -> tuple[N, dict[Range, Range]]:
    """A copy with a fresh range for each that it defines, and the new range for each old one."""
    defined = (each.range for each in walk(node) if isinstance(each, Relation | SetOp | Cte))
    fresh = {each: Range(each.name, each.table) for each in defined}
    return with_ranges(node, fresh), fresh


def with_ranges(node: N, ranges: Mapping[Range, Range]) -> N:
    """The tree with some ranges replaced, where they are defined and where they are read."""

    def change(value: Any) -> Any:
        if isinstance(value, Node):
            return type(value)(*map(change, astuple(value)))
        if type(value) is tuple:
            return tuple(map(change, value))
        return ranges.get(value, value) if isinstance(value, Range) else value

    return change(node)


def as_subquery(name: str, block: Block, lateral: bool = False) -> Subquery:
    return Subquery(Range(name), block, column_keys(block.names), lateral)


def wrapped(
    name: str, select: Select, values: Iterable[Expr], lateral: bool = False
) -> tuple[Subquery, dict[Expr, Column]]:
    """A subquery that shows `values` and not its own outputs, and its column for each value."""
    shown = list(dict.fromkeys(values))
    subquery = as_subquery(name, replace(select, outputs=outputs_for(shown)), lateral)
    columns = (Column(subquery.range, each) for each in subquery.columns)
    return subquery, dict(zip(shown, columns, strict=True))


def outputs_for(values: Iterable[Expr]) -> tuple[Output, ...]:
    """An output for each value, with a name that no other has."""
    outputs, used = [], set[str]()
    for value in values:
        stem = visible(value.name) if isinstance(value, Column | Call) else "value"
        names = (stem if n == 1 else f"{clipped(stem, 50)}_{n}" for n in count(1))
        used.add(name := next(each for each in names if each not in used))
        outputs.append(Output(value, name))
    return tuple(outputs)


def free_name(stem: str, query: Query) -> str:
    """A name for a new CTE, which hides no table and no other CTE."""
    taken = {e.table.name if e.table else e.name for e in (*query.ctes, *query.relations)}
    return next(name for n in count(1) if (name := f"{stem}_{n}" if n > 1 else stem) not in taken)


def substituted_outside_blocks(node: N, replacements: Mapping[Any, Any]) -> N:
    """As `substituted`, but not in a block below the node, whose `count(*)` is its own."""

    def change(each: Any) -> Any:
        if isinstance(each, Block):
            return each
        return replacements[each] if each in replacements else mapped(each, change)

    return mapped(node, change) if isinstance(node, Block) else change(node)


def ranges_of(*items: FromItem) -> frozenset[Range]:
    return frozenset(each.range for each in relations_of(*items))


def flattened(select: Select) -> tuple[list[FromItem], list[Expr]]:
    """The FROM entries with inner JOINs taken apart, and the conjuncts of those and of WHERE."""
    items, conditions = list[FromItem](), list[Expr]()

    def add(item: FromItem) -> None:
        if isinstance(item, Join) and item.kind == "inner":
            add(item.left)
            add(item.right)
            conditions.extend(item.on)
        else:
            items.append(item)

    for each in select.from_items:
        add(each)
    return items, [*conditions, *select.where]


def names_every_column(node: Node) -> bool:
    """Whether each column that is read is known: no whole row, open `*` or guessed name."""
    return not any(each.is_guess or each.name in (STAR, WHOLE_ROW) for each in columns_of(node))


def rows_needed(block: Select | SetOp) -> Expr | None:
    """How many of its first rows a LIMIT and an OFFSET take together, if that can be written."""
    limit, offset = block.limit, block.offset or ZERO
    if not limit or block.with_ties or not (_is_count(limit) and _is_count(offset)):
        return None
    if offset == ZERO:
        return limit
    if isinstance(limit, Const) and isinstance(offset, Const):
        total = int(limit.value) + int(offset.value)
        return Const("integer", str(total)) if total < 2**31 else None
    # A null LIMIT takes all rows and a null OFFSET skips none. The sum must not overflow.
    skipped = Form("coalesce", (cast(offset, "int8"), ZERO))
    return Op("+", (cast(limit, "int8"), Form("least", (skipped, _room(limit)))))


def _room(limit: Expr) -> Expr:
    return Op("-", (cast(Const("string", str(2**63 - 1)), "int8"), cast(limit, "int8")))


def _is_count(value: Expr) -> bool:
    if isinstance(value, Cast) and value.type in ("int2", "int4", "int8"):
        return isinstance(value.arg, Param)
    return isinstance(value, Param) or (isinstance(value, Const) and value.kind == "integer")


def exists(select: Select, *conditions: Expr) -> Sublink:
    """EXISTS over a SELECT's FROM and WHERE, with more conditions."""
    where = (*select.where, *conditions)
    return Sublink("exists", Select(select.ctes, select.from_items, where, (Output(ONE, UNNAMED),)))


def equals(left: Expr, right: Expr) -> Op:
    return Op("=", (left, right))


def negated(condition: Expr) -> Form:
    return Form("not", (condition,))


def aggregate(name: str, value: Expr) -> Call:
    return Call(name, (value,), is_aggregate=True)


def cast(value: Expr, kind: str) -> Cast:
    """A cast to a built-in type, given by its name in pg_type."""
    return Cast(value, kind, {"int8": "bigint"}.get(kind, kind))
