from __future__ import annotations

from typing import TYPE_CHECKING, Any

from plancast.runtime.console import step
from plancast.runtime.reuse import reusable

if TYPE_CHECKING:
    import pandas as pd

    from plancast.models.graph.model import GraphModel
    from plancast.models.graph.settings import GraphSettings
    from plancast.models.seq2seq.model import Seq2SeqModel
    from plancast.models.seq2seq.settings import Seq2SeqSettings
    from plancast.queries.catalog import Catalog
    from plancast.vectorizers.vectorizer import Vectorizer

_ATTENTION_MAPS = 3
_LEGIBLE_INPUT = 220  # characters


def predict_with_baselines(task: str, examples: pd.DataFrame) -> pd.DataFrame:
    """Fitted on the workload's own training queries, so they are the same for every model."""
    from plancast.models.baselines import predict_baselines

    held_out = _held_out(examples)
    training = examples[examples["split"] == "train"]
    return _predictions(held_out, predict_baselines(training, held_out, task))


def predict_with_enriched_baselines(
    task: str, examples: pd.DataFrame, training: pd.DataFrame
) -> pd.DataFrame:
    """What the baselines make of the generated queries too, if the sequence models get any."""
    from plancast.models.baselines import predict_baselines

    held_out = _held_out(examples)
    found = predict_baselines(training, held_out, task) if training["generated"].any() else {}
    return _predictions(held_out, {f"enriched_{name}": each for name, each in found.items()})


@reusable("stored model")
def train_sequence_model(
    task: str,
    name: str,
    training: pd.DataFrame,
    examples: pd.DataFrame,
    vectorizer: Vectorizer,
    settings: Seq2SeqSettings,
    seed: int,
) -> Seq2SeqModel:
    validation = examples[examples["split"] == "validation"]
    with step(f"Training {task} with {name} on {len(training):,} queries") as progress:
        from plancast.models.seq2seq.training import train_seq2seq

        return train_seq2seq(training, validation, vectorizer, task, settings, seed, progress)


def predict_with_sequence_model(
    task: str, name: str, model: Seq2SeqModel, examples: pd.DataFrame
) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """The held-out predictions, and the attention on a few test queries of growing complexity."""
    held_out = _held_out(examples)
    with step(f"Predicting {task} with {name} for {len(held_out):,} queries"):
        predictions = _model_predictions(task, held_out, model.predict(held_out))
        maps = [model.attention(example) for example in _to_draw(held_out)]
    return predictions, [
        {"inputs": inputs, "outputs": outputs, "weights": weights.astype(float).round(3).tolist()}
        for inputs, outputs, weights in maps
    ]


@reusable("stored graph model")
def train_graph(
    plans: pd.DataFrame,
    statistics: Catalog,
    settings: GraphSettings,
    seed: int,
) -> GraphModel:
    training, validation = (plans[plans["split"] == part] for part in ("train", "validation"))
    with step(f"Training the graph model on {len(training):,} queries") as progress:
        from plancast.models.graph.training import train_graph_model

        return train_graph_model(training, validation, statistics, settings, seed, progress)


def search_held_out(
    model: GraphModel, splits: pd.DataFrame, statistics: Catalog, all_operators: bool
) -> pd.DataFrame:
    """The graph model's answers to all of its tasks, since one search gives them all."""
    from plancast.models.graph.targets import predict_targets

    held_out = _held_out(splits)
    with step(f"Predicting with graph for {len(held_out):,} queries") as progress:
        found = predict_targets(model, held_out, statistics, all_operators, progress)
    return held_out[["query_id"]].join(found)


def predict_with_graph(task: str, answers: pd.DataFrame, examples: pd.DataFrame) -> pd.DataFrame:
    """With one more baseline, `cost`: the search's own choice, without the network."""
    from plancast.vectorizers.cleansing import cleanse

    found = _held_out(examples)[["query_id"]].merge(answers, on="query_id", validate="one_to_one")
    predictions = _model_predictions(task, found, list(map(cleanse, found[task])))
    cost = [" ".join(cleanse(text)) for text in found[f"{task}_by_cost"]]
    if task == "full_plan":  # The confidence is in the whole plan.
        predictions["confidence"] = found["confidence"]
    return predictions.assign(cost=cost)


def _held_out(examples: pd.DataFrame) -> pd.DataFrame:
    return examples[examples["split"] != "train"]


def _predictions(examples: pd.DataFrame, tokens: dict[str, list[list[str]]]) -> pd.DataFrame:
    texts = {name: list(map(" ".join, each)) for name, each in tokens.items()}
    return examples[["query_id"]].assign(**texts)


def _model_predictions(task: str, examples: pd.DataFrame, tokens: list[list[str]]) -> pd.DataFrame:
    from plancast.models.seq2seq.grammar import PLAN_GRAMMARS, well_formed

    predictions = _predictions(examples, {"model": tokens})
    if task in PLAN_GRAMMARS:
        predictions["well_formed"] = [well_formed(each, task) for each in tokens]
    return predictions


def _to_draw(held_out: pd.DataFrame) -> list[pd.Series]:
    test = held_out[held_out["split"] == "test"]
    lengths = test["input"].str.len()
    legible = test[lengths <= max(_LEGIBLE_INPUT, lengths.min())]
    chosen = legible.drop_duplicates("complexity").sort_values("complexity")
    # The map of a single operator shows little.
    return [row for _, row in chosen.head(_ATTENTION_MAPS + 1).tail(_ATTENTION_MAPS).iterrows()]
