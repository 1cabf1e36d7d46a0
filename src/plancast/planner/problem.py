"""One level of a query as the planner sees it: flattened into relations and clauses.

A set of relations is a bit mask.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import Struct

from plancast.planner.costs import Costs
from plancast.planner.distribution import UNKNOWN_EQUAL, UNKNOWN_RANGE, Distribution, whole_rows
from plancast.planner.paths import Order, Path
from plancast.planner.tables import TableProfile
from plancast.sql.tree import Range

OUTPUT = 1 << 300  # stands for the select list in a mask of who needs a column


@dataclass(eq=False, slots=True)
class Var:
    """A column of a base relation."""

    base: Base
    name: str
    values: Distribution
    needed_by: int = 0
    equals: Equivalence | None = None


class ColumnTest(NamedTuple):
    """What a clause asks of its column, so that it can be judged again for each partition."""

    operator: str  # = (to any of the values), <>, <, <=, >, >=, like, ilike, null or not null
    values: tuple[Any, ...] = ()  # None for one that is not known when planning


class Clause(Struct, eq=False):
    """A predicate: how much it keeps, what it costs, and how an index could serve it."""

    selectivity: float
    cost: float
    var: Var | None = None
    test: str = ""  # equal, in, above, below, prefix or null; empty if no index can serve it
    searches: int = 1  # the values of an IN list
    index_selectivity: float | None = None  # where the index serves only a part of it
    arms: list[list[Clause]] | None = None  # of an OR
    mask: int = 0
    startup: float = 0.0
    subplans: tuple[tuple[str, Path], ...] = ()
    pair: tuple[Var, Var] | None = None  # the two sides of a join by equality
    comparison: ColumnTest | None = None


@dataclass(eq=False, slots=True)
class Equivalence:
    """Columns that the query makes equal."""

    members: list[Var]
    constant: bool = False
    value: Any = None
    mask: int = 0


@dataclass(eq=False, slots=True)
class Base:
    """A table, or a subquery that is planned on its own."""

    relation: Range | None
    bit: int
    tuples: float
    profile: TableProfile | None = None
    source: Path | None = None  # the scan, if it is no table
    unique_keys: list[set[Any]] = field(default_factory=list)
    vars: dict[str, Var] = field(default_factory=dict)
    filters: list[Clause] = field(default_factory=list)
    rows: float = 0.0
    neighbours: int = 0
    parts: list[Base] | None = None  # of a partitioned table: the partitions that are read
    is_partition: bool = False
    alias: str | None = None
    keeps_filters: bool = False  # of a subquery: whether no filter can move inside it


@dataclass(eq=False, slots=True)
class SpecialJoin:
    """A join that cannot move freely: `right` must be whole, and `left` present."""

    kind: str  # Left, Full, Semi, Anti, or Inner for a lateral subquery
    left: int
    right: int
    clauses: list[Clause] = field(default_factory=list)
    unique_by: list[Var] = field(default_factory=list)  # of a semi join on equalities alone
    lateral: bool = False


@dataclass(eq=False, slots=True)
class KeyJoin:
    """A foreign key that the query joins along."""

    referencing: Base
    referenced: Base
    classes: list[Equivalence]
    selectivity: float


@dataclass(eq=False, slots=True)
class Problem:
    costs: Costs
    bases: list[Base] = field(default_factory=list)
    classes: list[Equivalence] = field(default_factory=list)  # those that join relations
    clauses: list[Clause] = field(default_factory=list)  # other predicates over several
    specials: list[SpecialJoin] = field(default_factory=list)
    key_joins: list[KeyJoin] = field(default_factory=list)
    written: list[int] = field(default_factory=list)  # the joins as the text nests them
    barriers: list[int] = field(default_factory=list)  # what join_collapse_limit joins first
    init_plans: list[Path] = field(default_factory=list)
    observed: dict[int, float] = field(default_factory=dict)  # true rows of some joins
    wanted_order: Order = ()
    quick_start: bool = False
    heuristic: bool = False  # whether one promising join order is enough
    parallel: bool = True
    contradictory: bool = False  # a column is set equal to two different constants
    pages: float = 0.0
    keys: dict[Any, int] = field(default_factory=dict)
    key_vars: dict[int, list[Var]] = field(default_factory=dict)
    merge_keys: dict[int, int] = field(default_factory=dict)  # key -> relations that join on it
    merge_cache: dict[tuple[Var, Var, str], Any] = field(default_factory=dict)  # by join type

    def key(self, thing: Any) -> int:
        """A number for something to sort by; equal columns share one, and a constant has 0."""
        var = thing if isinstance(thing, Var) else None
        if var and var.equals:
            if var.equals.constant:
                return 0
            thing = var.equals
        if (number := self.keys.get(thing)) is None:
            number = self.keys[thing] = len(self.keys) + 1
            self.key_vars[number] = [var] if var else []
        return number

    def useful(self, order: Order, mask: int) -> Order:
        """As much of an order as a later merge join, or the query itself, can use."""
        wanted, length = self.wanted_order, 0
        for key in order:
            if not self.merge_keys.get(abs(key), 0) & ~mask or (key < 0) != (-abs(key) in wanted):
                break
            length += 1
        return order[: max(length, shared_length(order, wanted))]


def shared_length(order: Order, other: Order) -> int:
    length = 0
    for ours, theirs in zip(order, other, strict=False):
        if ours != theirs:
            break
        length += 1
    return length


def bits(mask: int) -> Iterator[int]:
    """
    >>> list(bits(0b1010))
    [1, 3]
    """
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def combined(clauses: list[Clause]) -> float:
    """The share of rows that pass all clauses, with ranges paired: `clauselist_selectivity`."""
    share = 1.0
    bounds: dict[Var, dict[str, float]] = {}
    for clause in clauses:
        if clause.var and clause.test in ("above", "below"):
            sides = bounds.setdefault(clause.var, {})
            sides[clause.test] = min(sides.get(clause.test, 1.0), clause.selectivity)
        else:
            share *= clause.selectivity
    for var, sides in bounds.items():
        between = sum(sides.values())
        if len(sides) == 2:
            between += var.values.nulls - 1
            if UNKNOWN_RANGE in sides.values() or between < -0.01:
                between = UNKNOWN_EQUAL
        share *= max(between, 1e-10)
    return share


def distinct_groups(variables: list[Var], rows: float) -> float:
    """How many combinations of some columns occur among `rows` rows: `estimate_num_groups`."""
    fewest: dict[object, Var] = {}
    for var in variables:
        key = var.equals or var
        if key not in fewest or var.values.distinct < fewest[key].values.distinct:
            fewest[key] = var
    by_base: dict[Base, list[float]] = {}
    for var in fewest.values():
        by_base.setdefault(var.base, []).append(var.values.distinct)
    groups = 1.0
    for base, counts in by_base.items():
        if base.tuples <= 0:
            continue
        # Columns of one table are taken to be correlated.
        ceiling = min(max(base.tuples / 10, *counts), base.tuples)
        count = min(math.prod(counts), ceiling)
        if base.rows < base.tuples:
            count *= 1 - (1 - base.rows / base.tuples) ** (base.tuples / count)
        groups *= whole_rows(count)
    return min(groups, whole_rows(rows))
