from itertools import islice

import pytest
from msgspec.structs import replace

from plancast.advice.planner_settings import EAGER_PARALLEL, NO_JIT, off
from plancast.advice.planners import Planners
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import Run, stopwatch
from plancast.rewrites.rewrite import Rewrite
from plancast.sql.binder import bind
from plancast.sql.properties import Facts
from plancast.sql.tree import Select
from plancast.tuning.journal import open_journal
from plancast.tuning.minimize import minimized
from plancast.tuning.moves.proposer import Proposer
from plancast.tuning.moves.rules import rewritten
from plancast.tuning.moves.settings import SettingMoves, may_pay
from plancast.tuning.symptoms import symptoms_of
from plancast.tuning.targets import Target
from plancast.tuning.ties import meets_no_tie
from plancast.tuning.trials import ServerSession, Trials

CORRELATED = "SELECT id FROM b WHERE id < 300 AND p > (SELECT avg(x) FROM a WHERE a.k = b.k)"
ELEVEN = ", ".join(f"t t{n}" for n in range(11))


@pytest.fixture(scope="module")
def walked(new_database):
    table = "CREATE TABLE t AS SELECT n AS id, n / 100 AS k FROM generate_series(1, 30000) n"
    return new_database("walked", f"{table}; ALTER TABLE t ADD PRIMARY KEY (id); ANALYZE")


@pytest.fixture
def trials_of(tmp_path, dsn):
    catalog = read_catalog(dsn)
    with stopwatch(dsn, ["public"]) as watch, open_journal(tmp_path, catalog) as journal:
        session = ServerSession(watch, catalog, journal)
        yield lambda sql: Trials(session, Target(sql, 1), bind(sql, catalog))


def openings(trials):
    proposer = Proposer(Planners(trials.query.catalog), SettingMoves({}, None), None, 0)
    return proposer.openings(trials)


@pytest.mark.parametrize(
    ("sql", "settings", "suspected", "seen"),
    [
        ("SELECT * FROM t WHERE k = 299 ORDER BY id LIMIT 1", {}, "long walk", True),
        ("SELECT * FROM t WHERE k = 0 ORDER BY id LIMIT 1", {}, "long walk", False),
        ("SELECT * FROM t WHERE k = 7", {}, "filter", True),
        ("SELECT * FROM t WHERE k <> 7", {}, "filter", False),
        ("SELECT (SELECT k FROM t u WHERE u.id = t.k) FROM t", {}, "subplan", True),
        ("SELECT FROM t, t u WHERE u.id = t.k", off("hashjoin", "mergejoin"), "nested loop", True),
        (f"SELECT FROM {ELEVEN} LIMIT 1", NO_JIT, "wide", True),
    ],
)
def test_a_symptom_is_suspected_from_explain_and_settled_by_a_run(
    walked, sql, settings, suspected, seen
):
    with stopwatch(walked, ["public"]) as watch:
        assert suspected in symptoms_of(watch.explain(Run(sql, settings), 10_000))
        assert (suspected in symptoms_of(watch.analyze(Run(sql, settings), 10_000)[1])) == seen


def test_a_subplan_that_never_finishes_is_first_given_a_rewrite(trials_of):
    trials = trials_of(CORRELATED)
    trials.run(trials.default, 1)
    first = next(openings(trials))
    assert first.steps and "subplan" not in trials.planned(first).symptoms


def test_a_misjudged_loop_is_first_turned_off(trials_of, slow):
    trials = trials_of(slow(1))
    trials.run(trials.default, 60_000)
    assert NO_JIT | off("nestloop") in [each.settings for each in islice(openings(trials), 3)]


def test_the_collapse_limits_are_raised_for_a_wide_join():
    (settings,) = SettingMoves({}, None).treating(["wide"])
    assert settings == {"from_collapse_limit": "20", "join_collapse_limit": "20"}


def test_a_rule_is_applied_at_all_its_places_and_at_each(trials_of):
    def unfiltered(node, facts):
        if isinstance(node, Select) and node.where:
            yield Rewrite(replace(node, where=()))

    sql = "SELECT id FROM a WHERE x = 1 UNION SELECT id FROM b WHERE p = 1"
    written = trials_of(sql).default.candidate
    (made,) = rewritten(written, Facts(written.query), [unfiltered])
    assert [each.sql.count("WHERE") for each in made] == [0, 1, 1]


def test_the_winner_loses_what_adds_nothing_and_keeps_the_rest(trials_of):
    trials = trials_of(CORRELATED)
    trials.run(trials.default, 60_000)
    cure = next(openings(trials))
    burdened = cure.under(NO_JIT | off("tidscan") | {"from_collapse_limit": "20"})
    winner = trials.run(trials.planned(burdened), 60_000)
    candidate, _ = minimized(trials, winner, lambda trial: True, 10_000)
    assert candidate.steps == cure.steps and candidate.settings == {}


def test_a_minimized_layout_can_still_be_moved(trials_of, slow):
    trials = trials_of(slow(1))
    proposer = Proposer(Planners(trials.query.catalog), SettingMoves({}, None), None, 0)
    pinned = next(each for each in proposer.recipes(trials) if "enable_nestloop" in each.settings)
    winner = trials.run(trials.planned(pinned), 60_000)
    assert trials.candidate(winner).base is pinned.base is not None


def test_workers_and_compiling_are_not_tried_on_a_quick_query():
    assert may_pay(EAGER_PARALLEL, 100) and not may_pay(EAGER_PARALLEL, 5)
    assert may_pay(NO_JIT, 5) and not may_pay({"jit": "on", "jit_above_cost": "0"}, 50)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT id FROM a ORDER BY x LIMIT 200", True),
        ("SELECT id FROM a ORDER BY x LIMIT 201", False),
        ("SELECT id FROM a ORDER BY x LIMIT 199 OFFSET 1", False),
        ("SELECT id FROM a WHERE id < 3 LIMIT 5", True),
        ("SELECT id FROM a LIMIT 5", False),
        ("SELECT DISTINCT ON (x) id FROM a", False),
    ],
)
def test_a_limit_may_cut_through_no_tie_on_the_data_at_hand(dsn, sql, expected):
    with stopwatch(dsn, ["public"]) as watch:
        assert meets_no_tie(Run(sql, {}), read_catalog(dsn), watch, 10_000) == expected
