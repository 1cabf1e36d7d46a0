"""Frames of queries as the stats model's examples, and its plans as a task's answers."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice

import pandas as pd

from plancast.models.interface import Questions
from plancast.models.stats.choices import Example, choices_of
from plancast.models.stats.decoding import Scorer, decode
from plancast.plans.examples import target_text, task_operators
from plancast.plans.tree import read_plan
from plancast.queries.build import build_graph
from plancast.queries.catalog import Catalog
from plancast.queries.errors import QueryError
from plancast.search.planner import Planner
from plancast.vectorizers.stats.tokens import Batch, Query, Tokens

_BATCH_SIZE = 256


def examples_of(
    plans: pd.DataFrame, catalog: Catalog, all_operators: bool, max_tables: float = math.inf
) -> Iterator[Example]:
    """One for each distinct query that can be read, and that leaves something to choose."""
    planner = Planner(catalog)
    distinct = plans.drop_duplicates(["database", "sql"])
    for database, sql, plan in distinct[["database", "sql", "plan"]].to_numpy():
        with suppress(QueryError):
            graph = build_graph(sql, catalog.of(database))
            if sum(each.kind == "table" for each in graph.relations) > max_tables:
                continue
            query = Query(planner, graph)
            choices = choices_of(query, read_plan(plan), all_operators)
            if len(choices.joins) or len(choices.labels):
                yield Example(query.tokens, choices)


def answer(
    questions: Questions, scorers: Mapping[str, Callable[[Tokens], Scorer]]
) -> dict[str, list[str]]:
    """Each scorer's target for each query. It is empty for one that cannot be read."""
    frame, task, catalog, all_operators = questions
    asked, planner = list(zip(frame["database"], frame["sql"], strict=True)), Planner(catalog)

    def readable() -> Iterator[tuple[tuple[str, str], Query]]:
        for database, sql in dict.fromkeys(asked):
            with suppress(QueryError):
                yield (database, sql), Query(planner, build_graph(sql, catalog.of(database)))

    answers, pending = {name: dict.fromkeys(asked, "") for name in scorers}, readable()
    while queries := dict(islice(pending, _BATCH_SIZE)):
        batch = Batch([query.tokens for query in queries.values()])
        for name, scorer in scorers.items():
            plans = decode(list(queries.values()), batch, scorer(batch.tokens))
            for (key, query), plan in zip(queries.items(), plans, strict=True):
                operators = task_operators(query.graph, task, all_operators)
                with suppress(QueryError):
                    answers[name][key] = target_text(query.graph, operators, plan, task)
    return {name: [texts[key] for key in asked] for name, texts in answers.items()}
