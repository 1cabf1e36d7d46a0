"""Which expressions are known to raise no error, whatever the row. Any other may."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from plancast.sql.lookalikes import RANGES, Lookalikes
from plancast.sql.query import Query, declared
from plancast.sql.signatures import UNTYPED, Signature
from plancast.sql.tree import (
    STAR,
    WHOLE_ROW,
    Call,
    Cast,
    Column,
    Const,
    Expr,
    Form,
    Node,
    Op,
    Opaque,
    Sublink,
)
from plancast.sql.type_names import FLOATS, INTEGERS, MOMENTS, NUMBERS
from plancast.sql.types import COMPARISONS, Types, results_of
from plancast.sql.walk import children, operands, walk


class _Takes(NamedTuple):
    """The types of arguments on which an operator or function never fails."""

    first: Collection[str]
    others: Collection[str] = ()
    # A bad pattern, unit or position fails for every row alike if it is constant.
    needs_constants: bool = False


ARITHMETIC = "arithmetic"  # the failure of all but a division
SPREADS = ("stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp")
RANKS = ("rank", "dense_rank", "percent_rank", "cume_dist")

_TEXT = ("text", "varchar", "bpchar", "name", "citext", UNTYPED)
_INTEGER = (*INTEGERS, UNTYPED)
_PLAIN = {*_TEXT, *_INTEGER}
_CONTAINERS = ("inet", "cidr", "numrange", *RANGES)
_PRINTABLE = (*_TEXT, *NUMBERS, *MOMENTS, "bool", "uuid", "time", "timetz", "interval", "inet")
_LIKES = ("~~", "!~~", "~~*", "!~~*")
_TAKES = {
    name: takes
    for names, takes in {
        "lower upper": _Takes((*_TEXT, "numrange", *RANGES)),
        "length char_length character_length md5": _Takes((*_TEXT, "bytea")),
        "btrim ltrim rtrim replace starts_with ^@ strpos position": _Takes(_TEXT, _TEXT),
        "left right": _Takes(_TEXT, _INTEGER),
        "concat ||": _Takes(_PRINTABLE, _PRINTABLE),
        "floor ceil ceiling round": _Takes(NUMBERS, _INTEGER, True),
        "& | #": _Takes(_INTEGER, _INTEGER),
        "<< >>": _Takes((*_INTEGER, *_CONTAINERS), (*_INTEGER, *_CONTAINERS)),
        # On json, unlike jsonb, they fail for a row that holds \u0000.
        "-> ->> #> #>> ? ?| ?&": _Takes(("jsonb",), (*_TEXT, *INTEGERS, "_text", "_varchar")),
        " ".join(_LIKES) + " ~ !~ ~* !~*": _Takes(_TEXT, _TEXT, True),
        "substring substr split_part": _Takes(_TEXT, (*_TEXT, *INTEGERS), True),
        "sum avg " + " ".join(SPREADS): _Takes((*INTEGERS, "numeric")),
        "date": _Takes(MOMENTS),
        "array_agg jsonb_agg to_json to_jsonb": _Takes((*_PRINTABLE, "jsonb")),
    }.items()
    for name in names.split()
}
# These only count values or pass them on, whatever their type.
_PASS_ON = {"count", "bool_and", "bool_or", "string_agg", "row_number", "rank", "dense_rank"}
_PASS_ON |= {"lag", "lead", "first_value", "last_value"}
_ON_NUMBERS = ("+", "-", "*", "/", "%", "abs")
_COMPARABLE = {*NUMBERS, "bpchar", "citext", "interval", "jsonb", "numrange"}
_UNITS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")
_FLOAT_DIGITS = 38  # A numeric of more may not fit a real.
_COMPUTED = (Op, Form, Call, Cast, Sublink, Opaque)
# The comparisons of a value with zero that rule zero out by being true, and by not being true.
_EXCLUDE_ZERO, _INCLUDE_ZERO = ("<>", "<", ">"), ("=", "<=", ">=")


def is_trusted(routine: Signature) -> bool:
    """Whether it is PostgreSQL's own, or from an extension whose behaviour is known."""
    return not routine.schema or routine.extension in ("citext", "pg_trgm")


def is_constant(expr: Expr) -> bool:
    """Whether it reads no row. It may still be volatile."""
    return not any(
        isinstance(each, Column | Sublink)
        or (isinstance(each, Call) and (each.is_aggregate or each.over))
        or (isinstance(each, Opaque) and each.is_aggregate)
        for each in walk(expr)
    )


class Failures:
    def __init__(self, query: Query, types: Types, lookalikes: Lookalikes) -> None:
        self._query, self._types, self._lookalikes = query, types, lookalikes
        self._type_of = types.type_of

    def of(self, node: Node) -> str | None:
        """What a node is, if it may fail for some rows once its operands have their values."""
        if isinstance(node, Column):
            return self._generated(node)
        if not isinstance(node, _COMPUTED):
            return None
        may_be_own = self._types.resolver.has_own_operators or isinstance(node, Call)
        is_known = not may_be_own or all(map(is_trusted, self._types.routines(node)))
        if (is_known and self._never_fails(node)) or is_constant(node):
            return None
        if isinstance(node, Op | Call) and node.name in _ON_NUMBERS and is_known:
            return "a division" if node.name in "/%" else ARITHMETIC
        if isinstance(node, Form) and node.kind in ("coalesce", "nullif", "greatest", "least"):
            return f"{node.kind}()"
        if isinstance(node, Call):
            return f"{node.name}()"
        return "a cast" if isinstance(node, Cast) else "an operator"

    def guarded(self, case: Form) -> Iterator[Op]:
        """The divisions in a CASE that are reached only if their divisor is not zero."""
        subject, args = (
            (case.args[0], case.args[1:]) if case.kind == "case of" else (None, case.args)
        )
        passed: list[Expr] = []  # not zero, since the conditions so far were not true
        for i in range(0, len(args), 2):
            *when, result = args[i : i + 2]
            tests = [Op("=", (subject, each)) if subject else each for each in when]
            nonzero = [*passed, *self._beside_zero(operands("and", *tests), _EXCLUDE_ZERO)]
            for each in _divisions(result):
                if _numeric_core(each.args[1]) in nonzero and self._divides_numbers(each):
                    yield each
            passed += self._beside_zero(operands("or", *tests), _INCLUDE_ZERO)

    def _beside_zero(self, tests: Sequence[Expr], names: Collection[str]) -> Iterator[Expr]:
        for test in tests:
            is_plain = isinstance(test, Op) and test.name in names and not test.quantifier
            if is_plain and self._types.is_built_in(test) and any(map(_is_zero, children(test))):
                yield from (_numeric_core(e) for e in children(test) if not _is_zero(e))

    def _divides_numbers(self, division: Op | Call) -> bool:
        """Whether only zero is a bad divisor. A quotient is trusted to fit its type."""
        return self._type_of(division) in NUMBERS and self._types.is_built_in(division)

    def _generated(self, column: Column) -> str | None:
        """The virtual generated column whose expression may run as this one is read."""
        table = column.range.table
        if self._query.catalog.server_version < 18_00_00 or not table or table.definition:
            return None
        own = declared(column)
        read = table.columns if column.name in (STAR, WHOLE_ROW) else filter(None, [own])
        # A catalog that does not say which are virtual still shows that they have no statistics.
        if any(not each.statistics if each.virtual is None else each.virtual for each in read):
            return f'the generated column "{own.name}"' if own else "a generated column"
        return None

    def _never_fails(self, expr: Expr) -> bool:
        if isinstance(expr, Op) and not expr.quantifier and self._type_of(expr.args[0]):
            return self._is_safe(expr.name, expr.args, expr)  # It compares no rows.
        match expr:
            case Call(name, args):
                return bool(self._types.signatures(expr)) and self._is_safe(name, args, expr)
            case Cast():
                return self._is_safe_cast(expr)
            case Opaque(kind, _, args):
                is_typed = kind == "subscript" and self._type_of(expr) is not None
                return is_typed and all(map(is_constant, args[1:]))
            case Form("greatest" | "least", args):
                return self._compare(args)
            case Form("array", args) if any((self._type_of(e) or "_")[0] == "_" for e in args):
                return False  # Arrays of unlike sizes do not stack.
            case Form() if not self._meet(results_of(expr)):
                return False
        return all(self._is_safe(e.name, e.args, e) for e in self._types.operations(expr))

    def _is_safe(self, name: str, args: tuple[Expr, ...], expr: Op | Call) -> bool:
        """Whether PostgreSQL's own function or operator of this name never fails on these."""
        if name in COMPARISONS or name in ("min", "max"):
            return self._compare(args)
        types = [self._type_of(each) for each in args]
        if takes := _TAKES.get(name):
            if takes.needs_constants and not all(map(is_constant, args[1:])):
                return False
            if name in _LIKES and _ends_in_escape(args[-1]):
                return False
            return (
                bool(types)
                and types[0] in takes.first
                and all(t in takes.others for t in types[1:])
            )
        match name, args:
            case "@>" | "<@" | "&&", _ if all(map(self._is_comparable, types)):
                return any(t and (t[0] == "_" or t in ("jsonb", *_CONTAINERS)) for t in types)
            case "extract" | "date_part", (Const(), _):
                return types[1] in (*MOMENTS, "time", "interval")
            case "date_trunc", (Const(_, unit), _, *zone):
                return (
                    unit.lower() in _UNITS and types[1] in MOMENTS and all(map(is_constant, zone))
                )
            case "%", _ if all(each in _TEXT for each in types):  # pg_trgm's
                return True
            case "json_build_object" | "jsonb_build_object", _:
                are_named = all(isinstance(e, Const) and e.kind == "string" for e in args[::2])
                return are_named and all(each in (*_PRINTABLE, "jsonb") for each in types)
            case "json_agg", _:
                return types[0] in (*_PRINTABLE, "json", "jsonb")
            case "timezone", (Const(), _):
                return types[1] in MOMENTS
            case "/" | "%", (_, by) if _is_null_for_zero(_numeric_core(by)):
                return self._divides_numbers(expr)
            case "/" | "%", (_, Const("integer" | "numeric", by)):
                is_large = by.replace(".", "").isdigit() and float(by) >= 1
                return is_large and self._type_of(expr) in (*INTEGERS, "numeric")
            case "+" | "-" | "*" | "abs", _:
                # Integers overflow and floats underflow too; numeric has room for 131,072 digits.
                return self._type_of(expr) == "numeric"
        return name in _PASS_ON

    def _is_safe_cast(self, cast: Cast) -> bool:
        source, target = self._type_of(cast.arg), cast.type  # A domain may have checks.
        if target in ("text", "varchar"):
            return source == "json" or self._is_comparable(source)
        if source in MOMENTS:
            return target in MOMENTS
        wider = ("int8", "numeric", *FLOATS) if source in INTEGERS else ("numeric",)
        return source in (*INTEGERS, "numeric") and target in wider and "(" not in cast.text

    def _compare(self, values: Sequence[Expr]) -> bool:
        """Whether values never fail to be compared.

        One side of a known type is enough: the other is then cast to its family, or rejected.
        """
        types = set(map(self._type_of, values))
        if types <= _PLAIN:
            return True
        typed = types - {None, UNTYPED}
        if not all(map(self._is_comparable, typed)) or (None in types and not typed):
            return False
        return len(types) < 2 or self._meet(values)

    def _meet(self, values: Sequence[Expr]) -> bool:
        """Whether PostgreSQL's casts to the values' common type never fail, as to a float may."""
        types = set(map(self._type_of, values)) - {UNTYPED}
        for value in values if len(types) > 1 else ():
            own = self._type_of(value)
            meets_float = not types.isdisjoint(FLOATS) or (None in types and own is not None)
            if meets_float and own in ("numeric", None) and not self._fits_float(value):
                return False
        return True

    def _fits_float(self, value: Expr) -> bool:
        column = declared(self._query.origin(value)) if isinstance(value, Column) else None
        return 0 < column.modifier >> 16 <= _FLOAT_DIGITS if column else is_constant(value)

    def _is_comparable(self, of: str | None) -> bool:
        """Whether a type's values always compare. Arrays and rows of json, for one, do not."""
        return self._lookalikes.are_absent_from(of) or (of or "").removeprefix("_") in _COMPARABLE


def _is_zero(value: Node) -> bool:
    is_number = isinstance(value, Const) and value.kind in ("integer", "numeric")
    return is_number and not value.value.strip("0.")  # type: ignore[attr-defined]


def _is_null_for_zero(value: Expr) -> bool:
    return isinstance(value, Form) and value.kind == "nullif" and _is_zero(value.args[1])


def _numeric_core(value: Node) -> Expr:
    """A number without the casts that cannot round it to zero."""
    while isinstance(value, Cast) and value.type in ("numeric", *FLOATS) and "(" not in value.text:
        value = value.arg
    return value  # type: ignore[return-value]


def _divisions(node: Node) -> Iterator[Op]:
    """The divisions that run only when an expression does, as those in an aggregate do not."""
    if isinstance(node, Op) and node.name in ("/", "%") and len(node.args) == 2:
        yield node
    is_call = isinstance(node, Call) and not (node.is_aggregate or node.over)
    for each in children(node) if is_call or isinstance(node, Op | Form | Cast) else ():
        yield from _divisions(each)


def _ends_in_escape(pattern: Expr) -> bool:
    """Whether a LIKE pattern may end in its escape, and so fail for rows that match up to there."""
    escape = "\\"
    match pattern:
        case Call("like_escape", (pattern, Const(_, escape))):
            pass
    texts = [each.value for each in walk(pattern) if isinstance(each, Const)]
    return any((len(each) - len(each.rstrip(escape))) % 2 for each in texts)
