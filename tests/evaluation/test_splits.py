import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plancast.errors import PlancastError
from plancast.evaluation.settings import SplitSettings
from plancast.evaluation.splits import PARTS, assign_splits, held_out_keys, trainable_databases


def workload(keys, databases=20):
    return pd.DataFrame(
        {
            "query_id": [f"q{i}" for i in range(len(keys))],
            "key": [f"k{key}" for key in keys],
            "database": [f"d{i % databases}" for i in range(len(keys))],
        }
    )


@pytest.mark.parametrize("by", ["random", "unseen_input", "unseen_database"])
def test_the_shares_are_70_10_20(by):
    parts = assign_splits(workload([i // 5 for i in range(1000)]), SplitSettings(by=by, seed=1))
    assert parts.value_counts().to_dict() == {"train": 700, "validation": 100, "test": 200}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 8), min_size=7, max_size=80), st.integers(0, 99))
def test_a_key_stays_on_one_side_and_no_part_is_empty(keys, seed):
    queries = workload([*keys, 0, 1, 2])
    split = SplitSettings(by="unseen_input", seed=seed)
    parts = assign_splits(queries, split)
    assert set(parts) == set(PARTS)
    assert parts.groupby(queries["key"]).nunique().max() == 1
    assert assign_splits(queries[::-1], split).sort_index().equals(parts)


def test_the_seed_changes_the_split():
    queries = workload(range(100))
    first, second = (assign_splits(queries, SplitSettings(by="random", seed=s)) for s in (1, 2))
    assert not first.equals(second)


def test_held_out_databases_and_keys_are_closed_to_generated_queries():
    split = SplitSettings(by="unseen_database", seed=3)
    queries = workload(range(100), databases=10)
    queries["split"] = assign_splits(queries, split)
    held_out = queries[queries["split"] != "train"]
    assert set(queries["database"]) - set(trainable_databases(queries, split)) == set(
        held_out["database"]
    )
    assert len(held_out_keys(queries)) == 30


@pytest.mark.parametrize(
    ("queries", "by", "message"),
    [
        (workload([]), "random", "0 usable queries"),
        (workload(range(9)), "random", "at least 10"),
        (workload([0, 1] * 20), "unseen_input", "has 2"),
        (workload(range(40), databases=1), "unseen_database", "at least 3 databases"),
    ],
)
def test_a_workload_too_small_to_split_is_explained(queries, by, message):
    with pytest.raises(PlancastError, match=message):
        assign_splits(queries, SplitSettings(by=by, seed=0))
