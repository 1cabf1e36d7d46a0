"""The search's forecasts learn from each run, and lead it."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plancast.tuning.belief import Belief
from plancast.tuning.forecast import Forecaster, Turn
from plancast.tuning.journal import FILE, Trial, read_journal

SEEDS = st.integers(0, 2**16)


@given(seed=SEEDS)
def test_a_belief_ends_where_ridge_regression_does(seed):
    rng, belief = np.random.default_rng(seed), Belief(4)
    features = rng.normal(size=(12, 4)).astype(np.float32)
    sums = features @ rng.uniform(-1, 1, 4) + rng.uniform(-0.3, 0.3, 12)
    for row, total in zip(features, sums, strict=True):
        belief.learn(row, total - belief.mean @ row, 0.25, True)
    exact = np.linalg.solve(features.T @ features + 0.25 * np.eye(4), features.T @ sums)
    assert belief.mean == pytest.approx(exact, abs=1e-3)


@given(error=st.floats(-50, 50))
def test_a_run_that_was_cut_off_teaches_only_longer_than(error):
    belief, features = Belief(1), np.ones(1, np.float32)
    belief.learn(features, error, 0.1, False)
    assert 0 <= belief.mean[0] < math.inf and 0 < belief.variance(features) <= 1
    assert belief.mean[0] < 0.01 if error < -4 else belief.mean[0] > min(0.8 * error, 4)


def test_the_workload_learns_which_setting_wins():
    forecaster = Forecaster()

    def forecast(setting):
        return forecaster.forecast(Turn(100, 3, 3), traits=forecaster.vector({setting: 0.5}))

    before = forecast("good").saved
    for _ in range(20):
        forecaster.learn(forecast("good"), 0.6)
        forecaster.learn(forecast("bad"), 0)
    assert before == pytest.approx(0.07, abs=0.03)
    assert forecast("good").saved > 0.3 > forecast("other").saved > 2 * forecast("bad").saved


def test_the_gain_is_found_without_forecasts_too(tmp_path, tune, slow):
    (outcome,) = tune(tmp_path, [slow(2)], forecast=False).outcomes
    assert outcome.entry.advised_ms < outcome.entry.default_ms / 2
    records = read_journal((tmp_path / FILE).read_bytes(), tmp_path)[1]
    assert not next(each for each in records if isinstance(each, Trial)).settings
