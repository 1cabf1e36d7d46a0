"""The figures of a run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from plancast.evaluation.metrics import calibration_error, confidence_bins, tenth_of
from plancast.evaluation.scores import compared, exact_interval
from plancast.evaluation.style import COLOURS, complexity_groups, label_complexity, new_figure, tidy
from plancast.models.training import kept_epoch
from plancast.vectorizers.cleansing import cleanse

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


def accuracy_by_complexity(test: pd.DataFrame, baselines: Sequence[str], title: str) -> Figure:
    groups = complexity_groups(test)
    figure = new_figure(max(7.5, 1.05 * len(groups)), 4.4, title)
    axes = figure.subplots()
    predictors = ["model", *baselines]
    width = 0.8 / len(predictors)
    for index, name in enumerate(predictors):
        exact = compared(test, name)["exact"]
        shares = np.array([exact[rows].mean() for rows in groups.values()])
        low, high = np.transpose([exact_interval(test[rows], exact) for rows in groups.values()])
        axes.bar(
            np.arange(len(groups)) + (index - (len(predictors) - 1) / 2) * width,
            shares,
            width,
            yerr=np.abs([shares - low, high - shares]),
            error_kw={"elinewidth": 0.9, "capsize": 2, "capthick": 0.9, "ecolor": "#333333"},
            color=COLOURS.get(name, COLOURS["cost"]),
            label=f"{name}: {exact.mean():.1%}",
        )
    label_complexity(axes, groups)
    axes.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=5,
        frameon=False,
        columnspacing=1.2,
        handlelength=1,
    )
    return figure


def learning_curves(
    histories: Sequence[Sequence[Mapping[str, float]]],
    accuracy: str,
    title: str,
    loss: str = "Loss",
) -> Figure:
    """A pair of lines for each seed, with a ring on the epoch whose weights were kept."""
    logged = {name.removeprefix("val_") for each in histories for epoch in each for name in epoch}
    names = {"loss": loss, "accuracy": accuracy[:1].upper() + accuracy[1:]}
    measures = [name for name in names if name in logged] or ["loss"]
    figure = new_figure(max(7, 4.3 * len(measures)), 4, title)
    panels = figure.subplots(1, len(measures), squeeze=False)[0]
    legend, several = {}, len(histories) > 1
    for axes, measure in zip(panels, measures, strict=True):
        for history in histories:
            epochs = pd.DataFrame(history, index=range(1, len(history) + 1))
            for label, column in (("training", measure), ("validation", f"val_{measure}")):
                if column in epochs:
                    colour = COLOURS["model" if label == "training" else "rule"]
                    style = {"linewidth": 0.9, "alpha": 0.7} if several else {"marker": "."}
                    (legend[label],) = axes.plot(epochs[column], color=colour, **style)
            if (kept := kept_epoch(history)) and (column := f"val_{measure}") in epochs:
                ring = {"color": "black", "fillstyle": "none", "markersize": 9, "zorder": 3}
                label = "each seed's kept epoch" if several else f"kept: epoch {kept}"
                (legend[label],) = axes.plot(kept, epochs[column][kept], "o", **ring)
        if measure == "accuracy":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set(xlabel="Epoch", ylabel=names[measure])
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        tidy(axes)
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    return figure


def reliability(test: pd.DataFrame, title: str) -> Figure:
    exact = compared(test, "model")["exact"]
    bins = confidence_bins(test["confidence"], exact)
    shares = bins["right"] / bins["queries"]
    tenths = test.groupby(tenth_of(test["confidence"]))
    low, high = np.transpose([exact_interval(rows, exact) for _, rows in tenths])
    figure = new_figure(6, 5.5, title)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], linestyle="--", color=COLOURS["dummy"], label="perfect calibration")
    axes.errorbar(
        bins["confidence"],
        shares,
        np.abs([shares - low, high - shares]),
        fmt="o",
        capsize=2,
        color=COLOURS["model"],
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
    tidy(axes)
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
    figure = new_figure(side + 1, side, title)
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
    figure = new_figure(width, sum(heights) + 0.5, title)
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
    figure = new_figure(max(7.5, 0.35 * counts.index.max()), 4.2, title)
    axes = figure.subplots()
    axes.bar(counts.index, counts[False], color=COLOURS["model"], label="flat")
    top = axes.bar(
        counts.index, counts[True], bottom=counts[False], color=COLOURS["rule"], label="nested"
    )
    axes.bar_label(top, [f"{total:,}" for total in counts.sum(axis=1)], size=8, padding=2)
    axes.set(xlabel="Joins and scans in the query", ylabel="Queries", xticks=counts.index)
    axes.set_ylim(0, 1.1 * counts.sum(axis=1).max())
    axes.legend(frameon=False)
    tidy(axes)
    return figure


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
