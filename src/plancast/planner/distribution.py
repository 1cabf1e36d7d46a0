"""The share of a column's rows that a comparison keeps, estimated as PostgreSQL does."""

from __future__ import annotations

import fnmatch
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from plancast.planner.constants import Value, comparable
from plancast.sql.catalog import Attribute

UNKNOWN_EQUAL = 0.005
UNKNOWN_RANGE = 1 / 3
UNKNOWN_DISTINCT = 200.0

_LONGEST_PATTERN = 1000  # The rest of a longer one is not matched against the statistics.
_WIDTHS = {"bool": 1, "int2": 2, "int4": 4, "float4": 4, "date": 4, "uuid": 16}
_WIDTHS |= dict.fromkeys(("int8", "float8", "timestamp", "timestamptz", "time"), 8)
_LIKE_AS_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})


def whole_rows(rows: float) -> float:
    return 1.0 if rows <= 1 else float(round(rows)) if rows < 1e100 else 1e100


def column_width(column: Attribute) -> int:
    return (column.statistics and column.statistics.width) or _WIDTHS.get(column.type, 32)


class Distribution:
    """One column's statistics, ready for look-ups. With no column, the planner's defaults."""

    def __init__(
        self, column: Attribute | None, rows: float, unique: bool = False, indexed: bool = False
    ) -> None:
        statistics = column.statistics if column else None
        self.type = column.type if column else "text"
        self.width = column_width(column) if column else 8
        self.known = statistics is not None
        self.rows, self.unique, self.indexed = rows, unique, indexed
        self.nulls = statistics.null_fraction if statistics else 0.0
        self.correlation = statistics.correlation if statistics else 0.0
        self.common: dict[Any, float] = {}
        self.histogram: list[Any] = []
        distinct = 2.0 if self.type == "bool" else 0.0
        if statistics:
            distinct = statistics.distinct
            values = (comparable(text, self.type) for text in statistics.common_values)
            self.common = dict(zip(values, statistics.common_frequencies, strict=False))
            self.common.pop(None, None)
            bounds = (comparable(text, self.type) for text in statistics.histogram)
            self.histogram = sorted(bound for bound in bounds if bound is not None)
        if unique:
            distinct = self.nulls - 1
        self.guessed = distinct <= 0 and (rows <= 0 or (not distinct and rows >= UNKNOWN_DISTINCT))
        if self.guessed:
            distinct = UNKNOWN_DISTINCT
        self.distinct = whole_rows(distinct if distinct > 0 else rows * (-distinct or 1))
        self.top_frequency = max(self.common.values(), default=0.0)
        self.uncommon = max(1 - self.nulls - sum(self.common.values()), 0.0)
        self._least_frequency = min(self.common.values(), default=1.0)
        self._sorted = sorted(self.common)
        self._below = [0.0, *accumulate(self.common[value] for value in self._sorted)]
        ends = [*self.histogram[:1], *self.histogram[-1:], *self._sorted[:1], *self._sorted[-1:]]
        self._range = (
            (min(ends), max(ends)) if self.histogram or self.uncommon < 1e-5 < len(ends) else None
        )
        self.lasting = False  # Only what outlives a query may be remembered, or it would pile up.
        self._joins: dict[Distribution, float] = {}
        self._overlaps: dict[Distribution, tuple[float, float]] = {}

    def equal(self, value: Value | None) -> float:
        """The selectivity of `column = value`, where None is not yet known: `eqsel`."""
        if self.unique and self.rows >= 1:
            return 1 / self.rows
        if not self.known:
            return 1 / self.distinct
        if value is None:
            return min((1 - self.nulls) / self.distinct, self.top_frequency or 1.0)
        if value in self.common:
            return self.common[value]
        return min(self.uncommon / max(self.distinct - len(self.common), 1), self._least_frequency)

    def is_null(self) -> float:
        return self.nulls if self.known else UNKNOWN_EQUAL

    def one_of(self, values: Iterable[Value | None]) -> float:
        shares = list(map(self.equal, values))
        return sum(shares) if sum(shares) <= 1 else 1 - math.prod(1 - each for each in shares)

    def compare(self, value: Any, greater: bool, or_equal: bool) -> float:
        """The selectivity of a comparison with a value: `scalarineqsel`."""
        if value is None or not self.known:
            return UNKNOWN_RANGE
        counts_equal = greater != or_equal  # whether the rows below include the value itself
        search = bisect_right if counts_equal else bisect_left
        common = self._below[search(self._sorted, value)]
        if greater:
            common = self._below[-1] - common
        if len(self.histogram) < 2:
            return common + self.uncommon / 2
        share = self._histogram_below(value, search(self.histogram, value), counts_equal)
        # Without an index to confirm the ends, the planner never trusts them fully.
        margin = 0.0 if self.indexed else 0.01 / (len(self.histogram) - 1)
        return common + self.uncommon * min(
            max(1 - share if greater else share, margin), 1 - margin
        )

    def _histogram_below(self, value: Any, bucket: int, counts_equal: bool) -> float:
        if not 0 < bucket < len(self.histogram):
            return float(bucket > 0)
        within = _position(self.histogram[bucket - 1], self.histogram[bucket], value)
        others = self.distinct - len(self.common)
        one_value = 1 / others if others > 1 else 0.0
        share = (bucket - 1 + within) / (len(self.histogram) - 1)
        if bucket == 1:
            share += one_value * (1 - within)
        return share if counts_equal else share - one_value

    def starts_with(self, prefix: str) -> float:
        if len(self.histogram) < 2:
            return UNKNOWN_EQUAL
        after = prefix[:-1] + chr(min(ord(prefix[-1]) + 1, 0x10FFFF))
        between = self.compare(after, False, False) - self.compare(prefix, False, False)
        return max(between, self.equal(prefix))

    def like(self, pattern: str, fold_case: bool) -> float:
        """The selectivity of LIKE or ILIKE: `patternsel`."""
        prefix = like_prefix(pattern)
        if prefix == pattern and not fold_case:
            return self.equal(pattern)
        if len(pattern) > _LONGEST_PATTERN:
            pattern, prefix = pattern[:_LONGEST_PATTERN] + "%", prefix[:_LONGEST_PATTERN]
        glob = (pattern.lower() if fold_case else pattern).translate(_LIKE_AS_GLOB)

        def matching(values: list[str]) -> int:
            return len(fnmatch.filter(map(str.lower, values) if fold_case else values, glob))

        share = self.starts_with(prefix) if prefix else 1.0
        rest = pattern[len(prefix) :].lstrip("%_")[:100]
        wild, single = rest.count("%"), rest.count("_")
        share *= min(5.0**wild * 0.9**single * 0.2 ** (len(rest) - wild - single), 1.0)
        if (size := len(self.histogram)) >= 10:
            trust = min(size / 100, 1.0)
            share = trust * matching(self.histogram[1:-1]) / (size - 2) + (1 - trust) * share
        common = sum(frequency for value, frequency in self.common.items() if matching([value]))
        return common + self.uncommon * min(max(share, 0.0001), 0.9999)

    def join(self, other: Distribution) -> float:
        """The share of all pairs of rows in which two columns are equal: `eqjoinsel_inner`."""
        if (share := self._joins.get(other)) is None:
            if self.common and other.common:
                share = min(self._join_from(other), other._join_from(self))
            else:
                share = (1 - self.nulls) * (1 - other.nulls) / max(self.distinct, other.distinct)
            if self.lasting and other.lasting:
                self._joins[other] = other._joins[self] = share
        return share

    def _join_from(self, other: Distribution) -> float:
        shared = self.common.keys() & other.common.keys()
        share = sum(self.common[value] * other.common[value] for value in sorted(shared))
        if other.distinct > len(other.common):
            share += self._unshared(shared) * other.uncommon / (other.distinct - len(other.common))
        if other.distinct > len(shared):
            rest = other.uncommon + other._unshared(shared)
            share += self.uncommon * rest / (other.distinct - len(shared))
        return share

    def _unshared(self, shared: set[Any]) -> float:
        return max(self._below[-1] - sum(self.common[value] for value in sorted(shared)), 0.0)

    def semi_join(self, inner: Distribution, inner_rows: float) -> float:
        """The share of rows with a match among `inner_rows` of another column: `eqjoinsel_semi`."""
        ours, theirs = self.distinct, min(inner.distinct, inner_rows)
        shared = self.common.keys() & list(inner.common)[: int(theirs)]
        certain = self._below[-1] - self._unshared(shared)
        ours, theirs = ours - len(shared), theirs - len(shared)
        if self.guessed or (inner.guessed and inner.distinct < inner_rows):
            chance = 0.5
        else:
            chance = 1.0 if ours <= theirs else theirs / ours
        return min(
            certain + chance * max(1 - certain - self.nulls, 0), inner_rows * self.join(inner)
        )

    def merge_span(self, other: Distribution) -> tuple[float, float]:
        """The shares that a merge join skips first, and has read at its end: `mergejoinscansel`."""
        if span := self._overlaps.get(other):
            return span
        if not (self._range and other._range) or type(self._range[0]) is not type(other._range[0]):
            return 0.0, 1.0
        (start, end), (other_start, other_end) = self._overlap(other), other._overlap(self)
        # Only one side can begin late, and only one can end early.
        start, end = start if start > other_start else 0.0, end if end < other_end else 1.0
        span = (start, end) if start < end else (0.0, 1.0)
        if other.lasting:
            self._overlaps[other] = span
        return span

    def _overlap(self, other: Distribution) -> tuple[float, float]:
        low, high = other._range or (None, None)
        return self.compare(low, False, False), self.compare(high, False, True)


def like_prefix(pattern: str) -> str:
    """
    >>> like_prefix("Sm_th%")
    'Sm'
    """
    return pattern.partition("%")[0].partition("_")[0]


def _position(low: Any, high: Any, value: Any) -> float:
    if isinstance(low, str):
        skip = next(
            (i for i, (a, b) in enumerate(zip(low, high, strict=False)) if a != b), len(low)
        )
        low, high, value = (
            sum(ord(c) / 96**i for i, c in enumerate(text[skip : skip + 4]))
            for text in (low, high, value)
        )
    return min(max((value - low) / (high - low), 0.0), 1.0) if high > low else 0.5
