from __future__ import annotations

from statistics import fmean
from typing import TYPE_CHECKING, Any

from plancast.pipelines.plan_extraction.nodes import reason_counts
from plancast.runtime.mlflow_run import Report

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from plancast.models.graph.model import GraphModel
    from plancast.models.seq2seq.model import Seq2SeqModel
    from plancast.vectorizers.vectorizer import Vectorizer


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
    examples: pd.DataFrame,
    unencoded: pd.DataFrame,
    workload: dict[str, Any],
    *predictions: pd.DataFrame,
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Each held-out example with every prediction for it, and the metrics."""
    from plancast.evaluation.scores import scores_of

    results = examples.drop(columns=["sql", "weight"])
    for each in predictions:
        results = results.merge(each, on="query_id", validate="one_to_one")
    counts = {
        "statements_dropped": sum(workload["statements_dropped"].values()),
        "queries_read": workload["queries_read"],
        "queries_planned": workload["queries_planned"],
        "queries_encoded": workload["queries_planned"] - len(unencoded),
    }
    return results, scores_of(results) | counts


def draw_sequence_run(
    name: str,
    workload: str,
    split: str,
    results: pd.DataFrame,
    model: Seq2SeqModel,
    attention: list[dict[str, Any]],
) -> list[Figure]:
    from plancast.evaluation.plots import AttentionMap, attention_maps

    maps = [AttentionMap(**each) for each in attention]
    drawn = draw_run(name, workload, split, results, model)
    return [*drawn, attention_maps(maps, _title(name, workload, split))]


def draw_run(
    name: str, workload: str, split: str, results: pd.DataFrame, model: Seq2SeqModel | GraphModel
) -> list[Figure]:
    from plancast.evaluation import plots

    title, test = _title(name, workload, split), results[results["split"] == "test"]
    return [
        plots.accuracy_by_complexity(test, title),
        plots.learning_curves(model.history, title),
        plots.confusion_matrix(test, title),
        *([plots.reliability(test, title)] if "confidence" in test else []),
    ]


def report_sequence_run(
    name: str,
    scores: dict[str, float],
    model: Seq2SeqModel,
    training: pd.DataFrame,
    vectorizer: Vectorizer,
    **plots: bytes,
) -> Report:
    parameters = {"embeddings": vectorizer.origin, "embedding_width": vectorizer.width}
    return _report(name, parameters, scores, model, training, plots)


def report_graph_run(
    name: str, scores: dict[str, float], model: GraphModel, plans: pd.DataFrame, **plots: bytes
) -> Report:
    return _report(name, {}, scores, model, plans[plans["split"] == "train"], plots)


def _report(
    name: str,
    parameters: dict[str, Any],
    scores: dict[str, float],
    model: Seq2SeqModel | GraphModel,
    training: pd.DataFrame,
    plots: dict[str, bytes],
) -> Report:
    task, vectorizer = name.split("/")
    metrics = scores | {
        "training_examples": len(training),
        "generated_examples": int(training["generated"].sum()),
        "epochs": len(model.history),
        "seconds_per_epoch": fmean(epoch["seconds"] for epoch in model.history),
        "trainable_weights": model.trainable_weights,
    }
    files = {f"{plot}.png": content for plot, content in plots.items()}
    return Report(task, vectorizer, parameters, metrics, model.history, files, model.save)


def _title(name: str, workload: str, split: str) -> str:
    return f"{name.replace('/', ' with ')}: {workload}, {split} split"
