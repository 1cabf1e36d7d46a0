"""Which partitions a table's filters leave to be read."""

from collections.abc import Iterator
from typing import Any

from msgspec import structs

from plancast.planner.constants import comparable
from plancast.planner.problem import Clause, ColumnTest
from plancast.sql.catalog import Catalog, Partition, Partitioning, Table


def remaining_leaves(catalog: Catalog, table: Table, filters: list[Clause]) -> Iterator[Table]:
    """In the order of their bounds, as the planner lists them."""
    if not (partitioning := table.partitioning):
        yield table
        return
    bounds = _Bounds(table, partitioning)
    kept = bounds.passing_all(filters)
    is_guess = partitioning.strategy == "hash" and len(kept) < len(bounds.partitions)
    for place in sorted(kept):
        partition = bounds.partitions[place]
        if child := catalog.find(partition.name, partition.schema):
            yield from remaining_leaves(
                catalog, _stand_in(child, table) if is_guess else child, filters
            )


def _stand_in(partition: Table, parent: Table) -> Table:
    """The hash is not computed, so any one partition is read under its parent's names."""
    names = {index.columns: index.name for index in parent.indexes}
    indexes = [structs.replace(i, name=names.get(i.columns, i.name)) for i in partition.indexes]
    return structs.replace(partition, name=parent.name, indexes=tuple(indexes))


class _Bounds:
    """One level of partitions, by its first key. A set of them is a set of their places."""

    def __init__(self, table: Table, partitioning: Partitioning) -> None:
        self.strategy, self.keys = partitioning.strategy, partitioning.keys
        key = table.column.get(self.keys[0] or "")
        kind = "int4" if self.strategy == "hash" else key.type if key else "text"
        values: dict[Partition, list[Any]] = {
            each: [None if text is None else comparable(text, kind) for text in each.values]
            for each in partitioning.partitions
        }
        self.partitions = sorted(values, key=lambda each: self._rank(values[each]))
        self.values = [values[each] for each in self.partitions]
        self.default = {place for place, own in enumerate(self.values) if not own}

    def _rank(self, values: list[Any]) -> tuple[object, ...]:
        known = [value for value in values if value is not None]
        if not known:
            return 2, not values
        if self.strategy == "range":
            return (0,) if values[0] is None else (1, values[0])
        return 1, *(sorted(known) if self.strategy == "list" else known)

    def passing_all(self, clauses: list[Clause]) -> set[int]:
        kept = set(range(len(self.partitions)))
        for clause in clauses:
            if clause.arms:
                kept &= set().union(*map(self.passing_all, clause.arms))
        tests = [
            each.comparison
            for each in clauses
            if each.comparison and each.var and each.var.name == self.keys[0]
            if None not in each.comparison.values
        ]
        for test in tests:
            kept &= self._passing(test)
        if self.strategy == "range" and self.default and self._is_within_bounds(tests):
            kept -= self.default
        return kept

    def _passing(self, test: ColumnTest) -> set[int]:
        every = range(len(self.partitions))
        if test.operator in ("like", "ilike"):
            return set(every)
        if self.strategy == "hash":
            if test.operator not in ("=", "null") or len(self.keys) > 1 or not every:
                return set(every)
            missed = (1 - 1 / len(every)) ** max(len(set(test.values)), 1)
            return set(range(round(len(every) * (1 - missed))))
        holds = self._in_range if self.strategy == "range" else _in_list
        kept = {place for place in every if self.values[place] and holds(self.values[place], test)}
        if test.operator == "=":
            each_value = (ColumnTest("=", (value,)) for value in test.values)
            placed = all(any(holds(self.values[p], each) for p in kept) for each in each_value)
        else:
            placed = test.operator == "null" and bool(kept)
        return kept if placed else kept | self.default

    def _in_range(self, bounds: list[Any], test: ColumnTest) -> bool:
        low, high = bounds

        def reaches(value: Any) -> bool:
            # Under a further key, rows at the upper bound of the first belong here too.
            return high is None or value < high or (value == high and len(self.keys) > 1)

        match test:
            case ("=", values):
                return any((low is None or low <= value) and reaches(value) for value in values)
            case (">" | ">=", (value,)):
                return reaches(value)
            case ("<" | "<=" as operator, (value,)):
                return low is None or low < value or (low == value and operator == "<=")
        return test.operator != "null"

    def _is_within_bounds(self, tests: list[ColumnTest]) -> bool:
        """Whether a range of values meets no gap between partitions, which is the default's."""
        lows: list[Any] = [each.values[0] for each in tests if each.operator in (">", ">=")]
        highs: list[Any] = [
            (values[0], operator == "<=") for operator, values in tests if operator in ("<", "<=")
        ]
        if not lows or not highs:
            return False
        reached = max(lows)
        for low, high in filter(None, self.values):
            if (low is None or low <= reached) and (high is None or reached < high):
                if high is None or min(highs) <= (high, False):
                    return True
                reached = high
        return False


def _in_list(listed: list[Any], test: ColumnTest) -> bool:
    known = [value for value in listed if value is not None]
    match test:
        case ("=", values):
            return any(value in values for value in known)
        case ("<>", values):
            return any(value not in values for value in known)
        case (">" | ">=" as operator, (bound,)):
            return any(value > bound or (value == bound and operator == ">=") for value in known)
        case ("<" | "<=" as operator, (bound,)):
            return any(value < bound or (value == bound and operator == "<=") for value in known)
    return None in listed if test.operator == "null" else bool(known)
