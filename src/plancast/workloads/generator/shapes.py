"""The outline of a query, before any table or column is chosen for it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import NamedTuple

from plancast.workloads.generator.filters import FILTER_KINDS
from plancast.workloads.generator.settings import GeneratorSettings

IN_FROM = ("derived", "cte", "lateral")
SET_OPERATIONS = ("union", "union all", "intersect", "except")
_IN_EXPRESSIONS = ("in", "not in", "exists", "not exists", "scalar", "correlated", "selected")
OUTER_JOINS = ("left", "right", "full", "anti")
_JOINS = (*OUTER_JOINS, "left", "using", "natural", "self", "non-equi", "or")
_FOR_ONE_TABLE = ("derived", "cte", "window", "unqualified", "quoted")
_CONSTRUCTS = (*_FOR_ONE_TABLE, "lateral", *SET_OPERATIONS, *_IN_EXPRESSIONS, *_JOINS)
_OUTPUTS = {"count": 22, "columns": 40, "star": 8, "aggregates": 10, "groups": 20}

TableName = tuple[str, str]


class Filter(NamedTuple):
    kind: str
    table: TableName | None = None
    column: str | None = None


@dataclass
class Shape:
    """One SELECT. `nested` holds its subqueries, and the branches of its set operations."""

    tables: int
    join_on: bool
    output: str  # a key of _OUTPUTS
    filters: list[Filter]
    having: bool = False
    distinct: bool = False
    order: bool = False
    limit: bool = False
    constructs: list[str] = field(default_factory=list)  # those that need no other SELECT
    nested: list[tuple[str, Shape]] = field(default_factory=list)
    favourites: list[TableName] = field(default_factory=list)

    @cached_property
    def total_tables(self) -> int:
        return self.tables + sum(shape.total_tables for _, shape in self.nested)


def random_shape(settings: GeneratorSettings, rng: Random) -> Shape:
    sizes = range(settings.min_tables, settings.max_tables + 1)
    (tables,) = rng.choices(sizes, [settings.size_decay**step for step in range(len(sizes))])
    join_on = rng.random() < settings.join_on_share
    constructs = rng.choice((1, 1, 2, 3)) if rng.random() < settings.advanced_share else 0
    return _block(tables, join_on, constructs, rng)


def random_filters(count: int, rng: Random) -> list[Filter]:
    kinds = rng.choices(list(FILTER_KINDS), list(FILTER_KINDS.values()), k=count)
    return [Filter(kind) for kind in kinds]


def _block(tables: int, join_on: bool, constructs: int, rng: Random, top: bool = True) -> Shape:
    (output,) = rng.choices(list(_OUTPUTS), list(_OUTPUTS.values()))
    shape = Shape(tables, join_on, output, [])
    for _ in range(constructs):
        _add_construct(shape, rng, top)
    if "window" in shape.constructs:
        shape.output = "columns"
    count = round(rng.triangular(0, shape.tables + 2, shape.tables / 2))
    shape.filters = random_filters(count, rng)
    if shape.output not in ("count", "aggregates"):
        shape.having = shape.output == "groups" and rng.random() < 0.3
        shape.distinct = shape.output == "columns" and rng.random() < 0.2
        shape.order = rng.random() < (0.4 if top else 0.1)
        shape.limit = rng.random() < (0.55 if shape.order else 0.1 * top)
    return shape


def _add_construct(shape: Shape, rng: Random, top: bool) -> None:
    # A construct on a join keeps two of the block's tables from moving into a subquery.
    joined = any(construct in _JOINS for construct in shape.constructs)
    spare = shape.tables - 1 - joined
    construct = rng.choice(_CONSTRUCTS if spare > 0 else _FOR_ONE_TABLE)
    if construct in ("derived", "cte"):
        spare += 1
    elif construct not in (*IN_FROM, *SET_OPERATIONS, *_IN_EXPRESSIONS):
        shape.constructs.append(construct)
        return
    if spare < 1 or (construct in SET_OPERATIONS and not top):
        return
    size = rng.randint(1, spare if construct in SET_OPERATIONS else min(spare, 3))
    shape.tables -= size
    inner = _block(size, shape.join_on, int(rng.random() < 0.2), rng, top=False)
    shape.nested.append((construct, inner))
