"""Values that are equal and yet differ, such as `1 mon` and `30 days`.

Which of them a GROUP BY, a DISTINCT or a `max` keeps depends on the plan.
"""

from collections.abc import Hashable
from itertools import islice

from sqlglot import exp

from plancast.advice.kinds import (
    MOMENTS,
    NUMBERS,
    UNTYPED,
    Value,
    called_name,
    common_kind,
    kind_of,
    operands,
    values_behind,
)
from plancast.queries.graph import ColumnRef, QueryGraph, Term

# Equal values of these kinds are the same value, under a deterministic collation.
_IDENTICAL = {
    *("integer", "text", "bool", "bytea", "uuid", "oid", "name", "char", "money", "tid", "pg_lsn"),
    *(*MOMENTS, "time", "timetz", "inet", "macaddr", "macaddr8", "bit", "varbit", UNTYPED),
    *(
        f"{of}{shape}"
        for of in ("int4", "int8", "date", "ts", "tstz")
        for shape in ("range", "multirange")
    ),
}
_BYTEWISE_COLLATIONS = ("C", "POSIX", "default", "ucs_basic")
_KEEPS_SCALE = (exp.Paren, exp.Add, exp.Sub, exp.Mul, exp.Neg, exp.Abs, exp.Sum, exp.Min, exp.Max)
# These give equal results for equal numbers.
_TAKES_NUMBERS_BY_VALUE = (
    *(*_KEEPS_SCALE, exp.Predicate, exp.Connector, exp.Not, exp.Avg, exp.Count, exp.Distinct),
    *(exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least, exp.Case, exp.If, exp.Filter, exp.Window),
    *(exp.Round, exp.Floor, exp.Ceil, exp.Alias, exp.Ordered, exp.Query, exp.Column, exp.Table),
    *(exp.Where, exp.Having, exp.Group, exp.Rollup, exp.Cube, exp.From, exp.Join, exp.CTE),
    *(exp.With, exp.Any, exp.All, exp.Limit, exp.Offset, exp.WithinGroup),
    *(exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.VariancePop),
)
_CALLS_BY_VALUE = ("trunc", "sign", "range_agg", "range_intersect_agg")
_MOST_PARTS = 500


def is_identical_when_equal(graph: QueryGraph, kind: str | None) -> bool:
    """Whether that is known of a kind. It is of an array if it is of its elements."""
    element = kind and kind.removeprefix("_")
    return element in _IDENTICAL or element in graph.catalog.enums


def has_lookalikes(graph: QueryGraph, *values: Value) -> bool:
    """Whether the query could tell two equal values of a column apart, for all that is known.

    A set operation's column is given as one value for each branch. Equal numbers, such as 1.0 and
    1.00 or 0 and -0, count as the same unless the query turns some into text or the like.
    """
    if any(ignores_bytes(graph, value) for value in values):
        return True
    kind = common_kind(kind_of(graph, value) for value in values)
    if is_identical_when_equal(graph, kind):
        return False
    if kind in ("numeric", "bpchar") and _have_one_width(graph, values):
        return False
    return kind not in NUMBERS or _spells_out_numbers(graph)


def ignores_bytes(graph: QueryGraph, value: Value) -> bool:
    """Whether it may compare under a nondeterministic collation, or as citext."""
    pending: list[Value | None] = [value]
    seen: set[ColumnRef] = set()
    while pending:
        part = pending.pop()
        if isinstance(part, Term):
            pending.append(part.column or part.expression)
        elif isinstance(part, ColumnRef):
            if (column := part.column) and not column.deterministic:
                return True
            if part not in seen:
                seen.add(part)
                pending += values_behind(part)
                if part.relation.kind == "function":
                    pending += (
                        e for e in part.relation.node.iter_expressions() if e.arg_key != "joins"
                    )
        elif isinstance(part, exp.Column):
            pending.append(graph.column(part))
        elif part and _asks_to_ignore_bytes(part):
            return True
        elif part:
            pending += part.iter_expressions()
    return False


def _asks_to_ignore_bytes(node: exp.Expr) -> bool:
    if isinstance(node, exp.Collate):
        return node.expression.name not in _BYTEWISE_COLLATIONS
    return isinstance(node, exp.Cast) and "citext" in node.to.sql().lower()


def _have_one_width(graph: QueryGraph, values: tuple[Value, ...]) -> bool:
    """Whether all values are padded alike: a numeric to its scale, or a char to its length."""
    widths: set[Hashable] = set()
    # Each part comes with whether it is an operand, whose width need not be the others'.
    parts: list[tuple[Value | None, bool]] = [(value, False) for value in values]
    for part, is_operand in islice(parts, _MOST_PARTS):
        width: Hashable = id(part)
        if isinstance(part, Term):
            parts.append((part.column or part.expression, is_operand))
            continue
        if isinstance(part, exp.Column):
            parts.append((graph.column(part), is_operand))
            continue
        if part is None:
            return False
        if kind_of(graph, part) == "integer":
            width = 0
        elif isinstance(part, ColumnRef):
            behind = values_behind(part)
            if part.column and part.column.modifier >= 0:
                width = part.column.modifier
            elif len(behind) == 1 or (behind and not is_operand):
                parts += [(each, is_operand) for each in behind]
                continue
            else:
                return False
        elif isinstance(part, _KEEPS_SCALE):
            parts += [(each, True) for each in operands(part)]
        elif not _sets_width(part):
            return False
        if not is_operand:
            widths.add(width)
    return len(widths) == 1 and len(parts) <= _MOST_PARTS


def _sets_width(node: exp.Expr) -> bool:
    if isinstance(node, exp.Cast):
        return bool(node.to.expressions)
    if isinstance(node, exp.Round):
        return not (digits := node.args.get("decimals")) or isinstance(digits, exp.Literal)
    return isinstance(node, exp.Literal | exp.Extract | exp.Floor | exp.Ceil)


def _spells_out_numbers(graph: QueryGraph) -> bool:
    """Whether anything in the query could give other results for two equal numbers."""
    for node in (node for root in graph.roots for node in root.walk()):
        if isinstance(node, _TAKES_NUMBERS_BY_VALUE) or called_name(graph, node) in _CALLS_BY_VALUE:
            continue
        if isinstance(node, exp.Cast) and kind_of(graph, node) in NUMBERS:
            continue
        for part in node.iter_expressions():
            if isinstance(part, exp.Ordered | exp.Join) or not part.find(exp.Column):
                continue
            kind = kind_of(graph, part)
            if kind in (None, "float") or (
                kind == "numeric" and not _have_one_width(graph, (part,))
            ):
                return True
    return False
