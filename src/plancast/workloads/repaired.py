"""A workload's queries with placeholders, in text that PostgreSQL can parse and type."""

import json
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

import pandas as pd

from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.normalized import number_of, placeholders_in
from plancast.sql.placeholder_types import typed
from plancast.sql.repair import plannable, with_likely_constants

NOT_DRAWN = "The workload has no values for it."

Row = dict[Any, Any]


def made_plannable(queries: pd.DataFrame, catalog: Catalog) -> pd.DataFrame:
    """The same queries, with normalized text repaired so that it has a generic plan."""
    return queries.assign(sql=[_plannable(each, catalog) for each in queries["sql"]])


def as_templates(queries: pd.DataFrame, catalog: Catalog, most: int) -> pd.DataFrame:
    """Give the `most` costliest templates their types. One without values gets NULLs for now."""
    rows, times = queries.to_dict("records"), Counter[str]()
    runs: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        text = row["template"] if _is_bound(row) else row["sql"]
        if "$" in text:
            runs[text].append(row)
            times[text] += time if (time := row.get("total_ms") or 0) > 0 else row["weight"] / 1e6
    for text, _ in times.most_common(most):
        if bound := [*filter(_is_bound, runs[text])]:
            _type(text, bound, catalog)
        if _numbers(text):
            _repair(text, [row for row in runs[text] if not _is_bound(row)], catalog)
    for text, _ in times.most_common()[most:]:
        for row in runs[text]:
            if not _is_bound(row) and _numbers(text):
                row["problem"] = "it is not among the costliest queries"
    return pd.DataFrame(rows) if runs else queries


def _is_bound(row: Row) -> bool:
    return isinstance(row.get("template"), str)


def _type(template: str, rows: list[Row], catalog: Catalog) -> None:
    """A driver may send a type with each value, and a log shows only the value."""
    columns = zip(*(json.loads(row["parameters"]) for row in rows), strict=False)
    with suppress(QueryError):
        text = typed(template, catalog, [next(filter(None, each), None) for each in columns])
        for row in rows:
            row["template"] = text


def _repair(sql: str, rows: list[Row], catalog: Catalog) -> None:
    try:
        text = typed(with_likely_constants(sql, catalog), catalog) if rows else sql
        blank = [None] * len(_numbers(text))
        change = {"sql": text, "template": text, "parameters": json.dumps(blank)}
        change |= {"drawn": NOT_DRAWN} if blank else {}
    except QueryError as error:
        change = {"problem": str(error)}
    for row in rows:
        row |= change


def _numbers(sql: str) -> set[int]:
    with suppress(QueryError):
        return set(map(number_of, placeholders_in(sql)))
    return set()


def _plannable(sql: str, catalog: Catalog) -> str:
    """The server may take what we cannot bind, or say better what is wrong."""
    with suppress(QueryError):
        return plannable(sql, catalog) if _numbers(sql) else sql
    return sql
