"""Which expressions are known to raise no error, whatever the row. Any other may."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlglot import exp

from plancast.advice.kinds import (
    ARITHMETIC,
    COMPARISONS,
    MOMENTS,
    NUMBERS,
    UNTYPED,
    Kind,
    Value,
    called_name,
    chosen_overloads,
    compared,
    fitting,
    fitting_comparison,
    kind_of,
    operands,
    quantified,
    type_named,
)
from plancast.advice.lookalikes import is_identical_when_equal
from plancast.queries.graph import ColumnRef, QueryGraph, Term
from plancast.sql.signatures import Signature as Overload


class _Takes(NamedTuple):
    """The kinds of arguments on which an operator or function never fails."""

    first: Collection[str]
    others: Collection[str] = ()
    # A bad pattern, unit or position fails for every row alike if it is constant.
    needs_constants: bool = False


_TEXT = ("text", "bpchar", "name", "citext", UNTYPED)
_INTEGER = ("integer", UNTYPED)
_RANGES = tuple(f"{of}range" for of in ("int4", "int8", "num", "date", "ts", "tstz"))
_PRINTABLE = (*_TEXT, *NUMBERS, *MOMENTS, "bool", "uuid", "time", "timetz", "interval", "inet")
_JSON_KEY = ("text", "integer", "_text", UNTYPED)
_TAKES: dict[type, _Takes] = {
    **dict.fromkeys((exp.Lower, exp.Upper), _Takes((*_TEXT, *_RANGES))),
    **dict.fromkeys((exp.Length, exp.MD5), _Takes((*_TEXT, "bytea"))),
    **dict.fromkeys((exp.Trim, exp.Replace, exp.StartsWith, exp.StrPosition), _Takes(_TEXT, _TEXT)),
    **dict.fromkeys((exp.Left, exp.Right), _Takes(_TEXT, _INTEGER)),
    **dict.fromkeys((exp.Concat, exp.DPipe), _Takes(_PRINTABLE, _PRINTABLE)),
    **dict.fromkeys((exp.Floor, exp.Ceil, exp.Round), _Takes(NUMBERS, _INTEGER, True)),
    **dict.fromkeys((exp.BitwiseAnd, exp.BitwiseOr, exp.BitwiseXor), _Takes(_INTEGER, _INTEGER)),
    **dict.fromkeys(
        (exp.BitwiseLeftShift, exp.BitwiseRightShift),
        _Takes((*_INTEGER, "inet", *_RANGES), (*_INTEGER, "inet", *_RANGES)),
    ),
    # On json, unlike jsonb, they fail for a row that holds \u0000.
    **dict.fromkeys(
        (exp.JSONBExtract, exp.JSONExtractScalar, exp.JSONBExtractScalar, exp.JSONBContainsTopKey),
        _Takes(("jsonb",), _JSON_KEY),
    ),
    **dict.fromkeys(
        (exp.JSONBContainsAnyTopKeys, exp.JSONBContainsAllTopKeys), _Takes(("jsonb",), _JSON_KEY)
    ),
    **dict.fromkeys(
        (exp.Like, exp.ILike, exp.SimilarTo, exp.RegexpLike, exp.RegexpILike),
        _Takes(_TEXT, _TEXT, True),
    ),
    **dict.fromkeys((exp.Substring, exp.SplitPart), _Takes(_TEXT, (*_TEXT, "integer"), True)),
    **dict.fromkeys(
        (
            exp.Sum,
            exp.Avg,
            exp.Stddev,
            exp.StddevPop,
            exp.StddevSamp,
            exp.Variance,
            exp.VariancePop,
        ),
        _Takes(("integer", "numeric")),
    ),
    exp.Escape: _Takes(("bool",), _TEXT, True),
    exp.Extract: _Takes((*MOMENTS, "time", "interval")),
    exp.Date: _Takes(MOMENTS),
}
_LEAVES = {exp.Literal, exp.Parameter, exp.Placeholder, exp.Null, exp.Boolean}
# These only pass values on, whatever their type.
_STRUCTURE = {
    *(exp.And, exp.Or, exp.Not, exp.Paren, exp.Is, exp.Exists, exp.If, exp.Tuple, exp.Collate),
    *(exp.Count, exp.LogicalAnd, exp.LogicalOr, exp.Filter, exp.Where, exp.Distinct, exp.Order),
    *(exp.Ordered, exp.Window, exp.GroupConcat, exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue),
    *(exp.Rank, exp.DenseRank, exp.RowNumber),
}
_ORDERS = {*COMPARISONS, exp.Greatest, exp.Least, exp.Min, exp.Max}
_CONTAINMENT = {exp.ArrayContainsAll, exp.ArrayContainedBy, exp.ArrayOverlaps}
_COMPARABLE = {*NUMBERS, "bpchar", "citext", "interval", "jsonb", "numrange"}
_EXTENSIONS_THAT_NEVER_FAIL = ("citext", "pg_trgm")
_UNITS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")
_FLOAT_DIGITS = 38  # A numeric of more may not fit a real.
_IS_NARROW = {"int2": True, "int4": True, "int8": False}
_KEEPS_WIDTH = (*ARITHMETIC, exp.Paren, exp.Coalesce, exp.Greatest, exp.Least, exp.Case)


def failing_part(graph: QueryGraph, expression: exp.Expr) -> str | None:
    """What may raise an error for some rows and not for others. Subqueries are not entered."""
    pending = [expression]
    while pending:
        node = pending.pop()
        if type(node) is exp.Column:
            if (ref := graph.column(node)) and is_computed(graph, ref):
                return _generated(ref)
        elif type(node) in _LEAVES or isinstance(node, exp.Query):
            continue
        elif _never_fails(graph, node):
            pending += node.iter_expressions()
        elif not is_constant(node):
            return _described(graph, node)
    return None


def failing_part_of(graph: QueryGraph, term: Term) -> str | None:
    """The same for a term, which may have no text, as with USING and `*`."""
    if term.expression and not term.equality:
        return failing_part(graph, term.expression)
    if ref := next((ref for ref in term.columns if is_computed(graph, ref)), None):
        return _generated(ref)
    return "an operator" if term.equality and not _compares(graph, term.equality) else None


def is_computed(graph: QueryGraph, ref: ColumnRef) -> bool:
    """Whether reading it may run the expression of a virtual generated column."""
    table = ref.relation.table
    if graph.catalog.server_version < 18_00_00 or not table or ref.relation.kind != "table":
        return False
    columns = table.columns if ref.name == "*" else filter(None, [ref.column])
    # A catalog that does not say which are virtual still shows that they have no statistics.
    return any(not c.statistics if c.virtual is None else c.virtual for c in columns)


def never_fails(overload: Overload) -> bool:
    return overload.extension in _EXTENSIONS_THAT_NEVER_FAIL


def is_constant(node: exp.Expr) -> bool:
    return type(node) is exp.Literal or node.find(exp.Column, exp.Query, exp.AggFunc) is None


def is_narrow_integer(graph: QueryGraph, node: exp.Expr) -> bool | None:
    """True for smallint or integer, False for bigint, and None for anything else or in doubt."""
    found: set[bool | None] = set()
    parts = [node]
    for part in parts:
        if isinstance(part, _KEEPS_WIDTH) and not chosen_overloads(graph, part):
            parts += [each for each in operands(part) if type(each) is not exp.Null]
        elif isinstance(part, exp.Cast):
            found.add(_IS_NARROW.get(type_named(part.to)))
        elif isinstance(part, exp.Literal):
            found.add(True if part.is_int and int(part.name) < 2**31 else None)
        else:
            column = (ref := graph.column(part)) and ref.origin.column
            found.add(_IS_NARROW.get(column.type) if column else None)
    return None if None in found or not found else all(found)


def _generated(ref: ColumnRef) -> str:
    return f'the generated column "{ref.name}"' if ref.column else "a generated column"


def _described(graph: QueryGraph, node: exp.Expr) -> str:
    if isinstance(node, exp.Cast):
        return "a cast"
    if isinstance(node, ARITHMETIC) and not chosen_overloads(graph, node):
        return "a division" if isinstance(node, exp.Div | exp.Mod) else "arithmetic"
    return f"{name}()" if (name := called_name(graph, node)) else "an operator"


def _never_fails(graph: QueryGraph, node: exp.Expr) -> bool:
    """Whether the node itself raises no error once its operands have their values."""
    shape, parts = type(node), operands(node)
    chosen = chosen_overloads(graph, node)
    if not all(map(never_fails, chosen)):
        return False
    if shape in _STRUCTURE or quantified(node):
        return True
    if shape in _ORDERS:
        return all(_compares(graph, values) for values in compared(graph, node))
    if isinstance(node, exp.Case | exp.Coalesce):
        tests = [node.this, *(each.this for each in node.args["ifs"])] if shape is exp.Case else []
        is_searched = not tests or tests[0] is None
        return _meet(graph, parts) and (is_searched or _compares(graph, tests))
    if isinstance(node, exp.TimestampTrunc):
        # The parser keeps its unit as a word, even where that is a column.
        is_fixed = node.text("unit").lower() in _UNITS and all(map(is_constant, parts[1:]))
        return is_fixed and kind_of(graph, node.this) in MOMENTS
    if shape not in _TAKES and shape not in _CONTAINMENT and not isinstance(node, ARITHMETIC):
        return _is_safe_conversion(graph, node, parts)
    kinds = [kind_of(graph, part) for part in parts]
    if shape in _CONTAINMENT:
        return _is_safe_containment(graph, kinds)
    if takes := _TAKES.get(shape):
        if takes.needs_constants and not all(map(is_constant, parts[1:])):
            return False
        if isinstance(node, exp.Like | exp.ILike) and _ends_in_escape(node):
            return False
        return bool(kinds) and kinds[0] in takes.first and all(k in takes.others for k in kinds[1:])
    if chosen and set(kinds).issubset(_TEXT):  # pg_trgm's %
        return True
    result = kind_of(graph, node)
    if isinstance(node, exp.Div | exp.Mod):
        by = node.expression
        if isinstance(by, exp.Nullif):
            return by.expression == exp.Literal.number(0) and result == "numeric"
        is_large = isinstance(by, exp.Literal) and by.is_number and float(by.name) >= 1
        return is_large and result in ("integer", "numeric")
    # Integers overflow and floats underflow too; numeric has room for 131,072 digits.
    return result == "numeric"


def _is_safe_conversion(graph: QueryGraph, node: exp.Expr, parts: list[exp.Expr]) -> bool:
    """Whether it is a cast, a subscript or an array that never fails."""
    if not isinstance(node, exp.Cast | exp.Array | exp.Bracket) or not parts:
        return False
    source, target = kind_of(graph, parts[0]), kind_of(graph, node)
    if isinstance(node, exp.Bracket):
        return target is not None and all(map(is_constant, parts[1:]))
    if isinstance(node, exp.Array):
        # Arrays of unlike sizes do not stack.
        is_flat = not any((kind_of(graph, part) or "_").startswith("_") for part in parts)
        return is_flat and _meet(graph, parts)
    if target == "text":
        return source == "json" or _is_comparable(graph, source)
    if source == "integer":
        is_wider = type_named(node.to) == "int8" or target in ("numeric", "float")
        return is_wider and not node.to.expressions
    is_same = source == target == "numeric" and not node.to.expressions
    return is_same or (source in MOMENTS and target in MOMENTS)


def _is_safe_containment(graph: QueryGraph, kinds: list[Kind]) -> bool:
    if not all(_is_comparable(graph, kind) for kind in kinds):
        return False
    return any(k and (k.startswith("_") or k in ("jsonb", "inet", *_RANGES)) for k in kinds)


def _ends_in_escape(like: exp.Expr) -> bool:
    """Such a pattern fails only for the rows that match up to its end."""
    escape = like.parent.expression.name if isinstance(like.parent, exp.Escape) else "\\"
    patterns = [each.name for each in like.expression.find_all(exp.Literal)]
    return any((len(each) - len(each.rstrip(escape))) % 2 for each in patterns)


def _compares(graph: QueryGraph, values: Sequence[Value]) -> bool:
    """One side of a known kind is enough: the other is then cast to its family, or rejected."""
    kinds = [kind_of(graph, value) for value in values]
    if not graph.catalog.operators and {"integer", "text", UNTYPED}.issuperset(kinds):
        return True
    typed = [kind for kind in kinds if kind not in (None, UNTYPED)]
    if not all(_is_comparable(graph, kind) for kind in typed) or (None in kinds and not typed):
        return False
    equals = graph.catalog.operators.get("=", ())
    chosen = fitting_comparison(equals, kinds)
    return all(map(never_fails, chosen)) and _meet(graph, values, kinds)


def _meet(graph: QueryGraph, values: Sequence[Value], kinds: list[Kind] | None = None) -> bool:
    """Whether the implicit casts that bring values to one type never fail."""
    kinds = kinds or [kind_of(graph, value) for value in values]
    typed = set(kinds) - {UNTYPED}
    if len(typed) < 2:
        return True
    casts = graph.catalog.operators.get("::", ())
    pairs = [[a, b] for a in typed for b in typed if a != b]
    if not all(never_fails(cast) for pair in pairs for cast in fitting(casts, pair)):
        return False
    for value, kind in zip(values, kinds, strict=True):
        meets_float = "float" in typed or (None in typed and kind is not None)
        if meets_float and kind in ("numeric", None) and not _fits_float(graph, value):
            return False
    return True


def _fits_float(graph: QueryGraph, value: Value) -> bool:
    if isinstance(value, exp.Expr) and is_constant(value):
        return True
    ref = graph.column(value) if isinstance(value, exp.Expr) else value
    column = ref.origin.column if isinstance(ref, ColumnRef) else None
    return column is not None and 0 < column.modifier >> 16 <= _FLOAT_DIGITS


def _is_comparable(graph: QueryGraph, kind: Kind) -> bool:
    """Arrays and rows of other kinds, such as json, fail as they are compared."""
    return is_identical_when_equal(graph, kind) or (kind or "").removeprefix("_") in _COMPARABLE
