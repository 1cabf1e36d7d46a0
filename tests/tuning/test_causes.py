import pytest

from plancast.plans.profile import Phases, Profile, phases_of, trimmed
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import Run, stopwatch
from plancast.tuning import profiles
from plancast.tuning.profiles import name_parents
from plancast.tuning.report.causes import cause_of

SUBQUERY = "SELECT (SELECT count(*) FROM a WHERE k = b.k) FROM b WHERE id <= 40"
NOT_IN = "SELECT 1 FROM b WHERE id <= 40 AND (-k, p) NOT IN (SELECT id, f FROM a)"
WIDE = "SELECT 1 FROM c" + "".join(f" JOIN c c{n} USING (id)" for n in range(7)) + " LIMIT 0"
CASES = [
    (SUBQUERY, "A subquery runs 40 times", "160,000 rows of a with no index to keep about 320"),
    (NOT_IN, "not hashed, but searched 40 times", ""),
    ("SELECT * FROM a WHERE f = 1", "", "4,000 rows of a with no index to keep 1, by the filter"),
    ("SELECT * FROM a LIMIT 5 OFFSET 3000", "OFFSET throws 3,000 rows away to return 5", ""),
    ("SELECT sum(a.id) FROM a JOIN b USING (k)", "Joins multiply the rows to 24,000", ""),
    ("SELECT id, sum(f) FROM a GROUP BY 1 ORDER BY 2 LIMIT 3", "4,000 groups are computed", ""),
    ("WITH w AS MATERIALIZED (TABLE a) SELECT * FROM w WHERE id = 1", "w is computed whole", ""),
    ("SELECT * FROM a ORDER BY -f", "", "sorting 4,000 rows, with"),
]


@pytest.fixture(scope="module")
def watch(dsn):
    with stopwatch(dsn, ["public"]) as made:
        yield made


def run(sql):
    return Run(sql, {"jit": "off", "work_mem": "64kB"})


def profile(explained):
    return Profile(trimmed(explained["Plan"]), phases_of(explained))


@pytest.mark.parametrize(("sql", "context", "work"), CASES)
def test_the_cause_has_the_plans_own_numbers(watch, sql, context, work):
    """By row counts, which a busy machine does not change."""
    sentence = cause_of(Profile(watch.analyze(run(sql), 10_000)[1]["Plan"])).sentence
    assert context in sentence and work in sentence and "by row counts alone" in sentence


def test_partitions_are_called_by_their_table(new_database):
    dsn = new_database(
        "parted",
        "CREATE TABLE visits (id int) PARTITION BY HASH (id);"
        + "".join(
            f"CREATE TABLE v{n} PARTITION OF visits FOR VALUES WITH (MODULUS 2, REMAINDER {n});"
            for n in range(2)
        )
        + "INSERT INTO visits SELECT generate_series(1, 500)",
    )
    with stopwatch(dsn, ["public"]) as watch:
        plan = watch.analyze(run("SELECT * FROM visits WHERE -id = -1"), 10_000)[1]["Plan"]
    name_parents(plan, read_catalog(dsn))
    expected = "500 rows of 2 partitions of visits with no index to keep 1, by the filter"
    assert expected in cause_of(Profile(plan)).sentence


def test_every_cause_is_timed_before_any_advice(tmp_path, tune, slow, monkeypatch):
    seen, real = [], profiles.profiled

    def noted(watch, run, *times):
        seen.append(run)
        return real(watch, run, *times)

    monkeypatch.setattr(profiles, "profiled", noted)
    plain = ["SELECT name FROM c WHERE id = 1", "SELECT name FROM c WHERE id = 2"]
    advised, other = (
        each.entry for each in tune(tmp_path, [slow(1), *plain], max_indexes=0).outcomes
    )
    assert {each.sql for each in seen[:2]} == {advised.query, other.query}
    assert [each.settings for each in seen] == [{}, {}, advised.advice.settings]
    assert other.values[0] in {("1",), ("2",)}


def test_the_shares_of_a_timed_plan_add_up(watch):
    found = profile(watch.profile(run(SUBQUERY), 10_000))
    executing = sum(node.share for node in found.nodes) * found.phases.total_ms
    assert executing == pytest.approx(sum(node.ms for node in found.nodes))
    assert 0 < executing <= found.phases.execution_ms + 0.01
    assert sum(node.blocks_hit for node in found.nodes) == found.root.fields["Shared Hit Blocks"]
    assert "of the time" in cause_of(found).sentence


def test_a_planning_bound_query_is_called_that(watch):
    cause = cause_of(profile(watch.profile(run(WIDE), 10_000)))
    assert cause.kind == "planning" and "for a plan with 8 table scans" in cause.sentence


@pytest.mark.parametrize("sql", [SUBQUERY, NOT_IN])
def test_a_query_that_was_stopped_has_only_a_likely_cause(watch, sql):
    cause = cause_of(profile(watch.profile(run(sql), 10_000, analyze=False)), cut_off_ms=2000)
    assert cause.sentence.startswith("It was stopped after 2.00 s")
    assert "the likely cause is a subquery on a " in cause.sentence


@pytest.mark.parametrize(("scan_ms", "kind"), [(40.0, "full scan"), (16.0, "parallel workers")])
def test_workers_are_blamed_only_if_the_wait_exceeds_their_work(scan_ms, kind):
    times = {"Actual Total Time": scan_ms, "Actual Loops": 3}
    scan = {"Node Type": "Seq Scan", "Relation Name": "t", **times}
    gather = {"Node Type": "Gather", "Actual Total Time": 100.0, "Actual Loops": 1, "Plans": [scan]}
    assert cause_of(Profile(gather)).kind == kind


def test_jit_is_not_blamed_on_the_step_that_ran_it():
    times = {"Actual Startup Time": 95.0, "Actual Total Time": 100.0, "Actual Loops": 1}
    found = Profile({"Node Type": "Result", **times}, Phases(1.0, 95.0, 5.0, 12))
    assert found.root.ms == 5 and "JIT compilation, which takes 94%" in cause_of(found).sentence
    counted = Profile({"Node Type": "Result", "Actual Loops": 1}, Phases(1.0, None, 100.0, 12))
    assert cause_of(counted).sentence.startswith("The likely cause is JIT")
