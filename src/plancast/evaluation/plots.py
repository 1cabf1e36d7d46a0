"""The figures of a run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from plancast.evaluation.metrics import calibration_error, confidence_bins, wilson_interval
from plancast.evaluation.scores import compared
from plancast.vectorizers.cleansing import cleanse

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = {
    "model": "#0072B2",
    "cost": "#56B4E9",
    "rule": "#E69F00",
    "nearest": "#009E73",
    "dummy": "#AAAAAA",
}
_COMPLEXITIES = (1, 2, 3, 4, 5, 6, 8, 11, 16, 24)  # where each group of bars starts
_SMALLEST_GROUP = 10
_CONFUSED_TOKENS = 14
_ATTENDED_TOKENS = 120
_NOTHING, _OTHER = "(nothing)", "(other)"


class AttentionMap(NamedTuple):
    inputs: Sequence[str]
    outputs: Sequence[str]
    weights: Any  # [output, input]

    def drawable(self) -> "AttentionMap":
        """The start of a long one. An unconstrained model may also write nothing at all."""
        inputs, outputs = self.inputs[:_ATTENDED_TOKENS], self.outputs[:_ATTENDED_TOKENS]
        if not outputs:
            return AttentionMap(inputs, [_NOTHING], np.zeros((1, len(inputs))))
        return AttentionMap(inputs, outputs, np.array(self.weights)[: len(outputs), : len(inputs)])


def accuracy_by_complexity(test: pd.DataFrame, title: str) -> Figure:
    groups = _complexity_groups(test["complexity"])
    figure = _figure(max(7.5, 1.05 * len(groups)), 4.4, title)
    axes = figure.subplots()
    predictors = [name for name in _COLOURS if name in test]
    width = 0.8 / len(predictors)
    for index, name in enumerate(predictors):
        exact = compared(test, name)["exact"]
        counts = [(int(exact[rows].sum()), int(rows.sum())) for rows in groups.values()]
        shares = np.array([right / total for right, total in counts])
        low, high = np.transpose([wilson_interval(*each) for each in counts])
        axes.bar(
            np.arange(len(groups)) + (index - (len(predictors) - 1) / 2) * width,
            shares,
            width,
            yerr=[shares - low, high - shares],
            error_kw={"elinewidth": 0.9, "capsize": 2, "capthick": 0.9, "ecolor": "#333333"},
            color=_COLOURS[name],
            label=f"{name}: {exact.mean():.1%}",
        )
    labels = [f"{label}\nn = {rows.sum():,}" for label, rows in groups.items()]
    axes.set_xticks(range(len(groups)), labels)
    axes.set(xlabel="Operators in the test query", ylabel="Exact match, with 95% interval")
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=5,
        frameon=False,
        columnspacing=1.2,
        handlelength=1,
    )
    _tidy(axes)
    return figure


def learning_curves(history: Sequence[Mapping[str, float]], title: str) -> Figure:
    epochs = pd.DataFrame(history, index=range(1, len(history) + 1))
    measures = [name for name in ("loss", "accuracy") if {name, f"val_{name}"} & set(epochs)]
    figure = _figure(4.5 * len(measures), 3.8, title)
    for axes, measure in zip(
        figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True
    ):
        for column, label, colour in (
            (measure, "training", _COLOURS["model"]),
            (f"val_{measure}", "validation", _COLOURS["rule"]),
        ):
            if column in epochs:
                axes.plot(epochs[column], marker=".", label=label, color=colour)
        if measure == "accuracy":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set(xlabel="Epoch", ylabel=measure.capitalize())
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend(frameon=False)
        _tidy(axes)
    return figure


def reliability(test: pd.DataFrame, title: str) -> Figure:
    bins = confidence_bins(test["confidence"], compared(test, "model")["exact"])
    shares = bins["right"] / bins["queries"]
    low, high = np.transpose(list(map(wilson_interval, bins["right"], bins["queries"])))
    figure = _figure(6, 5.5, title)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], linestyle="--", color=_COLOURS["dummy"], label="perfect calibration")
    axes.errorbar(
        bins["confidence"],
        shares,
        [shares - low, high - shares],
        fmt="o",
        capsize=2,
        color=_COLOURS["model"],
        label=f"model: off by {100 * calibration_error(bins):.1f} points on average",
    )
    for x, y, count in zip(bins["confidence"], low, bins["queries"], strict=True):
        axes.annotate(
            f"{count:,}", (x, y), (0, -11), textcoords="offset points", ha="center", size=8
        )
    axes.set(xlabel="Confidence (with the number of test queries under each point)")
    axes.set(ylabel="Exact match, with 95% interval", ylim=(-0.06, 1.03))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    _tidy(axes)
    return figure


def confusion_counts(test: pd.DataFrame) -> pd.DataFrame:
    """Expected tokens (rows) against the model's at the same position; rare ones are pooled."""
    pairs = [
        pair
        for target, predicted in zip(test["target"], test["model"], strict=True)
        for pair in zip_longest(cleanse(target), predicted.split(), fillvalue=_NOTHING)
    ]
    seen = Counter(token for pair in pairs for token in pair)
    # In a whole plan, the names of tables and columns would crowd out those of nodes.
    names = {name for each in pairwise(token for token, _ in pairs) if "." in each for name in each}
    words = (token for token, _ in seen.most_common() if token[0].isalpha() and token not in names)
    shown = sorted(list(words)[:_CONFUSED_TOKENS])
    frame = pd.DataFrame(pairs, columns=["expected", "predicted"])
    frame = frame.where(frame.isin([*shown, _NOTHING]), _OTHER)
    order = [*shown, *(name for name in (_OTHER, _NOTHING) if frame.eq(name).any(axis=None))]
    counts = pd.crosstab(frame["expected"], frame["predicted"])
    return counts.reindex(index=order, columns=order, fill_value=0)


def confusion_matrix(test: pd.DataFrame, title: str) -> Figure:
    counts = confusion_counts(test)
    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy()
    side = max(5.5, 2.5 + 0.45 * len(counts))
    figure = _figure(side + 1, side, title)
    axes = figure.subplots()
    image = _heatmap(axes, shares, list(counts.columns), list(counts.index), 9)
    for (row, column), count in np.ndenumerate(counts.to_numpy()):
        if count:
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, size=8)
    axes.set(xlabel="Predicted token", ylabel="Expected token")
    figure.colorbar(image, label="Share of the row", format=PercentFormatter(1), shrink=0.7)
    return figure


def attention_maps(maps: Sequence[AttentionMap], title: str) -> Figure:
    maps = [each.drawable() for each in maps]
    heights = [1.6 + 0.16 * len(each.outputs) for each in maps]
    width = max(7, 3 + 0.17 * max(len(each.inputs) for each in maps))
    figure = _figure(width, sum(heights) + 0.5, title)
    ratios = [len(each.outputs) + 1 for each in maps]
    rows = figure.subplots(len(maps), height_ratios=ratios, squeeze=False)[:, 0]
    for axes, each in zip(rows, maps, strict=True):
        image = _heatmap(axes, each.weights, each.inputs, each.outputs, 8)
    figure.supylabel("Output step", size=10)
    rows[-1].set_xlabel("Input token")
    figure.colorbar(image, ax=list(rows), label="Attention", shrink=0.4)
    return figure


def operator_counts(queries: pd.DataFrame, title: str) -> Figure:
    counts = pd.crosstab(queries["complexity"], queries["nested"])
    counts = counts.reindex(columns=[False, True], fill_value=0)
    figure = _figure(max(7.5, 0.35 * counts.index.max()), 4.2, title)
    axes = figure.subplots()
    axes.bar(counts.index, counts[False], color=_COLOURS["model"], label="flat")
    top = axes.bar(
        counts.index, counts[True], bottom=counts[False], color=_COLOURS["rule"], label="nested"
    )
    axes.bar_label(top, [f"{total:,}" for total in counts.sum(axis=1)], size=8, padding=2)
    axes.set(xlabel="Joins and scans in the query", ylabel="Queries", xticks=counts.index)
    axes.set_ylim(0, 1.1 * counts.sum(axis=1).max())
    axes.legend(frameon=False)
    _tidy(axes)
    return figure


def _complexity_groups(complexity: pd.Series) -> dict[str, pd.Series]:
    """Rows by their number of operators. The thin tail is pooled."""
    starts = [start for start in _COMPLEXITIES if (complexity >= start).sum() >= _SMALLEST_GROUP]
    groups = {}
    for start, stop in zip_longest(starts or [1], starts[1:], fillvalue=np.inf):
        if (rows := complexity.between(start, stop, inclusive="left")).any():
            low, high = complexity[rows].min(), complexity[rows].max()
            groups[f"{low}" if low == high else f"{low} to {high}"] = rows
    return groups


def _heatmap(
    axes: Any, values: np.ndarray, columns: Sequence[str], rows: Sequence[str], size: int
) -> Any:
    image = axes.imshow(values, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    style = {"size": size, "parse_math": False}
    axes.set_xticks(
        range(len(columns)), columns, rotation=50, ha="right", rotation_mode="anchor", **style
    )
    axes.set_yticks(
        range(len(rows)), [each if len(each) < 40 else f"…{each[-38:]}" for each in rows], **style
    )
    return image


def _figure(width: float, height: float, title: str) -> Figure:
    figure = Figure((width, height), layout="constrained")
    figure.suptitle(title, weight="bold", size=11)
    return figure


def _tidy(axes: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#E5E5E5")
    axes.set_axisbelow(True)
