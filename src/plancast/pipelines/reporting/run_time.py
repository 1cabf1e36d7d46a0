"""The run-time experiment's scores, plots and MLflow runs."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from plancast.models.interface import RUN_TIME, Model
from plancast.models.registry import models
from plancast.pipelines.modeling.run_time import KEYS
from plancast.pipelines.reporting import story
from plancast.runtime.manifest import is_private
from plancast.runtime.mlflow_model import Tested
from plancast.runtime.mlflow_run import Report

if TYPE_CHECKING:
    from collections.abc import Mapping

    import pandas as pd
    from matplotlib.figure import Figure

    from plancast.models.repeats import Repeats
    from plancast.sql.catalog import Catalog


def score(
    name: str, timings: pd.DataFrame, predictions: pd.DataFrame, baselines: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Set each held-out time beside every prediction for it, and score them over the seeds."""
    from plancast.evaluation.run_time import time_scores

    results = timings[["query_id", "database", "split", "complexity", "ms", "finished"]]
    results = results.merge(baselines, on="query_id").merge(predictions, on=KEYS)
    return results, time_scores(results, baselines_of(name)) | {
        "training_examples": int((timings["split"] == "train").sum()),
        "generated_examples": int(timings["generated"].sum()),
    }


def baselines_of(name: str) -> dict[str, str]:
    from plancast.evaluation.run_time import BASELINES

    return {**models()[name].baselines, **BASELINES}


def plots_of(name: str) -> list[str]:
    curves = ["learning_curves"] if models()[name].history is not Model.history else []
    return ["q_error_by_complexity", "predicted_against_measured", *curves]


def draw(name: str, workload: str, results: pd.DataFrame, trained: Repeats) -> dict[str, Figure]:
    """Draw a run's plots. Errors and learning are over all seeds, and the points the first's."""
    from plancast.evaluation.plots import learning_curves
    from plancast.evaluation.run_time_plots import predicted_against_measured, q_error_by_complexity

    test, predictors = results[results["split"] == "test"], ["model", *baselines_of(name)]
    first = test[test["seed"] == test["seed"].min()]
    title = f"{RUN_TIME} with {name}: {workload}, unseen templates"
    histories, loss = [each.history for each in trained], models()[name].loss
    drawings = {
        "q_error_by_complexity": lambda: q_error_by_complexity(test, predictors, title),
        "predicted_against_measured": lambda: predicted_against_measured(first, predictors, title),
        "learning_curves": lambda: learning_curves(histories, "", title, loss),
    }
    return {plot: drawings[plot]() for plot in plots_of(name)}


def track(
    name: str,
    workload: str,
    results: pd.DataFrame,
    scores: dict[str, float],
    trained: Repeats,
    timings: pd.DataFrame,
    statistics: Catalog,
    **plots: bytes,
) -> Report:
    """Gather an MLflow run: scores, plots, predictions, and a model that takes SQL text."""
    from plancast.evaluation.run_time import time_scores
    from plancast.models.serving import SqlTimer

    private = is_private({"workload.name": workload})
    queries = timings[["query_id"] if private else ["query_id", "sql"]]  # SQL holds literals.
    reports = []
    for (seed, rows), (model, seconds) in zip(results.groupby("seed"), trained.fits, strict=True):
        parameters, metrics, history = story.facts(model)
        metrics |= scores | time_scores(rows, baselines_of(name))
        served = SqlTimer(name, model, RUN_TIME, statistics, False)
        test = rows[rows["split"] == "test"].drop(columns=["split", "seed"])
        table = queries.merge(test.rename(columns={"ms": "target", "model": "prediction"}))
        report = Report(
            RUN_TIME,
            name,
            parameters | {"seed": seed, "split": "unseen_template"},
            metrics,
            history,
            files={},
            model=Tested(served, story.example(served, table), table),
            title=f"{name} {RUN_TIME}, {workload}, seed {seed}",
            description=_description(name, metrics),
            seconds=seconds,
        )
        reports.append(report)
    files = {f"{plot}.png": content for plot, content in plots.items()}
    if len(reports) == 1:
        return replace(reports[0], files=files)
    best = min(reports, key=lambda each: each.metrics.get("validation_q_median", 0))
    first, last = results["seed"].min(), results["seed"].max()
    return replace(
        best,
        parameters=best.parameters | {"seed": first, "model_seed": best.parameters["seed"]},
        metrics=scores,
        history=[],
        files=files,
        title=f"{name} {RUN_TIME}, {workload}, seeds {first} to {last}",
        description=_description(name, scores),
        seconds=sum(each.seconds for each in reports),
        children=reports,
    )


def _description(name: str, metrics: Mapping[str, float]) -> str:
    """Markdown, whose first words are the score: the list of runs shows no more."""

    def errors(prefix: str) -> str:
        return f"q-error {metrics[f'{prefix}q_median']:.2f}, p95 {metrics[f'{prefix}q_p95']:.1f}"

    lines = [
        f"Median {errors('')}, on {metrics['examples']:,.0f} test queries with the server's plans."
        f" With plancast's own plans: {errors('own_plan_')}.\n",
        f"`{name}`: {story.about(name)}\n",
        "Baselines on the same queries:\n",
        *(
            f"- `{each}`, {errors(f'{each}_')}: {what}."
            for each, what in baselines_of(name).items()
        ),
    ]
    return "\n".join(lines)
