"""The graph model's answers to every task, from one search of each query."""

from contextlib import suppress

import pandas as pd

from plancast.models.graph.model import GraphModel, Ranking
from plancast.planner.candidates import CandidatePlan
from plancast.planner.planner import Planner
from plancast.plans.alignment import Alignment
from plancast.plans.examples import TARGETS, task_operators
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError

_NO_ANSWER: tuple[str | float, ...] = ("",) * (2 * len(TARGETS)) + (0.0,)  # counts as wrong


def predict_targets(
    model: GraphModel, queries: pd.DataFrame, catalog: Catalog, all_operators: bool
) -> pd.DataFrame:
    """The columns are `TASK`, `TASK_by_cost` without the network, and the plan's `confidence`."""
    asked = list(zip(queries["database"], queries["sql"], strict=True))
    rows = dict.fromkeys(asked, _NO_ANSWER)
    texts = [(sql, catalog.of(database)) for database, sql in rows]
    rankings = zip(rows, model.rank_all(Planner(catalog), texts), strict=True)
    for query, ranking in rankings:
        if isinstance(ranking, Ranking):
            with suppress(QueryError):
                rows[query] = _answers(ranking, all_operators)
    columns = [*TARGETS, *(f"{task}_by_cost" for task in TARGETS), "confidence"]
    return pd.DataFrame([rows[query] for query in asked], queries.index, columns)


def _answers(ranking: Ranking, all_operators: bool) -> tuple[str | float, ...]:
    query, (best, confidence) = ranking.query, ranking.candidates[0]

    def targets(candidate: CandidatePlan) -> list[str]:
        alignment = Alignment(query, candidate.plan())
        return [
            text(task_operators(query, task, all_operators), alignment)
            for task, text in TARGETS.items()
        ]

    likeliest = targets(best)
    return (
        *likeliest,
        *(targets(CandidatePlan(best.root, {})) if best.swaps else likeliest),
        confidence,
    )
