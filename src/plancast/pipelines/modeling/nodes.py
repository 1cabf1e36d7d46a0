from __future__ import annotations

from typing import TYPE_CHECKING, Any

from plancast.errors import PlancastError
from plancast.models.interface import QUESTION_COLUMNS, Model, Questions, TrainingData
from plancast.models.registry import models
from plancast.models.repeats import Repeats
from plancast.runtime.console import step
from plancast.runtime.reuse import reusable

if TYPE_CHECKING:
    import pandas as pd

    from plancast.sql.catalog import Catalog

_ATTENTION_MAPS = 3
_LEGIBLE_INPUT = 220  # characters


def fit_baselines(task: str, examples: pd.DataFrame) -> pd.DataFrame:
    """Answer the held-out queries with `rule`, `nearest` and `dummy`.

    They are fitted on the workload's own training queries, so they are the same for every model.
    """
    from plancast.models.baselines import predict_baselines

    held_out = examples[examples["split"] != "train"]
    training = examples[examples["split"] == "train"]
    return held_out[["query_id"]].join(predict_baselines(training, held_out, task))


@reusable("stored model", uses=lambda name, **_: [models()[name]])
def train(
    name: str,
    plans: pd.DataFrame,
    statistics: Catalog,
    all_operators: bool,
    settings: Any,
    seed: int,
    repeats: int,
    task: str | None = None,
    training: pd.DataFrame | None = None,
    examples: pd.DataFrame | None = None,
    vectorizers: Repeats | None = None,
) -> Repeats:
    """Fit a model once for each seed: to a task's examples, or to the plans if it is shared."""
    if settings is None:
        raise PlancastError(f"Give `{name}` its parameters, in conf/base/parameters_{name}.yml.")
    if training is None or examples is None:
        training, validation = (plans[plans["split"] == part] for part in ("train", "validation"))
    else:
        validation = examples[examples["split"] == "validation"].assign(generated=False)
        plan = plans.set_index("query_id")["plan"]
        training, validation = (each.join(plan, "query_id") for each in (training, validation))
    data = TrainingData(training, validation, task, statistics, all_operators)

    def fit(repeat: int) -> Model:
        subject = f"{task} with {name}" if task else f"the {name} model"
        which = f", seed {seed + repeat}" if repeats > 1 else ""
        given = data._replace(vectorizer=vectorizers[repeat]) if vectorizers else data
        with step(f"Training {subject} on {len(data.training):,} queries{which}") as progress:
            return models()[name].fit(given, settings, seed + repeat, progress)

    return Repeats.fit(repeats, fit)


def predict(
    task: str,
    name: str,
    trained: Repeats,
    examples: pd.DataFrame,
    statistics: Catalog,
    all_operators: bool,
    seed: int,
) -> pd.DataFrame:
    """Answer the validation and test queries with each seed's model, which sees no target."""
    import pandas as pd

    from plancast.models.answers import cleansed_answers

    held_out = examples[examples["split"] != "train"].reset_index(drop=True)
    questions = Questions(held_out[QUESTION_COLUMNS], task, statistics, all_operators)
    with step(f"Predicting {task} with {name} for {len(held_out):,} queries"):
        return pd.concat(
            held_out[["query_id"]].assign(seed=number).join(cleansed_answers(model, questions))
            for number, model in enumerate(trained, seed)
        )


def predict_with_attention(
    trained: Repeats, examples: pd.DataFrame, **inputs: Any
) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """Answer the held-out queries, and keep the attention on a few of growing complexity."""
    predictions = predict(trained=trained, examples=examples, **inputs)
    test = examples[examples["split"] == "test"]
    lengths = test["input"].str.len()
    legible = test[lengths <= max(_LEGIBLE_INPUT, lengths.min())]
    chosen = legible.drop_duplicates("complexity").sort_values("complexity")
    # The map of a single operator shows little.
    rows = chosen.head(_ATTENTION_MAPS + 1).tail(_ATTENTION_MAPS)[QUESTION_COLUMNS]
    return predictions, [
        {"inputs": tokens, "outputs": steps, "weights": weights.astype(float).round(3).tolist()}
        for tokens, steps, weights in (trained[0].attention(row) for _, row in rows.iterrows())
    ]
