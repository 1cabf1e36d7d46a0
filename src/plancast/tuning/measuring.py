"""Time a workload's queries as written, and generated ones like them, to learn run times from."""

import math
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import pandas as pd
from msgspec import structs

from plancast.advice.safety import why_unsafe
from plancast.advice.stored import TOLERATED
from plancast.errors import PlancastError
from plancast.evaluation.examples import with_keys
from plancast.evaluation.settings import SplitSettings
from plancast.evaluation.splits import PARTS, assign_splits, held_out_keys
from plancast.models.training import Progress
from plancast.postgres.timing import Interrupted, Run, Stopwatch, TimedOut, stopwatch
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.printer import explainable
from plancast.sql.query import Query
from plancast.workloads.generator.columns import queryable_tables
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import MAX_TABLES, GeneratorSettings
from plancast.workloads.identity import template_id

_COLUMNS = {
    **dict.fromkeys(("query_id", "database", "template", "sql", "plan"), "str"),
    **{"ms": "float", "finished": "bool", "generated": "bool"},
}

# Shares of the budget. Many short runs teach more than a few long ones, so long ones come last.
_FIRST_LIMIT, _LAST_LIMIT, _FOR_GIVEN = 1 / 300, 1 / 15, 0.8
_SHORTEST_LIMIT_MS, _LONGER = 100, 4
_PLANNING_LIMIT_MS = 10_000
_RERUN_BELOW_MS = 100  # Noise and a cold cache only ever add time.
_GENERATED_AT_A_TIME, _MOST_GENERATED, _EXAMPLES = 500, 5000, 300
_LATE = "the budget ran out"


class Measured(NamedTuple):
    timings: pd.DataFrame  # a row for each query that ran; one not `finished` takes over `ms`
    left_out: Counter[str]  # of the given queries, by the reason, which quotes no value


def measure_queries(
    dsn: str,
    catalog: Catalog,
    queries: pd.DataFrame,
    seconds: float,
    seed: int,
    progress: Progress,
    held_out: Collection[str] = (),
    most_generated: int = _MOST_GENERATED,
) -> Measured:
    """Run queries one at a time, read-only, until the budget is spent or none is left.

    No generated query is modelled on a template in `held_out`, or has one.
    """
    (search_path,) = catalog.databases.values()
    with stopwatch(dsn, search_path) as watch:
        measurer = _Measurer(watch, catalog, seconds, progress)
        measurer.time_given(queries, seed)
        examples = queries[[template_id(sql) not in held_out for sql in queries["sql"]]]
        examples = examples.sample(frac=1, random_state=seed)
        generated = generated_like(catalog, examples, seed, most_generated)
        measurer.time_generated(islice(generated, most_generated), held_out)
    timings = pd.DataFrame(measurer.rows.values(), columns=list(_COLUMNS)).astype(_COLUMNS)
    missed = queries.loc[~queries["query_id"].isin(measurer.rows), "query_id"]
    return Measured(timings, Counter(measurer.refused.get(each, _LATE) for each in missed))


def measure_for_study(
    dsn: str,
    catalog: Catalog,
    queries: pd.DataFrame,
    seconds: float,
    seed: int,
    progress: Progress,
    most_generated: int = _MOST_GENERATED,
) -> Measured:
    """`measure_queries`, with each query's `complexity` and `split`. Generated ones only train."""
    templates = queries.assign(key=queries["sql"].map(template_id))
    templates["split"] = assign_splits(templates, SplitSettings(by="unseen_input", seed=seed))
    held_out = held_out_keys(templates)
    timings, left_out = measure_queries(
        dsn, catalog, queries, seconds, seed, progress, held_out, most_generated
    )
    splits = dict(zip(templates["key"], templates["split"], strict=True))
    timings = with_keys(timings, catalog).drop(columns=["key", "nested"])
    timings["split"] = [splits.get(each, "train") for each in timings["template"]]
    if missing := [
        part for part in PARTS if part not in set(timings["split"][timings["finished"]])
    ]:
        raise PlancastError(
            f"{what_ran(Measured(timings, left_out))} None of the {missing[0]} split ran to its"
            " end. Raise measure.budget, or give more queries."
        )
    return Measured(timings, left_out)


def what_ran(measured: Measured) -> str:
    generated, finished = measured.timings["generated"], measured.timings["finished"]
    reasons = "; ".join(f"{why} ({count:,})" for why, count in measured.left_out.most_common(3))
    return (
        f"Timed {(~generated).sum():,} of the workload's queries and {generated.sum():,} generated"
        f" ones; {(~finished).sum():,} were cut off."
        + (f" Not timed: {reasons}." if reasons else "")
    )


class _Measurer:
    def __init__(
        self, watch: Stopwatch, catalog: Catalog, seconds: float, progress: Progress
    ) -> None:
        self._stopwatch, self._catalog = watch, catalog
        self._budget_ms, self._progress = 1000 * seconds, progress
        self._first_limit = max(_FIRST_LIMIT * self._budget_ms, _SHORTEST_LIMIT_MS)
        self._started = time.monotonic()
        self.rows: dict[str, tuple[object, ...]] = {}
        self.refused: dict[str, str] = {}  # why, by query_id
        self._seen: set[str] = set()

    def time_given(self, queries: pd.DataFrame, seed: int) -> None:
        """Each template runs once before any is repeated. What is cut off gets longer next time."""
        shuffled = queries.sample(frac=1, random_state=seed).reset_index(drop=True)
        turns = shuffled.groupby(shuffled["sql"].map(template_id)).cumcount()
        waiting = list(shuffled.loc[turns.sort_values(kind="stable").index].itertuples())
        limit, share = self._first_limit, 1.0
        while waiting and limit <= max(_LAST_LIMIT * self._budget_ms, 5 * self._first_limit):
            waiting = [row for row in waiting if self._is_cut_off(row, limit, share, False)]
            limit, share = _LONGER * limit, _FOR_GIVEN

    def time_generated(self, queries: Iterator[Any], held_out: Collection[str]) -> None:
        while self._left_ms(1) >= self._first_limit and (row := next(queries, None)):
            if row.sql not in self._seen and template_id(row.sql) not in held_out:
                self._is_cut_off(row, self._first_limit, 1, True)

    def _left_ms(self, share: float) -> float:
        spent = 1000 * (time.monotonic() - self._started)
        self._progress(int(min(spent, self._budget_ms) / 1000), int(self._budget_ms / 1000) or 1)
        return share * self._budget_ms - spent

    def _is_cut_off(self, row: Any, limit_ms: float, share: float, generated: bool) -> bool:
        """Time a query if the budget's `share` allows, and tell whether it reached its limit."""
        if self._left_ms(share) < limit_ms / _LONGER or self._left_ms(1) < limit_ms:
            return False
        self._seen.add(row.sql)
        why = "it cannot be read"
        try:
            query = bind(row.sql, self._catalog)
            if not (why := _why_not_run(query)):
                why = "it failed, or met a lock"
                ms, finished, plan = self._time(Run(explainable(query), {}), limit_ms)
                text = msgspec.json.encode(plan).decode()
                own = (row.query_id, row.database, template_id(row.sql), row.sql, text)
                self.rows[row.query_id] = (*own, round(ms, 3), finished, generated)
                return not finished
        except (QueryError, Interrupted, TimedOut):
            pass
        self.refused[row.query_id] = why
        return False

    def _time(self, run: Run, limit_ms: float) -> tuple[float, bool, object]:
        started = time.monotonic()
        try:
            ms, plan = self._stopwatch.analyze(run, limit_ms)
        except TimedOut:  # The role's own limit may have come first.
            ms = min(limit_ms, 1000 * (time.monotonic() - started))
            return ms, False, self._stopwatch.explain(run, _PLANNING_LIMIT_MS)
        if ms < _RERUN_BELOW_MS:
            with suppress(TimedOut):
                ms = min(ms, self._stopwatch.analyze(run, limit_ms)[0])
        return ms, True, plan


def _why_not_run(query: Query) -> str:
    if query.has_placeholders:
        return "it has placeholders and no values"
    return why_unsafe(query, TOLERATED) or ""


def generated_like(
    catalog: Catalog, given: pd.DataFrame, seed: int, most: int = _MOST_GENERATED
) -> Iterator[Any]:
    """Queries of the given ones' sizes, over the tables and views that those name themselves."""
    queries = {}
    for index, sql in enumerate(given["sql"]):
        with suppress(QueryError):
            queries[index] = bind(sql, catalog)
        if len(queries) == _EXAMPLES:
            break
    named = {
        id(r.table) for query in queries.values() for r in query.relations.keys() - query.hidden
    }
    tables = tuple(table for table in catalog.tables if id(table) in named)
    if not queryable_tables(catalog := structs.replace(catalog, tables=tables)):
        return
    shape = GeneratorSettings(
        count=min(most, _GENERATED_AT_A_TIME),
        min_tables=1,
        max_tables=min(max(len(query.relations) for query in queries.values()), MAX_TABLES),
        size_decay=0.7,
        advanced_share=0.3,
        join_on_share=0.5,
    )
    for turn in range(1, 1 + math.ceil(most / _GENERATED_AT_A_TIME)):
        yield from generate_queries(
            catalog, shape, seed + turn, given.iloc[[*queries]]
        ).itertuples()
