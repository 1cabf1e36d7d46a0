"""A database as the generator walks it: tables, and the steps that lead from one to another."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from random import Random
from typing import NamedTuple

from plancast.sql.catalog import Catalog, Table
from plancast.workloads.generator.columns import (
    distinct_count,
    is_comparable,
    leads_index,
    queryable_tables,
    row_count,
)
from plancast.workloads.generator.filters import KnownValues
from plancast.workloads.generator.foreign_keys import Link

_SIBLING_SHARE = 0.25


class JoinEdge(NamedTuple):
    """Equal columns that lead from one table to `target`."""

    columns: tuple[str, ...]
    target: SchemaTable
    target_columns: tuple[str, ...]


class SchemaTable:
    """A table, with what the generator works out about it on first use."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.rows = row_count(table)
        self.steps: list[JoinEdge] = []
        self.referrers: dict[tuple[str, ...], list[JoinEdge]] = defaultdict(list)
        self._values: dict[str, KnownValues] = {}
        self._spreads: dict[tuple[str, ...], float] = {}

    @cached_property
    def columns(self) -> list[str]:
        """The columns that can be compared, sorted and grouped."""
        return [column.name for column in self.table.columns if is_comparable(column)]

    @cached_property
    def indexed(self) -> list[str]:
        return [name for name in self.columns if leads_index(self.table, name)]

    @cached_property
    def self_step(self) -> JoinEdge:
        """A join with itself, on the column that keeps the result smallest."""
        name = max(self.columns, key=lambda name: self.spread((name,)))
        return JoinEdge((name,), self, (name,))

    def values(self, name: str) -> KnownValues:
        if name not in self._values:
            distinct = distinct_count(self.table, (name,))
            self._values[name] = KnownValues(self.table.column[name], distinct)
        return self._values[name]

    def spread(self, names: tuple[str, ...]) -> float:
        """How many values the columns hold in effect: skew makes a join on them grow."""
        if names not in self._spreads:
            collisions = 1 / distinct_count(self.table, names)
            if len(names) == 1 and (statistics := self.table.column[names[0]].statistics):
                collisions = max(collisions, sum(f * f for f in statistics.common_frequencies))
            self._spreads[names] = 1 / collisions
        return self._spreads[names]

    def fan_out(self, step: JoinEdge) -> float:
        """The rows that a step finds for each row of this table."""
        target = step.target
        return target.rows / max(self.spread(step.columns), target.spread(step.target_columns))

    def random_step(self, rng: Random) -> JoinEdge:
        if not self.steps:
            return self.self_step
        step = rng.choice(self.steps)
        siblings = step.target.referrers.get(step.target_columns)
        if siblings and len(siblings) > 1 and rng.random() < _SIBLING_SHARE:
            return rng.choice(siblings)._replace(columns=step.columns)
        return step


class SchemaGraph:
    def __init__(self, catalog: Catalog, links: list[Link]) -> None:
        self.catalog = catalog
        self.named = {(t.schema, t.name): SchemaTable(t) for t in queryable_tables(catalog)}
        for link in links:
            source = self.named[link.source.schema, link.source.table]
            target = self.named[link.target.schema, link.target.table]
            back = JoinEdge(link.target.columns, source, link.source.columns)
            source.steps.append(JoinEdge(link.source.columns, target, link.target.columns))
            target.steps.append(back)
            target.referrers[back.columns].append(back)
        self._sources = list(self.named.values())
        self._linked = [source for source in self._sources if source.steps] or self._sources

    def random_source(self, rng: Random, linked: bool) -> SchemaTable:
        """Empty tables have dull plans, so they get a second draw."""
        sources = self._linked if linked else self._sources
        source = rng.choice(sources)
        return source if source.rows > 1 else rng.choice(sources)
