"""Frames of planned queries, described for the split and encoded for a task."""

from functools import cache

import pandas as pd

from plancast.models.training import Progress
from plancast.plans.examples import EncodedExample, encode_example
from plancast.plans.operators import is_nested, operator_set_key, operators_of
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError


def with_keys(queries: pd.DataFrame, catalog: Catalog) -> pd.DataFrame:
    """The queries that can be read, with their `key`, and `complexity` in joins and scans."""

    @cache
    def described(database: str, sql: str) -> tuple[str, int, bool] | None:
        try:
            query = bind(sql, catalog.of(database))
        except QueryError:
            return None
        operators = operators_of(query, all_operators=False)
        return operator_set_key(operators), len(operators), is_nested(query)

    found = list(map(described, queries["database"], queries["sql"]))
    return _beside(queries, found, {"key": str, "complexity": int, "nested": bool})


def encode_examples(
    plans: pd.DataFrame,
    catalog: Catalog,
    task: str,
    all_operators: bool,
    progress: Progress | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A task's examples, and the rejects. A query that the task does not take is in neither."""

    @cache
    def encoded(
        database: str, sql: str, plan: str
    ) -> tuple[EncodedExample | None, tuple[str] | None]:
        try:
            return encode_example(sql, plan, catalog.of(database), task, all_operators), None
        except QueryError as error:
            return None, (str(error),)

    outcomes = []
    for row in zip(plans["database"], plans["sql"], plans["plan"], strict=True):
        outcomes.append(encoded(*row))
        if progress:
            progress(len(outcomes), len(plans))
    queries = plans[["query_id", "database", "sql", "weight"]]
    examples = _beside(
        queries, [example for example, _ in outcomes], EncodedExample.__annotations__
    )
    failed = queries.drop(columns="weight").assign(stage="encoding")
    return examples, _beside(failed, [reason for _, reason in outcomes], {"reason": str})


def _beside(frame: pd.DataFrame, rows: list, types: dict[str, type]) -> pd.DataFrame:
    """The frame with more columns, less the rows for which they are None."""
    kept = frame.iloc[[i for i, row in enumerate(rows) if row]].reset_index(drop=True)
    return kept.join(pd.DataFrame([row for row in rows if row], columns=list(types)).astype(types))
