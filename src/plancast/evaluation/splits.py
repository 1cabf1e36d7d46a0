"""Seeded 70:10:20 splits of a workload, made once for all tasks."""

from hashlib import sha256

import numpy as np
import pandas as pd

from plancast.errors import PlancastError
from plancast.evaluation.settings import SplitSettings

PARTS = ("train", "validation", "test")
MIN_QUERIES = 10

# The column whose equal values stay on one side, and what to call those values.
_GROUPS = {
    "random": ("query_id", "queries"),
    "unseen_input": ("key", "different sets of joins and scans"),
    "unseen_database": ("database", "databases"),
}


def assign_splits(queries: pd.DataFrame, settings: SplitSettings) -> pd.Series:
    """The part of each row, from its query_id, key and database, whatever the rows' order."""
    if len(queries) < MIN_QUERIES:
        raise PlancastError(
            f"The workload has {len(queries)} usable queries, too few to split into training, "
            f"validation and test sets. Give it at least {MIN_QUERIES}; or give none, to have "
            "them generated."
        )
    column, noun = _GROUPS[settings.by]
    sizes = queries[column].value_counts()
    if len(sizes) < len(PARTS):
        raise PlancastError(
            f"split.by={settings.by} needs at least {len(PARTS)} {noun}, and the workload has "
            f"{len(sizes)}. Add queries, or choose another split, such as split.by=random."
        )
    groups = sorted(
        sizes.index, key=lambda name: sha256(f"{settings.seed}:{name}".encode()).digest()
    )
    shares = sizes[groups].cumsum().to_numpy() / len(queries)
    train_end, validation_end = (int(np.abs(shares - share).argmin()) + 1 for share in (0.7, 0.8))
    # However uneven the groups, each part gets one.
    train_end = min(train_end, len(groups) - 2)
    validation_end = min(max(validation_end, train_end + 1), len(groups) - 1)
    parts = np.repeat(PARTS, np.diff([0, train_end, validation_end, len(groups)]))
    return queries[column].map(dict(zip(groups, parts.tolist(), strict=True)))


def trainable_databases(splits: pd.DataFrame, settings: SplitSettings) -> list[str]:
    """The databases for which training queries may be generated."""
    allowed = splits[splits["split"] == "train"] if settings.by == "unseen_database" else splits
    return sorted(set(allowed["database"]))


def held_out_keys(splits: pd.DataFrame) -> set[str]:
    """The sets of operators that no generated training query may have."""
    return set(splits.loc[splits["split"] != "train", "key"])
