"""Constants in a query and values in the statistics, on one comparable scale."""

import math
import operator
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo

from sqlglot import exp

Value = float | str

_NUMBERS = {"int2", "int4", "int8", "float4", "float8", "numeric", "oid"}
_TIMES = {"date", "timestamp", "timestamptz"}
_DAYS = {"YEAR": 365.25, "MONTH": 30.44, "WEEK": 7, "DAY": 1, "HOUR": 1 / 24, "MINUTE": 1 / 1440}
_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
    exp.Div: operator.truediv,
}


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


def constant(node: exp.Expr, type_name: str, zone: tzinfo = UTC) -> Value | None:
    """The value of a constant expression; None for a parameter, a subquery or a function.

    >>> constant(exp.maybe_parse("-(2 + 3)"), "int4")
    -5.0
    """
    if isinstance(node, exp.Literal | exp.RawString | exp.ByteString):
        return comparable(node.name, type_name, zone)
    if isinstance(node, exp.Boolean):
        return ("t" if node.this else "f") if type_name == "bool" else None
    if isinstance(node, exp.Paren | exp.Cast):
        return constant(node.this, type_name, zone)
    if isinstance(node, exp.Interval) and node.this and type_name in _TIMES:
        amount, days = constant(node.this, "numeric"), _DAYS.get(node.text("unit").rstrip("S"))
        return amount * days if isinstance(amount, float) and days else None
    if isinstance(node, exp.Neg):
        value = constant(node.this, type_name)
        return -value if isinstance(value, float) else None
    if calculate := _ARITHMETIC.get(type(node)):
        left, right = (constant(side, type_name, zone) for side in (node.this, node.expression))
        if isinstance(left, float) and isinstance(right, float) and right:
            return calculate(left, right)
    return None
