"""Read pg_stats, in spite of values that the server cannot send as UTF-8."""

from collections.abc import Sequence
from typing import Any

import psycopg2
from psycopg2.extensions import cursor as Cursor

from plancast.sql.catalog import Statistics

ColumnName = tuple[str, str, str]  # with its schema and its table

_VALUES = "most_common_vals::text::text[], most_common_freqs, histogram_bounds::text::text[]"
_NO_VALUES = "NULL, NULL, NULL"
# A parent's statistics over its whole tree come last, and so replace those of its own rows.
_STATISTICS = """
SELECT schemaname, tablename, attname, null_frac, avg_width, n_distinct, {},
       coalesce(correlation, 0)
FROM pg_stats WHERE {} ORDER BY inherited
"""
_IN_SCHEMAS = "schemaname = ANY (%s::name[])"
_NAMED = (
    "(schemaname, tablename, attname) IN (SELECT * FROM unnest(%s::name[], %s::name[], %s::name[]))"
    " AND tablename = ANY (%s::name[])"
)


def read_column_statistics(
    cursor: Cursor, schemas: Sequence[str]
) -> tuple[dict[ColumnName, Statistics], list[ColumnName]]:
    """Each column's, and the columns whose common values and histogram had to be left out."""
    undecodable: list[ColumnName] = []
    if (rows := _tried(cursor, _IN_SCHEMAS, [list(schemas)])) is None:
        cursor.execute(_STATISTICS.format(_NO_VALUES, _IN_SCHEMAS), [list(schemas)])
        rows = cursor.fetchall()
        rows += _decodable(cursor, sorted({row[:3] for row in rows}), undecodable)
    statistics = {}
    for row in rows:
        nulls, width, distinct, common, frequencies, histogram, correlation = row[3:]
        lists = tuple(common or ()), tuple(frequencies or ()), tuple(histogram or ())
        # Arrays of some types, such as PostGIS's, are not divided by commas.
        if len(lists[0]) != len(lists[1]) or len(lists[2]) == 1:
            lists = (), (), ()
        statistics[row[:3]] = Statistics(nulls, width, distinct, *lists, correlation)
    return statistics, undecodable


def _decodable(cursor: Cursor, columns: list[ColumnName], others: list[ColumnName]) -> list[Any]:
    """The rows of those columns that can be read, found by halving."""
    schemas, tables, names = map(list, zip(*columns, strict=True))
    if (rows := _tried(cursor, _NAMED, [schemas, tables, names, sorted({*tables})])) is not None:
        return rows
    if not (half := len(columns) // 2):
        others += columns
        return []
    return _decodable(cursor, columns[:half], others) + _decodable(cursor, columns[half:], others)


def _tried(cursor: Cursor, condition: str, values: list[list[str]]) -> list[Any] | None:
    cursor.execute("SAVEPOINT decoding")
    try:
        cursor.execute(_STATISTICS.format(_VALUES, condition), values)
        rows = cursor.fetchall()
    except (psycopg2.DataError, UnicodeDecodeError):
        cursor.execute("ROLLBACK TO decoding")
        rows = None
    cursor.execute("RELEASE decoding")
    return rows
