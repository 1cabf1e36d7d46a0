"""A model's figures beside its baselines'.

`results` has a row for each held-out example and `seed`, the example's `group` for resampling,
and a column of space-separated tokens for the `model` and for each baseline.
"""

from collections.abc import Iterable
from functools import cache

import pandas as pd

from plancast.evaluation.metrics import (
    calibration_error,
    compare,
    confidence_bins,
    exact_match,
    share_interval,
    token_accuracy,
)
from plancast.vectorizers.cleansing import cleanse

BASELINES = {
    "rule": "the best rule that sees only the kinds of operator, chosen on the validation split",
    "nearest": "the target of the most similar training input",
    "dummy": "the commonest token, repeated",
}
COMPLEX = 3  # operators, or more


def compared(results: pd.DataFrame, predictor: str) -> pd.DataFrame:
    predictions = [text.split() for text in results[predictor]]
    targets = list(map(cache(cleanse), results["target"]))
    return compare(predictions, targets).set_index(results.index)


def exact_interval(results: pd.DataFrame, exact: pd.Series) -> tuple[float, float]:
    """The 95% interval of the exact match on some rows of results."""
    return share_interval(exact.loc[results.index], results["group"], results["seed"])


def mean_scores(results: pd.DataFrame, baselines: Iterable[str]) -> dict[str, float]:
    """The means over the seeds, named `[validation_][flat_|nested_|complex_][baseline_]metric`.

    The bare names are the model's, on the whole test split.
    """
    predictors = ["model", *baselines]
    by_seed = pd.DataFrame(_scores(rows, predictors) for _, rows in results.groupby("seed"))
    scores = by_seed.mean().to_dict()
    if len(by_seed) > 1:
        test = results[results["split"] == "test"]
        interval = exact_interval(test, compared(test, "model")["exact"])
        scores["exact_match_low"], scores["exact_match_high"] = interval
        scores |= {f"{name}_sd": by_seed[name].std() for name in ("exact_match", "token_accuracy")}
    return {name: (int if name.endswith("examples") else float)(scores[name]) for name in scores}


def _scores(results: pd.DataFrame, predictors: list[str]) -> dict[str, float]:
    outcomes = {name: compared(results, name) for name in predictors}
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
    test = results[results["split"] == "test"]
    exact = outcomes["model"].loc[test.index, "exact"]
    scores["exact_match_low"], scores["exact_match_high"] = exact_interval(test, exact)
    if "well_formed" in results:
        scores["well_formed"] = float(test["well_formed"].mean())
    if "confidence" in results:
        scores["calibration_error"] = calibration_error(confidence_bins(test["confidence"], exact))
    return scores
