"""Read tables with their columns, indexes and keys, through a cursor of any driver."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Protocol

from msgspec import structs

from plancast.sql.catalog import (
    Attribute,
    ForeignKey,
    Index,
    IndexKey,
    Partitioning,
    Statistics,
    Table,
)

# Values print the same on every server. A table that DDL has locked gives an error, not a hang.
SESSION = """
SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL TimeZone = UTC;
SET LOCAL extra_float_digits = 1; SET LOCAL bytea_output = hex; SET LOCAL jit = off;
SET LOCAL standard_conforming_strings = on;
SELECT set_config(name, least(nullif(setting::int, 0), 30000)::text, true)
FROM pg_settings WHERE name = 'lock_timeout'
"""

# A type that shares its name with one of PostgreSQL's own must not pass for it.
TYPE_NAME = """
CASE WHEN t.typnamespace <> 'pg_catalog'::regnamespace AND EXISTS (
         SELECT FROM pg_type own
         WHERE own.typname = t.typname AND own.typnamespace = 'pg_catalog'::regnamespace)
     THEN t.typnamespace::regnamespace || '.' || t.typname ELSE t.typname::text END
"""

# Of a locked table, only the catalog is read: its size is that of its last VACUUM or ANALYZE, and
# what cannot be printed without opening it is left out.
_PAGES = """CASE WHEN {} = ANY (%(locked)s::oid[]) THEN greatest(c.relpages, 0)
       ELSE coalesce(pg_relation_size(c.oid) / current_setting('block_size')::int, 0) END"""

_TABLES = f"""
SELECT c.oid, n.nspname, c.relname, c.relkind, c.reltuples::float8, c.relpages, c.relallvisible,
       {_PAGES.format("c.oid")}, row_security_active(c.oid),
       has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'),
       CASE c.relkind WHEN 'v' THEN rtrim(ltrim(pg_get_viewdef(c.oid, true)), ';') END
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND {{}}
  AND NOT (c.relkind = 'v' AND c.oid = ANY (%(locked)s::oid[]))
ORDER BY n.nspname, c.relname
"""

_INHERITANCE = "SELECT inhparent, inhrelid FROM pg_inherits ORDER BY inhrelid::regclass::text"
_PARENTS = "SELECT DISTINCT inhparent FROM pg_inherits WHERE inhparent = ANY (%(among)s::oid[])"

# Since version 18, attnotnull is also set for a constraint that old rows may break. A foreign table
# never checks it, and a table that inherits may drop it at any time.
_COLUMNS = f"""
WITH RECURSIVE domains (oid, base, modifier) AS (
    SELECT oid, typbasetype, typtypmod FROM pg_type WHERE typtype = 'd'
    UNION ALL
    SELECT d.oid, t.typbasetype, t.typtypmod
    FROM domains d JOIN pg_type t ON t.oid = d.base AND t.typtype = 'd'
), heirs (parent, oid) AS (
    SELECT inhparent, inhrelid FROM pg_inherits
    UNION
    SELECT parent, inhrelid FROM heirs JOIN pg_inherits ON inhparent = heirs.oid
)
SELECT a.attrelid, a.attnum, a.attname, {TYPE_NAME},
       a.attnotnull AND (a.attrelid, a.attnum) NOT IN (
           SELECT conrelid, conkey[1] FROM pg_constraint WHERE contype = 'n' AND NOT convalidated)
       AND (a.attrelid, a.attname) NOT IN (
           SELECT parent, attname FROM heirs JOIN pg_class USING (oid)
           JOIN pg_attribute ON attrelid = oid WHERE relkind = 'f' OR NOT relispartition),
       coalesce(l.collisdeterministic, true) AND t.typname <> 'citext',
       coalesce(nullif(l.collname, 'default'), ''), coalesce(d.modifier, a.atttypmod),
       a.attgenerated = 'v'
FROM pg_attribute a
LEFT JOIN domains d ON d.oid = a.atttypid
JOIN pg_type t ON t.oid = coalesce(d.base, a.atttypid) AND t.typtype <> 'd'
LEFT JOIN pg_collation l ON l.oid = a.attcollation
WHERE a.attrelid = ANY (%(among)s::oid[]) AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attrelid, a.attnum
"""

_INDEXES = f"""
SELECT i.indrelid, i.indexrelid, c.relname, i.indkey::int2[],
       i.indnkeyatts, i.indisunique AND i.indimmediate, i.indisprimary, m.amname,
       {_PAGES.format("i.indrelid")}, coalesce(pg_get_expr(i.indpred, i.indrelid), ''),
       (SELECT json_agg(json_build_array(
                   CASE attribute WHEN 0 THEN pg_get_indexdef(c.oid, n::int, false) ELSE '' END,
                   options & 1 > 0, options & 2 > 0,
                   CASE WHEN o.opcdefault AND o.oid = ALL (
                       SELECT oid FROM pg_opclass WHERE opcdefault AND opcmethod = m.oid
                       AND opcintype IN (t.oid, t.typbasetype)) THEN '' ELSE o.opcname END,
                   CASE WHEN l.oid = coalesce(a.attcollation, 100) THEN ''
                        ELSE coalesce(collname, '') END) ORDER BY n)
        FROM unnest(i.indkey::int2[], i.indoption::int2[], i.indclass::oid[], i.indcollation::oid[])
             WITH ORDINALITY k(attribute, options, class, collation_oid, n)
        JOIN pg_opclass o ON o.oid = class LEFT JOIN pg_collation l ON l.oid = collation_oid
        LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (i.indrelid, attribute)
        LEFT JOIN pg_type t ON t.oid = a.atttypid)
FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_am m ON m.oid = c.relam
WHERE i.indisvalid AND i.indrelid = ANY (%(among)s::oid[])
  AND (i.indrelid <> ALL (%(locked)s::oid[]) OR (i.indexprs IS NULL AND i.indpred IS NULL))
ORDER BY c.relname
"""

# As the planner sees them: NOT VALID keys count, NOT ENFORCED ones (version 18) do not. A key
# to a partitioned table has a hidden copy for each partition. A key proves something only if it is
# checked at once, covers every row that a query reads, and no policy hides the referenced row.
# One with a PERIOD (version 18) promises ranges that cover its own, and no equal one.
_FOREIGN_KEYS = """
SELECT k.conrelid, k.conkey, k.confrelid, k.confkey,
       k.convalidated AND NOT k.condeferrable AND NOT row_security_active(k.confrelid)
       AND k.oid NOT IN (SELECT tgconstraint FROM pg_trigger WHERE tgenabled IN ('D', 'R'))
       AND to_jsonb(k) ->> 'conperiod' IS DISTINCT FROM 'true'
FROM pg_constraint k LEFT JOIN pg_constraint parent ON parent.oid = k.conparentid
WHERE k.contype = 'f' AND k.conrelid = ANY (%(among)s::oid[])
  AND parent.conrelid IS DISTINCT FROM k.conrelid
  AND to_jsonb(k) ->> 'conenforced' IS DISTINCT FROM 'false'
ORDER BY k.conname
"""

_KINDS: dict[str, Any] = {
    "r": "table",
    "p": "partitioned",
    "v": "view",
    "m": "materialized",
    "f": "foreign",
}


class RowSource(Protocol):
    def execute(self, sql: str, values: Any = None, /) -> object: ...
    def fetchall(self) -> list[Any]: ...


def read_definitions(cursor: RowSource, oids: Iterable[int]) -> dict[int, Table]:
    """Some tables with their columns and keys, and no statistics. It changes local settings."""
    cursor.execute(SESSION)
    rows = rows_of(cursor, _TABLES.format("c.oid = ANY (%(among)s::oid[])"), oids)
    tables = {oid: _bare_table(*facts) for oid, *facts in rows}
    parents = {oid for (oid,) in rows_of(cursor, _PARENTS, tables)}
    columns = _read_columns(cursor, tables, {})
    indexes = _read_indexes(cursor, columns, {})
    foreign_keys = _read_foreign_keys(cursor, tables, columns)
    for oid, table in tables.items():
        own = structs.replace(table, columns=(*columns[oid].values(),), indexes=(*indexes[oid],))
        own = structs.replace(own, foreign_keys=(*foreign_keys[oid],))
        tables[oid] = _with_children(own, []) if oid in parents else own
    return tables


def read_tables(
    cursor: RowSource,
    schemas: list[str],
    statistics: Mapping[tuple[str, str, str], Statistics],
    partitionings: Mapping[int, Partitioning],
    locked: Collection[int],
) -> tuple[Table, ...]:
    rows = rows_of(cursor, _TABLES.format("n.nspname = ANY (%(among)s::name[])"), schemas, locked)
    tables = {oid: _bare_table(*facts) for oid, *facts in rows}
    children = _grouped(rows_of(cursor, _INHERITANCE))
    columns = _read_columns(cursor, tables, statistics)
    indexes = _read_indexes(cursor, columns, children, locked)
    foreign_keys = _read_foreign_keys(cursor, tables, columns)
    complete = []
    for oid, table in tables.items():
        table = structs.replace(
            table,
            columns=tuple(columns[oid].values()),
            indexes=tuple(indexes[oid]),
            foreign_keys=tuple(foreign_keys[oid]),
            partitioning=partitionings.get(oid),
        )
        below = [tables[child] for child in _descendants(oid, children) if child in tables]
        leaves = [child for child in below if child.kind != "partitioned"]
        complete.append(_with_children(table, leaves) if oid in children else table)
    return tuple(complete)


def _bare_table(
    schema: str,
    name: str,
    kind: str,
    analyzed_rows: float,
    analyzed_pages: int,
    visible_pages: int,
    pages: int,
    row_security: bool,
    readable: bool,
    definition: str | None,
) -> Table:
    if analyzed_rows < 0 or (pages and not analyzed_pages):
        rows = -1.0  # Statistics of an empty table say nothing about its rows now.
    elif kind == "f":
        rows, pages = analyzed_rows, analyzed_pages
    else:
        rows = float(round(analyzed_rows * pages / analyzed_pages)) if pages else 0.0
    return Table(
        schema,
        name,
        columns=(),
        kind=_KINDS[kind],
        rows=rows,
        pages=pages,
        visible_fraction=min(visible_pages / pages, 1.0) if pages else 0.0,
        definition=definition,
        row_security=row_security,
        readable=readable,
    )


def _with_children(table: Table, children: list[Table]) -> Table:
    """A parent as a query sees it: with the rows of every table below it."""
    parts = [table, *children]
    pages = sum(part.pages for part in parts)
    known = [part for part in parts if part.rows >= 0]
    known_pages = sum(part.pages for part in known)
    if known_pages:
        rows = float(round(sum(part.rows for part in known) * pages / known_pages))
    else:
        rows = 0.0 if known and not pages else -1.0
    indexes, foreign_keys = table.indexes, table.foreign_keys
    if table.kind == "table":
        # Unlike a partition, a table that inherits can repeat its parent's keys.
        indexes = tuple(structs.replace(each, unique=False, primary=False) for each in indexes)
        foreign_keys = tuple(structs.replace(each, proved=False) for each in foreign_keys)
    return structs.replace(
        table,
        rows=rows,
        pages=pages,
        visible_fraction=sum(part.visible_fraction * part.pages for part in parts) / max(pages, 1),
        indexes=indexes,
        foreign_keys=foreign_keys,
        children=tuple(child.name for child in children),
    )


def _read_columns(
    cursor: RowSource,
    tables: dict[int, Table],
    statistics: Mapping[tuple[str, str, str], Statistics],
) -> dict[int, dict[int, Attribute]]:
    """Each table's columns by their numbers."""
    columns: dict[int, dict[int, Attribute]] = {oid: {} for oid in tables}
    for row in rows_of(cursor, _COLUMNS, tables):
        oid, number, name, kind, not_null, deterministic, collation, modifier, virtual = row
        table = tables[oid]
        columns[oid][number] = Attribute(
            name,
            kind,
            not_null=not_null and table.kind != "foreign",  # There it is never checked.
            statistics=statistics.get((table.schema, table.name, name)),
            deterministic=deterministic,
            collation=collation,
            modifier=modifier,
            virtual=virtual,
        )
    return columns


def _read_indexes(
    cursor: RowSource,
    columns: dict[int, dict[int, Attribute]],
    children: dict[int, list[int]],
    locked: Collection[int] = (),
) -> dict[int, list[Index]]:
    found = []
    for row in rows_of(cursor, _INDEXES, columns, locked):
        table, oid, name, numbers, keys, unique, primary, method, pages, where, kept = row
        named = columns[table]
        key = tuple(named[number].name if number > 0 else None for number in numbers[:keys])
        included = tuple(named[number].name for number in numbers[keys:])
        how = tuple(IndexKey(*each) for each in kept)
        index = Index(name, key, unique, primary, method, pages, included, bool(where), how, where)
        found.append((table, oid, index))
    sizes = {oid: index.pages for _, oid, index in found}
    indexes = defaultdict(list)
    for table, oid, index in found:
        pages = index.pages + sum(sizes.get(part, 0) for part in _descendants(oid, children))
        indexes[table].append(structs.replace(index, pages=max(pages, 1)))
    return indexes


def _read_foreign_keys(
    cursor: RowSource, tables: dict[int, Table], columns: dict[int, dict[int, Attribute]]
) -> dict[int, list[ForeignKey]]:
    keys = defaultdict(list)
    for oid, numbers, target, target_numbers, proved in rows_of(cursor, _FOREIGN_KEYS, tables):
        if target in tables:
            own = tuple(columns[oid][number].name for number in numbers)
            referenced = tuple(columns[target][number].name for number in target_numbers)
            keys[oid].append(
                ForeignKey(own, tables[target].schema, tables[target].name, referenced, proved)
            )
    return keys


def _descendants(oid: int, children: dict[int, list[int]]) -> list[int]:
    below = [
        each for child in children.get(oid, ()) for each in (child, *_descendants(child, children))
    ]
    return list(dict.fromkeys(below))


def _grouped(pairs: Iterable[tuple[int, int]]) -> dict[int, list[int]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def rows_of(
    cursor: RowSource, query: str, among: Iterable[Any] | None = None, locked: Iterable[int] = ()
) -> list[Any]:
    cursor.execute(query, None if among is None else {"among": [*among], "locked": [*locked]})
    return cursor.fetchall()
