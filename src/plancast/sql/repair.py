"""A statement whose constants were all taken out, as a template that can be planned and rewritten.

Most placeholders stay. A few constants decide what the statement is, and so whether a rule applies
at all. Those get their likeliest value, and advice for the template is applied only where it is so.
"""

from collections.abc import Iterator

from msgspec.structs import astuple

from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.normalized import parsable, respelled
from plancast.sql.placeholder_types import typed
from plancast.sql.query import Query
from plancast.sql.quoting import sql_string
from plancast.sql.tree import (
    NULL,
    Call,
    Cast,
    Column,
    Const,
    Expr,
    Form,
    Node,
    Op,
    Param,
    Select,
    SetOp,
    Sublink,
    Window,
)
from plancast.sql.walk import children, grouping_keys, parts_in, predicates_of, terms_of, walk

_NONE_OR_SOME = {"=": "0", "<>": "0", ">": "0", "<=": "0", ">=": "1", "<": "1"}
_UNITS = {"date_trunc": "'day'", "extract": "'year'", "date_part": "'year'"}

Spelling = tuple[int, str]  # a placeholder's number, and the text to put in its place


def plannable(sql: str, catalog: Catalog) -> str:
    """Normalized text as PostgreSQL takes it, with nothing guessed but types. Raises QueryError."""
    return typed(_with_keys_alike(parsable(sql), catalog), catalog)


def with_likely_constants(sql: str, catalog: Catalog) -> str:
    """Text that parses, with the likeliest value for each constant that rules depend on."""
    sql = _with_keys_alike(parsable(sql), catalog)
    return respelled(sql, dict(_deciding(bind(sql, catalog))))


def _with_keys_alike(sql: str, catalog: Catalog) -> str:
    """Spell each repeat of a key as the key is: PostgreSQL must see that they are the same.

    It normalizes only the first, so `date_trunc($1, d)` is grouped by `date_trunc('month', d)`.
    """
    texts: dict[int, str] = {}
    query = bind(sql, catalog)
    for call in (each for each in walk(query.root) if isinstance(each, Call) and each.distinct):
        for pairs in ([*_pairs(arg, key.expr)] for arg in call.args for key in call.order):
            texts |= {} if None in pairs else dict(filter(None, pairs))
    for select in (each for each in query.blocks() if isinstance(each, Select)):
        keys = [*grouping_keys(*select.group), *(select.distinct or ())]
        keys += [each.expr for each in select.order if select.distinct is not None]
        keys = [each for each in dict.fromkeys(keys) if not isinstance(each, Column | Param)]
        # Keys that kept their constants come first, and each is given to a repeat in turn.
        keys.sort(key=lambda each: bool(parts_in(Param, each)))
        names: dict[Node, str] = {each.expr: each.name.lower() for each in select.outputs}
        pending: list[Node] = [*reversed(terms_of(select) if keys else [])]
        while pending:
            if (part := pending.pop()) in select.group or getattr(part, "is_aggregate", False):
                continue
            fits = [(k, p) for k in keys if None not in (p := list(_pairs(part, k)))]
            # `extract($1 FROM d) AS month` is the key that says so.
            named = (
                f for f in fits if any(p and p[1].strip("'") in names.get(part, "") for p in f[1])
            )
            key, pairs = next(named, None) or next(iter(fits), (None, []))
            if key is None:
                pending += [] if isinstance(part, Sublink) else [*children(part)][::-1]
            elif pairs:
                texts = dict(filter(None, pairs)) | texts
                keys.sort(key=lambda each, key=key: (bool(parts_in(Param, each)), each == key))  # type: ignore[misc]
    return respelled(sql, texts)


def _pairs(part: object, key: object) -> Iterator[Spelling | None]:
    """What makes a part equal to a key, with None for a difference that no placeholder explains."""
    if part == key:
        return
    if isinstance(part, Param) and isinstance(key, Param | Const):
        yield part.number, _text(key)
    elif isinstance(part, Const) and isinstance(key, Param):
        yield key.number, _text(part)
    elif isinstance(part, tuple) and isinstance(key, tuple) and _is_squashed(part, key):
        yield from _pairs(part[:-1], key[: len(part) - 1])
        yield part[-1].number, ", ".join(map(_text, key[len(part) - 1 :]))
    elif type(part) is type(key) and isinstance(part, Node) and isinstance(key, Node):
        yield from _pairs(astuple(part), astuple(key))
    elif isinstance(part, tuple) and isinstance(key, tuple) and len(part) == len(key):
        for pair in zip(part, key, strict=True):
            yield from _pairs(*pair)
    else:
        yield None


def _is_squashed(short: tuple, whole: tuple) -> bool:
    """Whether the last placeholder of a list stands for all the last constants of another."""
    if not 1 < len(short) < len(whole) or not all(isinstance(e, Param) for e in short[-2:]):
        return False
    return all(isinstance(each, Const) for each in whole[len(short) - 2 :])


def _text(value: Param | Const) -> str:
    if isinstance(value, Param):
        return f"${value.number}"
    if value.kind == "bits":
        return value.value[0].upper() + sql_string(value.value[1:])
    return sql_string(value.value) if value.kind == "string" else value.value or "NULL"


def _deciding(query: Query) -> Iterator[Spelling]:
    for node in walk(query.root):
        match node:
            case Op("/", (_, Form("nullif", (_, Param(number))))):
                yield number, "0"
            case Call("count", (Param(number),)):
                yield number, "1"
            case Call("like_escape", (_, Param(number))):
                yield number, sql_string("\\")
            case Sublink(kind, Select() as block):
                if kind == "exists":
                    outputs = (each.expr for each in block.outputs)
                    yield from ((each.number, "1") for each in outputs if isinstance(each, Param))
                if kind in ("exists", "scalar") and isinstance(block.limit, Param):
                    yield block.limit.number, "1"
        if isinstance(node, Select | SetOp) and isinstance(node.offset, Param) and not node.order:
            yield node.offset.number, "0"
        conditions = predicates_of(node) if isinstance(node, Select) else []
        for condition in conditions:
            yield from _deciding_in(condition, query)


def _deciding_in(condition: Expr, query: Query) -> Iterator[Spelling]:
    match condition:
        case Op("=", (Param(one), Param(other)), ""):  # an ORM's `WHERE 1 = 1`
            yield from ((one, "1"), (other, "1"))
        case Op(name, (subject, Param(number)), "") if value := _bound_on(subject, name, query):
            yield number, value
        case Op(args=args) | Form("between", args):
            for call in (each for each in map(_uncast, args) if isinstance(each, Call)):
                unit, moment = call.args if len(call.args) == 2 else (NULL, NULL)
                is_column = isinstance(_uncast(moment), Column) or _is_zoned(moment)
                if call.name in _UNITS and isinstance(unit, Param) and is_column:
                    yield unit.number, _UNITS[call.name]


def _uncast(expr: Expr) -> Expr:
    return _uncast(expr.arg) if isinstance(expr, Cast) else expr


def _is_zoned(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.name == "timezone" and bool(parts_in(Column, expr))


def _bound_on(subject: Expr, operator: str, query: Query) -> str | None:
    """The likeliest bound on a row's number, or on a subquery's count."""
    if isinstance(subject, Column):
        subject = query.expression(query.origin(subject)) or subject
    match subject:
        case Call("row_number" | "rank", over=Window(partition)) if partition:
            return {"=": "1", "<=": "3", "<": "2"}.get(operator)
        case Sublink("scalar", Select(outputs=(output,), group=())):
            is_count = isinstance(output.expr, Call) and output.expr.name == "count"
            return _NONE_OR_SOME.get(operator) if is_count else None
    return None
