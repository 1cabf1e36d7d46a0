import json
from itertools import islice
from random import Random

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from pydantic import ValidationError

from plancast.advice.planner_settings import EAGER_PARALLEL, off
from plancast.advice.planners import Planners
from plancast.advice.stored import read_entries
from plancast.plans.tree import read_plan
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import Run, stopwatch
from plancast.rewrites.layouts import Layout, Layouts
from plancast.rewrites.rewrite import Rewrite, Step
from plancast.sql.binder import bind
from plancast.sql.properties import Facts
from plancast.sql.tree import Form, Select
from plancast.tuning.candidate import Candidate
from plancast.tuning.journal import FILE, open_journal, read_journal
from plancast.tuning.moves.layouts import LayoutMoves
from plancast.tuning.moves.proposer import Proposer
from plancast.tuning.moves.rules import LAYOUT, rewritten
from plancast.tuning.moves.settings import SettingMoves
from plancast.tuning.rows import KeyedTree, KnownRows
from plancast.tuning.settings import TuneSettings
from plancast.tuning.targets import Target, targets_of
from plancast.tuning.trials import ServerSession, Trials


def targets(*statements, **columns):
    return targets_of(pd.DataFrame({"sql": statements, "weight": 2.0, "problem": None} | columns))


def test_only_values_that_vary_become_placeholders():
    template, other = targets(
        "SELECT a WHERE b = 'x' AND c > 1 AND d IN (-1, 2) AND e < DATE '2020-01-01' ORDER BY 1",
        "select a where b = 'x' and c > 1.5 and d in (3,2) and e < date '2021-01-01' order by 1",
        "SELECT a WHERE b = 'x' AND c > 1 AND d IN (-1, 2) AND e < DATE '2020-01-01' ORDER BY 2",
    )
    assert template.sql == (
        "SELECT a WHERE b = 'x' AND c > $1::numeric AND d = ANY ($2) AND e < $3::date ORDER BY 1"
    )
    assert template.uses == {("1", '{"-1",2}', "2020-01-01"): 2, ("1.5", "{3,2}", "2021-01-01"): 2}
    assert not other.uses and other.sql.endswith("ORDER BY 2")


def test_an_integer_that_is_divided_shares_no_placeholder_with_a_decimal():
    assert len(targets("SELECT a WHERE b > 5 / 2", "SELECT a WHERE b > 5.5 / 2")) == 2


def test_a_log_keeps_its_own_placeholders():
    (template,) = targets(
        "SELECT 'a', '1'",
        "SELECT NULL, '1'",
        template="SELECT $2, $1",
        parameters=[json.dumps(["1", "a"]), json.dumps(["1", None])],
    )
    assert template.sql == "SELECT $2, $1" and list(template.uses) == [("1", "a"), ("1", None)]


@pytest.fixture(scope="module")
def catalog(dsn):
    return read_catalog(dsn)


@given(seed=st.integers(0, 1000))
def test_a_changed_order_is_a_whole_tree(catalog, seed):
    sql = (
        "SELECT FROM a, b, c, b d, c e WHERE a.k = b.k AND b.p = c.id AND b.q = d.p AND d.r = e.id"
    )
    query, layout, random = bind(sql, catalog), Layout([]), Random(seed)
    moves = LayoutMoves(Candidate.written(query), Layouts(Facts(query)))
    seen = set()
    for _ in range(20):
        joins, _ = layout = moves.changed(layout, random)
        parts = {frozenset([each]) for each in query.relations}
        for outer, inner in joins:
            assert {outer, inner} <= parts
            parts = parts - {outer, inner} | {outer | inner}
        assert parts == {frozenset(query.relations)}
        seen.add(frozenset(outer | inner for outer, inner in joins))
    assert len(seen) > 1


@pytest.mark.parametrize(("limit", "expected"), [(None, None), (1024, None), (9000, "9000kB")])
def test_memory_is_raised_only_as_far_as_allowed(limit, expected):
    options, random = SettingMoves({"work_mem": "4096"}, limit), Random(0)
    tried = [options.changed({}, random) for _ in range(500)]
    assert {each.get("work_mem") for each in tried} == {None, expected}
    assert {each.get("max_parallel_workers_per_gather") for each in tried} == {None, "0"}
    assert not options.allows({"work_mem": "99999kB"})


def rows_shown(dsn, catalog, sql, settings):
    with stopwatch(dsn, ["public"]) as watch:
        _, explained = watch.analyze(Run(sql, settings | {"jit": "off"}), 60_000)
    rows = KnownRows()
    rows.learn(KeyedTree(bind(sql, catalog), read_plan(explained["Plan"])))
    return rows


def known(rows, sql, catalog):
    return {"".join(sorted(each)): n for each, n in rows.by_aliases(bind(sql, catalog)).items()}


@pytest.mark.parametrize("changes", [{}, off("nestloop"), off("nestloop") | EAGER_PARALLEL])
def test_observed_rows_are_true_under_any_plan(dsn, catalog, slow, changes):
    seen = known(rows_shown(dsn, catalog, slow(1), changes), slow(1), catalog)
    true = {"a": 200, "b": 150, "c": 3000, "ab": 56, "bc": 150, "abc": 56}
    assert "abc" in seen and len(seen) > 2
    assert seen == pytest.approx({each: true[each] for each in seen}, abs=2)


@pytest.mark.parametrize(
    ("written", "other", "expected"),
    [
        (
            "SELECT count(*) FROM a, b WHERE a.k = b.k",
            "SELECT sum(n) FROM (SELECT k, count(*) n FROM a GROUP BY k) p JOIN b ON b.k = p.k",
            {"a": 4000, "b": 3000},
        ),
        (
            "SELECT a.id FROM a, b WHERE a.k = b.k AND (a.x = 1 OR b.p = 1)",
            "SELECT a.id FROM a, b WHERE a.k = b.k AND a.x = 1"
            " UNION SELECT d.id FROM a d, b e WHERE d.k = e.k AND e.p = 1",
            {},
        ),
        (
            "SELECT FROM a, b WHERE a.k = b.k AND a.x < 1",
            "SELECT FROM (SELECT k AS m FROM a b WHERE x < 1) s JOIN b a ON a.k = m",
            {"a": 200, "b": 3000, "ab": 1200},
        ),
        ("SELECT FROM a, b WHERE a.k = b.k", "SELECT FROM a, b WHERE a.k = b.k AND a.k = 7", {}),
    ],
)
def test_rows_carry_over_by_content_and_not_by_alias(dsn, catalog, written, other, expected):
    rows = rows_shown(dsn, catalog, other, off("mergejoin", "nestloop"))
    assert rows.seen and known(rows, written, catalog) == expected


def doubly_negated(node, facts):
    if isinstance(node, Select) and node.where:
        *others, last = node.where
        yield Rewrite(replace(node, where=(*others, Form("not", (Form("not", (last,)),)))))


def test_a_new_rule_chains_with_itself_with_layouts_and_with_settings(tmp_path, dsn, catalog, slow):
    proposer = Proposer(
        Planners(catalog), SettingMoves({}, None), None, 0, (*LAYOUT, doubly_negated)
    )
    with stopwatch(dsn, ["public"]) as watch, open_journal(tmp_path, catalog) as journal:
        trials = Trials(
            ServerSession(watch, catalog, journal), Target(slow(1), 1), bind(slow(1), catalog)
        )
        written = trials.default.candidate
        ((opening,),) = rewritten(written, Facts(written.query), [doubly_negated])
        assert opening.steps == (Step("doubly_negated", ("a", "b", "c")),)
        trials.run(trials.planned(opening.under(off("nestloop"))), 60_000)
        trials.run(trials.default, 1)
        proposed = list(islice(proposer.variations(trials), 150))
    chains = {tuple(step.rule for step in each.steps) for each in proposed}
    assert {("doubly_negated", "join_order"), ("doubly_negated",) * 2} <= chains
    assert ("doubly_negated", "doubly_negated", "early_aggregation") in chains
    assert any(len(each.steps) > 1 and "random_page_cost" in each.settings for each in proposed)
    ran, cut_off = read_journal((tmp_path / FILE).read_bytes(), tmp_path)[1]
    assert ran.steps == opening.steps and "Actual Rows" in ran.plan
    assert not cut_off.finished and cut_off.plan["Total Cost"] == trials.default.plan["Total Cost"]


def test_times_and_sizes_take_units(settings):
    def parsed(**changes):
        return TuneSettings(**settings.model_dump() | changes)

    assert [parsed(budget=text).budget for text in ("10m", "1.5 H", "90", 5)] == [600, 5400, 90, 5]
    assert parsed(max_work_mem="64MB").max_work_mem == 65536
    for wrong in ({"budget": "soon"}, {"budget": "-1s"}, {"max_work_mem": "64"}):
        with pytest.raises(ValidationError):
            parsed(**wrong)


def test_a_released_journal_gives_back_its_plans_and_rows(released, library):
    opened, _ = read_journal((released / FILE).read_bytes(), released)
    entry = next(each for each in read_entries(released) if not each.values)
    with stopwatch(library, ["public"]) as watch, open_journal(released, opened.catalog) as journal:
        query = bind(entry.query, opened.catalog)
        trials = Trials(
            ServerSession(watch, opened.catalog, journal), Target(entry.query, 1), query
        )
        for trial in journal.trials[trials.key]:
            trials.note(trial)
    assert len(trials.by_signature) > 1 and trials.best_ms < trials.default_trial.ms
    assert trials.rows.by_aliases(query)
