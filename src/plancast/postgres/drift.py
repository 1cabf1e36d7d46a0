"""How a database has changed since a catalog was taken. No line holds a value from a column."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from plancast.sql.catalog import Attribute, Catalog, Index, Statistics, Table

# Smaller changes are within the noise of ANALYZE's sample, or seldom change a plan.
_FACTOR = 2.0
_FEW = 100
_SHARE = 0.2

T = TypeVar("T")


def find_drift(stored: Catalog, fresh: Catalog) -> list[str]:
    """One line for each change that could alter a plan. Empty if there is none."""
    lines = list(_server_drift(stored, fresh))
    old, new = ({f"{t.schema}.{t.name}": t for t in each.tables} for each in (stored, fresh))
    lines += _membership("table ", old, new)
    for name, before, after in _shared(old, new):
        lines += (f"table {name}: {line}" for line in _table_drift(before, after))
    return lines


def _server_drift(stored: Catalog, fresh: Catalog) -> Iterator[str]:
    old, new = stored.server_version // 10_000, fresh.server_version // 10_000
    if old != new:
        yield f"PostgreSQL was version {old}, and is now {new}"
    # A copy of a database may have another name, so only the paths are compared.
    for before, after in zip(stored.databases.values(), fresh.databases.values(), strict=False):
        if before != after:
            yield f"search_path was {', '.join(before)}, and is now {', '.join(after)}"
    for name, was, now in _shared(stored.settings, fresh.settings):
        if was != now:
            yield f"setting {name} was {was}, and is now {now}"


def _table_drift(old: Table, new: Table) -> Iterator[str]:
    if (old.kind, old.definition) != (new.kind, new.definition):
        yield "its definition changed"
    if old.children != new.children:
        yield "its partitions or child tables changed"
    if old.row_security != new.row_security:
        yield f"row-level security is now {'on' if new.row_security else 'off'}"
    if _foreign_keys(old) != _foreign_keys(new):
        yield "its foreign keys changed"
    yield from _membership("column ", old.column, new.column)
    yield from _membership("index ", _indexes(old), _indexes(new))
    resized = _far_apart(old.rows, new.rows)
    if (old.rows < 0) != (new.rows < 0):
        yield "it has no statistics now" if new.rows < 0 else "it has been analyzed"
    elif resized:
        yield f"it had {old.rows:,.0f} rows, and now has {new.rows:,.0f}"
    # A change of size speaks for the statistics of all the columns.
    comparable = min(old.rows, new.rows) >= _FEW and not resized
    for name, before, after in _shared(old.column, new.column):
        if _declaration(before) != _declaration(after):
            yield f"column {name} was {_declaration(before)}, and is now {_declaration(after)}"
        elif comparable and before.statistics and after.statistics:
            for line in _statistics_drift(before.statistics, after.statistics, old.rows, new.rows):
                yield f"column {name} {line}"


def _statistics_drift(
    old: Statistics, new: Statistics, old_rows: float, new_rows: float
) -> Iterator[str]:
    if abs(old.null_fraction - new.null_fraction) >= _SHARE:
        yield f"was {old.null_fraction:.0%} null, and is now {new.null_fraction:.0%}"
    before, after = old.distinct_among(old_rows), new.distinct_among(new_rows)
    if _far_apart(before, after):
        yield f"had {before:,.0f} distinct values, and now has {after:,.0f}"
    was, now = (dict(zip(s.common_values, s.common_frequencies, strict=True)) for s in (old, new))
    if any(abs(was.get(value, 0) - now.get(value, 0)) >= _SHARE for value in was | now):
        yield "has other common values"


def _far_apart(old: float, new: float) -> bool:
    return abs(old - new) >= _FEW and max(old, new) >= _FACTOR * min(old, new)


def _declaration(column: Attribute) -> str:
    collation = "" if column.deterministic else " with a nondeterministic collation"
    return f"{column.type}{' not null' if column.not_null else ''}{collation}"


def _foreign_keys(table: Table) -> set[tuple[object, ...]]:
    """Foreign keys as the planner sees them, which is whether or not they prove anything."""
    return {(key.columns, key.schema, key.table, key.referenced) for key in table.foreign_keys}


def _indexes(table: Table) -> dict[str, Index]:
    """Indexes by what they are, since a rebuilt one may have another name."""
    return {_described(index): index for index in table.indexes}


def _described(index: Index) -> str:
    columns = ", ".join(column or "an expression" for column in index.columns)
    included = f" including ({', '.join(index.included)})" if index.included else ""
    kind = f"{'unique ' * index.unique}{'partial ' * index.partial}{index.method}"
    return f"{kind} on ({columns}){included}"


def _membership(what: str, old: Mapping[str, T], new: Mapping[str, T]) -> Iterator[str]:
    yield from (f"{what}{name} is gone" for name in old if name not in new)
    yield from (f"{what}{name} is new" for name in new if name not in old)


def _shared(old: Mapping[str, T], new: Mapping[str, T]) -> Iterator[tuple[str, T, T]]:
    return ((name, value, new[name]) for name, value in old.items() if name in new)
