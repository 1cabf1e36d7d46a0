import pandas as pd
import pytest

from plancast.evaluation.plots import confusion_counts
from plancast.evaluation.scores import mean_scores

RESULTS = pd.DataFrame(
    [
        ("test", False, 1, "a", "a", "a", 0.95),
        ("test", False, 3, "a b b", "a b", "a a a", 0.95),
        ("test", True, 4, "a b a b", "a b a b", "a a a a", 0.55),
        ("validation", False, 1, "b", "a", "b", 0.1),
    ],
    columns=["split", "nested", "complexity", "target", "model", "rule", "confidence"],
).assign(seed=0, group=list("abcd"))


def test_each_part_and_group_is_scored_apart():
    expected = {
        "examples": 3,
        "exact_match": 2 / 3,
        "token_accuracy": 7 / 8,
        "rule_exact_match": 1 / 3,
        "flat_exact_match": 1 / 2,
        "nested_exact_match": 1,
        "complex_examples": 2,
        "complex_rule_token_accuracy": 3 / 7,
        "validation_exact_match": 0,
        "validation_rule_exact_match": 1,
        "calibration_error": (0.9 + 0.45) / 3,
    }
    scores = mean_scores(RESULTS, ["rule"])
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert "validation_nested_exact_match" not in scores


def test_several_seeds_give_the_mean_of_their_scores():
    scores = mean_scores(
        pd.concat([RESULTS, RESULTS.assign(seed=1, model="a")], ignore_index=True), []
    )
    assert scores["examples"] == 3 and scores["exact_match"] == pytest.approx(1 / 2)
    assert scores["token_accuracy"] == pytest.approx((7 / 8 + 3 / 8) / 2)
    assert scores["exact_match_sd"] == pytest.approx(pd.Series([2 / 3, 1 / 3]).std())


def test_the_confusion_matrix_counts_missing_tokens():
    counts = confusion_counts(RESULTS)
    assert counts.loc["b"].to_dict() == {"a": 1, "b": 3, "(nothing)": 1}
