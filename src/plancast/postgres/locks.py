"""Which relations cannot be opened now, as under ALTER TABLE, VACUUM FULL or a long migration."""

import time
from collections.abc import Sequence

from psycopg2.extensions import cursor as Cursor

PATIENCE_MS = 2000
_POLL_SECONDS = 0.05

# A request that is still waiting blocks those behind it too. Printing a view opens its tables.
_LOCKED = """
WITH held AS (
    SELECT coalesce(i.indrelid, l.relation) AS oid
    FROM pg_locks l LEFT JOIN pg_index i ON i.indexrelid = l.relation
    WHERE l.mode = 'AccessExclusiveLock' AND l.locktype = 'relation'
      AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
)
SELECT c.oid, nspname || '.' || relname
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE nspname = ANY (%s::name[]) AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.oid IN (
    SELECT oid FROM held
    UNION ALL
    SELECT ev_class FROM held
    JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = held.oid
    JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND objid = r.oid
    JOIN pg_class v ON v.oid = ev_class AND v.relkind = 'v')
ORDER BY 2
"""


def locked_relations(cursor: Cursor, schemas: Sequence[str], patience_ms: float) -> dict[int, str]:
    """The names of the tables and views that are still locked after a wait, by their oids."""
    deadline = time.monotonic() + patience_ms / 1000
    while True:
        cursor.execute(_LOCKED, [list(schemas)])
        locked = dict(cursor.fetchall())
        if not locked or time.monotonic() >= deadline:
            return locked
        time.sleep(_POLL_SECONDS)
