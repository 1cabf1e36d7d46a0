"""What the figures have in common."""

from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = {
    "model": "#0072B2",
    "cost": "#56B4E9",
    "rule": "#E69F00",
    "nearest": "#009E73",
    "dummy": "#AAAAAA",
}
MODEL_COLOURS = ("#0072B2", "#CC79A7", "#000000", "#D55E00", "#56B4E9", "#882255", "#999933")

_COMPLEXITIES = (1, 2, 3, 4, 5, 6, 8, 11, 16, 24)  # where each group starts
_SMALLEST_GROUP = 10
_WIDEST = 1.8  # times the height; Kedro-Viz crops the sides of a wider figure


def new_figure(width: float, height: float, title: str) -> Figure:
    figure = Figure((width, max(height, width / _WIDEST)), layout="constrained")
    figure.suptitle(title, weight="bold", size=11)
    return figure


def tidy(axes: Any, grid: str = "y") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis=grid, color="#E5E5E5")
    axes.set_axisbelow(True)


def complexity_groups(results: pd.DataFrame) -> dict[str, pd.Series]:
    """Rows by their number of operators, under a label for the axis. The thin tail is pooled."""
    complexity, seeds = results["complexity"], results["seed"].nunique()
    starts = [at for at in _COMPLEXITIES if (complexity >= at).sum() >= _SMALLEST_GROUP * seeds]
    groups = {}
    for start, stop in zip_longest(starts or [1], starts[1:], fillvalue=np.inf):
        if (rows := complexity.between(start, stop, inclusive="left")).any():
            low, high = complexity[rows].min(), complexity[rows].max()
            span = f"{low}" if low == high else f"{low} to {high}"
            groups[f"{span}\nn = {rows.sum() // seeds:,}"] = rows
    return groups


def label_complexity(axes: Any, groups: dict[str, pd.Series]) -> None:
    axes.set_xticks(range(len(groups)), list(groups))
    axes.set(xlabel="Operators in the test query", ylabel="Exact match, with 95% interval")
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    tidy(axes)
