import pytest

from plancast.evaluation.metrics import (
    compare,
    difference_interval,
    exact_match,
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
