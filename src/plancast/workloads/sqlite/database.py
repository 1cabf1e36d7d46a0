"""A SQLite file's tables, with the types and keys that their rows really have.

SQLite enforces neither a column's type nor, by default, a foreign key. PostgreSQL enforces both.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any

import pyarrow as pa
from msgspec import structs

from plancast.sql.names import quoted
from plancast.workloads.tables import Columns, KeyReference, Keys, TableData

_TABLES = """
SELECT name FROM sqlite_master
WHERE type = 'table' AND rootpage > 0 AND typeof(name) = 'text' AND name NOT GLOB 'sqlite_*'
ORDER BY name
"""
_INDEXES = """
SELECT list.name, list."unique", lower(info.name)
FROM pragma_index_list(?) list, pragma_index_info(list.name) info
WHERE list.origin <> 'pk' AND NOT list.partial ORDER BY list.name, info.seqno
"""
_FOREIGN_KEYS = """
SELECT id, lower("table"), lower("from"), lower("to")
FROM pragma_foreign_key_list(?) ORDER BY id, seq
"""
_COLUMNS = 'SELECT lower(name), lower(type), "notnull", pk FROM pragma_table_info(?) ORDER BY cid'

_NUMBER_WORDS = ("int", "real", "floa", "doub", "num", "dec")
_BLANKS = {None, "", "NULL", "null"}
_INT32_END = 1 << 31


def read_database(content: bytes) -> tuple[TableData, ...]:
    """Every table of a file, with its names in lower case."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.text_factory = _text
        if content:
            # Bytes 18 and 19 may ask for a write-ahead log, which memory cannot have.
            connection.deserialize(content[:18] + b"\1\1" + content[20:])
        names = [name for (name,) in connection.execute(_TABLES)]
        tables = {table.name: table for table in (_table(connection, name) for name in names)}
        return tuple(
            TableData(
                table.name,
                table.rows,
                structs.replace(table.keys, foreign=tuple(_references(connection, table, tables))),
            )
            for table in tables.values()
        )


def _table(connection: sqlite3.Connection, name: str) -> TableData:
    (folded,) = connection.execute("SELECT lower(?)", [name]).fetchone()
    columns = connection.execute(_COLUMNS, [name]).fetchall()
    selected = ", ".join(quoted(column[0]) for column in columns)
    records = connection.execute(f"SELECT {selected} FROM {quoted(name)}").fetchall()
    fields, arrays = [], []
    for position, (column, declared, not_null, _) in enumerate(columns):
        array = _array([record[position] for record in records], declared)
        fields.append(pa.field(column, array.type, nullable=not not_null or array.null_count > 0))
        arrays.append(array)
    rows = pa.Table.from_arrays(arrays, schema=pa.schema(fields))
    primary = tuple(column[0] for column in sorted(columns, key=lambda each: each[3]) if column[3])
    indexes = []
    for _, group in groupby(connection.execute(_INDEXES, [name]), key=lambda row: row[0]):
        _, unique, key = zip(*group, strict=True)
        if set(key) <= set(rows.schema.names):  # and not an expression
            indexes.append((key, bool(unique[0])))
    return TableData(folded, rows, _keys(rows, primary, indexes))


def _array(values: list[Any], declared: str) -> pa.Array:
    """Numbers, where they are most of a column's values; the rest are then NULL. Else text."""
    present = [value for value in values if value not in _BLANKS]
    numbers = [value for value in present if isinstance(value, int | float)]
    is_numeric = any(word in declared for word in _NUMBER_WORDS)
    if 2 * len(numbers) < len(present) or not (numbers or is_numeric):
        return pa.array([None if value is None else _text(value) for value in values], pa.string())
    kept = [value if isinstance(value, int | float) else None for value in values]
    is_whole = all(isinstance(value, int) for value in numbers) if numbers else "int" in declared
    if not is_whole:
        return pa.array([None if value is None else float(value) for value in kept], pa.float64())
    is_small = all(-_INT32_END <= value < _INT32_END for value in numbers)
    return pa.array(kept, pa.int32() if is_small else pa.int64())


def _text(value: object) -> str:
    """PostgreSQL's text holds neither invalid UTF-8 nor NUL."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


def _keys(rows: pa.Table, primary: Columns, indexes: list[tuple[Columns, bool]]) -> Keys:
    """A key that the rows break keeps its index, and loses its promise."""
    if primary and (any(rows[name].null_count for name in primary) or _repeats(rows, primary)):
        primary, indexes = (), [(primary, True), *indexes]
    unique = {key: None for key, is_unique in indexes if is_unique and not _repeats(rows, key)}
    plain = {key: None for key, _ in indexes if key not in unique}
    return Keys(
        primary,
        unique=tuple(key for key in unique if key != primary),
        indexes=tuple(key for key in plain if key != primary),
    )


def _repeats(rows: pa.Table, key: Columns) -> bool:
    values = zip(*(rows[name].to_pylist() for name in key), strict=True)
    whole = [value for value in values if None not in value]
    return len(set(whole)) < len(whole)


def _references(
    connection: sqlite3.Connection, table: TableData, tables: dict[str, TableData]
) -> Iterator[KeyReference]:
    """The foreign keys that PostgreSQL can declare: to a key that exists, of a matching type."""
    seen = set()
    for _, group in groupby(connection.execute(_FOREIGN_KEYS, [table.name]), lambda row: row[0]):
        _, names, columns, referenced = zip(*group, strict=True)
        if not (target := tables.get(names[0])):
            continue
        key = KeyReference(
            columns, target.name, target.keys.primary if None in referenced else referenced
        )
        if key not in seen and _can_declare(key, table, target):
            seen.add(key)
            yield key


def _can_declare(key: KeyReference, table: TableData, target: TableData) -> bool:
    keys = [sorted(each) for each in (target.keys.primary, *target.keys.unique)]
    if len(key.columns) != len(key.referenced) or sorted(key.referenced) not in keys:
        return False
    return all(
        own == other or (pa.types.is_integer(own) and other != pa.string())
        for own, other in zip(
            _types(table, key.columns), _types(target, key.referenced), strict=True
        )
    )


def _types(table: TableData, columns: Sequence[str]) -> list[pa.DataType]:
    return [table.rows.schema.field(name).type for name in columns]
