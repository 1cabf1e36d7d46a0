"""Values for a template that its log may lack: common, middling and rare ones, and small pages.

A slow log holds only the values that were slow, and advice must not harm the others.
"""

from collections.abc import Iterator
from typing import NamedTuple

from plancast.advice.stored import Values
from plancast.postgres.timing import Stopwatch, TimedOut
from plancast.sql.errors import QueryError
from plancast.sql.printer import sql_of
from plancast.sql.query import Query, declared
from plancast.sql.tree import (
    Call,
    Cast,
    Column,
    Const,
    Expr,
    Form,
    FunctionScan,
    Node,
    Op,
    Output,
    Param,
    Range,
    Scan,
    Select,
    SetOp,
    SortKey,
    Subquery,
)
from plancast.sql.walk import aggregates_in, children, columns_of, predicates_of, substituted, walk

_MOST_VARIED = 12  # groups of placeholders
_SAMPLED_ROWS, _SAMPLING_MS = 30_000, 2000
_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")
_PATTERNS = ("~~", "!~~", "~~*", "!~~*", "~", "!~", "~*", "!~*")
_PAGE_SIZES, _OFFSETS = ["1000", "25", "1"], ["1000", "0"]


class Draw(NamedTuple):
    values: Values
    varied: frozenset[int]  # the numbers of the placeholders that differ from the log's


class Draws(NamedTuple):
    sets: list[Draw]
    choosing: frozenset[int]  # the placeholders that choose rows, whether or not they are varied


class _Use(NamedTuple):
    """Placeholders that vary together, as those of one IN list do."""

    numbers: frozenset[int]
    operand: Expr | None = None  # what they are compared with
    operator: str = "="
    is_array: bool = False
    values: list[str] | None = None


def draw_values(query: Query, logged: Values, stopwatch: Stopwatch) -> Draws:
    """Vary the placeholders of each comparison in turn, and then those of all at once."""
    uses = [use for use in _uses(query) if use.numbers]
    found = ((use.numbers, _values_for(query, use, stopwatch)) for use in uses[:_MOST_VARIED])
    varied = [(numbers, values) for numbers, values in found if values]
    # NULL often means "do not filter".
    changes = [dict.fromkeys(numbers, v) for numbers, values in varied for v in (*values, None)]
    for end in (0, -1) if len(varied) > 1 else ():
        changes.append({n: values[end] for numbers, values in varied for n in numbers})
    sets = [
        Draw(tuple(change.get(n, value) for n, value in enumerate(logged, 1)), frozenset(change))
        for change in changes
    ]
    return Draws(list(dict.fromkeys(sets)), frozenset().union(*(use.numbers for use in uses)))


def _uses(query: Query) -> Iterator[_Use]:
    """Where placeholders choose rows. A test of an aggregate does not: all plans compute those."""
    for block in query.blocks():
        if isinstance(block, Select):
            for each in (*predicates_of(block), *block.having):
                yield from () if aggregates_in(each) else _comparisons(each)
        if isinstance(block, Select | SetOp):
            for count, values in ((block.limit, _PAGE_SIZES), (block.offset, _OFFSETS)):
                yield _Use(_numbers(count), values=values)
    for relation in query.relations.values():
        if isinstance(relation, FunctionScan):
            yield _Use(_numbers(relation.call))


def _comparisons(node: Node) -> Iterator[_Use]:
    """Pair each part that holds placeholders with the nearest operand that reads a column."""
    match node:
        case Op(args=(Form("row", left), Form("row", right))):
            for pair in zip(left, right, strict=False):
                yield from _comparisons(Op("=", pair))
        case Form("in" | "not in", (subject, *items)) if _reads_columns(subject):
            yield _Use(_numbers(*items), subject)
            yield from _comparisons(subject)
        case Op(args=args) | Form("between" | "not between", args) if any(
            map(_reads_columns, args)
        ):
            operand = next(filter(_reads_columns, args))
            for each in args:
                is_array = isinstance(node, Op) and bool(node.quantifier) and each is args[-1]
                is_array &= not isinstance(each.arg if isinstance(each, Cast) else each, Form)
                if _reads_columns(each):
                    yield from _comparisons(each)
                else:
                    yield _Use(_numbers(each), operand, getattr(node, "name", "="), is_array)
        case Op("=" | "<>", (one, Const(_, value)) | (Const(_, value), one)):
            yield _Use(_numbers(one), values=[value])  # as in `$1 = 0 OR id = $1`
        case Param():
            yield _Use(_numbers(node))
        case _ if not isinstance(node, Select | SetOp):
            for child in children(node):
                yield from _comparisons(child)


def _numbers(*nodes: Node | None) -> frozenset[int]:
    parts = (part for node in nodes if node for part in walk(node, into_blocks=False))
    return frozenset(part.number for part in parts if isinstance(part, Param))


def _reads_columns(expr: Expr) -> bool:
    return bool(columns_of(expr, into_blocks=False))


def _values_for(query: Query, use: _Use, stopwatch: Stopwatch) -> list[str]:
    """From the commonest to the rarest, or none if nothing is known of the placeholder."""
    # For any other operator, a column's own values need not be those that match most rows.
    if use.operand is None or use.operator not in (*_COMPARISONS, *_PATTERNS):
        return use.values or []
    column = declared(query.origin(use.operand)) if isinstance(use.operand, Column) else None
    if column and (known := column.statistics) and (known.common_values or known.histogram):
        values = [*_ends_and_middle(known.common_values), *_ends_and_middle(known.histogram)]
    else:
        values = list(_ends_and_middle(_sampled(query, use.operand, stopwatch)))
    if use.operator in _PATTERNS and values:
        any_text, letters = "%" * ("~~" in use.operator), dict.fromkeys(v[:1] for v in values)
        broad = (f"{before}{c}{any_text}" for c in letters for before in ("", any_text))
        values = [any_text, *broad, values[-1]]
    values = list(dict.fromkeys(values))
    if use.is_array and values:
        known = column.statistics if column else None
        many = known.common_values + known.histogram if known else values
        return [_array_of(*many), *map(_array_of, values)]
    return values


def _sampled(query: Query, expr: Expr, stopwatch: Stopwatch) -> tuple[str, ...]:
    """The values of an expression that has no statistics, in some rows of its table."""
    origins = {each: query.origin(each) for each in columns_of(expr)}
    ranges = {each.range for each in origins.values()}
    if len(ranges) != 1 or not isinstance(scan := query.relations.get(ranges.pop()), Scan):
        return ()
    value = Output(Cast(substituted(expr, origins), "text", "text"), "value")
    limit, own = Const("integer", str(_SAMPLED_ROWS)), Range("sample")
    rows = Subquery(own, Select(from_items=(scan,), outputs=(value,), limit=limit), ("value",))
    key, count = Column(own, "value"), Call("count", is_aggregate=True, star=True)
    order = SortKey(count, True, True), SortKey(key)
    counted = Select((), (rows,), (), (Output(key, "value"),), (key,), order=order)
    try:
        found = stopwatch.rows(sql_of(query.with_root(counted)), _SAMPLING_MS)
    except (QueryError, TimedOut):
        return ()
    return tuple(text for (text,) in found if text is not None)


def _ends_and_middle(values: tuple[str, ...]) -> Iterator[str]:
    return (values[i] for i in (0, len(values) // 2, -1) if values)


def _array_of(*values: str) -> str:
    escaped = (value.replace("\\", "\\\\").replace('"', '\\"') for value in values)
    return '{"' + '","'.join(escaped) + '"}'
