import math
import os
import signal
import threading
import time
import tracemalloc

import pytest
from psycopg2.extensions import make_dsn

from plancast.advice.planner_settings import EAGER_PARALLEL
from plancast.postgres.connection import ServerError
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import Run, Stopwatch, TimedOut, stopwatch
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.tuning.proof import Prover
from plancast.tuning.result_rows import KEPT_BYTES, Result

SLEEPING = (
    "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = 'misleading'"
)


@pytest.fixture
def watch(dsn):
    with stopwatch(dsn, ["public"]) as opened:
        yield opened


@pytest.fixture
def prove(dsn, watch, settings):
    def run(sql, advised, values=((),), advised_settings=None):
        prover = Prover(watch, settings.proof, lambda: math.inf)
        graph = bind(sql, read_catalog(dsn))
        return prover.prove(graph, Run(sql, {}), Run(advised, advised_settings or {}), values)

    return run


def once_asleep(execute, dsn, action):
    def wait():
        while not (found := execute(dsn, SLEEPING)):
            time.sleep(0.01)
        action(found[0][0])

    threading.Thread(target=wait, daemon=True).start()


def test_a_timeout_leaves_no_prepared_statement_or_setting(watch):
    with pytest.raises(TimedOut):
        watch.fetch(Run("SELECT pg_sleep($1)", {"work_mem": "77MB"}, ["30"]), 20)
    left = "SELECT count(*), current_setting('work_mem') FROM pg_prepared_statements"
    assert watch.rows(left, 5000) == [(0, "4MB")]


@pytest.mark.parametrize("sql", ["SELECT 1; DROP TABLE a", "WITH d AS (DELETE FROM a) SELECT 1"])
def test_nothing_is_written(watch, dsn, execute, sql):
    with pytest.raises(QueryError):
        watch.analyze(Run(sql, {}), 5000)
    assert execute(dsn, "SELECT count(*) FROM a") == [(4000,)]


def test_parallel_plans_are_timed_in_a_session_that_never_compiled(watch):
    ((pid,),) = watch.rows("SELECT pg_backend_pid()", 5000)
    total = "(SELECT sum(x * y) FROM a OFFSET 0) s"
    count = f"SELECT FROM {total} WHERE sum * 0 + pg_backend_pid() = {pid}"

    def is_in_first(settings):
        return bool(watch.analyze(Run(count, settings), 5000)[1]["Plan"]["Actual Rows"])

    assert is_in_first(EAGER_PARALLEL)
    can_compile = "JIT" in watch.explain(Run(count, {"jit_above_cost": "0"}), 5000)
    assert is_in_first(EAGER_PARALLEL) != can_compile and is_in_first({})


def test_rows_that_workers_pick_among_ties_never_count_as_the_same(prove):
    sql = "SELECT x, y FROM a WHERE y * y >= 0 ORDER BY x LIMIT 3"
    verdict = prove(sql, sql, advised_settings=EAGER_PARALLEL)
    assert verdict.finding == "tied" and "parallel workers" in verdict.problem


def test_ctrl_c_cancels_the_query_on_the_server(watch, dsn, execute, request):
    # A shell's background job inherits an ignored SIGINT.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    once_asleep(execute, dsn, lambda pid: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        watch.fetch(Run("SELECT pg_sleep(1000)", {}), 10**7)
    assert not execute(dsn, SLEEPING)


def test_a_lost_server_is_not_taken_for_a_slow_plan(dsn, execute):
    once_asleep(execute, dsn, lambda pid: execute(dsn, f"SELECT pg_terminate_backend({pid})"))
    with pytest.raises(ServerError, match="Lost"), stopwatch(dsn, []) as watch:
        watch.fetch(Run("SELECT pg_sleep(1000)", {}), 10**7)


def test_a_large_result_is_not_kept(watch):
    tracemalloc.start()
    run = Run("SELECT repeat('x', 20000) FROM a", {})
    ((_, _, result),) = watch.stream([run], lambda: Result([]), 60_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.bytes > 9 * KEPT_BYTES and peak < 2 * KEPT_BYTES


@pytest.mark.parametrize(
    ("sql", "advised", "is_same"),
    [
        ("SELECT id FROM b", "SELECT id FROM b ORDER BY id DESC", True),
        ("SELECT k, id FROM b ORDER BY k", "SELECT k, id FROM b ORDER BY k, id DESC", True),
        ("SELECT sum(f) FROM a", "SELECT sum(f ORDER BY k) * (1 + 1e-12) AS sum FROM a", True),
        ("SELECT sum(f) FROM a", "SELECT sum(f) * (1 + 1e-6) AS sum FROM a", False),
        ("SELECT sum(f::real) FROM a", "SELECT sum(f::real ORDER BY k) FROM a", True),
        ("SELECT sum(f::real) FROM a", "SELECT sum(f::real) + 9999::real AS sum FROM a", False),
        ("SELECT k, id FROM b ORDER BY k", "SELECT k, id FROM b ORDER BY id", False),
        ("SELECT k FROM b", "SELECT DISTINCT k FROM b", False),
        ("SELECT k FROM b", "SELECT k AS other FROM b", False),
        ("SELECT NULL::text AS t", r"SELECT '\N'::text AS t", False),
    ],
)
def test_results_are_compared_as_far_as_the_query_fixes_them(prove, sql, advised, is_same):
    assert ("another result" not in (prove(sql, advised).problem or "")) == is_same


def test_advice_is_not_for_a_value_that_it_slows(prove):
    sql = "SELECT 1 FROM pg_sleep($1::float8 * 0.1)"
    faster_on_average = "SELECT 1 FROM pg_sleep(0.03 + 0 * $1::float8)"
    verdict = prove(sql, faster_on_average, [("1",), ("0",)])
    assert verdict.finding == "proven" and verdict.only_for == [{1: "1"}]


def test_a_wide_gap_is_proven_though_the_advices_own_time_varies(prove, monkeypatch):
    def fetch(watch, run, limit_ms, fetch=Stopwatch.fetch):
        return fetch(watch, run, limit_ms) + 100 * ("0.001" in run.sql)

    monkeypatch.setattr(Stopwatch, "fetch", fetch)
    verdict = prove("SELECT 1 FROM pg_sleep(1.01)", "SELECT 1 FROM pg_sleep(0.001)")
    assert verdict.finding == "proven" and verdict.default_ms > 1000


def test_a_modest_gain_of_a_slow_query_needs_no_third_round(prove, monkeypatch):
    runs = []

    def fetch(watch, run, limit_ms, fetch=Stopwatch.fetch):
        if len(runs) == 2:
            raise TimedOut
        runs.append(run)
        return fetch(watch, run, limit_ms)

    monkeypatch.setattr(Stopwatch, "fetch", fetch)
    monkeypatch.setattr("plancast.tuning.races.SLOW_MS", 50)
    verdict = prove("SELECT 1 FROM pg_sleep(0.2)", "SELECT 1 FROM pg_sleep(0.12)")
    assert verdict.finding == "proven"


@pytest.mark.parametrize("limit", ["statement_timeout", "transaction_timeout"])
def test_the_roles_own_timeout_is_never_raised(dsn, execute, limit):
    # Before version 17, a server has a limit on statements only.
    known = execute(dsn, f"SELECT 1 FROM pg_settings WHERE name = '{limit}'")
    limited = make_dsn(dsn, options=f"-c {limit if known else 'statement_timeout'}=200")
    asleep = Run("SELECT pg_sleep(5)", {})
    with stopwatch(limited, []) as watch:
        with pytest.raises(TimedOut):
            watch.fetch(asleep, 60_000)
        with pytest.raises(TimedOut):
            watch.stream([Run("SELECT pg_sleep(0.1)", {}), asleep], lambda: Result([]), 60_000)
        assert watch.rows("SELECT 1", 60_000) == [(1,)]


def test_an_equal_plan_is_no_gain(prove):
    assert (
        "no clear gain"
        in prove("SELECT 1 FROM pg_sleep(0.05)", "SELECT 1 FROM pg_sleep(0.05)").problem
    )
