"""Timing a workload's queries, to learn run times from."""

import pandas as pd
import pytest

from plancast.postgres.statistics import read_catalog
from plancast.tuning.measuring import measure_for_study, measure_queries, what_ran
from plancast.workloads.identity import query_id

ENDLESS = "SELECT count(*) FROM a, a AS again, a AS more"
REFUSED = [
    "SELECT nextval('counter')",
    "SELECT sneaky()",
    "SELECT * FROM a FOR UPDATE",
    "SELECT * INTO copied FROM a",
    "WITH gone AS (DELETE FROM a RETURNING *) SELECT * FROM gone",
    "SELECT * FROM a WHERE id = $1",
    "SELECT 1 / (id - id) FROM a WHERE id::text <> 'secret'",
    "SELECT 'secret'::int FROM a",
]


def frame(texts):
    rows = [(query_id("misleading", sql), "misleading", sql) for sql in texts]
    return pd.DataFrame(rows, columns=["query_id", "database", "sql"])


def quiet(done, total):
    pass


@pytest.fixture(scope="module")
def statistics(dsn):
    return read_catalog(dsn)


def test_only_what_is_safe_runs_and_only_on_the_tables_named(dsn, statistics, execute):
    before = execute(dsn, "SELECT last_value, is_called FROM counter")
    given = frame(["SELECT sum(x) FROM a", *REFUSED])
    measured = measure_queries(dsn, statistics, given, 600, 0, quiet, most_generated=3)
    timings = measured.timings
    assert list(timings["generated"]) == [False, True, True, True] and timings["finished"].all()
    assert all('"Relation Name":"a"' in plan for plan in timings["plan"])
    assert measured.left_out.total() == len(REFUSED) and "secret" not in str(measured.left_out)
    assert what_ran(measured).startswith("Timed 1 of the workload's queries and 3 generated")
    assert execute(dsn, "SELECT last_value, is_called FROM counter") == before
    assert execute(dsn, "SELECT count(*), to_regclass('copied') FROM a") == [(4000, None)]


def test_a_run_that_is_cut_off_keeps_its_plan_and_its_limit(dsn, statistics):
    timings, _ = measure_queries(dsn, statistics, frame([ENDLESS]), 0.4, 0, quiet, (), 0)
    (row,) = timings.itertuples()
    assert not row.finished and row.ms == pytest.approx(100, abs=5) and "Nested Loop" in row.plan


def test_a_template_stays_on_one_side_of_the_split(dsn, statistics):
    lists = [", ".join("7" * length) for length in (1, 2, 3)]
    texts = [f"SELECT {a} FROM a WHERE {b} IN ({c})" for a in "xyzk" for b in "xyz" for c in lists]
    timings, _ = measure_for_study(dsn, statistics, frame(texts), 600, 0, quiet, 0)
    sides = timings.groupby("template")["split"].agg(set)
    assert len(timings) == 36 and len(sides) == 12 and set(map(len, sides)) == {1}
    assert set(timings["split"]) == {"train", "validation", "test"}
