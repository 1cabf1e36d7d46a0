"""The figures of a run of the run-time experiment."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from plancast.evaluation.run_time import q_errors
from plancast.evaluation.style import COLOURS, MODEL_COLOURS, complexity_groups, new_figure, tidy

_PLANS = {"server": "From the server's plan", "own": "From plancast's own plan"}
_COLOURS = COLOURS | {"trees": COLOURS["nearest"], "cost": COLOURS["rule"]}
_COLOURS["network"] = MODEL_COLOURS[1]
_PLAIN = FuncFormatter(lambda value, _: f"{value:,g}")


def q_error_by_complexity(test: pd.DataFrame, predictors: Sequence[str], title: str) -> Figure:
    """A dot at each median, and a line up to the 95th percentile."""
    figure = new_figure(9, 6.6, title)
    panels = figure.subplots(len(_PLANS), sharex=True, sharey=True)
    for axes, (planner, heading) in zip(panels, _PLANS.items(), strict=True):
        groups = complexity_groups(rows := test[test["planner"] == planner])
        for index, name in enumerate(predictors):
            errors, colour = q_errors(rows, name), _COLOURS.get(name, COLOURS["dummy"])
            medians, tails = np.transpose(
                [q_errors(rows[each], name).quantile([0.5, 0.95]) for each in groups.values()]
            )
            places = np.arange(len(groups)) + 0.2 * (index - (len(predictors) - 1) / 2)
            label = f"{name}: {errors.median():.2f}, {errors.quantile(0.95):.1f}"
            axes.vlines(places, medians, tails, colour)
            axes.plot(places, tails, "_", color=colour)
            axes.plot(places, medians, "o", color=colour, label=label)
        axes.set_xticks(range(len(groups)), list(groups))
        axes.set(title=heading, yscale="log", ylabel="q-error: median, up to p95")
        axes.legend(
            loc="upper left", bbox_to_anchor=(1, 1), frameon=False, title="All: median, p95"
        )
        tidy(axes)
    axes.set(xlabel="Joins and scans in the test query", ylim=(1, None))
    axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=_PLAIN)
    axes.yaxis.set_minor_formatter(NullFormatter())
    return figure


def predicted_against_measured(test: pd.DataFrame, predictors: Sequence[str], title: str) -> Figure:
    """A panel for each predictor and kind of plan. The band is a factor of two to either side."""
    figure = new_figure(3.3 * len(predictors) + 0.4, 7.4, title)
    grid = figure.subplots(len(_PLANS), len(predictors), sharex=True, sharey=True, squeeze=False)
    ends = np.array([test["ms"].min() / 3, test["ms"].max() * 3])
    for panels, (planner, heading) in zip(grid, _PLANS.items(), strict=True):
        rows = test[test["planner"] == planner]
        for axes, name in zip(panels, predictors, strict=True):
            axes.fill_between(
                ends, ends / 2, ends * 2, color="#E5E5E5", label="within a factor of 2"
            )
            axes.plot(ends, ends, color=COLOURS["dummy"], linewidth=0.8)
            for finished, each in rows.groupby("finished"):
                colour = _COLOURS.get(name, COLOURS["dummy"]) if finished else "black"
                marker, label = ("o", None) if finished else (">", "cut off: it takes longer")
                points = each["ms"], each[name].clip(*ends)
                axes.scatter(*points, 14, colour, marker=marker, alpha=0.55, lw=0, label=label)
            median = q_errors(rows, name).median()
            axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
            axes.set_title(f"{name}: median q-error {median:.2f}", size=10)
            axes.spines[["top", "right"]].set_visible(False)
        panels[0].set_ylabel(f"{heading}:\npredicted, ms")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(_PLAIN)
    for axes in grid[-1]:
        axes.set_xlabel("Measured, ms")
    grid[0, 0].legend(loc="upper left", frameon=False, fontsize=8)
    return figure
