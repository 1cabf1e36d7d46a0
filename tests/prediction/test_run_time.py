"""The run-time model, taught by real plans and a clock whose law is known."""

import json
import subprocess
import sys
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from psycopg2.extensions import make_dsn

import plancast
from plancast.cli import cli
from plancast.errors import PlancastError
from plancast.evaluation.run_time import covered, time_scores
from plancast.models.run_time.batches import Dealer
from plancast.models.run_time.calibration import calibrate
from plancast.models.run_time.model import RunTimeModel
from plancast.models.run_time.settings import NetworkSettings
from plancast.models.run_time.timings import Example, Timing, examples_of
from plancast.models.run_time.training import fit, fit_examples
from plancast.plans.tree import read_plan
from plancast.prediction.folder import earlier_times, load_model, save_model
from plancast.sql.binder import bind
from plancast.vectorizers.run_time import plan_features

QUICK = "SELECT * FROM parks"
SLOW = "SELECT count(*) FROM people a, people b WHERE a.weight < b.weight"
MISLEADING = "SELECT playerid FROM managers WHERE yearid = {}"
LIMIT_MS, NOISE = 15, 0.25
PINNED = {"join_collapse_limit": "1"}


def true_ms(timing, plan):
    """Three times the first guess, unless it is pinned."""
    return (1 if timing.settings else 3) * float(np.exp(plan.work).sum())


@pytest.fixture(scope="module")
def examples(lahman, planned):
    plans = planned(*lahman, 300, 2, seed=5)
    timings = [
        Timing(row.query_id, row.sql, chosen, json.loads(row.plan), 0, True)
        for row in plans.itertuples()
        for chosen in ({}, PINNED)[: 1 + (row.Index < 40)]
    ]
    rng, made = np.random.default_rng(0), []
    for timing, plan in examples_of(timings, lahman[1]):
        ms = true_ms(timing, plan) * rng.lognormal(0, NOISE)
        made.append(Example(msgspec.structs.replace(timing, ms=ms), plan))
    return made


@pytest.fixture(scope="module")
def model(examples, lahman):
    cut = [
        Example(msgspec.structs.replace(t, ms=min(t.ms, LIMIT_MS), finished=t.ms < LIMIT_MS), plan)
        for t, plan in examples[:-200]
    ]
    scan = {"Node Type": "Seq Scan", "Relation Name": "managers", "Alias": "managers"}
    cut += examples_of(
        [Timing("misleading", MISLEADING.format(3), {}, scan, 5000, True)], lahman[1]
    )
    return fit_examples(cut, 0, NetworkSettings(members=3, width=8, rounds=1, steps=210, trees=10))


@pytest.fixture(scope="module")
def timed(folder, model, examples, tmp_path_factory):
    made = tmp_path_factory.mktemp("timed")
    save_model(made, *load_model(folder), replace(model, steered=0), [examples[0].timing])
    return made


def predict(folder, text, *options):
    return CliRunner().invoke(cli, ["predict", "--model", str(folder), *options, "-"], input=text)


def test_it_learns_the_clock_and_its_interval_holds_nine_in_ten(model, examples):
    ms = np.array([each.timing.ms for each in examples[-200:]])
    middle, low, high = np.transpose(model.estimate([each.plan for each in examples[-200:]]))
    assert np.median(abs(np.log(middle / ms))) < 1.2 * NOISE
    assert 0.82 < np.mean((low < ms) & (ms < high)) < 0.98


@pytest.mark.parametrize("spoiled", ["network", "trees"])
def test_the_better_of_network_and_trees_is_served_and_stored(model, examples, spoiled, tmp_path):
    weights, forest = model.weights, model.forest
    if spoiled == "network":
        weights = weights | {"kind_output": weights["kind_output"] + [3, 0, 0, 0]}
    else:
        forest = forest._replace(prior=forest.prior + 3)
    unseen, rng = examples[-200:], np.random.default_rng(0)
    calibration = calibrate(weights, forest, Dealer(unseen[:100], 3, rng).batches(48, False))
    assert calibration.trees_share == (spoiled == "network")
    replace(model, weights=weights, forest=forest, calibration=calibration).save(tmp_path)
    estimates = RunTimeModel.load(tmp_path).estimate([each.plan for each in unseen[100:]])
    (middle, low, high), ms = np.transpose(estimates), [each.timing.ms for each in unseen[100:]]
    assert np.median(abs(np.log(middle / ms))) < 2 * NOISE
    assert 0.8 < np.mean((low < ms) & (ms < high)) < 0.99


def test_a_cut_off_run_teaches_longer_than_its_limit(model, examples):
    long = [each.plan for each in examples[:-200] if true_ms(*each) > 2.5 * LIMIT_MS]
    assert len(long) > 20 and np.median([each.ms for each in model.estimate(long)]) > 2 * LIMIT_MS


def test_it_learns_which_plan_of_a_query_is_faster(model, examples, lahman):
    timing = examples[-1].timing
    plan, query = read_plan(timing.plan), bind(timing.sql, lahman[1])
    usual, pinned = model.estimate([plan_features(plan, query, each) for each in ({}, PINNED)])
    assert model.chance_faster(pinned, usual) > 0.8 and model.steered == 40


@settings(max_examples=15)
@given(st.lists(st.integers(0, 500), min_size=1, max_size=40))
def test_an_estimate_does_not_depend_on_the_rest_of_its_batch(model, examples, chosen):
    plans = [examples[each].plan for each in chosen]
    last, (alone,) = model.estimate(plans)[-1], model.estimate(plans[-1:])
    assert last == pytest.approx(alone, rel=1e-3) and 0 < last.low < last.ms < last.high


def test_what_a_run_showed_is_no_input(model, examples, lahman):
    timing = examples[0].timing
    query, plan = bind(timing.sql, lahman[1]), read_plan(timing.plan)
    before = model.estimate([plan_features(plan, query)])
    for node in plan.postorder():
        node.actual_rows, node.loops = 1e9, 7
    assert model.estimate([plan_features(plan, query)]) == before


def test_a_query_that_was_timed_gets_its_time_whatever_the_network_expects(timed):
    predictor = plancast.load(timed)
    assert predictor.predict(MISLEADING.format(7)).expected_ms == pytest.approx(5000, rel=0.2)
    assert predictor.predict(MISLEADING.format("7 OR yearid = 8")).expected_ms < 500


def test_too_few_timings_are_refused(examples, lahman):
    with pytest.raises(PlancastError, match="Measure for longer"):
        fit([each.timing for each in examples[:8]], lahman[1])


def test_a_slow_query_is_called_slow_in_every_form(timed):
    quick, slow = map(
        json.loads, predict(timed, f"{QUICK};{SLOW}", "--format=json").stdout.split("\n")[:2]
    )
    assert quick["expected_ms_low"] < quick["expected_ms"] < quick["expected_ms_high"] < 100
    assert (
        slow["expected_ms"] > 1000 and "slow to run" in slow["note"] and "slow" not in quick["note"]
    )
    assert plancast.load(timed).predict(SLOW).expected_ms == slow["expected_ms"]
    assert "Expected time: " in predict(timed, SLOW).stdout


def test_with_a_server_the_time_is_from_its_plan(timed, lahman):
    def on(options):
        return make_dsn(lahman[0], options=f"-c search_path={lahman[1].search_path[0]} {options}")

    sql = "SELECT * FROM people WHERE playerid = 'x'"
    unindexed = on("-c enable_indexscan=off -c enable_bitmapscan=off")
    usual, other = (plancast.load(timed, dsn).predict(sql) for dsn in (on(""), unindexed))
    assert other.timed_by_server_plan and other.expected_ms > 3 * usual.expected_ms


@pytest.mark.parametrize(
    ("text", "limit", "code", "said"),
    [
        (f"{QUICK}; DELETE FROM parks", "500ms", 0, "DELETE is not checked"),
        (f"{QUICK};\n{SLOW}; SELECT * FROM nope", "0.5 S", 3, "line 2: expected to take"),
        ("SELECT * FROM nope", "1m", 1, "could not check"),
        (QUICK, "500", 2, "with its unit"),
        (QUICK, "0ms", 2, "above 0"),
        (QUICK, "nans", 2, "above 0"),
    ],
)
def test_fail_over_passes_only_what_it_expects_to_be_fast(timed, text, limit, code, said):
    result = predict(timed, text, "--fail-over", limit)
    assert result.exit_code == code and said in result.stderr


def test_fail_over_needs_a_model_with_times(folder):
    result = predict(folder, QUICK, "--fail-over=1s")
    assert (result.exit_code, result.stdout) == (1, "") and "--measure" in result.stderr


def test_times_need_no_tensorflow(timed):
    script = (
        f"import sys, plancast; assert plancast.load({str(timed)!r}).predict('TABLE parks')"
        ".expected_ms;"
        "assert not {'tensorflow', 'keras', 'sklearn', 'psycopg2', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_training_again_keeps_the_times_of_the_same_database(timed, lahman):
    catalog, changed = lahman[1], msgspec.structs.replace
    kept, timings = earlier_times(timed, catalog)
    assert kept.measured and len(timings) == 1
    kept, timings = earlier_times(timed, changed(catalog, tables=catalog.tables[1:]))
    assert kept.measured and timings == []
    assert earlier_times(timed, changed(catalog, databases={"other": ("public",)})) == (None, [])


def test_a_cut_off_run_is_scored_only_where_it_proves_an_error():
    rows = pd.DataFrame({"ms": 10, "finished": [True, False, False], "model": [20, 2, 90]})
    rows = rows.assign(low=rows["model"] / 3, high=rows["model"] * 3)
    assert list(covered(rows)) == [True, False]
    scores = time_scores(rows.assign(split="test", planner="own", seed=0), [])
    assert (scores["own_plan_q_median"], scores["own_plan_cut_off"]) == (3.5, 2)
