from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from plancast.errors import PlancastError
from plancast.pipelines.console import say, step

if TYPE_CHECKING:
    import pandas as pd

    from plancast.datasets.servers import Servers
    from plancast.postgres.copies import Server
    from plancast.queries.catalog import Catalog
    from plancast.workloads.tables import Tables

_REASONS_SHOWN = 3
_ONLY_NAMES = ("insufficient privilege", "undefined table")
_PLANNED_ON_ALL = 40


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

    def planned(some: pd.DataFrame, title: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        with step(title) as progress:
            copies = servers.copies(tables, workload, statistics)
            return explain_on(copies, statistics, some, timeout_seconds, progress)

    # A timeout may have come from a lock or a busy server, which no snapshot shows.
    if earlier and len(late := _timed_out(queries, earlier[1])):
        recovered, _ = planned(late, f"Retrying {len(late):,} queries that timed out")
        earlier = earlier if recovered.empty else None
    if earlier:
        say("Reusing the stored plans: nothing has changed.")
        plans, rejects = earlier
    else:
        plans, rejects = planned(queries, f"Planning {len(queries):,} queries")
    if plans.empty:
        raise PlancastError(
            f"PostgreSQL planned none of {len(queries):,} queries: {commonest_reasons(rejects)}."
            " Check that they belong to this database, and the role's rights and search_path."
        )
    if len(rejects):
        say(f"Rejected {len(rejects):,} of {len(queries):,}: {commonest_reasons(rejects)}.")
    return plans, rejects


def _timed_out(queries: pd.DataFrame, rejects: pd.DataFrame) -> pd.DataFrame:
    late = [reason.startswith("timed out") for reason in rejects["reason"]]
    return queries[queries["query_id"].isin(rejects.loc[late, "query_id"])]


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
