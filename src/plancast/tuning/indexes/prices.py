"""What each index must gain to be worth its space and the writes that it slows."""

from collections.abc import Callable, Iterable

from plancast.postgres.activity import Activity
from plancast.sql.catalog import Table
from plancast.tuning.indexes.definition import Definition, Place

PAGE_BYTES = 8192
# In the logarithm of the speed-ups, so about a percent.
_LEAST_GAIN = 0.012
_DOUBLED_AT = 0.15  # of the size of the workload's tables
_FOR_ONE_VALUE = (
    1.5  # A partial index for one value fails the application when it asks for another.
)
_UNDER_HEAVY_WRITES = 30
# Roughly: a B-tree's upkeep for a row costs as much as reading a hundred.
_WRITE_IN_READS, _HEAVY_ROWS_A_SECOND = 100, 1000
_UPKEEP = {"btree": 1, "hash": 1, "gist": 3, "gin": 5, "statistics": 0}


class Prices:
    def __init__(
        self,
        tables: Iterable[Table],
        size: Callable[[Definition], float],
        first: Activity,
        latest: Activity,
    ) -> None:
        """`first` is from before the run, whose own reads are no part of the workload."""
        self._tables = {(each.schema, each.name): each for each in tables}
        self._size, self._first = size, first
        self._bytes = PAGE_BYTES * max(sum(each.pages for each in self._tables.values()), 1)
        self._lately, self._seconds = latest.written_since(first), max(latest.at - first.at, 1)
        self._burdens = {place: self._burden(place) for place in self._tables}

    def __call__(self, definition: Definition) -> float:
        space = 1 + self._size(definition) / (_DOUBLED_AT * self._bytes)
        upkeep = (
            1 + _UNDER_HEAVY_WRITES * _UPKEEP[definition.kind] * self._burdens[definition.place]
        )
        is_narrow = any(each.has_value for each in definition.where)
        return _LEAST_GAIN * space * upkeep * (_FOR_ONE_VALUE if is_narrow else 1)

    def written(self, place: Place) -> int:
        """A table's rows that were inserted, updated or deleted since the counters were reset."""
        return sum(self._first.tables[each].written for each in self._parts(place))

    def is_written_heavily(self, place: Place) -> bool:
        return self._burdens[place] > 0.5

    def _burden(self, place: Place) -> float:
        """From 0 to 1: upkeep's share of a table's work. Filling it once is what a build costs."""
        parts = self._parts(place)
        upkeep = _WRITE_IN_READS * max(
            self.written(place) - max(self._tables[place].rows, 0) * 1.1, 0
        )
        read = sum(self._first.tables[each].read for each in parts)
        rate = sum(self._lately.get(each, 0) for each in parts) / self._seconds
        return max(upkeep / (upkeep + read + 1), rate / (rate + _HEAVY_ROWS_A_SECOND))

    def _parts(self, place: Place) -> list[Place]:
        children = set(self._tables[place].children)
        return [each for each in self._first.tables if each == place or each[1] in children]
