"""Read and rebuild the query tree, without a case for each kind of node."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from msgspec.structs import astuple

from plancast.sql.tree import (
    Block,
    Call,
    Column,
    Const,
    Expr,
    Form,
    FromItem,
    Join,
    Node,
    Op,
    Opaque,
    Param,
    Range,
    Relation,
    Select,
    SetOp,
    Values,
)

N = TypeVar("N", bound=Node)

_LEAVES = (Column, Const, Param)
_BLOCKS = (Select, SetOp, Values)
_DEFINERS = Relation | SetOp
_ENDS = {*_LEAVES, *_BLOCKS}


def children(node: Node) -> Iterable[Node]:
    kind = type(node)
    if kind is Op or kind is Form:
        return node.args  # type: ignore[attr-defined]
    if kind in _LEAVES:
        return ()
    if isinstance(node, Values):
        return [each for row in node.rows for each in row]
    found: list[Node] = []
    for value in astuple(node):
        if isinstance(value, Node):
            found.append(value)
        elif value and type(value) is tuple and isinstance(value[0], Node):
            found += value
    return found


def walk(node: Node, into_blocks: bool = True) -> Iterator[Node]:
    """The node, then all below it, in the order of their fields.

    Unless `into_blocks`, a block below it is given but not entered.
    """
    yield node
    pending = [*children(node)][::-1]
    while pending:
        yield (each := pending.pop())
        if type(each) not in _LEAVES and (into_blocks or type(each) not in _BLOCKS):
            pending += [*children(each)][::-1]


def mapped(node: N, change: Callable[[Any], Any]) -> N:
    """The node with `change` applied to each of its children. Unchanged, it is the same object."""

    def field(value: Any) -> Any:
        if type(value) is tuple:
            new = tuple([field(each) for each in value])
            return value if all([a is b for a, b in zip(new, value, strict=True)]) else new
        return change(value) if isinstance(value, Node) else value

    if type(node) in _LEAVES:
        return node
    fields = astuple(node)
    return node if (new := field(fields)) is fields else type(node)(*new)


def substituted(node: N, replacements: Mapping[Any, Any]) -> N:
    """The tree with each part that equals a key replaced. What is put in is not searched."""

    def change(each: Any) -> Any:
        return replacements[each] if each in replacements else mapped(each, change)

    return change(node)


def parts_in(kind: type[N], *exprs: Node) -> list[N]:
    """The nodes of one kind in some expressions, outside their subqueries."""
    found: list[Any] = []
    for each in exprs:
        if (own := type(each)) is kind:
            found.append(each)
        if own not in _ENDS:
            found += parts_in(kind, *children(each))
    return found


def columns_of(node: Node, into_blocks: bool = True) -> list[Column]:
    return [each for each in walk(node, into_blocks) if type(each) is Column]


def blocks_in(node: Node) -> list[Block]:
    """The blocks that are directly inside a node: CTEs first, then by clause."""
    below = walk(node, into_blocks=False)
    next(below)
    return list({id(each): each for each in below if isinstance(each, _BLOCKS)}.values())


def outer_columns(node: Node) -> list[Column]:
    """The columns that a part of the tree reads from ranges that it does not define."""
    if type(node) is Column:
        return [node]
    if isinstance(node, Expr):
        return [column for each in children(node) for column in outer_columns(each)]
    parts = list(walk(node))
    own = {each.range for each in parts if isinstance(each, _DEFINERS)}
    return [each for each in parts if type(each) is Column and each.range not in own]


def ranges_read(expr: Expr) -> set[Range]:
    return {each.range for each in outer_columns(expr)}


def relations_of(*items: FromItem) -> list[Relation]:
    found: list[Relation] = []
    for item in items:
        found += relations_of(item.left, item.right) if isinstance(item, Join) else (item,)
    return found


def joins_of(*items: FromItem) -> list[Join]:
    """The JOINs in some FROM entries, lower ones first."""
    joins = (item for item in items if isinstance(item, Join))
    return [each for join in joins for each in (*joins_of(join.left, join.right), join)]


def predicates_of(select: Select) -> list[Expr]:
    """The conjuncts of every ON, and then of WHERE."""
    return [each for join in joins_of(*select.from_items) for each in join.on] + [*select.where]


def terms_of(select: Select) -> list[Expr]:
    """What a SELECT computes after its joins, each once."""
    outputs, order = ([each.expr for each in part] for part in (select.outputs, select.order))
    every = [*outputs, *select.group, *select.having, *(select.distinct or ()), *order]
    return list(dict.fromkeys(every))


def grouping_keys(*group: Expr) -> list[Expr]:
    """The keys of a GROUP BY, with those inside its grouping sets."""
    found: list[Expr] = []
    for each in group:
        is_set = type(each) is Form and each.kind in ("set", "rollup", "cube", "grouping sets")
        found += grouping_keys(*children(each)) if is_set else (each,)  # type: ignore[arg-type]
    return found


def aggregates_in(*terms: Expr) -> list[Call | Opaque]:
    parts = (part for term in terms for part in walk(term, into_blocks=False))
    return [each for each in parts if isinstance(each, Call | Opaque) and each.is_aggregate]


def windows_in(*terms: Expr) -> list[Call]:
    parts = (part for term in terms for part in walk(term, into_blocks=False))
    return [each for each in parts if isinstance(each, Call) and each.over]


def is_aggregated(select: Select) -> bool:
    return bool(select.group or select.having or aggregates_in(*terms_of(select)))


def branches_of(block: Block) -> list[Select | Values]:
    """The block, or the innermost branches of its set operation."""
    return (
        branches_of(block.left) + branches_of(block.right) if isinstance(block, SetOp) else [block]
    )


def operands(kind: str, *exprs: Expr) -> tuple[Expr, ...]:
    """The parts of some expressions that `kind`, "and" or "or", joins."""
    found: list[Expr] = []
    for each in exprs:
        found += each.args if isinstance(each, Form) and each.kind == kind else (each,)
    return tuple(found)


def joined_by(kind: str, *exprs: Expr) -> Expr:
    """AND or OR of one or more expressions, as flat as the binder makes it."""
    parts = operands(kind, *exprs)
    return Form(kind, parts) if len(parts) > 1 else parts[0]


def equality_of(expr: Expr) -> tuple[Column, Column] | None:
    """The two sides, if it is `column = column`."""
    if type(expr) is Op and expr.name == "=" and not (expr.quantifier or expr.schema):
        left, right = expr.args[0], expr.args[-1]
        if type(left) is Column and type(right) is Column:
            return left, right
    return None
