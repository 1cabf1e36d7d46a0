"""Bulk-load a workload's tables into schemas of the project's own on a scratch server."""

import io
import math

from psycopg2.errors import ForeignKeyViolation
from psycopg2.extensions import cursor as Cursor

from plancast.errors import PlancastError
from plancast.postgres.connection import writable
from plancast.sql.names import clipped, quoted
from plancast.workloads.tables import SQL_TYPES, Columns, TableData, Tables

# ANALYZE samples 300 rows for each unit of the highest statistics target.
_ROWS_PER_TARGET = 300
_DEFAULT_TARGET = 100
_HIGHEST_TARGET = 10_000


def load_tables(dsn: str, tables: Tables) -> dict[str, tuple[str, ...]]:
    """Load and analyze each database that is not there yet. Returns each one's search path.

    A database is one transaction, so its schema is either complete or absent.
    """
    databases: dict[str, tuple[str, ...]] = {}
    with writable(dsn) as connection, connection.cursor() as cursor:
        for database, fingerprint in tables.fingerprints.items():
            schema = f"plancast_{clipped(database.lower(), 36)}_{fingerprint[:12]}"
            if _claim(cursor, schema, fingerprint):
                _fill(cursor, tables.databases[database])
            connection.commit()
            databases[database] = (schema,)
    return databases


def _claim(cursor: Cursor, schema: str, fingerprint: str) -> bool:
    """Create the schema and enter it, unless an earlier run has loaded it."""
    mark = f"Loaded by plancast, and safe to drop. Fingerprint {fingerprint}"
    # A run that is loading the same tables holds this lock until it commits.
    cursor.execute("SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0")
    cursor.execute("SELECT pg_advisory_xact_lock(%s)", [int(fingerprint[:15], 16)])
    cursor.execute(
        "SELECT obj_description(oid, 'pg_namespace') FROM pg_namespace WHERE nspname = %s", [schema]
    )
    if found := cursor.fetchone():
        if found[0] != mark:
            raise PlancastError(
                f"The scratch server has a schema {quoted(schema)} that plancast did not load."
                " Rename or drop it, or use another scratch server."
            )
        return False
    name = quoted(schema)
    cursor.execute(
        f"CREATE SCHEMA {name}; COMMENT ON SCHEMA {name} IS '{mark}';"
        f" SET LOCAL search_path = {name}; SET LOCAL default_statistics_target = {_DEFAULT_TARGET}"
    )
    return True


def _fill(cursor: Cursor, tables: tuple[TableData, ...]) -> None:
    # Every table comes first, so that the names PostgreSQL picks for indexes avoid theirs.
    for table in tables:
        _copy(cursor, table)
    for table in tables:
        cursor.execute(";".join([*_index_statements(table), *_analyze_statements(table)]))
    for table in tables:
        _add_foreign_keys(cursor, table)


def _copy(cursor: Cursor, table: TableData) -> None:
    name = quoted(table.name)
    columns = ", ".join(
        f"{quoted(field.name)} {SQL_TYPES[field.type]}{'' if field.nullable else ' NOT NULL'}"
        for field in table.rows.schema
    )
    # Autovacuum would replace the statistics with those of a random sample.
    cursor.execute(f"CREATE TABLE {name} ({columns}) WITH (autovacuum_enabled = off)")
    # FREEZE marks every page all-visible. VACUUM would too, but only if no older transaction is
    # open, and never inside ours.
    cursor.copy_expert(
        f"COPY {name} FROM STDIN (FORMAT csv, FREEZE)", io.BytesIO(table.csv()), size=1 << 18
    )


def _index_statements(table: TableData) -> list[str]:
    name, keys = quoted(table.name), table.keys
    primary = [f"ALTER TABLE {name} ADD PRIMARY KEY {_listed(keys.primary)}"] * bool(keys.primary)
    unique = [f"ALTER TABLE {name} ADD UNIQUE {_listed(key)}" for key in keys.unique]
    return primary + unique + [f"CREATE INDEX ON {name} {_listed(key)}" for key in keys.indexes]


def _analyze_statements(table: TableData) -> list[str]:
    """ANALYZE every row, so that no random sample makes the plans of two runs differ.

    A passing statistics object with a high target enlarges the sample, while the columns keep
    lists and histograms of the usual length.
    """
    name = quoted(table.name)
    # One unit spare: the sample also has to cover every page.
    target = min(math.ceil(len(table.rows) / _ROWS_PER_TARGET) + 1, _HIGHEST_TARGET)
    if target <= _DEFAULT_TARGET:
        return [f"ANALYZE {name}"]
    first = quoted(table.rows.schema.names[0])
    return [
        f"CREATE STATISTICS every_row ON ({first} IS NULL) FROM {name}",
        f"ALTER STATISTICS every_row SET STATISTICS {target}",
        f"ANALYZE {name}",
        "DROP STATISTICS every_row",
    ]


def _add_foreign_keys(cursor: Cursor, table: TableData) -> None:
    for key in table.keys.foreign:
        statement = (
            f"ALTER TABLE {quoted(table.name)} ADD FOREIGN KEY {_listed(key.columns)}"
            f" REFERENCES {quoted(key.table)} {_listed(key.referenced)}"
        )
        try:
            cursor.execute(f"SAVEPOINT key; {statement}; RELEASE key")
        except ForeignKeyViolation:
            # The planner estimates joins from a key whether it is validated or not.
            cursor.execute(f"ROLLBACK TO key; RELEASE key; {statement} NOT VALID")


def _listed(columns: Columns) -> str:
    return f"({', '.join(map(quoted, columns))})"
