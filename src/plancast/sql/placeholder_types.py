"""The type of each placeholder, and a cast for those that PostgreSQL cannot type by itself.

A literal has a type of its own, and a driver may send one. A bare placeholder has only its place:
`count($1)` and `$1 + $2` are refused, and `day - $1` is taken for a difference of two dates.
"""

from collections.abc import Iterable, Sequence
from datetime import date, datetime

from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.fingerprint import edited, fingerprint
from plancast.sql.normalized import number_of, placeholders_in
from plancast.sql.properties import Facts
from plancast.sql.quoting import sql_name
from plancast.sql.signatures import UNTYPED
from plancast.sql.syntax import UNNAMED
from plancast.sql.tree import (
    NULL,
    Call,
    Cast,
    Column,
    Expr,
    Form,
    Join,
    Node,
    Op,
    Opaque,
    Param,
    Select,
    SetOp,
    Sublink,
    Values,
    Window,
)
from plancast.sql.type_names import INTEGERS, MOMENTS, NUMBERS, TEXTS
from plancast.sql.types import COMPARISONS, results_of
from plancast.sql.walk import branches_of, walk

_MOST_PASSES = 8  # A cast settles the type of what is around it, for the next pass.
_ARITHMETIC = ("+", "-", "*", "/", "%", "^", "&", "|", "#", "<<", ">>")
_LIKELIEST = ("int4", "numeric", "text", "timestamptz", "interval", "float8", "int8")
_PASS_ON = ("min", "max", "unnest", "array_agg", "first_value", "last_value")
_AS_WRITTEN = {"int2": "int4", "int8": "int4", "float4": "numeric", "float8": "numeric"}  # literals
_SHIFTED = (*MOMENTS, "time", "timetz")


def typed(sql: str, catalog: Catalog, values: Sequence[str | None] = ()) -> str:
    """The statement with the casts that it needs. `values` are some that it was run with."""
    for _ in range(_MOST_PASSES):
        places = placeholders_in(sql)
        numbers = [0, *map(number_of, places)]
        # One placeholder may need a cast in one of its places only.
        apart = edited(sql, [(t.start, t.stop, f"${i}") for i, t in enumerate(places, 1)])
        looks = {
            i: _looks_like(values[n - 1]) for i, n in enumerate(numbers) if 0 < n <= len(values)
        }
        found = _Inference(Facts(bind(apart, catalog)), looks)
        types = {numbers[i]: kind for i, kind in found.inferred.items()}
        casts = {i: types.setdefault(numbers[i], kind) for i, kind in found.casts.items()}
        if not casts:
            break
        edits = ((places[i - 1], _spelled(kind)) for i, kind in casts.items())
        sql = edited(sql, [(t.start, t.stop, f"{t.text}::{kind}") for t, kind in edits])
    return sql


def without_casts(sql: str) -> str:
    """The statement with bare placeholders, which take the application's values with their types.

    >>> without_casts("SELECT count($1::int4), CAST($2 AS date), '3'::int")
    "SELECT count($1), $2, '3'::int"
    """
    cast = (each for each in fingerprint(sql).scalars() if each.number and each.cast)
    return edited(sql, [(each.start, each.stop, f"${each.number}") for each in cast])


def types_of(facts: Facts) -> dict[int, str]:
    """The type of each placeholder of a statement that needs no further cast."""
    found = _Inference(facts, {})
    numbers = (each.number for each in walk(facts.query.root) if isinstance(each, Param))
    return dict.fromkeys(numbers, "text") | found.casts | found.inferred


class _Inference:
    """One pass. An expression is open if only its placeholders could give it a type."""

    def __init__(self, facts: Facts, looks: dict[int, str | None]) -> None:
        self._facts, self._looks = facts, looks
        self.inferred: dict[int, str] = {}  # as PostgreSQL does
        self.casts: dict[int, str] = {}
        self._open: dict[Expr, list[Param]] = {}
        root = facts.query.root
        first = branches_of(root)[0]
        shown = first.outputs if isinstance(first, Select) else ()
        self._unnamed = {each.expr for each in shown if each.name == UNNAMED}  # A cast names it.
        nodes = list(walk(root))
        unnested = (each for each in nodes if isinstance(each, Call) and each.name == "unnest")
        self._arrays = {array for each in unnested for array in each.args}
        # These take the type that is wanted of them, if any is.
        for node in sorted(nodes, key=lambda each: getattr(each, "name", "") in _PASS_ON):
            self._visit(node)
        for row in (each for each in nodes if isinstance(each, Form) and each.kind == "row"):
            self._want([each for each in row.args if isinstance(each, Param)], "text", False)

    def _visit(self, node: Node) -> None:
        match node:
            case Cast(Param(number)):
                self.inferred[number] = self._facts.type_of(node) or node.type
            case Cast(Form("array", items), kind):
                self._want([each for each in items if isinstance(each, Param)], kind[1:])
            case Select() | SetOp():
                self._want([node.limit, node.offset], "int8")
                if isinstance(node, Select):
                    self._want([*node.where, *node.having], "bool")
                else:
                    own = (self._facts.columns(each) for each in branches_of(node))
                    for column in zip(*own, strict=False):
                        # Branches are joined two at a time, and two open ones would give text.
                        self._meet(column[::-1], is_inferred=not all(map(self._opens, column[:2])))
            case Values(rows):
                for column in zip(*rows, strict=False):
                    self._meet(column)
            case Join():
                self._want(node.on, "bool")
            case Window(offsets=offsets) if offsets:
                keys = node.order if node.frame.startswith("RANGE") else ()
                is_timed = any(self._type(each.expr) in _SHIFTED for each in keys)
                self._want(offsets, "interval" if is_timed else "int8")
            case Opaque("subscript", _, (whole, *places)) if self._type(whole) != "jsonb":
                self._want(places, "int4")
            case Opaque("sample", _, args):
                self._want(args, "float4")
            case Opaque(kind, _, args) if kind.startswith(("Xml", "JsonObject", "JsonArray")):
                self._want([each for each in args if isinstance(each, Param)], "text", False)
            case Call():
                self._call(node)
            case Form():
                self._form(node)
        if isinstance(node, Op) and node.quantifier:
            self._quantified(*node.args)
        elif isinstance(node, Op | Form | Sublink):
            for each in self._facts.operations(node):
                self._operator(each)

    def _form(self, form: Form) -> None:
        if form.kind in ("is null", "is not null") and isinstance(form.args[0], Param):
            self._want(form.args, self._look(form.args[0]) or "text", False)
        elif form.kind in ("and", "or", "not") or form.kind.endswith(("true", "false", "unknown")):
            self._want(form.args, "bool")
        elif form.kind == "case":
            self._want(form.args[:-1:2], "bool")
        self._meet(results_of(form))

    def _meet(self, values: Sequence[Expr], is_inferred: bool = True) -> None:
        """Values that are brought to one type, as the arms of a CASE are."""
        known = [self._type(each) for each in values if not self._opens(each) and each != NULL]
        if known and (common := self._facts.resolver.common(known)):
            bare = [each for each in values if isinstance(each, Param)]
            self._want(bare[-1:], common, is_inferred or common in TEXTS)
            self._want(values, common)

    def _quantified(self, subject: Expr, array: Expr) -> None:
        if kind := self._type(subject):
            self._want([array], f"_{kind}")
        elif kind := self._type(array):
            self._want([subject], kind.removeprefix("_"))

    def _operator(self, op: Op) -> None:
        if not any(opens := [bool(self._opens(each)) for each in op.args]):
            return
        if all(opens):
            if op.name in _ARITHMETIC:  # Nobody divides by a constant to drop the remainder.
                number = self._number(op.args[-1], "numeric" if op.name == "/" else "int4")
                self._want(op.args[-1:], number, False)
            return
        value, other = op.args if opens[0] else op.args[::-1]
        if not (kind := self._type(other)):
            return
        look = self._look(value)
        if op.name in ("+", "-") and kind in _SHIFTED and look not in MOMENTS:
            is_days = kind == "date" and look != "interval"
            if opens[0] and op.name == "-":
                self._want([value], kind)
            else:
                is_plain = op.name == "+" and kind != "date"
                self._want([value], "int4" if is_days else "interval", is_plain)
        elif op.name in ("*", "/") and kind == "interval":
            self._want([value], "float8")
        elif kind in INTEGERS and look == "numeric":
            self._want([value], look, False)
        else:
            given = (UNTYPED, kind) if opens[0] else (kind, UNTYPED)
            found = self._facts.resolver.operator(op.name, op.schema, given)
            wanted = self._likeliest(each.parameters[not opens[0]] for each in found)
            is_own = not wanted or wanted.startswith("any")
            is_plain = len(found) == 1 or op.name in COMPARISONS
            self._want([value], kind if is_own else wanted, is_plain)

    def _call(self, call: Call) -> None:
        self._want([call.filter], "bool")
        opens = [i for i, each in enumerate(call.args) if self._opens(each)]
        if not opens or call.arg_names or call.variadic:
            return
        args = (*call.args, *(key.expr for key in call.order if call.within_group))
        given = tuple(UNTYPED if i in opens else self._type(each) for i, each in enumerate(args))
        found = self._facts.resolver.function(call.name, call.schema, given)
        offered = [own for each in found if (own := each.parameters_for(len(args)))]
        for i in opens if offered else ():
            value, kinds = args[i], {each[i] for each in offered}
            wanted, look = self._likeliest(kinds), self._look(value)
            if call.name == "substring" and i and look in (None, *INTEGERS):
                self._want([value], "int4", False)  # and not a pattern
            elif wanted.startswith("any"):
                alike = (
                    kind
                    for kind, parameter in zip(given, offered[0], strict=True)
                    if parameter.startswith("any") and kind not in (None, UNTYPED)
                )
                if wanted != "any" and (kind := next(alike, None)):
                    self._want([value], _as_wanted(kind.removeprefix("_"), wanted))
                else:
                    kind = look or ("int4" if call.name == "count" else "text")
                    self._want([value], _as_wanted(kind, wanted), False)
            elif len(kinds) == 1 or None not in given:
                self._want([value], look if look in kinds else wanted, len(kinds) == 1)

    def _want(self, values: Iterable[Expr | None], kind: str, is_inferred: bool = True) -> None:
        """Give open values a type. PostgreSQL infers it only for a bare placeholder.

        A cast is a guess, which the application's value must then bear out. So of the placeholders
        that meet in one value only the first gets one, and the next pass sees to the others.
        """
        for value in filter(None, values):
            is_bare = isinstance(value, Param)
            element = kind if is_bare else kind.removeprefix("_")
            # What is left open becomes text.
            is_settled = is_inferred if is_bare else element in TEXTS
            opens = self._opens(value)
            for each in opens if not any(e.number in self.casts for e in opens) else ():
                if each.number in self.inferred:
                    continue
                if each in self._arrays:
                    self.casts[each.number] = f"_{element.removeprefix('_')}"
                elif is_settled or each in self._unnamed:
                    self.inferred[each.number] = element
                else:
                    is_looked = self._looks.get(each.number) == element
                    self.casts[each.number] = (
                        element if is_looked else _AS_WRITTEN.get(element, element)
                    )
                    break

    def _opens(self, expr: Expr) -> list[Param]:
        """The placeholders that an expression takes its type from, if nothing else gives one."""
        if isinstance(expr, Param):
            return [expr]
        if expr not in self._open:
            self._open[expr] = []  # A recursive CTE may lead back here.
            parts = [self._opens(each) for each in self._sources(expr) if each != NULL]
            self._open[expr] = [each for part in parts for each in part] if all(parts) else []
        return self._open[expr]

    def _sources(self, expr: Expr) -> Sequence[Expr]:
        match expr:
            case Column() if not expr.range.table:
                source = self._facts.sources.get(expr.range, ((), None))[1]
                return [source] if isinstance(source, Call) else self._facts.behind(expr)
            case Form():
                return results_of(expr)
            case Sublink("scalar", block):
                return self._facts.columns(block)[:1]
            case Call(name, (first,)) if name in _PASS_ON:
                return [first]
        return ()

    def _type(self, expr: Expr) -> str | None:
        kind = None if self._opens(expr) else self._facts.type_of(expr)
        return None if kind == UNTYPED else kind

    def _look(self, expr: Expr) -> str | None:
        return next((self._looks.get(each.number) for each in self._opens(expr)), None)

    def _number(self, expr: Expr, otherwise: str) -> str:
        look = self._look(expr)
        return look if look in (*NUMBERS, *MOMENTS, "interval") else otherwise

    @staticmethod
    def _likeliest(kinds: Iterable[str]) -> str:
        ranks = {kind: i for i, kind in enumerate(_LIKELIEST)}
        return min(sorted(kinds), key=lambda each: ranks.get(each, len(ranks)), default="")


def _as_wanted(element: str, parameter: str) -> str:
    is_array = parameter.endswith("array") and not parameter.endswith("nonarray")
    return "_" * is_array + element


def _spelled(kind: str) -> str:
    return sql_name(kind.removeprefix("_"), "column") + "[]" * kind.startswith("_")


def _looks_like(value: str | None) -> str | None:
    """The type of a logged value, as far as its text tells."""
    if value is None:
        return None
    digits = value.removeprefix("-")
    if digits.isdecimal():
        return "int4" if len(digits) < 10 else "int8" if len(digits) < 19 else "numeric"
    if digits.replace(".", "", 1).isdecimal():
        return "numeric"
    for kind, read in (("date", date.fromisoformat), ("timestamptz", datetime.fromisoformat)):
        try:
            read(value)
        except ValueError:
            continue
        return kind
    is_span = digits[:1].isdecimal() and any(unit in value for unit in (":", "day", "mon", "year"))
    return "interval" if is_span else "text"
