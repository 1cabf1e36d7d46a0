"""What index advice asks of a server beyond its catalog, with HypoPG's unbuilt indexes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from plancast.postgres.connection import read_only
from plancast.postgres.timing import Stopwatch
from plancast.sql.errors import QueryError
from plancast.sql.quoting import sql_name, sql_string

_EXTENSIONS = """
SELECT a.name, n.nspname FROM pg_available_extensions a
LEFT JOIN pg_extension e ON e.extname = a.name LEFT JOIN pg_namespace n ON n.oid = e.extnamespace
WHERE a.name IN ('pg_trgm', 'hypopg') AND coalesce(has_schema_privilege(n.oid, 'USAGE'), true)
"""
_STATISTICS = """
SELECT nspname, relname, stxexprs IS NOT NULL, ARRAY(
    SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (stxkeys))
FROM pg_statistic_ext JOIN pg_class c ON c.oid = stxrelid
JOIN pg_namespace n ON n.oid = relnamespace
"""
_DEFINITIONS = """
SET LOCAL TimeZone = UTC;
SELECT nspname, relname, pg_get_indexdef(indexrelid) FROM pg_index
JOIN pg_class c ON c.oid = indrelid JOIN pg_namespace n ON n.oid = relnamespace WHERE indisvalid
"""
_LIMIT_MS = 10_000


class Extensions(NamedTuple):
    """The schema of each, as SQL spells it, or None if it cannot be had."""

    trigrams: str | None
    hypopg: str | None  # only where it is installed
    installation: str | None  # the statement that pg_trgm needs first, if it does


def read_extensions(stopwatch: Stopwatch, search_path: Sequence[str]) -> Extensions:
    found = {name: own and sql_name(own) for name, own in stopwatch.rows(_EXTENSIONS, _LIMIT_MS)}
    if "pg_trgm" in found and not found["pg_trgm"] and search_path:
        schema = sql_name("public" if "public" in search_path else search_path[0])
        installation = f"CREATE EXTENSION IF NOT EXISTS pg_trgm SCHEMA {schema}"
        return Extensions(schema, found.get("hypopg"), installation)
    return Extensions(found.get("pg_trgm"), found.get("hypopg"), None)


def statistics_columns(stopwatch: Stopwatch) -> list[tuple[tuple[str, str], set[str | None]]]:
    """The table and the columns of each statistics object. None stands for any expression."""
    rows = stopwatch.rows(_STATISTICS, _LIMIT_MS)
    return [((schema, name), {*columns, *[None] * more}) for schema, name, more, columns in rows]


def index_definitions(dsn: str) -> set[tuple[str, str, str]]:
    """Each valid index's schema and table, and what pg_get_indexdef prints after USING."""
    with read_only(dsn) as connection, connection.cursor() as cursor:
        cursor.execute(_DEFINITIONS)
        return {(*place, text.partition(" USING ")[2]) for *place, text in cursor.fetchall()}


@contextmanager
def hypothetical(
    stopwatch: Stopwatch, schema: str, statements: Sequence[str]
) -> Iterator[list[str]]:
    """Let EXPLAIN see some indexes, in this session alone. Yields their names in plans."""
    made = (
        f"(SELECT indexname FROM {schema}.hypopg_create_index({sql_string(each)}))"
        for each in statements
    )
    try:
        yield [*stopwatch.rows(f"SELECT {', '.join(made)}", _LIMIT_MS)[0]] if statements else []
    finally:
        with suppress(QueryError):
            stopwatch.rows(f"SELECT {schema}.hypopg_reset()", _LIMIT_MS)
