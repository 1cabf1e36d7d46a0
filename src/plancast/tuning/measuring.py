"""Time a workload's queries as written, and generated ones like them, to learn run times from."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import count

import msgspec
import pandas as pd
from msgspec import structs

from plancast.advice.safety import why_unsafe
from plancast.advice.stored import TOLERATED
from plancast.postgres.timing import Interrupted, Run, Stopwatch, TimedOut
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.printer import explainable
from plancast.sql.query import Query
from plancast.workloads.generator.columns import queryable_tables
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import MAX_TABLES, GeneratorSettings
from plancast.workloads.identity import template_id

COLUMNS = {
    **dict.fromkeys(("query_id", "database", "sql", "plan"), "str"),
    **{"ms": "float", "finished": "bool", "generated": "bool"},
}

# Shares of the budget. Many short runs teach more than a few long ones, so long ones come last.
_FIRST_LIMIT, _LAST_LIMIT, _FOR_GIVEN = 1 / 300, 1 / 15, 0.8
_SHORTEST_LIMIT_MS, _LONGER = 100, 4
_PLANNING_LIMIT_MS = 10_000
_RERUN_BELOW_MS = 100  # Noise and a cold cache only ever add time.
_GENERATED_AT_A_TIME, _MOST_GENERATED, _EXAMPLES = 500, 5000, 300


class Measurer:
    """Runs queries one at a time, read-only, until a budget is spent."""

    def __init__(
        self,
        stopwatch: Stopwatch,
        catalog: Catalog,
        seconds: float,
        progress: Callable[[int, int], None],
    ) -> None:
        self._stopwatch, self._catalog = stopwatch, catalog
        self._budget_ms, self._progress = 1000 * seconds, progress
        self._started = time.monotonic()
        self._rows: dict[str, tuple[object, ...]] = {}
        self.left_out: dict[str, str] = {}  # why, by query_id

    def measure(
        self, queries: pd.DataFrame, seed: int, held_out: Collection[str] = ()
    ) -> pd.DataFrame:
        """A row of COLUMNS for each query that ran. One that was cut off takes longer than `ms`.

        No generated query is modelled on a template in `held_out`, or has one.
        """
        first_limit = limit = max(_FIRST_LIMIT * self._budget_ms, _SHORTEST_LIMIT_MS)
        shuffled = queries.sample(frac=1, random_state=seed).reset_index(drop=True)
        # Each template runs once before any runs with other values.
        turns = shuffled.groupby(shuffled["sql"].map(template_id)).cumcount()
        waiting, share = (
            list(shuffled.loc[turns.sort_values(kind="stable").index].itertuples()),
            1.0,
        )
        while waiting and limit <= max(_LAST_LIMIT * self._budget_ms, 5 * first_limit):
            waiting = [row for row in waiting if self._is_cut_off(row, limit, share, False)]
            limit, share = _LONGER * limit, _FOR_GIVEN
        ran = queries[queries["query_id"].isin(self._rows)]
        examples = ran[[template_id(sql) not in held_out for sql in ran["sql"]]]
        known = set(queries["sql"])
        for row in self._generated(examples.head(_EXAMPLES), seed):
            if self._left_ms(1) < first_limit:
                break
            if row.sql not in known and template_id(row.sql) not in held_out:
                known.add(row.sql)
                self._is_cut_off(row, first_limit, 1, True)
        self._progress(1, 1)
        return pd.DataFrame(self._rows.values(), columns=list(COLUMNS)).astype(COLUMNS)

    def _left_ms(self, share: float) -> float:
        spent = 1000 * (time.monotonic() - self._started)
        self._progress(int(min(spent, self._budget_ms) / 1000), int(self._budget_ms / 1000) or 1)
        return share * self._budget_ms - spent

    def _is_cut_off(self, row: pd.Series, limit_ms: float, share: float, generated: bool) -> bool:
        """Time a query if the budget's `share` allows, and tell whether it reached its limit."""
        if self._left_ms(share) < limit_ms / _LONGER or self._left_ms(1) < limit_ms:
            return False
        try:
            run = Run(explainable(self._safe(row.sql)), {})
            ms, finished, plan = self._time(run, limit_ms)
        except (QueryError, Interrupted, TimedOut) as error:
            if not generated:
                self.left_out[row.query_id] = str(error) or "planning it timed out"
            return False
        text = msgspec.json.encode(plan).decode()
        own = (row.query_id, row.database, row.sql, text)
        self._rows[row.query_id] = (*own, round(ms, 3), finished, generated)
        return not finished

    def _safe(self, sql: str) -> Query:
        query = bind(sql, self._catalog)
        if query.has_placeholders:
            raise QueryError("it has placeholders and no values")
        if reason := why_unsafe(query, TOLERATED):
            raise QueryError(reason)
        return query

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

    def _generated(self, examples: pd.DataFrame, seed: int) -> Iterator[pd.Series]:
        """Queries of the examples' sizes, over the tables and views that those name themselves."""
        queries = [bind(sql, self._catalog) for sql in examples["sql"]]
        named = {id(r.table) for query in queries for r in query.relations.keys() - query.hidden}
        tables = tuple(table for table in self._catalog.tables if id(table) in named)
        catalog = structs.replace(self._catalog, tables=tables)
        if not queryable_tables(catalog):
            return
        shape = GeneratorSettings(
            count=_GENERATED_AT_A_TIME,
            min_tables=1,
            max_tables=min(max(len(query.relations) for query in queries), MAX_TABLES),
            size_decay=0.7,
            advanced_share=0.3,
            join_on_share=0.5,
        )
        for turn in count(1):
            if turn * _GENERATED_AT_A_TIME > _MOST_GENERATED or self._left_ms(1) <= 0:
                return
            yield from generate_queries(catalog, shape, seed + turn, examples).itertuples()
