from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from plancast.models.interface import Model
from plancast.models.registry import models
from plancast.pipelines.plan_extraction.nodes import reason_counts
from plancast.pipelines.reporting import story
from plancast.runtime.manifest import is_private
from plancast.runtime.mlflow_model import Tested
from plancast.runtime.mlflow_run import Report

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from plancast.evaluation.settings import SplitSettings
    from plancast.models.repeats import Repeats
    from plancast.sql.catalog import Catalog


def describe_workload(
    workload: str,
    queries: pd.DataFrame,
    dropped: dict[str, int],
    rejects: pd.DataFrame,
    splits: pd.DataFrame,
) -> tuple[dict[str, Any], Figure]:
    """How many queries came through, and the thesis's Figure 13."""
    from plancast.evaluation.plots import operator_counts

    summary = {
        "statements_dropped": dropped,
        "queries_read": len(queries),
        "queries_planned": len(queries) - len(rejects),
        "queries_rejected": reason_counts(rejects),
    }
    return summary, operator_counts(splits, f"Operators per query in {workload}")


def score(
    task: str,
    name: str,
    split: SplitSettings,
    examples: pd.DataFrame,
    training: pd.DataFrame,
    predictions: pd.DataFrame,
    baselines: pd.DataFrame,
    unencoded: pd.DataFrame,
    workload: dict[str, Any],
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Set each held-out example beside every prediction for it, and score them over the seeds."""
    from plancast.evaluation.scores import BASELINES, mean_scores
    from plancast.models.baselines import predict_baselines

    results = examples.drop(columns=["sql", "weight"])
    results["group"] = results["database" if split.by == "unseen_database" else "key"]
    results = results.merge(baselines, on="query_id", validate="one_to_one")
    training = training[training["split"] == "train"]
    if "target" in training and training["generated"].any():  # The baselines may have them too.
        enriched = predict_baselines(training, results, task)[list(BASELINES)]
        results = results.join(enriched.add_prefix("enriched_"))
    results = results.merge(predictions, on="query_id", validate="one_to_many")
    return results, mean_scores(results, story.baselines_of(name, results)) | {
        "statements_dropped": sum(workload["statements_dropped"].values()),
        "queries_read": workload["queries_read"],
        "queries_planned": workload["queries_planned"],
        "queries_encoded": workload["queries_planned"] - len(unencoded),
        "training_examples": len(training),
        "generated_examples": int(training["generated"].sum()),
    }


def plots_of(task: str, name: str) -> list[str]:
    """The plots that a model's class allows."""
    model = models()[name]
    allowed = {
        "accuracy_by_complexity": True,
        "confusion_matrix": True,
        "learning_curves": model.history is not Model.history,
        "attention": model.attention,
        "reliability": task in model.calibrated,
    }
    return [plot for plot, possible in allowed.items() if possible]


def draw(
    task: str,
    name: str,
    workload: str,
    split: SplitSettings,
    results: pd.DataFrame,
    trained: Repeats,
    attention: list[dict[str, Any]] | None = None,
) -> dict[str, Figure]:
    """Draw a run's plots. Accuracy and learning are over all seeds, and the rest the first's."""
    from plancast.evaluation import plots
    from plancast.evaluation.scores import BASELINES

    model, test = models()[name], results[results["split"] == "test"]
    first = test[test["seed"] == test["seed"].min()]
    title = f"{task} with {name}: {story.setting(workload, split)}"
    drawings = {
        "accuracy_by_complexity": lambda: plots.accuracy_by_complexity(
            test, [*model.baselines, *BASELINES], title
        ),
        "confusion_matrix": lambda: plots.confusion_matrix(first, title),
        "learning_curves": lambda: plots.learning_curves(
            [each.history for each in trained], model.accuracy, title
        ),
        "attention": lambda: plots.attention_maps(
            [plots.AttentionMap(**each) for each in attention or []], title
        ),
        "reliability": lambda: plots.reliability(first, title),
    }
    return {plot: drawings[plot]() for plot in plots_of(task, name)}


def track(
    task: str,
    name: str,
    workload: str,
    split: SplitSettings,
    results: pd.DataFrame,
    scores: dict[str, float],
    trained: Repeats,
    examples: pd.DataFrame,
    statistics: Catalog,
    all_operators: bool,
    vectorizers: Repeats | None = None,
    **plots: bytes,
) -> Report:
    """Gather an MLflow run: scores, plots, predictions, and a model that takes SQL text.

    Several seeds are its children. It then has their means, and the model that validated best.
    """
    import pandas as pd

    from plancast.evaluation.scores import mean_scores
    from plancast.models.serving import SqlModel

    private = is_private({"workload.name": workload})
    queries = examples[["query_id"] if private else ["query_id", "sql"]]  # SQL holds literals.
    baselines, rule = story.baselines_of(name, results), results["chosen_rule"].iloc[0]
    title = f"{name} {task}, {story.setting(workload, split)}"
    shared = {"rule": rule}
    if vectorizers:
        shared |= {"embeddings": vectorizers[0].origin, "embedding_width": vectorizers[0].width}
    of_the_data = {key: value for key, value in scores.items() if not key.endswith("_sd")}

    reports = []
    for (seed, rows), (model, seconds) in zip(results.groupby("seed"), trained.fits, strict=True):
        parameters, metrics, history = story.facts(model)
        metrics |= of_the_data | mean_scores(rows, baselines)
        served = SqlModel(name, model, task, statistics, all_operators)
        table = story.predictions_table(rows, queries, baselines)
        report = Report(
            task,
            name,
            shared | parameters | {"seed": seed},
            metrics,
            history,
            files={},
            model=Tested(served, story.example(served, table), table),
            title=f"{title}, seed {seed}",
            description=story.description(name, baselines, metrics, 1, rule),
            seconds=seconds,
        )
        reports.append(report)

    files = {f"{plot}.png": content for plot, content in plots.items()}
    best = max(reports, key=lambda each: each.metrics["validation_exact_match"])
    if len(reports) == 1:
        return replace(best, files=files)
    first, last = results["seed"].min(), results["seed"].max()
    return Report(
        task,
        name,
        best.parameters | {"seed": first, "model_seed": best.parameters["seed"]},
        pd.DataFrame(each.metrics for each in reports).mean().to_dict() | scores,
        history=[],
        files=files,
        model=best.model,
        title=f"{title}, seeds {first} to {last}",
        description=story.description(name, baselines, scores, len(reports), rule),
        seconds=sum(each.seconds for each in reports),
        children=reports,
    )
