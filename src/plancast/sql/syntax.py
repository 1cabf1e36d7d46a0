"""The parts of the raw parse tree that need no scope: types, frames, output names, rare forms."""

from collections.abc import Callable, Collection
from typing import Any

from plancast.sql.parser import Syntax, deparse, tokenize
from plancast.sql.quoting import sql_name
from plancast.sql.tree import Const, Expr, Opaque

UNNAMED = "?column?"

# The keywords that mean exactly a type of pg_catalog. Bare `char` and `bit` imply a length.
_TYPE_KEYWORDS = {"int2": "smallint", "int4": "int", "int8": "bigint", "bool": "boolean"}
_TYPE_KEYWORDS |= {"float4": "real", "float8": "double precision"}
_TYPE_KEYWORDS |= {"timestamptz": "timestamp with time zone", "timetz": "time with time zone"}
_TYPE_KEYWORDS |= {n: n for n in ("numeric", "varchar", "interval", "time", "timestamp", "json")}
_BOUNDS = {
    0x20: "UNBOUNDED PRECEDING",
    0x80: "UNBOUNDED FOLLOWING",
    0x200: "CURRENT ROW",
    0x800: "{} PRECEDING",
    0x2000: "{} FOLLOWING",
}
_EXCLUSIONS = {0x8000: " EXCLUDE CURRENT ROW", 0x10000: " EXCLUDE GROUP", 0x20000: " EXCLUDE TIES"}
_NAMES = {"A_ArrayExpr": "array", "RowExpr": "row", "CoalesceExpr": "coalesce"}
_NAMES |= {"GroupingFunc": "grouping", "XmlSerialize": "xmlserialize", "JsonParseExpr": "json"}
_NAMES |= {"JsonScalarExpr": "json_scalar", "JsonSerializeExpr": "json_serialize"}
_NAMES |= {"JsonObjectConstructor": "json_object", "JsonObjectAgg": "json_objectagg"}
_NAMES |= {"JsonArrayConstructor": "json_array", "JsonArrayQueryConstructor": "json_array"}
_NAMES |= {"JsonArrayAgg": "json_arrayagg"}
_FIRST_HOLE = 1_000_000


def opened(node: Syntax) -> tuple[str, Syntax]:
    """A node's kind and its fields."""
    (pair,) = node.items()
    return pair


def strings(nodes: list[Syntax] | None) -> list[str]:
    """Dotted names, with `*` for a star."""
    return [each["String"]["sval"] if "String" in each else "*" for each in nodes or ()]


def constant(fields: Syntax) -> Const:
    if (value := fields.get("ival")) is not None:
        return Const("integer", str(value.get("ival", 0)))
    if (value := fields.get("sval")) is not None:
        return Const("string", value.get("sval", ""))
    if value := fields.get("fval"):
        is_whole = value["fval"].lstrip("-").isdigit() and len(value["fval"]) < 19
        return Const("integer" if is_whole else "numeric", value["fval"])
    if (value := fields.get("boolval")) is not None:
        return Const("boolean", "true" if value.get("boolval") else "false")
    return Const("bits", fields["bsval"]["bsval"]) if "bsval" in fields else Const("null", "")


def type_name(fields: Syntax) -> tuple[str, str]:
    """A TypeName as the catalog calls it, and as it is printed."""
    *schema, name = strings(fields["names"])
    is_own, brackets = schema == ["pg_catalog"], "[]" * len(fields.get("arrayBounds", ()))
    known = ".".join([*(() if is_own else schema), "_" * bool(brackets) + name])
    if "typmods" in fields:
        cast = {"TypeCast": {"arg": {"ParamRef": {"number": 1}}, "typeName": fields}}
        text = deparse({"targetList": [{"ResTarget": {"val": cast}}]})
        return known, text.removeprefix("SELECT $1::")
    keyword = _TYPE_KEYWORDS.get(name) if is_own else None
    return known, (keyword or ".".join(map(sql_name, [*schema, name]))) + brackets


def frame(options: int) -> str:
    """A window's frame, with `{}` for each offset; empty for the default."""
    if not options & 1:
        return ""
    unit = "ROWS" if options & 4 else "GROUPS" if options & 8 else "RANGE"
    start, end = (next(t for bit, t in _BOUNDS.items() if options & bit << n) for n in (0, 1))
    exclusion = "".join(text for bit, text in _EXCLUSIONS.items() if options & bit)
    return f"{unit} BETWEEN {start} AND {end}{exclusion}"


def output_name(node: Syntax) -> str:
    """The name of a select-list entry with no alias, as FigureColname gives it.

    It is empty if it is that of the first column of a subquery's star.
    """
    return _figured(node)[0]


def _figured(node: Syntax) -> tuple[str, int]:
    """A name, and how good it is: 2 is the entry's own, and 1 a last resort."""
    kind, fields = opened(node)
    if kind in ("ColumnRef", "A_Indirection"):
        parts = fields.get("fields") or fields["indirection"]
        if names := [each["String"]["sval"] for each in parts if "String" in each]:
            return names[-1], 2
    elif kind == "FuncCall":
        return strings(fields["funcname"])[-1], 2
    elif kind in ("TypeCast", "CaseExpr"):
        inner = fields["arg"] if kind == "TypeCast" else fields.get("defresult")
        if inner and (found := _figured(inner))[1] == 2:
            return found
        return strings(fields["typeName"]["names"])[-1] if kind == "TypeCast" else "case", 1
    elif kind == "SubLink":
        return _sublink_name(fields)
    elif kind in ("MinMaxExpr", "SQLValueFunction", "XmlExpr", "JsonFuncExpr"):
        name = fields["op"].removeprefix("IS_").removeprefix("SVFOP_").removesuffix("_OP")
        return (UNNAMED, 0) if name == "DOCUMENT" else (name.removesuffix("_N").lower(), 2)
    elif kind in _NAMES or fields.get("kind") == "AEXPR_NULLIF":
        return _NAMES.get(kind, "nullif"), 2
    return _figured(fields["arg"]) if kind in ("A_Indirection", "CollateClause") else (UNNAMED, 0)


def _sublink_name(fields: Syntax) -> tuple[str, int]:
    kind = fields["subLinkType"].removesuffix("_SUBLINK").lower()
    if kind != "expr":
        return (kind, 2) if kind in ("exists", "array") else (UNNAMED, 0)
    select = fields["subselect"]["SelectStmt"]
    while "larg" in select:
        select = select["larg"]
    if not select.get("targetList"):
        return "column1", 2
    first = select["targetList"][0]["ResTarget"]
    value = opened(first["val"])[1]
    if "A_Star" in (value.get("fields") or value.get("indirection") or [{}])[-1]:
        return "", 2
    return first.get("name") or output_name(first["val"]), 2


def templated(
    node: Syntax, in_from: bool, holes: Collection[str], bind: Callable[[Syntax], Expr]
) -> Opaque:
    """Rare syntax as PostgreSQL's deparser spells it, around its parts of the kinds in `holes`."""
    args: list[Expr] = []

    def copied(value: Any) -> Any:
        if isinstance(value, list):
            return [copied(each) for each in value]
        if not isinstance(value, dict):
            return value
        if len(value) == 1 and next(iter(value)) in holes:
            args.append(bind(value))
            return {"ParamRef": {"number": _FIRST_HOLE + len(args) - 1}}
        if "SelectStmt" in value:  # as in JSON_ARRAY(SELECT ...)
            sublink = {"SubLink": {"subLinkType": "EXPR_SUBLINK", "subselect": value}}
            return {"SelectStmt": {"targetList": [{"ResTarget": {"val": copied(sublink)}}]}}
        return {key: copied(each) for key, each in value.items() if key not in ("alias", "lateral")}

    kind, fields = opened(node)
    bare = {kind: copied(fields)}
    select = {"fromClause": [bare]} if in_from else {"targetList": [{"ResTarget": {"val": bare}}]}
    text = deparse(select).removeprefix("SELECT ").lstrip().removeprefix("FROM ")
    texts, ordered, done = [], [], 0
    for token in tokenize(text):
        if token.kind == "placeholder":
            texts.append(text[done : token.start])
            ordered.append(args[int(token.text[1:]) - _FIRST_HOLE])
            done = token.stop
    texts.append(text[done:])
    if kind == "JsonArrayQueryConstructor":
        texts[0] = texts[0].removesuffix("SELECT ")
    is_aggregate = kind.endswith("Agg") and "over" not in fields["constructor"]
    return Opaque(kind, tuple(texts), tuple(ordered), is_aggregate)
