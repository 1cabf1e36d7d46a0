"""Give the placeholders of an expression such values that the whole has a wanted one."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from decimal import ROUND_FLOOR, Decimal

from plancast.advice.spans import position
from plancast.sql.fingerprint import array_text
from plancast.sql.tree import Call, Cast, Collate, Expr, Form, Op, Param
from plancast.sql.type_names import INTEGERS, MOMENTS
from plancast.tuning.values.uses import numbers_in

Assignment = dict[int, str | None]  # values for some of the placeholders

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST, _LATEST = -6 * 10**10, 25 * 10**10  # seconds, within Python's years
_LARGEST = {"int2": 2**15 - 1, "int4": 2**31 - 1, "int8": 2**63 - 1}
_OF_LAST = ("upper", "lower", "unaccent", "btrim", "date", "date_trunc", "timezone")
_OF_FIRST = ("like_escape", "similar_to_escape", "to_date", "to_timestamp", "replace", "coalesce")


def solved(
    term: Expr, value: str, types: Mapping[int, str], known: Assignment | None = None
) -> Assignment:
    """Values for a term's placeholders that make it equal `value`; none if it cannot be undone.

    Those in `known` keep their values.

    >>> solved(Op("+", (Param(1), Param(2))), "2020-03-04 05:06:07", {1: "date", 2: "interval"})
    {1: '2020-03-04', 2: '0'}
    """
    known = known or {}
    parts = [each for each in getattr(term, "args", ()) if numbers_in(each)]
    match term:
        case Param(number):
            return {} if number in known else {number: _as_type(value, types[number])}
        case Cast(arg) | Collate(arg):
            return solved(arg, value, types, known)
        case Op("+" | "-" as sign, (first, second)) if _is_set(first, known):
            return _shift(first, sign, second, value, types, known)
        case Op("+" | "-" | "*" | "/" as sign, (first, second)):
            neutral = solved(second, "0" if sign in "+-" else "1", types, known)
            return solved(first, value, types, known) | neutral
        case Op("||") | Call("concat"):
            pieces = sorted(numbers_in(term))
            return {n: value if i == len(pieces) // 2 else "" for i, n in enumerate(pieces)}
        case Call("to_timestamp", (seconds,)):
            return solved(seconds, f"{(position(value) or 0) * 86_400:.0f}", types, known)
        case Call(name, (first, *_)) | Form(name, (first, *_)) if name in _OF_FIRST:
            return solved(first, value, types, known)
        case Call(name, (*_, last)) if name in _OF_LAST or name.endswith("to_tsquery"):
            return solved(last, value, types, known)
        case Form():
            return {n: v for each in parts for n, v in solved(each, value, types, known).items()}
    return {}


def at_position(at: Decimal, kind: str) -> str:
    """The value of a type that is nearest to a position.

    >>> at_position(Decimal("1.5"), "timestamp"), at_position(Decimal("1.26"), "int4")
    ('1970-01-02 12:00:00', '1')
    """
    if kind in INTEGERS:
        return str(max(min(round(at), _LARGEST[kind]), -_LARGEST[kind]))
    if kind not in MOMENTS:
        return f"{at:.6g}" if abs(at) < 1 else f"{at:.2f}"
    moment = _EPOCH + timedelta(seconds=max(min(round(at * 86_400), _LATEST), _EARLIEST))
    return moment.isoformat(" ")[: {"date": 10, "timestamp": 19}.get(kind)]


def _as_type(value: str, kind: str) -> str:
    if kind.startswith("_") and not value.startswith("{"):
        return array_text([value])
    at = position(value) if kind in (*INTEGERS, "date") else None
    return value if at is None else at_position(at.to_integral(ROUND_FLOOR), kind)


def _is_set(expr: Expr, known: Assignment) -> bool:
    """Whether an expression is the present, or a value that has been chosen."""
    is_truncated = isinstance(expr, Call) and expr.name in ("date_trunc", "timezone")
    if isinstance(expr, Cast) or is_truncated:
        return _is_set(expr.arg if isinstance(expr, Cast) else expr.args[-1], known)  # type: ignore[union-attr]
    return numbers_in(expr) <= known.keys()


def _shift(
    first: Expr, sign: str, second: Expr, value: str, types: Mapping[int, str], known: Assignment
) -> Assignment:
    given = [known[each] for each in numbers_in(first) if each in known]
    constant = getattr(getattr(first, "arg", first), "value", datetime.now(UTC).date().isoformat())
    start, end = position((given and given[0]) or constant), position(value)
    if start is None or end is None:
        return {}
    distance = end - start if sign == "+" else start - end
    is_span = any(types[each] == "interval" for each in numbers_in(second))
    if isinstance(second, Op) and second.name == "*":  # `$1 * interval $2`
        numbers = numbers_in(second)
        return {n: "1 day" if types[n] == "interval" else f"{distance:.0f}" for n in numbers}
    if isinstance(second, Cast) and isinstance(second.arg, Op):  # `($1 || $2)::interval`
        return {min(numbers_in(second)): f"{distance:.0f}"}
    return solved(second, f"{distance:.2f}{' days' * is_span}", types, known)
