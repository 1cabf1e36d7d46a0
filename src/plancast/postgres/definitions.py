"""A digest of what steers the planner and has no place of its own in the snapshot."""

import hashlib

from psycopg2.extensions import cursor as Cursor
from psycopg2.extensions import encodings

# No OID enters, so equal databases have equal digests. Only a table's owner sees its extended
# statistics; anyone else goes by when they were made.
_DEFINITIONS = """
WITH own AS (
    SELECT c.oid, n.nspname, c.relname, c.relkind, c.reloptions, c.reltablespace
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = ANY (%(schemas)s::name[])
)
SELECT pg_get_indexdef(oid) FROM own WHERE relkind IN ('i', 'I')
UNION ALL
SELECT (nspname, relname, reloptions, spcoptions)::text
FROM own LEFT JOIN pg_tablespace t ON t.oid = reltablespace
UNION ALL
SELECT (spcname, spcoptions)::text FROM pg_tablespace
UNION ALL
SELECT (nspname, relname, pg_get_constraintdef(k.oid))::text
FROM own JOIN pg_constraint k ON conrelid = own.oid AND contype = 'c'
UNION ALL
SELECT (nspname, relname, attname, atttypmod, attcollation::regcollation,
        has_column_privilege(attrelid, attnum, 'SELECT'))::text
FROM own JOIN pg_attribute ON attrelid = own.oid AND attnum > 0 AND NOT attisdropped
WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
UNION ALL
SELECT (current_user, p)::text FROM pg_policies p WHERE schemaname = ANY (%(schemas)s::name[])
UNION ALL
SELECT (pg_get_statisticsobjdef(s.oid), pg_stat_get_last_analyze_time(own.oid),
        pg_stat_get_last_autoanalyze_time(own.oid))::text
FROM own JOIN pg_statistic_ext s ON stxrelid = own.oid
UNION ALL
SELECT s::text FROM pg_stats_ext s WHERE schemaname = ANY (%(schemas)s::name[])
UNION ALL
SELECT (p.oid::regprocedure, prosrc, pg_get_function_sqlbody(p.oid), procost, prorows,
        provolatile, proparallel, proisstrict, proleakproof, prosecdef)::text
FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
WHERE nspname = ANY (%(schemas)s::name[])
"""


def definitions_digest(cursor: Cursor, schemas: list[str]) -> str:
    # As bytes, since a value in the extended statistics may have no equivalent in UTF-8.
    unconverted = f"SELECT convert_to(line, getdatabaseencoding()) FROM ({_DEFINITIONS}) d (line)"
    cursor.execute(unconverted, {"schemas": schemas})
    own = str(cursor.connection.get_parameter_status("server_encoding"))
    codec = "utf-8" if own == "SQL_ASCII" else encodings.get(own, "latin-1")
    rows = [(line and str(line, codec, "backslashreplace"),) for (line,) in cursor]
    return hashlib.sha256(repr(sorted(map(repr, rows))).encode()).hexdigest()
