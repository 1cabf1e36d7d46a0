"""How far predicted run times are from measured ones."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

BASELINES = {
    "trees": "boosted trees on the network's inputs",
    "cost": "PostgreSQL's cost, scaled to time",
}
# Whose plan a prediction is made from, with the prefix of its metrics.
PLANNERS = {"server": "", "own": "own_plan_"}


def q_errors(results: pd.DataFrame, predictor: str) -> pd.Series:
    """The factor between each prediction and its time, which is at least 1.

    A run that was cut off counts only against a shorter prediction, and is otherwise left out.

    >>> rows = {"ms": [10, 10, 10, 10], "finished": [True, True, False, False], "x": [5, 30, 4, 99]}
    >>> q_errors(pd.DataFrame(rows), "x").tolist()
    [2.0, 3.0, 2.5]
    """
    ratios = results["ms"] / results[predictor]
    return np.maximum(ratios, 1 / ratios)[results["finished"] | (ratios > 1)]


def covered(results: pd.DataFrame) -> pd.Series:
    """Whether each interval holds its time. A cut-off run counts only if it is surely outside."""
    inside = results["ms"].between(results["low"], results["high"])
    return inside[results["finished"] | (results["ms"] > results["high"])]


def time_scores(results: pd.DataFrame, baselines: Iterable[str] = BASELINES) -> dict[str, float]:
    """Each metric's mean over the seeds, as `[validation_][own_plan_][BASELINE_]METRIC`."""
    scores: dict[str, float] = {}
    for (split, planner), rows in results.groupby(["split", "planner"]):
        prefix = ("" if split == "test" else f"{split}_") + PLANNERS[str(planner)]
        seeds = pd.DataFrame(_scores(each, baselines) for _, each in rows.groupby("seed"))
        scores |= seeds.mean().dropna().add_prefix(prefix).to_dict()
    return scores


def _scores(rows: pd.DataFrame, baselines: Iterable[str]) -> dict[str, float]:
    scores = {"examples": len(rows), "cut_off": (~rows["finished"]).sum()}
    for name, prefix in {"model": "", **{each: f"{each}_" for each in baselines}}.items():
        errors = q_errors(rows, name)
        scores |= {f"{prefix}q_median": errors.median(), f"{prefix}q_p95": errors.quantile(0.95)}
    if "low" in rows:
        widths = rows["high"] / rows["low"]
        scores |= {"coverage": covered(rows).mean(), "interval_width": widths.median()}
    return scores
