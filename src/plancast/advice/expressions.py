"""What can be proved about an expression: its kind of type, and that it raises no error."""

from itertools import islice

from sqlglot import exp

from plancast.queries.graph import ColumnRef, QueryGraph, Term, selects_of
from plancast.queries.syntax import function_name

_KINDS = {
    **dict.fromkeys(("int2", "int4", "int8", "smallint", "int", "bigint"), "integer"),
    **dict.fromkeys(("numeric", "decimal"), "numeric"),
    **dict.fromkeys(("float4", "float8", "float", "double"), "float"),
    **dict.fromkeys(("text", "varchar"), "text"),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), "moment"),
}
_IS_NARROW = dict.fromkeys(("int2", "int4", "smallint", "int"), True) | {
    "int8": False,
    "bigint": False,
}
_NUMBERS = ("integer", "numeric", "float")
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs)
_KEEPS_TYPE = (
    *(*_ARITHMETIC, exp.Paren, exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least, exp.Distinct),
    *(exp.Min, exp.Max, exp.Sum, exp.Avg, exp.Case, exp.Filter, exp.Window),
)
_KEEPS_WIDTH = (*_ARITHMETIC, exp.Paren, exp.Coalesce, exp.Greatest, exp.Least, exp.Case)
_MOST_PARTS = 500  # The type of a larger expression, with the subqueries behind it, is not known.
_LEAVES = {exp.Column, exp.Literal, exp.Parameter, exp.Placeholder, exp.Null, exp.Boolean}
_NEVER_RAISES = {
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Is),
    *(exp.And, exp.Or, exp.Not, exp.Paren, exp.In, exp.Between, exp.Any, exp.All, exp.Exists),
    *(exp.Case, exp.If, exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least, exp.Tuple, exp.Collate),
    *(exp.Lower, exp.Upper, exp.Length, exp.Trim, exp.Left, exp.Right, exp.Concat, exp.DPipe),
    *(exp.Replace, exp.StartsWith, exp.StrPosition, exp.MD5, exp.Floor, exp.Ceil, exp.Round),
    *(exp.JSONExtract, exp.JSONExtractScalar, exp.JSONBExtract, exp.JSONBExtractScalar),
    *(exp.ArrayContainsAll, exp.ArrayOverlaps, exp.BitwiseAnd, exp.BitwiseOr),
    *(exp.Count, exp.Min, exp.Max, exp.Sum, exp.Avg, exp.LogicalAnd, exp.LogicalOr, exp.Filter),
    *(exp.Where, exp.Distinct, exp.Order, exp.Ordered, exp.Window, exp.GroupConcat),
    *(exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.Rank, exp.DenseRank, exp.RowNumber),
    *(exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.VariancePop),
}
# These fail only for a bad pattern, unit or position, which a constant has for every row alike.
_NEEDS_CONSTANTS: dict[type, str] = {
    **dict.fromkeys((exp.Like, exp.ILike, exp.SimilarTo, exp.Escape), "this"),
    **dict.fromkeys((exp.RegexpLike, exp.RegexpILike, exp.Substring, exp.SplitPart), "this"),
    exp.Extract: "expression",
}
_UNITS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")


def type_kind(name: str) -> str:
    """Types of one kind compare exactly, floats apart."""
    return _KINDS.get(name, name)


def kind_of(graph: QueryGraph, node: exp.Expr) -> str | None:
    """integer, numeric, float, text, moment or a type's own name; None if it is not known."""
    kinds: set[str | None] = set()
    parts: list[exp.Expr | ColumnRef | None] = [node]
    for each in islice(parts, _MOST_PARTS):
        part = graph.column(each) if isinstance(each, exp.Column) else each
        if isinstance(part, ColumnRef) and not part.column and (terms := terms_behind(part)):
            parts += [term.column or term.expression for term in terms]
        elif isinstance(part, _KEEPS_TYPE):
            parts += _operands(part) or [None]
        else:
            kinds.add(_own_kind(part))
    if len(parts) > _MOST_PARTS:
        return None
    if kinds == {"integer"} and any(type(part) is exp.Avg for part in parts):
        return "numeric"
    if kinds.issubset(_NUMBERS):
        return next(kind for kind in reversed(_NUMBERS) if kind in kinds)
    return kinds.pop() if len(kinds) == 1 else None


def is_narrow_integer(graph: QueryGraph, node: exp.Expr) -> bool | None:
    """True for smallint or integer, False for bigint, and None for anything else or in doubt."""
    found: set[bool | None] = set()
    parts = [node]
    for part in parts:
        if isinstance(part, _KEEPS_WIDTH) and (operands := _operands(part)):
            parts += operands
        elif isinstance(part, exp.Cast):
            found.add(_IS_NARROW.get(_target(part)))
        elif isinstance(part, exp.Literal):
            found.add(True if part.is_int and int(part.name) < 2**31 else None)
        else:
            column = (ref := graph.column(part)) and ref.origin.column
            found.add(_IS_NARROW.get(column.type) if column else None)
    return None if None in found else all(found)


def failing_part(graph: QueryGraph, expression: exp.Expr) -> str | None:
    """What may raise an error for some rows and not for others. Subqueries are not entered."""
    pending = [expression]
    while pending:
        node = pending.pop()
        kind = type(node)
        if kind in _LEAVES or isinstance(node, exp.Query):
            continue
        if kind in _NEVER_RAISES or _is_total(graph, node):
            pending += node.iter_expressions()
        elif not is_constant(node):
            if isinstance(node, exp.Cast):
                return "a cast"
            if isinstance(node, _ARITHMETIC):
                return "a division" if kind in (exp.Div, exp.Mod) else "arithmetic"
            is_call = isinstance(node, exp.Func) and not isinstance(node, exp.Binary)
            return f"{function_name(node)}()" if is_call else "an operator"
    return None


def is_constant(node: exp.Expr) -> bool:
    return type(node) is exp.Literal or node.find(exp.Column, exp.Query, exp.AggFunc) is None


def terms_behind(ref: ColumnRef) -> list[Term]:
    """The select-list entries that a subquery's column stands for, one for each branch."""
    source = ref.relation.source
    if source is None or ref.name not in source.output_named:
        return []
    position = list(source.output_named).index(ref.name)
    return [term for branch in selects_of(source) for term in branch.outputs[position:][:1]]


def _is_total(graph: QueryGraph, node: exp.Expr) -> bool:
    if isinstance(node, exp.TimestampTrunc):
        # The parser keeps its unit as a word, even where that is a column.
        return node.text("unit").lower() in _UNITS
    if free := _NEEDS_CONSTANTS.get(type(node)):
        return all(is_constant(part) for part in node.iter_expressions() if part.arg_key != free)
    if isinstance(node, exp.Cast):
        source, target = kind_of(graph, node.this), kind_of(graph, node)
        widens = source == "integer" and node.to.is_type("bigint", "decimal", "double", "float")
        unlimited = not node.to.expressions
        return target == "text" or source == target == "moment" or (widens and unlimited)
    if isinstance(node, exp.Div | exp.Mod):
        by = node.expression
        if isinstance(by, exp.Nullif):
            return by.expression == exp.Literal.number(0) and kind_of(graph, node) == "numeric"
        return isinstance(by, exp.Literal) and by.is_number and float(by.name) >= 1
    # Integers overflow; numeric has room for 131,072 digits.
    return isinstance(node, _ARITHMETIC) and kind_of(graph, node) == "numeric"


def _operands(node: exp.Expr) -> list[exp.Expr]:
    """Those that decide its type."""
    if isinstance(node, exp.Case):
        parts = [*(each.args["true"] for each in node.args["ifs"]), node.args.get("default")]
    else:
        is_call = isinstance(node, exp.Filter | exp.Window)
        parts = [node.this] if is_call else list(node.iter_expressions())
    return [part for part in parts if part and type(part) is not exp.Null]


def _own_kind(part: exp.Expr | ColumnRef | None) -> str | None:
    if isinstance(part, ColumnRef):
        return type_kind(part.column.type) if part.column else None
    if isinstance(part, exp.Literal):
        return None if part.is_string else "integer" if part.is_int else "numeric"
    if isinstance(part, exp.Cast):
        return type_kind(_target(part)) or None
    return "integer" if isinstance(part, exp.Count | exp.Length) else None


def _target(cast: exp.Cast) -> str:
    kind = cast.to.this
    return kind.name.lower() if isinstance(kind, exp.DType) else ""
