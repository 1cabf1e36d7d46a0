"""The figures that set a task's models side by side."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from plancast.evaluation.comparison import Comparison, SeedMean
from plancast.evaluation.scores import exact_interval
from plancast.evaluation.style import (
    COLOURS,
    MODEL_COLOURS,
    complexity_groups,
    label_complexity,
    new_figure,
    tidy,
)
from plancast.models.registry import models


def comparison_plot(comparison: Comparison, title: str) -> Figure:
    """Each predictor's mean exact match, and below it the paired difference of GloVe and BoW."""
    names = list(comparison.exact.mean().sort_values().index)
    colours, gap = _colours(comparison), comparison.glove_minus_bow()
    heights = [len(names), 1.2] if gap else [len(names)]
    figure = new_figure(7.5, 0.5 + 0.7 * len(heights) + 0.36 * sum(heights), title)
    axes, *below = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    labels = []
    for row, name in enumerate(names):
        _point(axes, row, estimate := comparison.estimate(name), colours[name])
        labels.append("{:.1%} ({:.1%} to {:.1%})".format(*estimate))
        if comparison.seeds > 1 and name in comparison.models:
            seeds = comparison.exact[name].groupby(comparison.queries["seed"]).mean()
            axes.plot(seeds, [row - 0.25] * len(seeds), "|", color=colours[name], markersize=5)
    ticks = ". A tick is one seed" if comparison.seeds > 1 else ""
    _rows(axes, names, labels, f"Exact match, with 95% interval{ticks}")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if gap:
        _point(below[0], 0, SeedMean(*(100 * each for each in gap)), "black")
        reach = max(1, 120 * max(map(abs, gap)))
        below[0].axvline(0, color=COLOURS["dummy"], linestyle="--")
        below[0].set_xlim(-reach, reach)
        _rows(
            below[0], ["glove - bow"], [gap.in_points()], "Difference on the same queries, points"
        )
    return figure


def models_by_complexity(comparison: Comparison, title: str) -> Figure:
    """A solid line with its 95% band for each model, and a dashed one for each baseline."""
    queries, colours = comparison.queries, _colours(comparison)
    groups = complexity_groups(queries)
    figure = new_figure(max(8.5, 2.5 + 0.9 * len(groups)), 4.6, title)
    axes = figure.subplots()
    for name in comparison.exact.mean().sort_values(ascending=False, kind="stable").index:
        exact, is_model = comparison.exact[name], name in comparison.models
        axes.plot(
            [exact[rows].mean() for rows in groups.values()],
            "o-" if is_model else ".--",
            color=colours[name],
            linewidth=2 if is_model else 1.2,
            label=f"{name}: {exact.mean():.1%}",
            clip_on=False,
            zorder=3 if is_model else 4,
        )
        if is_model:
            band = np.transpose([exact_interval(queries[rows], exact) for rows in groups.values()])
            axes.fill_between(range(len(groups)), *band, color=colours[name], alpha=0.1, lw=0)
    label_complexity(axes, groups)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, title="All test queries")
    return figure


def _colours(comparison: Comparison) -> dict[str, str]:
    """A model has one colour in every figure. Its own baselines share it, unless they have one."""
    colours: dict[str, str] = {}
    for (name, model), colour in zip(models().items(), cycle(MODEL_COLOURS)):
        colours |= dict.fromkeys([name, *model.baselines], colour)
    return {name: COLOURS.get(name) or colours[name] for name in comparison.exact}


def _point(axes: Any, row: int, estimate: SeedMean, colour: str) -> None:
    axes.plot([estimate.low, estimate.high], [row, row], color=colour, linewidth=2)
    axes.plot(estimate.mean, row, "o", color=colour)


def _rows(axes: Any, names: list[str], figures: list[str], label: str) -> None:
    axes.set(yticks=range(len(names)), yticklabels=names, ylim=(-0.6, len(names) - 0.4))
    axes.set_xlabel(label)
    right = axes.secondary_yaxis("right")
    right.set_yticks(range(len(names)), figures)
    right.tick_params(length=0)
    right.spines["right"].set_visible(False)
    tidy(axes, grid="x")
