"""What the catalog cannot tell of an expression, read from a few of its table's pages."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

from plancast.postgres.timing import STATEMENT_FAILURES, Stopwatch
from plancast.sql.catalog import Statistics, Table
from plancast.tuning.indexes.definition import qualified

_ROWS, _LONGEST_MS = 5000, 1000
_UNKNOWN = Statistics(null_fraction=0.0, width=16, distinct=200)
_UNKNOWN_SHARE = 0.005


class SampledStatistics:
    """Where a sample fails or comes late, the planner's own defaults stand in."""

    def __init__(self, stopwatch: Stopwatch, left_ms: Callable[[], float]) -> None:
        self._stopwatch, self._left_ms = stopwatch, left_ms
        self._row = cache(self._first_row)

    def statistics(self, table: Table, expression: str) -> Statistics:
        values = f"SELECT {expression} AS v FROM {_sampled(table)}"
        groups = f"SELECT v, count(*) AS n FROM ({values}) AS s GROUP BY v"
        row = self._row(
            "SELECT sum(n)::float8, count(*), count(*) FILTER (WHERE n = 1),"
            f" avg(pg_column_size(v))::int FROM ({groups}) AS g"
        )
        if not row or not row[0]:
            return _UNKNOWN
        rows, distinct, singles, width = row
        # Haas and Stokes's estimator, as in ANALYZE.
        distinct *= rows / (rows - singles + singles * rows / max(table.rows, rows))
        return Statistics(0.0, int(width or _UNKNOWN.width), distinct)

    def share(self, table: Table, condition: str) -> float:
        """Of the rows that meet a condition, and not 0 for a rare one."""
        row = self._row(
            f"SELECT count(*) FILTER (WHERE {condition}), count(*) FROM {_sampled(table)}"
        )
        return (row[0] + 0.5) / (row[1] + 1) if row and row[1] else _UNKNOWN_SHARE

    def _first_row(self, sql: str) -> tuple[float, ...] | None:
        with suppress(*STATEMENT_FAILURES):
            return self._stopwatch.rows(sql, min(max(self._left_ms(), 50), _LONGEST_MS))[0]
        return None


def _sampled(table: Table) -> str:
    percent = min(100 * _ROWS / max(table.rows, table.pages * 50, 1), 100)
    return f"{qualified(table.schema, table.name)} TABLESAMPLE SYSTEM ({percent:f}) REPEATABLE (0)"
