"""The aggregate calls that can be computed in steps."""

from typing import NamedTuple

from sqlglot import exp
from sqlglot.tokens import TokenType as T

from plancast.advice.expressions import failing_part, is_narrow_integer
from plancast.advice.from_clause import CannotPin, Layout, Span
from plancast.advice.kinds import chosen_overloads, kind_of
from plancast.advice.lookalikes import has_lookalikes
from plancast.queries.graph import Block, QueryGraph, Term
from plancast.queries.syntax import window_function

# The others give the same however often a row is repeated.
COUNTING = ("count", "sum", "avg")
_FUNCTIONS: dict[type, str] = {
    **{exp.Count: "count", exp.Sum: "sum", exp.Avg: "avg", exp.Min: "min", exp.Max: "max"},
    **{exp.LogicalAnd: "bool_and", exp.LogicalOr: "bool_or"},
}


class Call(NamedTuple):
    node: exp.Expr  # with its FILTER, as is the span
    span: Span
    function: str
    argument: Span | None  # None in count(*)
    condition: Span | None
    gives_bigint: bool
    can_fail: bool  # Then it must not meet a row that a later join would drop.


def calls_of(graph: QueryGraph, layout: Layout, block: Block) -> list[Call]:
    """Those that need rewriting. Raises CannotPin for one that takes every row as it comes."""
    _check_all_are_known(graph, layout)
    if any(term.aggregates for term in _compared(block)):
        raise CannotPin("two spellings of one aggregate would no longer be the same expression")
    nodes = [node for term in block.terms for node in term.aggregates]
    kept = (node for node in nodes if type(node) is not exp.Grouping and not _is_distinct(node))
    return [_call(graph, layout, node) for node in kept]


def _compared(block: Block) -> list[Term]:
    """The terms that PostgreSQL looks for in another clause, because of DISTINCT."""
    if block.distinct is not block.outputs:
        return block.distinct or []
    return [key.term for key in block.order if key.term not in block.outputs]


def _is_distinct(node: exp.Expr) -> bool:
    return type(node) in _FUNCTIONS and type(node.this) is exp.Distinct


def _call(graph: QueryGraph, layout: Layout, node: exp.Expr) -> Call:
    function, value = _FUNCTIONS.get(type(node)), node.this
    is_plain = value and type(value) is not exp.Order and not node.expressions
    if not function or not is_plain or "start" not in node.meta:
        raise CannotPin("an aggregate cannot be computed in steps")
    if chosen_overloads(graph, node):
        raise CannotPin(f"{function}() may be the database's own")
    if function in ("min", "max") and has_lookalikes(graph, value):
        raise CannotPin(f"{function}() picks among values that may be equal and yet differ")
    gives_bigint: bool | None = function == "count"
    if function in ("sum", "avg") and kind_of(graph, value) != "numeric":
        # Floats would be rounded otherwise, and a sum of integers must keep its type.
        if (is_narrow := is_narrow_integer(graph, value)) is None:
            raise CannotPin(f"{function}() is not known to be exact")
        gives_bigint = is_narrow and function == "sum"
    name = layout.at(node.meta["start"])
    last = layout.partner[name + 1]
    first = name + (3 if layout.kind(name + 2) is T.ALL else 2)
    argument = None if type(value) is exp.Star else layout.span(first, last)
    condition, can_fail = None, bool(argument and failing_part(graph, value))
    if type(node.parent) is exp.Filter:
        node = node.parent
        condition = layout.span(last + 4, layout.partner[last + 2])
        can_fail |= bool(failing_part(graph, node.expression))
        last = layout.partner[last + 2]
    span = layout.span(name, last + 1)
    return Call(node, span, function, argument, condition, bool(gives_bigint), can_fail)


def _check_all_are_known(graph: QueryGraph, layout: Layout) -> None:
    """An aggregate that the parser took for a plain function would silently lose rows."""
    terms = [term for block in graph.root.walk() for term in block.terms]
    nodes = [node for term in terms for node in term.aggregates]
    nodes += [window_function(window) for term in terms for window in term.windows]
    known = {node.meta.get("start") for node in nodes}
    for opening, closing in layout.partner.items():
        if 0 < opening < closing and (token := layout.tokens[opening - 1]).start not in known:
            name = token.text.lower()
            function = graph.catalog.functions.get(name)
            if name.endswith("agg") or (function and function.aggregate):
                raise CannotPin(f"{name}() cannot be computed in steps")
