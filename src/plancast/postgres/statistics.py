"""Read what the planner knows about a server's tables, with one query for each kind of fact."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from uuid import uuid4

from psycopg2.errors import LockNotAvailable
from psycopg2.extensions import cursor as Cursor

from plancast.postgres.column_statistics import read_column_statistics
from plancast.postgres.connection import read_only, role_limits
from plancast.postgres.definitions import definitions_digest
from plancast.postgres.locks import PATIENCE_MS, locked_relations
from plancast.postgres.overloads import read_overloads
from plancast.postgres.partitions import read_partitionings
from plancast.postgres.tables import SESSION, read_tables, rows_of
from plancast.sql.catalog import Catalog

_ATTEMPTS = 3
_NAMES_SHOWN = 5

_SETTINGS = r"""
SELECT name, setting FROM pg_settings
WHERE name LIKE ANY ('{enable\\_%,geqo%,%\\_cost,%\\_collapse\\_limit,min\\_parallel\\_%}')
   OR name IN ('work_mem', 'hash_mem_multiplier', 'effective_cache_size', 'jit', 'block_size',
               'max_parallel_workers_per_gather', 'parallel_leader_participation',
               'constraint_exclusion', 'cursor_tuple_fraction', 'plan_cache_mode',
               'recursive_worktable_factor', 'standard_conforming_strings', 'TimeZone')
ORDER BY name
"""

# An ICU or built-in locale overrides datcollate. The name of its column depends on the version.
_COLLATION = """
SELECT 'lc_collate',
       coalesce(to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticulocale', datcollate::text)
FROM pg_database d WHERE datname = current_database()
"""

_USER_SCHEMAS = """
SELECT nspname FROM pg_namespace
WHERE NOT starts_with(nspname, 'pg_') AND nspname <> 'information_schema'
"""


def read_catalog(
    dsn: str,
    databases: Mapping[str, Sequence[str]] | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> Catalog:
    """Snapshot the schemas of `databases`, which maps each database to its search path.

    With None, the server is a user's own: one database, named as on the server, with the
    connection's search path and the tables of every schema. `warn` is told what was left out.
    """
    with read_only(dsn) as connection, connection.cursor() as cursor:
        patience_ms = min(PATIENCE_MS, role_limits(connection).lock_ms)
        for _ in range(_ATTEMPTS - 1):
            with suppress(LockNotAvailable):  # It was taken after the locks were looked up.
                return _snapshot(cursor, databases, patience_ms, warn)
            connection.rollback()
        return _snapshot(cursor, databases, patience_ms, warn)


def _snapshot(
    cursor: Cursor,
    databases: Mapping[str, Sequence[str]] | None,
    patience_ms: float,
    warn: Callable[[str], None],
) -> Catalog:
    if databases is None:
        databases = dict(rows_of(cursor, "SELECT current_database(), current_schemas(false)"))
        schemas = [name for (name,) in rows_of(cursor, _USER_SCHEMAS)]
    else:
        schemas = [schema for path in databases.values() for schema in path]
    locked = locked_relations(cursor, schemas, patience_ms)
    cursor.connection.rollback()  # The snapshot begins after the wait, to see what DDL did.
    cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    settings = dict(rows_of(cursor, _SETTINGS) + rows_of(cursor, _COLLATION))
    cursor.execute(f"{SESSION}; SET LOCAL lock_timeout = {round(patience_ms)}")
    statistics, undecodable = read_column_statistics(cursor, schemas)
    catalog = Catalog(
        tables=read_tables(cursor, schemas, statistics, read_partitionings(cursor), locked),
        databases={name: tuple(path) for name, path in databases.items()},
        server_version=cursor.connection.server_version,
        settings=settings,
        # Printing the definitions would wait for the lock, so nothing stored is taken for current.
        digest=uuid4().hex if locked else definitions_digest(cursor, schemas),
        **read_overloads(cursor),
    )
    if locked:
        warn(
            f"Locked by another session: {_listed([*locked.values()])}. Such a view is left out,"
            " and such a table lacks its partial and expression indexes. If your queries use one,"
            " run again when it is free."
        )
    if undecodable:
        warn(
            f"Some values cannot be converted to UTF-8 in {_listed([*map('.'.join, undecodable)])}."
            " The common values and histograms of these columns are left out."
        )
    return catalog


def _listed(names: list[str]) -> str:
    more = len(names[_NAMES_SHOWN:])
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more else "")
