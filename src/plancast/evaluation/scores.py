"""A model's figures beside its baselines'.

`results` has a row for each held-out example, and a column of space-separated tokens for the
`model` and for each baseline.
"""

import pandas as pd

from plancast.evaluation.metrics import (
    calibration_error,
    compare,
    confidence_bins,
    exact_match,
    token_accuracy,
    wilson_interval,
)
from plancast.vectorizers.cleansing import cleanse

BASELINES = ("rule", "nearest", "dummy")
COMPLEX = 3  # operators, or more


def compared(results: pd.DataFrame, predictor: str) -> pd.DataFrame:
    predictions = [text.split() for text in results[predictor]]
    return compare(predictions, list(map(cleanse, results["target"]))).set_index(results.index)


def scores_of(results: pd.DataFrame) -> dict[str, float]:
    """Names are `[validation_][flat_|nested_|complex_][baseline_]metric`; the bare ones are the
    model's on the whole test split."""
    others = [name for name in results if name == "cost" or name.startswith("enriched_")]
    outcomes = {name: compared(results, name) for name in ("model", *BASELINES, *others)}
    groups = {
        "": True,
        "flat_": ~results["nested"],
        "nested_": results["nested"],
        "complex_": results["complexity"] >= COMPLEX,
    }
    scores: dict[str, float] = {}
    for part, part_prefix in (("test", ""), ("validation", "validation_")):
        for group_prefix, in_group in groups.items():
            if not (chosen := (results["split"] == part) & in_group).any():
                continue
            prefix = part_prefix + group_prefix
            for name, outcome in outcomes.items():
                label = prefix if name == "model" else f"{prefix}{name}_"
                scores[f"{label}exact_match"] = exact_match(outcome[chosen])
                scores[f"{label}token_accuracy"] = token_accuracy(outcome[chosen])
            scores[f"{prefix}examples"] = int(chosen.sum())
    test = results["split"] == "test"
    exact = outcomes["model"].loc[test, "exact"]
    scores["exact_match_low"], scores["exact_match_high"] = wilson_interval(
        int(exact.sum()), len(exact)
    )
    if "well_formed" in results:
        scores["well_formed"] = float(results.loc[test, "well_formed"].mean())
    if "confidence" in results:
        bins = confidence_bins(results.loc[test, "confidence"], exact)
        scores["calibration_error"] = calibration_error(bins)
    return scores
