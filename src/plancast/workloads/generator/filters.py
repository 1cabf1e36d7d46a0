"""Filters on one column, with values from its statistics."""

import math
from bisect import bisect_left
from itertools import accumulate
from random import Random

from plancast.sql.catalog import Attribute, Statistics
from plancast.sql.quoting import sql_string
from plancast.workloads.generator.columns import family

# How often each kind of filter is written.
FILTER_KINDS = {
    "=": 30,
    "range": 34,
    "between": 12,
    "in": 8,
    "like": 5,
    "null": 4,
    "<>": 3,
    "or": 4,
}

_LONGEST_VALUE = 200
# For a column that ANALYZE has not seen.
_STAND_INS = {
    "number": ("1", "2", "5", "10", "100", "2000"),
    "text": ("a", "b", "m", "x"),
    "date": ("2000-01-01", "2010-06-15", "2020-12-31"),
    "time": ("08:00:00", "17:00:00"),
    "interval": ("01:00:00", "1 day"),
    "bool": ("f", "t"),
    "uuid": ("00000000-0000-0000-0000-000000000001",),
    "bytea": ("a",),
}


class KnownValues:
    """A column's known values, each with the share of rows that equal it and that precede it."""

    def __init__(self, column: Attribute, distinct: float) -> None:
        statistics = column.statistics or Statistics(0.0, 0, 0.0)
        self._family = family(column)
        self._takes_like = self._family == "text" and column.deterministic
        self._nulls = statistics.null_fraction
        common = list(zip(statistics.common_values, statistics.common_frequencies, strict=True))
        others = statistics.histogram
        if not common and not others:
            others = _STAND_INS.get(self._family, ())
        rest = max(1 - self._nulls - sum(share for _, share in common), 0.0)
        rare = rest / max(distinct - len(common), 1.0)
        self._equal = [
            (value, share)
            for value, share in (*common, *((value, rare) for value in others))
            if len(value) <= _LONGEST_VALUE
        ]
        points = [(value, rest / len(others)) for value in others]
        # Only the server can order other types, and it has ordered the histogram.
        if self._family == "number":
            points = sorted(points + common, key=lambda point: float(point[0]))
        elif self._family in ("date", "time") or not points:
            points = sorted(points + common)
        self._points = [value for value, _ in points]
        self._below = [0.0, *accumulate(share for _, share in points)]

    def suits(self, kind: str) -> bool:
        """Whether people would write this kind of filter on such a column."""
        if kind in ("range", "between"):
            return self._family in ("number", "date", "time", "interval")
        return self._takes_like if kind == "like" else kind != "null" or self._nulls > 0

    def filter(self, name: str, kind: str, wanted: float, rng: Random) -> tuple[str, float]:
        """A predicate that keeps about the wanted share of rows, and the share that it keeps."""
        if kind == "null" or not self._equal:
            if abs(self._nulls - wanted) < abs(1 - self._nulls - wanted):
                return f"{name} IS NULL", self._nulls
            return f"{name} IS NOT NULL", 1 - self._nulls
        if kind in ("range", "between"):
            return self._range(name, kind, wanted, rng)
        if kind == "in":
            chosen = dict(rng.choices(self._equal, k=rng.choice((2, 2, 3, 4, 6, 12))))
            return f"{name} IN ({', '.join(map(self._literal, chosen))})", sum(chosen.values())
        value, share = min(rng.choices(self._equal, k=3), key=lambda pair: abs(pair[1] - wanted))
        if kind == "like" and self._takes_like:
            size = rng.randint(1, 4)
            start = rng.choice((0, rng.randint(0, max(len(value) - size, 0))))
            part = "".join(f"\\{c}" if c in "\\%_" else c for c in value[start : start + size])
            pattern = f"%{part}%" if start else f"{part}%"
            return f"{name} LIKE {sql_string(pattern)}", max(share, 0.2**size)
        if kind == "<>":
            return f"{name} <> {self._literal(value)}", 1 - self._nulls - share
        return f"{name} = {self._literal(value)}", share

    def _range(self, name: str, kind: str, wanted: float, rng: Random) -> tuple[str, float]:
        below, total = self._below, self._below[-1]

        def point(share: float) -> int:
            return min(max(bisect_left(below, share * total) - 1, 0), len(self._points) - 1)

        if kind == "between":
            start = rng.uniform(0, 1 - wanted)
            low, high = point(start), point(start + wanted)
            bounds = " AND ".join(self._literal(self._points[at]) for at in (low, high))
            return f"{name} BETWEEN {bounds}", below[high + 1] - below[low]
        operator = rng.choice(("<", "<=", ">", ">="))
        at = point(wanted if "<" in operator else 1 - wanted)
        before = below[at + (operator in ("<=", ">"))]
        share = before if "<" in operator else total - before
        if share <= 0 and "=" not in operator:
            operator, share = operator + "=", below[at + 1] - below[at]
        return f"{name} {operator} {self._literal(self._points[at])}", share

    def _literal(self, value: str) -> str:
        bare = self._family == "number" and math.isfinite(float(value))
        return value if bare else sql_string(value)
