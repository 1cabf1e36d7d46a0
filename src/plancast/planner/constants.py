"""Constants in a query and values in the statistics, on one comparable scale."""

import math
import operator
from datetime import UTC, datetime, tzinfo

from plancast.sql.tree import Cast, Const, Expr, Op

Value = float | str

_NUMBERS = {"int2", "int4", "int8", "float4", "float8", "numeric", "oid"}
_TIMES = {"date", "timestamp", "timestamptz"}
_DAYS = {"YEAR": 365.25, "MONTH": 30.44, "WEEK": 7, "DAY": 1, "HOUR": 1 / 24, "MINUTE": 1 / 1440}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def comparable(text: str, type_name: str, zone: tzinfo = UTC) -> Value | None:
    """Numbers as they are, times in days, the rest as text; None if it cannot be read.

    >>> comparable("1970-01-03 12:00:00", "timestamp")
    2.5
    """
    try:
        if type_name in _NUMBERS:
            return number if math.isfinite(number := float(text)) else None
        if type_name in _TIMES:
            moment = datetime.fromisoformat(text)
            zone = (moment.tzinfo or zone) if type_name == "timestamptz" else UTC
            return moment.replace(tzinfo=zone).timestamp() / 86400
    except (ValueError, OverflowError):
        return None
    if type_name == "bool":
        return text[:1].lower()
    return text.rstrip() if type_name == "bpchar" else text


def constant(expr: Expr, type_name: str, zone: tzinfo = UTC) -> Value | None:
    """The value of a constant expression; None for a parameter, a subquery or a function.

    >>> constant(Op("+", (Const("integer", "2"), Const("string", "3"))), "int4")
    5.0
    """
    match expr:
        case Const(kind, text) if kind != "null":
            return comparable(text, type_name, zone)
        case Cast(Const(_, text), "interval", printed) if type_name in _TIMES:
            amount, _, unit = text.strip().partition(" ")
            days = _DAYS.get((unit or printed.split()[-1]).upper().rstrip("S"))
            count = comparable(amount, "numeric")
            return count * days if isinstance(count, float) and days else None
        case Cast(inner):
            return constant(inner, type_name, zone)
        case Op(name, args) if name in _ARITHMETIC:
            left, right = [0.0, *(constant(each, type_name, zone) for each in args)][-2:]
            if isinstance(left, float) and isinstance(right, float) and (right or name != "/"):
                return float(_ARITHMETIC[name](left, right))
    return None
