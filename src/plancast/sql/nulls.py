"""What nulls do to an expression. A row that holds nulls is not itself null."""

from collections.abc import Collection

from plancast.sql.signatures import UNTYPED
from plancast.sql.tree import Call, Cast, Collate, Column, Const, Expr, Form, Op, Range, Sublink
from plancast.sql.type_names import MOMENTS, NUMBERS
from plancast.sql.types import COMPARISONS, Types, results_of

Nulled = Collection[Column | Range]  # A range stands for all its columns.

_NEVER_NULL = ("count", "row_number", "rank", "dense_rank", "now")
_KEEP_VALUES = (*COMPARISONS, "+", "-", "*", "/", "%", "||", "~~", "!~~")
_PLAIN_TYPES = (*NUMBERS, *MOMENTS, "text", "varchar", "bpchar", "bool", "interval", UNTYPED)
_NULL_TESTS = {"is null": True, "is unknown": True, "is not true": True, "is not false": True}
_NULL_TESTS |= dict.fromkeys(("is not null", "is not unknown", "is true", "is false"), False)


def is_never(truth: bool, types: Types, expr: Expr, nulled: Nulled) -> bool:
    """Whether a condition cannot have this truth value while all of `nulled` are null."""
    match expr:
        case Form("and" | "or" as kind, args):
            enough = any if (kind == "and") == truth else all
            return enough(is_never(truth, types, each, nulled) for each in args)
        case Form("not", (arg,)):
            return is_never(not truth, types, arg, nulled)
        case Form(kind, (arg,)) if kind in _NULL_TESTS:
            return _NULL_TESTS[kind] != truth and is_null(types, arg, nulled)
        case Form("between", args) if truth:
            return any(is_null(types, each, nulled) for each in args) and _is_strict(types, expr)
        # Over no values at all, ANY is false and ALL is true, even for a null.
        case Op(_, (tested, _), "any" | "all" as kind) | Sublink("any" | "all" as kind, _, tested):
            is_open = tested is not None and is_null(types, tested, nulled)
            return (kind == "any") == truth and is_open and _is_strict(types, expr)
    return is_null(types, expr, nulled)


def is_null(types: Types, expr: Expr, nulled: Nulled) -> bool:
    """Whether an expression is null whenever all of `nulled` are."""
    match expr:
        case Column():
            return expr in nulled or expr.range in nulled
        case Const(kind):
            return kind == "null"
        case Collate(arg) | Form("not" | "nullif", (arg, *_)):
            return is_null(types, arg, nulled)
        case Cast(arg) | Form("in" | "not in" | "between" | "not between", (arg, *_)):
            return is_null(types, arg, nulled) and _is_strict(types, expr)
        case Op(_, args, "") | Call(_, args, is_aggregate=False, over=None):
            is_given = any(is_null(types, each, nulled) for each in args)
            return is_given and bool(types.signatures(expr)) and _is_strict(types, expr)
        case Form(kind) if kind != "array" and (results := results_of(expr)):
            return all(is_null(types, each, nulled) for each in results)
    return False


def is_not_null(types: Types, expr: Expr, known: Collection[Expr]) -> bool:
    """Whether an expression has a value, given some that do."""
    if expr in known:
        return True
    match expr:
        case Const(kind):
            return kind != "null"
        case Sublink(kind):
            return kind in ("exists", "array")
        case Form(kind) if kind.startswith("is ") or kind in ("row", "array", "grouping"):
            return True
        case Form("coalesce" | "greatest" | "least", args):
            return any(is_not_null(types, each, known) for each in args)
        case Form("case" | "case of"):
            needed = results_of(expr)
        case Form("and" | "or" | "not", needed):
            pass
        # Of others, a sum of two paths is null, as is a cast of JSON's null or infinity's time.
        case Op(name, needed, "") if name in _KEEP_VALUES and _are_plain(types, *needed):
            pass
        case Cast(arg) | Collate(arg) if _are_plain(types, arg, expr):
            needed = (arg,)
        case Call(name) if name in _NEVER_NULL:
            needed = ()
        case _:
            return False
    return types.is_built_in(expr) and all(is_not_null(types, each, known) for each in needed)


def _are_plain(types: Types, *values: Expr) -> bool:
    return all(types.type_of(each) in _PLAIN_TYPES for each in values)


def _is_strict(types: Types, expr: Expr) -> bool:
    """Whether all that a node runs gives null for a null. Variadic arguments become an array.

    A user's own function does not count: CREATE OR REPLACE drops a STRICT that is not repeated.
    """
    return all(map(types.signatures, types.operations(expr))) and all(
        each.strict and not each.variadic and (each.extension or not each.schema)
        for each in types.routines(expr)
    )
