import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import cosine_distances
from sklearn.preprocessing import normalize

from plancast.models import nearest
from plancast.models.baselines import predict_dummy, predict_nearest
from plancast.models.rules import best_rule
from plancast.vectorizers.cleansing import cleanse


def examples(*rows):
    frame = pd.DataFrame(rows, columns=["kinds", "input", "target"])
    return frame.assign(complexity=frame["kinds"].str.split().str.len())


def shapes(*kinds):
    return examples(*((shape, "", "") for shape in kinds))


def tokens(*texts):
    return [cleanse(text) for text in texts]


def predict_rule(training, asked, task):
    _, rule = best_rule(training, training, task)
    return list(map(rule, asked["kinds"]))


IMPLEMENTATIONS = examples(
    ("scan", "scan a.x", "seq_scan"),
    ("scan", "scan b.id", "index_scan"),
    ("join scan", "join a.x-b.x scan a.y", "hash_join seq_scan"),
    ("join scan", "join a.x-b.x scan a.y", "nested_loop seq_scan"),
    ("join scan", "join a.x-b.x scan a.y", "nested_loop seq_scan"),
)


def test_dummy_repeats_the_most_common_token():
    assert predict_dummy(IMPLEMENTATIONS, shapes("join join scan")) == [["seq_scan"] * 3]


def test_rule_gives_each_kind_its_most_common_label():
    predicted = predict_rule(IMPLEMENTATIONS, shapes("join join scan"), "operator_impl")
    assert predicted == tokens("nested_loop nested_loop seq_scan")


ONE_WIDE_JOIN = examples(
    *[("join", "", "hash_join")] * 2,
    ("join scan", "", "hash_join index_scan"),
    ("scan", "", "seq_scan"),
    ("scan", "", "seq_scan"),
    ("join join join join", "", "nested_loop " * 3 + "nested_loop"),
)


@pytest.mark.parametrize(
    ("validation", "chosen"),
    [
        ([("join join", "nested_loop nested_loop")], "always nested_loop, seq_scan"),
        ([("join join", "hash_join hash_join")], "always hash_join, seq_scan"),
        (
            [("join join", "hash_join hash_join"), ("join scan", "hash_join index_scan")],
            "the commonest answer for the shape, or else always hash_join, seq_scan",
        ),
    ],
)
def test_the_validation_split_chooses_the_rule(validation, chosen):
    validation = examples(*((shape, "", target) for shape, target in validation))
    name, rule = best_rule(ONE_WIDE_JOIN, validation, "operator_impl")
    assert name == chosen and list(map(rule, validation["kinds"])) == tokens(*validation["target"])


def test_rule_orders_a_known_shape_as_usual_and_a_new_one_kind_by_kind():
    training = examples(
        ("join scan", "", "scan_1 join_1"),
        ("join join scan", "", "scan_1 join_1 join_2"),
        ("join join scan", "", "scan_1 join_2 join_1"),
        ("join join scan", "", "scan_1 join_2 join_1"),
    )
    predicted = predict_rule(training, shapes("join join scan", "join scan scan"), "operator_order")
    assert predicted == tokens("scan_1 join_2 join_1", "scan_1 scan_2 join_1")


def test_rule_gives_a_new_shape_the_plan_of_the_closest_one():
    training = examples(("scan", "", "seq scan a"), ("scan sort", "", "sort, seq scan a"))
    assert predict_rule(training, shapes("scan sort limit"), "full_plan") == tokens(
        "sort, seq scan a"
    )


def test_nearest_answers_with_the_most_common_target_of_the_closest_input():
    asked = examples(
        ("", "join a.x-b.x scan a.z", ""), ("", "scan b.id,b.n", ""), ("", "scan a.x", "")
    )
    assert predict_nearest(IMPLEMENTATIONS, asked) == tokens(
        "nested_loop seq_scan", "index_scan", "seq_scan"
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_quick_search_finds_the_very_rows_that_a_full_comparison_does(seed, monkeypatch):
    monkeypatch.setattr(nearest, "_USES_IN_A_BAND", 1 + 10 * seed)
    monkeypatch.setattr(nearest, "_ROWS_AT_ONCE", 7)
    rng = np.random.default_rng(seed)
    # Common and rare features, with ties, near ties and empty rows.
    counts = rng.poisson(1 / np.arange(2, 202), (300, 200)).astype(float)
    counts[-50:] = counts[100:150] * rng.uniform(1, 1.001, (50, 200))
    counts[:30] = counts[100:130] + rng.poisson(0.005, (30, 200))  # These rule out most rows.
    asked, known = (normalize(sparse.csr_matrix(part)) for part in np.split(counts, [100]))
    expected = cosine_distances(asked, known).argmin(axis=1)
    assert nearest.nearest_rows(asked, known) == expected.tolist()
