from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from plancast.errors import PlancastError
from plancast.pipelines.console import say, step

if TYPE_CHECKING:
    import pandas as pd

    from plancast.datasets.servers import Servers
    from plancast.queries.catalog import Catalog
    from plancast.workloads.tables import Tables

_REASONS_SHOWN = 3


def extract_plans(
    queries: pd.DataFrame,
    statistics: Catalog,
    tables: Tables,
    servers: Servers,
    workload: str,
    timeout_seconds: float,
    earlier: list[pd.DataFrame] | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each query ends in either the plans or the rejects."""
    from plancast.postgres.explain import explain_queries

    if earlier:
        say("Reusing the stored plans: nothing has changed.")
        plans, rejects = earlier
    else:
        with step(f"Planning {len(queries):,} queries") as progress:
            dsn, _ = servers.holding(tables, workload)
            plans, rejects = explain_queries(dsn, statistics, queries, timeout_seconds, progress)
    if plans.empty:
        raise PlancastError(
            f"PostgreSQL planned none of {len(queries):,} queries: {commonest_reasons(rejects)}."
            " Check that they belong to this database, and the role's rights and search_path."
        )
    if len(rejects):
        say(f"Rejected {len(rejects):,} of {len(queries):,}: {commonest_reasons(rejects)}.")
    return plans, rejects


def reason_counts(rejects: pd.DataFrame) -> dict[str, int]:
    """By the part before the colon, since the rest may quote a literal."""
    return dict(Counter(reason.partition(":")[0] for reason in rejects["reason"]).most_common())


def commonest_reasons(rejects: pd.DataFrame) -> str:
    counts = [f"{reason} ({count:,})" for reason, count in reason_counts(rejects).items()]
    return "; ".join(counts[:_REASONS_SHOWN]) + ("; and others" if counts[_REASONS_SHOWN:] else "")
