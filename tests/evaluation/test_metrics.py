import numpy as np
import pytest

from plancast.evaluation.metrics import (
    compare,
    difference_interval,
    exact_match,
    share_interval,
    token_accuracy,
    wilson_interval,
)


@pytest.mark.parametrize(
    ("predicted", "accuracy"),
    [("a b c", 1), ("a b", 2 / 3), ("a b c d", 3 / 4), ("b c", 0), ("", 0), ("a x c", 2 / 3)],
)
def test_missing_and_surplus_tokens_are_errors(predicted, accuracy):
    compared = compare([predicted.split()], [["a", "b", "c"]])
    assert token_accuracy(compared) == pytest.approx(accuracy)
    assert exact_match(compared) == (accuracy == 1)


def test_token_accuracy_counts_tokens_and_exact_match_counts_queries():
    compared = compare([["a"], ["x", "x", "b"]], [["a"], ["b", "b", "b"]])
    assert token_accuracy(compared) == 2 / 4
    assert exact_match(compared) == 1 / 2


@pytest.mark.parametrize(("successes", "trials"), [(81, 263), (0, 20), (29, 29), (1, 1)])
def test_the_wilson_interval_agrees_with_scipy(successes, trials):
    from scipy.stats import binomtest

    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_interval(successes, trials) == pytest.approx(tuple(expected), abs=1e-6)


def test_repeats_of_one_query_do_not_make_a_difference_significant():
    first, second = [True] * 100, [False] * 20 + [True] * 80
    assert difference_interval(first, second, [str(i) for i in range(100)])[0] > 0.1
    assert difference_interval(first, second, [str(i // 20) for i in range(100)])[0] == 0


def test_seeds_that_disagree_widen_an_interval_and_seeds_that_agree_do_not_narrow_it():
    groups, right = list(range(200)), [True] * 100 + [False] * 100
    seeds = [0] * 200 + [1] * 200
    alone = share_interval(right, groups, [0] * 200)
    assert share_interval(right * 2, groups * 2, seeds) == pytest.approx(alone, abs=0.01)
    assert share_interval([True] * 200 + [False] * 200, groups * 2, seeds) == (0, 1)


def test_a_perfect_score_is_not_certain():
    assert share_interval([True] * 20, range(20), [0] * 20) == wilson_interval(20, 20)


def test_the_interval_covers_the_truth_where_queries_come_in_groups_and_wilsons_does_not():
    random, ours, wilsons = np.random.default_rng(0), [], []
    for _ in range(60):
        groups = np.repeat(np.arange(80), random.integers(1, 12, 80))
        right = (random.random(80) < 0.7)[groups]
        ours.append(share_interval(right, groups, [0] * len(right)))
        wilsons.append(wilson_interval(right.sum(), len(right)))
    covered = [np.mean([low <= 0.7 <= high for low, high in each]) for each in (ours, wilsons)]
    assert covered[0] > 0.88 and covered[1] < 0.7
