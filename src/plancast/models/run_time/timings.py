"""The measurements that the run-time model learns from, and their plans as its inputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec import Struct, structs

from plancast.planner.planner import Planner
from plancast.plans.tree import read_plan
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.vectorizers.run_time import PlanFeatures, own_plan_features, plan_features

if TYPE_CHECKING:
    import pandas as pd

FEWEST_TEMPLATES = 20  # that finished, to learn from
_MOST_MODELLED = 800  # Planning one takes ten times as long as all else, and most plans are alike.


class Timing(Struct, frozen=True, omit_defaults=True):
    """One execution of one plan."""

    template: str  # any name that the plans of one query share, and its repeats with other values
    sql: str
    settings: dict[str, str]  # beside the server's
    plan: dict[str, Any]  # as EXPLAIN gives it; only its estimates are read
    ms: float
    finished: bool  # otherwise it takes longer than `ms`
    generated: bool = False  # and so not like the queries that will be asked about
    fixed_choice: str = ""  # which it followed, if any
    default_ms: float = 0  # beside a fixed choice, the time of the query as written


class Example(NamedTuple):
    timing: Timing
    plan: PlanFeatures


def examples_of(timings: Iterable[Timing], catalog: Catalog) -> Iterator[Example]:
    """Each timing with the server's plan, and many again with the planner model's.

    Without a server only the second is known, so the model must learn how far to trust it.
    """

    @cache
    def planner(settings: frozenset[tuple[str, str]]) -> Planner:
        return Planner(structs.replace(catalog, settings=catalog.settings | dict(settings)))

    bound = lru_cache(16)(lambda sql: bind(sql, catalog))
    plain = 0
    for timing in sorted(timings, key=lambda each: each.generated):
        with suppress(QueryError):  # The schema may have changed since it ran.
            query, settings = bound(timing.sql), timing.settings
            yield Example(timing, plan_features(read_plan(timing.plan), query, settings))
            if not settings and (plain := plain + 1) > _MOST_MODELLED:
                continue
            search = planner(frozenset(settings.items())).search(query)
            yield Example(timing, own_plan_features(search, query, settings))


def timings_of(frame: pd.DataFrame) -> list[Timing]:
    """The timings that `tuning.measuring` gives as a table."""
    return [
        Timing(r.template, r.sql, {}, msgspec.json.decode(r.plan), r.ms, r.finished, r.generated)
        for r in frame.itertuples()
    ]


def features_of(queries: pd.DataFrame, catalog: Catalog) -> list[PlanFeatures]:
    """From each row's `plan`, or where that is null, from the planner model's plan of its `sql`."""
    planner, found = Planner(catalog), []
    for sql, plan in zip(queries["sql"], queries["plan"], strict=True):
        query = bind(sql, catalog)
        if isinstance(plan, str):
            found.append(plan_features(read_plan(plan), query))
        else:
            found.append(own_plan_features(planner.search(query), query))
    return found
