"""Frames of queries as the stats model's examples, and its plans as a task's answers."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice

import pandas as pd

from plancast.models.interface import Questions
from plancast.models.stats.choices import TokenExample, choices_of
from plancast.models.stats.decoding import Scorer, decode
from plancast.planner.planner import Planner
from plancast.plans.examples import target_text, task_operators
from plancast.plans.tree import read_plan
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.tree import Scan
from plancast.vectorizers.stats.tokens import TokenBatch, Tokens, Vectorized

_BATCH_SIZE = 256


def examples_of(
    plans: pd.DataFrame, catalog: Catalog, all_operators: bool, max_tables: float = math.inf
) -> Iterator[TokenExample]:
    """One for each distinct query that can be read, and that leaves something to choose."""
    planner = Planner(catalog)
    distinct = plans.drop_duplicates(["database", "sql"])
    for database, sql, plan in distinct[["database", "sql", "plan"]].to_numpy():
        with suppress(QueryError):
            query = bind(sql, catalog.of(database))
            if sum(isinstance(each, Scan) for each in query.relations.values()) > max_tables:
                continue
            vectorized = Vectorized(planner, query)
            choices = choices_of(vectorized, read_plan(plan), all_operators)
            if len(choices.joins) or len(choices.labels):
                yield TokenExample(vectorized.tokens, choices)


def answer(
    questions: Questions, scorers: Mapping[str, Callable[[Tokens], Scorer]]
) -> dict[str, list[str]]:
    """Each scorer's target for each query. It is empty for one that cannot be read."""
    frame, task, catalog, all_operators = questions
    asked, planner = list(zip(frame["database"], frame["sql"], strict=True)), Planner(catalog)

    def readable() -> Iterator[tuple[tuple[str, str], Vectorized]]:
        for database, sql in dict.fromkeys(asked):
            with suppress(QueryError):
                yield (database, sql), Vectorized(planner, bind(sql, catalog.of(database)))

    answers, pending = {name: dict.fromkeys(asked, "") for name in scorers}, readable()
    while queries := dict(islice(pending, _BATCH_SIZE)):
        batch = TokenBatch([each.tokens for each in queries.values()])
        for name, scorer in scorers.items():
            plans = decode(list(queries.values()), batch, scorer(batch.tokens))
            for (key, each), plan in zip(queries.items(), plans, strict=True):
                operators = task_operators(each.query, task, all_operators)
                with suppress(QueryError):
                    answers[name][key] = target_text(each.query, operators, plan, task)
    return {name: [texts[key] for key in asked] for name, texts in answers.items()}
