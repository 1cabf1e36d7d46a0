"""A standby cancels the queries that hold up its replay, and a lock can stop any query."""

import pytest
from psycopg2.extensions import make_dsn

from plancast.errors import PlancastError
from plancast.postgres.connection import writable
from plancast.postgres.copies import identified
from plancast.postgres.standby import standby_cost
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import Stopwatch
from plancast.runtime.launch import source_parameters
from plancast.tuning.run import tune_workload
from plancast.workloads.readers.workload import read_workload


@pytest.fixture
def tune(tmp_path, misplanned):
    def run(dsn, catalog):
        settings = source_parameters(f"tune.patience=3,tune.out={tmp_path}").tune
        queries, _ = read_workload(misplanned, "postgres")
        return tune_workload([identified(dsn)], catalog, queries, settings, None, 0)

    return run


def test_tuning_goes_on_through_recovery_conflicts(database, standby, tune, until, monkeypatch):
    limit, calls, conflicts = Stopwatch._limit, [0], []
    count = "SELECT sum(confl_lock) FROM pg_stat_database_conflicts"

    def conflict_now_and_then(watch, cursor, limit_ms):
        limit(watch, cursor, limit_ms)
        calls[0] += 1
        if calls[0] % 7 == 0 and len(conflicts) < 12:
            cursor.execute("SELECT FROM a LIMIT 0")
            # The replay ends a session that is idle in its transaction, and else cancels its query.
            if len(conflicts) % 2:
                cursor.execute("SELECT pg_backend_pid()")
                conflicts.append(pid := cursor.fetchone()[0])
                database.run("BEGIN; LOCK a; COMMIT; SELECT pg_switch_wal()")
                until(lambda: not standby.run(f"SELECT 1 FROM pg_stat_activity WHERE pid = {pid}"))
            else:
                conflicts.append(None)
                database.soon("BEGIN; LOCK a; COMMIT; SELECT pg_switch_wal()")
                cursor.execute("SET LOCAL statement_timeout = 0; SELECT pg_sleep(60)")

    monkeypatch.setattr(Stopwatch, "_limit", conflict_now_and_then)
    assert tune(standby.dsn, read_catalog(standby.dsn)).advised
    assert len(conflicts) > 2 and until(lambda: standby.run(count)[0][0])
    assert standby_cost(database.dsn, 60) is None
    assert "VACUUM or DDL is cancelled at once" in standby_cost(standby.dsn, 60)


def test_a_run_that_can_time_nothing_is_an_error(database, tune):
    catalog = read_catalog(database.dsn)
    with writable(database.dsn) as other, pytest.raises(PlancastError, match="lock timeout"):
        other.cursor().execute("LOCK a")
        tune(make_dsn(database.dsn, options="-c lock_timeout=5"), catalog)
