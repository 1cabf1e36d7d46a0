"""The kind of type that an expression has, and which operator or function it calls, where known.

A kind is a type's name, except that `integer`, `float` and `text` each stand for several types.
An array's kind is its element's with `_` in front.
"""

from collections.abc import Iterable, Iterator, Sequence

from sqlglot import exp

from plancast.queries.graph import Block, ColumnRef, QueryGraph, Term, selects_of
from plancast.queries.names import name_of
from plancast.queries.syntax import function_name
from plancast.sql.signatures import Signature as Overload

Value = ColumnRef | exp.Expr | Term
Kind = str | None  # None where it is not known

UNTYPED = "unknown"  # PostgreSQL's name for a quoted literal that takes its type from its place
NUMBERS = ("integer", "numeric", "float")
MOMENTS = ("date", "timestamp", "timestamptz")
ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs)
COMPARISONS = (
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ),
    *(exp.In, exp.Between, exp.Nullif),
)
SYMBOLS: dict[type, tuple[str, ...]] = {
    **{exp.EQ: ("=",), exp.NEQ: ("<>",), exp.LT: ("<",), exp.LTE: ("<=",)},
    **{exp.GT: (">",), exp.GTE: (">=",), exp.Between: (">=", "<=", "<", ">"), exp.In: ("=", "<>")},
    **dict.fromkeys((exp.NullSafeEQ, exp.NullSafeNEQ, exp.Nullif), ("=",)),
    **{exp.Add: ("+",), exp.Sub: ("-",), exp.Neg: ("-",), exp.Mul: ("*",), exp.Div: ("/",)},
    **{exp.Mod: ("%",), exp.DPipe: ("||",), exp.BitwiseAnd: ("&",), exp.BitwiseOr: ("|",)},
    **{exp.Like: ("~~", "!~~"), exp.ILike: ("~~*", "!~~*"), exp.StartsWith: ("^@",)},
    **dict.fromkeys((exp.RegexpLike, exp.SimilarTo), ("~", "!~")),
    **{exp.RegexpILike: ("~*", "!~*"), exp.ArrayOverlaps: ("&&",), exp.Cast: ("::",)},
    **{exp.ArrayContainsAll: ("@>",), exp.ArrayContainedBy: ("<@",), exp.Pow: ("^",)},
    **{exp.BitwiseLeftShift: ("<<",), exp.BitwiseRightShift: (">>",), exp.BitwiseXor: ("#",)},
    **{exp.JSONBExtract: ("->", "#>"), exp.JSONExtractScalar: ("->>",)},
    **{exp.JSONBExtractScalar: ("#>>",), exp.JSONBContainsTopKey: ("?",)},
    **{exp.JSONBContainsAnyTopKeys: ("?|",), exp.JSONBContainsAllTopKeys: ("?&",)},
    exp.MatchAgainst: ("@@",),
}

_KINDS = {
    **dict.fromkeys(("int2", "int4", "int8"), "integer"),
    **dict.fromkeys(("float4", "float8"), "float"),
    **{"varchar": "text", "cidr": "inet"},
}
_TYPE_NAMES = {
    **{"smallint": "int2", "int": "int4", "bigint": "int8", "decimal": "numeric"},
    **{"float": "float4", "double": "float8", "boolean": "bool", "char": "bpchar"},
    "varbinary": "bytea",
}
_RESULTS: dict[type, str] = {
    **dict.fromkeys((exp.Count, exp.Length, exp.StrPosition), "integer"),
    **dict.fromkeys((exp.Rank, exp.DenseRank, exp.RowNumber, exp.Grouping), "integer"),
    **dict.fromkeys((exp.Concat, exp.MD5, exp.GroupConcat, exp.TimeToStr), "text"),
    **dict.fromkeys((exp.JSONExtractScalar, exp.JSONBExtractScalar), "text"),
    **dict.fromkeys((exp.Boolean, exp.Not, exp.And, exp.Or, exp.Exists, exp.Escape), "bool"),
    **dict.fromkeys((exp.LogicalAnd, exp.LogicalOr, exp.JSONBContainsTopKey), "bool"),
    **dict.fromkeys((exp.ArrayContainsAll, exp.ArrayContainedBy, exp.ArrayOverlaps), "bool"),
    **dict.fromkeys((exp.RegexpLike, exp.RegexpILike, exp.StartsWith), "bool"),
    **dict.fromkeys((exp.Null, exp.Parameter, exp.Placeholder), UNTYPED),
    **dict.fromkeys((exp.ByteString, exp.RawString), UNTYPED),
    **{exp.CurrentDate: "date", exp.Date: "date", exp.CurrentTimestamp: "timestamptz"},
    exp.Interval: "interval",
}
_LIKE_FIRST = (
    *(exp.Paren, exp.Filter, exp.Window, exp.Collate, exp.Min, exp.Max, exp.Sum, exp.Neg, exp.Abs),
    *(exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.JSONBExtract),
)
_LIKE_ALL = (exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least, exp.Distinct, exp.Case)
_ON_TEXT = (
    *(exp.Lower, exp.Upper, exp.Trim, exp.Left, exp.Right, exp.Replace, exp.Substring),
    exp.SplitPart,
)
_STATISTICS = (exp.Avg, exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.VariancePop)
_STRINGS = ("text", "bpchar", "name", "citext")
_MOST_PARTS = 200  # The kind of a larger expression, with the subqueries behind it, is not known.


def type_kind(name: str) -> str:
    """Types of one kind compare exactly, floats apart.

    >>> type_kind("int2"), type_kind("_varchar"), type_kind("date")
    ('integer', '_text', 'date')
    """
    return "_" + type_kind(name[1:]) if name.startswith("_") else _KINDS.get(name, name)


def type_named(node: exp.Expr) -> str:
    """A cast's target as pg_type names it, or "" if that is not known."""
    if node.this is exp.DType.ARRAY:
        return "_" + type_named(node.expressions[0]).lstrip("_")
    if node.this is exp.DType.USERDEFINED:
        return name_of(name) if type(name := node.args.get("kind")) is exp.Identifier else ""
    name = node.this.name.lower() if isinstance(node.this, exp.DType) else ""
    return "interval" if isinstance(node.this, exp.Interval) else _TYPE_NAMES.get(name, name)


def kind_of(graph: QueryGraph, value: Value) -> Kind:
    return _Inference(graph).kind(value)


def common_kind(kinds: Iterable[Kind]) -> Kind:
    """The kind in which values meet, as in CASE or UNION."""
    typed = set(kinds) - {UNTYPED}
    for family in (NUMBERS, MOMENTS):
        if typed and typed.issubset(family):
            return next(kind for kind in reversed(family) if kind in typed)
    return None if len(typed) > 1 else typed.pop() if typed else UNTYPED


def _overloads_of(graph: QueryGraph, node: exp.Expr) -> Sequence[Overload]:
    """The database's own operators, casts or functions that go by the name that `node` calls."""
    catalog = graph.catalog
    found = [
        each for symbol in SYMBOLS.get(type(node), ()) for each in catalog.operators.get(symbol, ())
    ]
    if catalog.has_own_functions and (name := called_name(graph, node)):
        function = catalog.functions.get(name)
        if function and function.user_defined:
            # A catalog without signatures cannot tell citext's min and max from any other.
            found += function.overloads or ([] if name in ("min", "max") else [Overload(())])
    return found


def fitting(overloads: Iterable[Overload], kinds: Sequence[Kind]) -> list[Overload]:
    """The overloads that PostgreSQL may prefer to its own for arguments of these kinds."""
    return [
        each
        for each in overloads
        if all(
            not wanted or kind in (None, UNTYPED, type_kind(wanted))
            for wanted, kind in zip(each.arguments, kinds, strict=False)
        )
    ]


def fitting_comparison(overloads: Sequence[Overload], kinds: Sequence[Kind]) -> list[Overload]:
    """The same for the first value compared with each other. A literal takes the first's type."""
    left = kinds[0] if kinds else None
    is_exact = left not in (None, "text")  # varchar has no operators of its own
    rights = {left if kind == UNTYPED and is_exact else kind for kind in kinds[1:]}
    return [each for right in rights for each in fitting(overloads, [left, right])]


def chosen_overloads(graph: QueryGraph, node: exp.Expr) -> list[Overload]:
    """The database's own code that `node` may run in place of PostgreSQL's."""
    return _Inference(graph).chosen(node)


def called_name(graph: QueryGraph, node: exp.Expr) -> str | None:
    """A function's name as written: the parser reads `len(x)` as `length(x)`."""
    if isinstance(node, exp.Anonymous):
        return function_name(node)
    if not isinstance(node, exp.Func | exp.Binary):
        return None
    if (start := node.meta_get("start")) is None:
        if isinstance(node, exp.Binary | exp.Cast | exp.Case | exp.If | exp.Array | exp.Exists):
            return None
        return function_name(node)
    root, text = node.root(), graph.sql
    for view in graph.relations:
        if view.kind == "view" and view.source and view.table and view.source.node.root() is root:
            text = view.table.definition or ""
    return text[start : node.meta["end"] + 1].lower()


def operands(node: exp.Expr) -> list[exp.Expr]:
    """An operator's or a call's arguments, the left or first one in front."""
    parts = sorted(node.iter_expressions(), key=lambda part: part.arg_key != "this")
    if isinstance(node, exp.Case):
        results = [*(each.args["true"] for each in node.args["ifs"]), node.args.get("default")]
        return [part for part in results if part]
    return [part for part in parts if not isinstance(part, exp.Var | exp.JSONPath)]


def compared(graph: QueryGraph, node: exp.Expr) -> Iterator[Sequence[Value]]:
    """The values that a comparison sets against each other, column by column for rows."""
    parts = [(quantified(part) if _is_query(part) else None) or part for part in operands(node)]
    parts = [part.unnest() if isinstance(part, exp.Paren) else part for part in parts]
    if not parts or not isinstance(parts[0], exp.Tuple):
        yield parts
        return
    for position in range(len(parts[0].expressions)):
        values: list[Value] = []
        for part in parts:
            if isinstance(part, exp.Query) and (block := block_of(graph, part)):
                values += outputs_at(block, position)
            else:
                values += part.expressions[position:][:1] if type(part) is exp.Tuple else [part]
        yield values


def _is_query(node: exp.Expr) -> bool:
    return isinstance(node, exp.Any | exp.All) and isinstance(node.this, exp.Query)


def quantified(node: exp.Expr) -> exp.Expr | None:
    """The array or subquery of ANY, SOME or ALL."""
    if isinstance(node, exp.Any | exp.All):
        inner: exp.Expr = node.this
        return inner
    is_word = type(node) is exp.Anonymous and isinstance(node.this, str)
    is_quantifier = is_word and node.name.lower() in ("any", "some", "all")
    return node.expressions[0] if is_quantifier and node.expressions else None


def block_of(graph: QueryGraph, query: exp.Expr) -> Block | None:
    while isinstance(query, exp.Subquery | exp.Paren):
        query = query.this
    return next((block for block in graph.root.walk() if block.node is query), None)


def values_behind(ref: ColumnRef) -> list[Value]:
    """What a subquery's column stands for: one value for each branch, or each row of VALUES."""
    relation = ref.relation
    if relation.kind == "values":
        names = list(relation.columns.values())
        values = relation.node.find(exp.Values)
        return _listed(values, names.index(ref.name)) if values and ref.name in names else []
    source = relation.source or _recursive_cte(ref)
    if source is None or ref.name not in source.output_named:
        return []
    position = list(source.output_named).index(ref.name)
    values_at = outputs_at(source, position)
    return values_at if relation.source else values_at[:1]


def outputs_at(block: Block, position: int) -> list[Value]:
    found: list[Value] = []
    for branch in selects_of(block):
        if isinstance(branch.node, exp.Values):
            found += _listed(branch.node, position)
        else:
            found += branch.outputs[position:][:1]
    return found


def _listed(values: exp.Expr, position: int) -> list[Value]:
    return [each for row in values.expressions for each in row.expressions[position:][:1]]


def _recursive_cte(ref: ColumnRef) -> Block | None:
    """The CTE whose work table it reads. Its first branch decides the types."""
    block: Block | None = ref.relation.block if ref.relation.kind == "worktable" else None
    while block:
        cte = block.node.find_ancestor(exp.CTE) if block.role == "cte" else None
        if cte and name_of(cte.args["alias"].this) == name_of(ref.relation.node.this):
            break
        block = block.parent
    return block


class _Inference:
    def __init__(self, graph: QueryGraph) -> None:
        self.graph = graph
        self._parts_left = _MOST_PARTS

    def kind(self, value: Value | None) -> Kind:
        if type(value) is exp.Literal:
            return UNTYPED if value.is_string else "integer" if value.is_int else "numeric"
        self._parts_left -= 1
        if value is None or self._parts_left < 0:
            return None
        if isinstance(value, Term):
            return self.kind(value.column or value.expression)
        if isinstance(value, ColumnRef):
            if column := value.column:
                return type_kind(column.type)
            if value.relation.kind == "function":
                return self._of_rows(value)
            return self._of_column(values_behind(value))
        if type(value) is exp.Column:
            return self.kind(self.graph.column(value))
        if isinstance(value, exp.Query):
            block = block_of(self.graph, value)
            return self._of_column(outputs_at(block, 0)) if block else None
        if isinstance(value, exp.Cast):
            return type_kind(type_named(value.to)) or None
        if inner := quantified(value):
            kind = self.kind(inner)
            if kind is None or kind == UNTYPED or isinstance(inner.unnest(), exp.Query):
                return kind
            return kind[1:] if kind.startswith("_") else None
        if chosen := self.chosen(value):
            results = {type_kind(each.result) or None for each in chosen}
            own = self._of_call(value)
            return results.pop() if len(results) == 1 and own in (None, *results) else None
        return self._of_call(value)

    def chosen(self, node: exp.Expr) -> list[Overload]:
        if not (overloads := _overloads_of(self.graph, node)):
            return []
        if isinstance(node, exp.Cast):
            source = self.kind(node.this)
            return [] if source == UNTYPED else fitting(overloads, [source, self.kind(node)])
        if isinstance(node, COMPARISONS):
            columns = (
                [self.kind(each) for each in values] for values in compared(self.graph, node)
            )
            return [each for kinds in columns for each in fitting_comparison(overloads, kinds)]
        return fitting(overloads, [self.kind(part) for part in operands(node)])

    def _of_column(self, values: list[Value]) -> Kind:
        kind = common_kind(map(self.kind, values)) if values else None
        return "text" if kind == UNTYPED else kind

    def _of_rows(self, ref: ColumnRef) -> Kind:
        """The kind of a function's only column in FROM."""
        call = ref.relation.node.find(exp.GenerateSeries, exp.Unnest)
        if not call or ref.name != next(iter(ref.relation.columns)):
            return None
        if ref.relation.node not in (call, call.parent) or self.chosen(call):
            return None
        if isinstance(call, exp.Unnest):
            kind = self.kind(call.expressions[0])
            return kind[1:] if kind and kind.startswith("_") else None
        kind = common_kind(self.kind(call.args.get(end)) for end in ("start", "end"))
        return "timestamptz" if kind == "date" else None if kind == UNTYPED else kind

    def _of_call(self, node: exp.Expr) -> Kind:
        if result := _RESULTS.get(type(node)):
            return result
        if isinstance(node, exp.Predicate):
            return "bool"
        if isinstance(node, exp.Extract):
            return "float" if node.args.get("date_part") else "numeric"
        kinds: Iterator[Kind] = map(self.kind, operands(node))
        if isinstance(node, _LIKE_FIRST):
            return next(kinds, None)
        if isinstance(node, _LIKE_ALL):
            return common_kind(kinds)
        if isinstance(node, exp.Array):
            kind = common_kind(kinds)
            return kind and "_" + ("text" if kind == UNTYPED else kind.lstrip("_"))
        if isinstance(node, (*ARITHMETIC, exp.BitwiseAnd, exp.BitwiseOr)):
            return _of_arithmetic(node, list(kinds))
        if isinstance(node, exp.DPipe):
            both = set(kinds)
            if both.issubset((*_STRINGS, *NUMBERS, *MOMENTS, "uuid", "bool", UNTYPED)):
                return "text"
            return common_kind(both)
        if kind := _of_first(node, next(kinds, None)):
            return kind
        function = self.graph.catalog.functions.get(called_name(self.graph, node) or "")
        return type_kind(function.result) if function and function.result else None


def _of_first(node: exp.Expr, first: Kind) -> Kind:
    """The result of a call that follows from its first argument's kind."""
    if isinstance(node, _ON_TEXT) and first in (*_STRINGS, UNTYPED):
        return "text"
    if isinstance(node, _STATISTICS):
        return "numeric" if first == "integer" else first
    if isinstance(node, exp.Round | exp.Floor | exp.Ceil) and first in NUMBERS:
        return "numeric" if first == "numeric" or node.args.get("decimals") else "float"
    if isinstance(node, exp.TimestampTrunc):
        return "timestamptz" if first == "date" else first
    if isinstance(node, exp.AtTimeZone) and first in MOMENTS:
        return "timestamptz" if first == "timestamp" else "timestamp"
    if isinstance(node, exp.Bracket) and first and first.startswith("_"):
        return first if node.find(exp.Slice) else first[1:]
    return None


def _of_arithmetic(node: exp.Expr, kinds: list[Kind]) -> Kind:
    both = set(kinds)
    if both.issubset((*NUMBERS, UNTYPED)):
        return None if both == {UNTYPED} else common_kind(both)
    if both == {"date", "integer"}:
        return "date"
    if both == {"date"} and isinstance(node, exp.Sub):
        return "integer"
    if both.issubset(MOMENTS) or ("interval" in both and both.issubset(("interval", *NUMBERS))):
        return "interval"
    if "interval" in both and (moment := common_kind(both - {"interval"})) in MOMENTS:
        return "timestamp" if moment == "date" else moment
    return None
