from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from plancast.errors import PlancastError
from plancast.runtime.console import say, step
from plancast.runtime.reuse import reusable

if TYPE_CHECKING:
    import pandas as pd

    from plancast.postgres.copies import Server
    from plancast.runtime.servers import Servers
    from plancast.sql.catalog import Catalog
    from plancast.workloads.tables import Tables

_REASONS_SHOWN = 3
_ONLY_NAMES = ("insufficient privilege", "undefined table")
_PLANNED_ON_ALL = 40


def _a_late_query_can_be_planned(
    stored: list[pd.DataFrame],
    queries: pd.DataFrame,
    statistics: Catalog,
    tables: Tables,
    servers: Servers,
    workload: str,
    timeout_seconds: float,
) -> bool:
    """Whether a timeout came from a lock or a busy server, which no snapshot shows."""
    _, rejects = stored
    timed_out = [reason.startswith("timed out") for reason in rejects["reason"]]
    late = queries[queries["query_id"].isin(rejects.loc[timed_out, "query_id"])]
    if late.empty:
        return False
    with step(f"Retrying {len(late):,} queries that timed out") as progress:
        copies = servers.copies(tables, workload, statistics)
        return not explain_on(copies, statistics, late, timeout_seconds, progress)[0].empty


@reusable("stored plans", unless=_a_late_query_can_be_planned)
def extract_plans(
    queries: pd.DataFrame,
    statistics: Catalog,
    tables: Tables,
    servers: Servers,
    workload: str,
    timeout_seconds: float,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Run EXPLAIN on each query, which ends in either the plans or the rejects."""
    with step(f"Planning {len(queries):,} queries") as progress:
        copies = servers.copies(tables, workload, statistics)
        plans, rejects = explain_on(copies, statistics, queries, timeout_seconds, progress)
    if plans.empty:
        raise PlancastError(
            f"PostgreSQL planned none of {len(queries):,} queries: {commonest_reasons(rejects)}."
            " Check that they belong to this database, and the role's rights and search_path."
        )
    if len(rejects):
        say(f"Rejected {len(rejects):,} of {len(queries):,}: {commonest_reasons(rejects)}.")
    return plans, rejects


def explain_on(
    copies: list[Server],
    statistics: Catalog,
    queries: pd.DataFrame,
    timeout_seconds: float,
    progress: Callable[[int, int], None],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The first server's plans and rejects. Those that plan exactly as it does share the work."""
    from plancast.postgres.explain import explain_queries

    # A catalog lacks some of what the planner reads, such as extended statistics.
    sample = queries.iloc[:: max(len(queries) // _PLANNED_ON_ALL, 1)]

    def planning(server: Server) -> list[object]:
        plans, _ = explain_queries(server.dsn, statistics, sample, timeout_seconds)
        return [server.version, server.catalog.settings, server.catalog.tables, *plans["plan"]]

    first, *others = copies
    expected = planning(first) if others else None
    replicas = []
    for server in others:
        if planning(server) == expected:
            replicas.append(server.dsn)
        else:
            say(
                f"{server} plans nothing: its statistics, rights or minor version are not exactly"
                f" those of {first}. A physical replica that has caught up would do."
            )
    if replicas:
        say(f"{len(replicas) + 1} servers share the planning.")
    return explain_queries(first.dsn, statistics, queries, timeout_seconds, progress, replicas)


def reason_counts(rejects: pd.DataFrame) -> dict[str, int]:
    """By the part before the colon, since the rest may quote a literal."""
    return dict(Counter(reason.partition(":")[0] for reason in rejects["reason"]).most_common())


def commonest_reasons(rejects: pd.DataFrame) -> str:
    """Each with its first case, where that holds a place or a name and never a literal."""
    cases: dict[str, str] = {}
    for stage, reason in zip(rejects["stage"], rejects["reason"], strict=True):
        kind, _, case = reason.partition(":")
        if case and (stage != "plan_extraction" or kind in _ONLY_NAMES):
            cases.setdefault(kind, f", such as:{case}")
    counts = [f"{kind} ({n:,}{cases.get(kind, '')})" for kind, n in reason_counts(rejects).items()]
    return "; ".join(counts[:_REASONS_SHOWN]) + ("; and others" if counts[_REASONS_SHOWN:] else "")
