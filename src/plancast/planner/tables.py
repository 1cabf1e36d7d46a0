"""A table's size and column statistics, prepared once for all the queries that read it."""

from plancast.planner.costs import PAGE_BYTES
from plancast.planner.distribution import Distribution, column_width
from plancast.sql.catalog import Table


class TableProfile:
    def __init__(self, table: Table, version: int) -> None:
        self.table = table
        self.rows, self.pages = table.rows, float(table.pages)
        if table.rows < 0:
            # Never analyzed: the planner assumes at least ten full pages.
            self.pages = max(self.pages, 10.0)
            width = sum(map(column_width, table.columns)) + 28
            self.rows = self.pages * ((PAGE_BYTES - 24) // width)
        self.indexes = [
            index
            for index in table.indexes
            if index.method in ("btree", "hash") and index.columns[0] and not index.partial
        ][::-1]  # The planner tries the newest first, which settles ties.
        knows_keys = version >= 16 or not table.partitioning
        self.unique_keys = [set(i.columns) for i in self.indexes if i.unique and knows_keys]
        self.primary_key = next((set(i.columns) for i in self.indexes if i.primary), set())
        self._distributions: dict[str, Distribution] = {}

    def distribution(self, name: str) -> Distribution:
        if (found := self._distributions.get(name)) is None:
            found = self._distributions[name] = Distribution(
                self.table.column.get(name),
                self.rows,
                unique={name} in self.unique_keys,
                indexed=any(index.columns[0] == name for index in self.indexes),
            )
            found.lasting = True
        return found
