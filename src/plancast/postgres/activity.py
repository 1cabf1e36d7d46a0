"""What a server's other clients do: how much each table is written, and whether one writes now."""

import time
from typing import NamedTuple

from plancast.postgres.connection import read_only

_USAGE = """
SELECT schemaname, relname, n_tup_ins + n_tup_upd + n_tup_del,
       seq_tup_read + coalesce(idx_tup_fetch, 0)
FROM pg_stat_user_tables
"""
_SERVER = """
SELECT pg_snapshot_xmax(pg_current_snapshot())::text, pg_is_in_recovery(), EXISTS (
    SELECT FROM pg_stat_user_tables JOIN pg_class ON oid = relid
    WHERE pg_has_role(relowner, 'USAGE'))
"""
# A transaction gets an id when it first writes. Autovacuum's workers have no role, and do that too.
_WRITERS = """
SELECT pg_snapshot_xmax(pg_current_snapshot())::text,
       count(*) FILTER (WHERE usesysid IS NOT NULL AND backend_xid IS NOT NULL),
       count(*) FILTER (WHERE usesysid IS NULL AND datid IS NOT NULL)
FROM pg_stat_activity WHERE pid <> pg_backend_pid()
"""
_LOOKS, _SECONDS_APART = 40, 0.025


class RowTraffic(NamedTuple):
    """One table's rows, since the server's counters were reset."""

    written: int
    read: int


class Activity(NamedTuple):
    tables: dict[tuple[str, str], RowTraffic]
    next_transaction: str
    at: float  # on the monotonic clock
    is_standby: bool = False
    owns_a_table: bool = True

    def written_since(self, earlier: "Activity") -> dict[tuple[str, str], int]:
        """Counters can lag by seconds, so they count only if a transaction has written since."""
        if self.next_transaction == earlier.next_transaction:
            return {}
        pairs = ((name, now, earlier.tables.get(name, now)) for name, now in self.tables.items())
        return {name: a.written - b.written for name, a, b in pairs if a.written > b.written}


def read_activity(dsn: str) -> Activity:
    with read_only(dsn) as connection, connection.cursor() as cursor:
        cursor.execute(_USAGE)
        tables = {
            (schema, name): RowTraffic(*counts) for schema, name, *counts in cursor.fetchall()
        }
        cursor.execute(_SERVER)
        ((following, is_standby, owns_a_table),) = cursor.fetchall()
        return Activity(tables, following, time.monotonic(), is_standby, owns_a_table)


def is_being_written(dsn: str) -> bool:
    """Watch all of the server's databases for a second, and for one more if that leaves doubt."""
    with read_only(dsn) as connection, connection.cursor() as cursor:
        for _ in range(2):
            ids, is_vacuuming = set(), False
            for _ in range(_LOOKS):
                cursor.execute(_WRITERS)
                ((following, writers, workers),) = cursor.fetchall()
                connection.rollback()
                if writers:
                    return True
                ids.add(following)
                is_vacuuming |= bool(workers)
                time.sleep(_SECONDS_APART)
            if len(ids) == 1:
                return False
        return not is_vacuuming
