"""What a run says of itself in MLflow: its name, description, facts and tables."""

from __future__ import annotations

from collections.abc import Mapping
from statistics import fmean
from typing import TYPE_CHECKING

from plancast.models.registry import models

if TYPE_CHECKING:
    import pandas as pd

    from plancast.evaluation.settings import SplitSettings
    from plancast.models.interface import Model
    from plancast.models.serving import SqlModel
    from plancast.models.training import History

_EXAMPLES = 2


def setting(workload: str, split: SplitSettings) -> str:
    """The workload and the split, as in `cosql, flat queries, random split`."""
    flat = ", flat queries" if split.flat_only else ""
    return f"{workload}{flat}, {split.by} split" + (f" {split.seed}" if split.seed else "")


def baselines_of(name: str, results: pd.DataFrame) -> dict[str, str]:
    """The baselines among a model's results, each with what it is."""
    from plancast.evaluation.scores import BASELINES

    enriched = {f"enriched_{each}": f"`{each}`, with the generated queries" for each in BASELINES}
    known = {**models()[name].baselines, **BASELINES, **enriched}
    return {column: meaning for column, meaning in known.items() if column in results}


def description(
    name: str,
    baselines: Mapping[str, str],
    metrics: Mapping[str, float],
    seeds: int,
    rule: str,
) -> str:
    """Markdown, whose first words are the score: the list of runs shows no more."""
    model, over = models()[name], f", as the mean of {seeds} seeds" if seeds > 1 else ""
    lines = [
        "{exact_match:.1%} exact, against {rule_exact_match:.1%} for `rule`, on {examples:,.0f} "
        "test queries{over}. The 95% interval is {exact_match_low:.1%} to {exact_match_high:.1%}, "
        "and token accuracy is {token_accuracy:.1%}.\n".format(over=over, **metrics),
        f"`{name}`: {about(name)}\n",
        "Baselines on the same queries:\n",
    ]
    for baseline, meaning in baselines.items():
        chosen = f" Here it is: {rule}." if baseline == "rule" else ""
        lines.append(
            f"- `{baseline}`, {metrics[f'{baseline}_exact_match']:.1%}: {meaning}.{chosen}"
        )
    if seeds > 1:
        lines.append("\nThe logged model and the predictions are of the seed that validated best.")
    elif "epochs" in metrics:
        lines.append(f"\n`epoch_accuracy` and `epoch_val_accuracy` are the {model.accuracy}.")
    return "\n".join(lines)


def about(name: str) -> str:
    return (models()[name].__doc__ or "a model of your own.").strip().partition("\n")[0]


def facts(model: Model) -> tuple[dict[str, str], dict[str, float], History]:
    """A trained model's own parameters, metrics, and metrics of each epoch."""
    from plancast.models.training import KEPT, kept_epoch

    details = dict(model.details)
    if history := model.history:
        details["epochs"] = len(history)
        details["seconds_per_epoch"] = fmean(epoch.get("seconds", 0) for epoch in history)
        if kept := kept_epoch(history):
            details["kept_epoch"] = kept
    return (
        {key: value for key, value in details.items() if isinstance(value, str)},
        {key: value for key, value in details.items() if not isinstance(value, str)},
        [{key: value for key, value in epoch.items() if key != KEPT} for epoch in history],
    )


def predictions_table(
    results: pd.DataFrame, queries: pd.DataFrame, baselines: Mapping[str, str]
) -> pd.DataFrame:
    """A row for each test query: `queries`' columns, its target, and each predictor's answer."""
    from plancast.evaluation.scores import compared

    test = results[results["split"] == "test"]
    test = test.assign(prediction=test["model"], exact=compared(test, "model")["exact"])
    columns = ["database", "complexity", "input", "target", "prediction", "exact", *baselines]
    return queries.merge(test[["query_id", *columns]], on="query_id")


def example(model: SqlModel, table: pd.DataFrame) -> pd.DataFrame:
    """Short test queries with several operators. Where their text is private, one is made up."""
    import pandas as pd

    from plancast.sql.names import quoted

    if "sql" in table:
        ranked = table.assign(single=table["complexity"] < 2, length=table["sql"].str.len())
        ranked = ranked.sort_values(["single", "length"])
        ranked = ranked.drop_duplicates("input" if "input" in table else "sql")
        return ranked[model.input_columns].head(_EXAMPLES).reset_index(drop=True)
    first = next(each for each in model.catalog.tables if each.columns)
    name, column = map(quoted, (first.name, first.columns[0].name))
    sql = f"SELECT * FROM {quoted(first.schema)}.{name} WHERE {column} IS NOT NULL"
    return pd.DataFrame({"sql": [sql]})
