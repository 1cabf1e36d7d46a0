"""A plan as numbers for the run-time model: a row for each node, with no name in it.

Only what is known before a query runs is read, and only what both EXPLAIN and the planner model
give. How often a node runs, and its work, come from estimated rows and not from costs, which
settings distort.
"""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from plancast.planner.candidates import CandidatePlan
from plancast.planner.costs import DISABLED, PAGE_BYTES
from plancast.planner.planner import Search
from plancast.plans.node_types import GATHERS
from plancast.plans.tree import PlanNode
from plancast.sql.catalog import Table
from plancast.sql.query import Query
from plancast.vectorizers.usage import UNREAD, Usage, usage_of

# A stored model's inputs are in this order: to change any, change the version of its format.
KINDS = (
    *("Planning", "JIT", "Seq Scan", "Index Scan", "Index Only Scan", "Bitmap Heap Scan"),
    *("Bitmap Index Scan", "CTE Scan", "Function Scan", "Nested Loop", "Hash Join", "Merge Join"),
    *("Hash", "Materialize", "Memoize", "Sort", "Incremental Sort", "Plain", "Sorted", "Hashed"),
    *("WindowAgg", "Unique", "Limit", "Gather", "Gather Merge", "ProjectSet", "Other"),
)
_ALIKE = {"Group": "Unique", "Mixed": "Hashed", "Sample Scan": "Seq Scan"}
_KIND = {name: KINDS.index(_ALIKE.get(name, name)) for name in (*KINDS, *_ALIKE)}
_READS_ALL_FIRST = ("Sort", "Hash", "Plain", "Hashed", "Mixed", "Bitmap Heap Scan")
_KEEPS_ROWS = ("Materialize", "Hash")
_COST_SETTINGS = ("seq_page_cost", "random_page_cost", "cpu_tuple_cost", "cpu_operator_cost")
# Where learning starts from: nanoseconds to start a node, for a row in, and for a row out.
_NANOSECONDS: dict[str, tuple[float, float, float]] = {
    "Seq Scan": (500, 70, 20),
    "Index Scan": (1500, 0, 300),
    "Index Only Scan": (1200, 0, 120),
    "Bitmap Heap Scan": (1000, 200, 20),
    "Bitmap Index Scan": (1500, 0, 40),
    "CTE Scan": (100, 70, 20),
    "Nested Loop": (100, 30, 60),
    "Hash Join": (1000, 70, 80),
    "Merge Join": (500, 80, 80),
    "Hash": (5000, 130, 0),
    "Materialize": (50, 0, 30),
    "Memoize": (200, 0, 30),
    "Sort": (1000, 25, 30),  # for each comparison
    "Hashed": (2000, 170, 150),
    "WindowAgg": (500, 300, 0),
    "Limit": (50, 0, 20),
    **dict.fromkeys(GATHERS, (5e6, 0, 150)),
}
_OTHER_NANOSECONDS = (200, 70, 50)
_PLANNING_NS, _COMPILING_NS, _OPTIMIZING = 1e5, 3e6, 15  # for each relation; and how much dearer
_COST_NS = 2000  # for a unit of an index scan's cost, the only sign of the rows that it discards
_CTE_ROW_COST = 0.0225
_PROCESSES = 2.4  # as `parallel_divisor` counts two workers and their leader
_MOST = 1e15


class PlanFeatures(NamedTuple):
    """The first two nodes stand for planning and for compiling."""

    kinds: NDArray[np.int32]  # [node], positions in KINDS
    nodes: NDArray[np.float32]  # [node, feature]
    work: NDArray[np.float32]  # [node], the logarithm of a first guess at its milliseconds
    links: NDArray[np.int32]  # [node, 3], its outer input, inner input and parent, or else -1
    ends: NDArray[np.int32]  # [node], the position after the last node below it
    places: NDArray[np.int64]  # [node], equal in plans of one query where the same tables lie below
    whole: NDArray[np.float32]  # [feature], of the query and its settings
    # [node, 2], logarithms of its true rows and runs over those expected: only to learn from.
    surprises: NDArray[np.float32]  # NaN unless the plan comes from EXPLAIN ANALYZE
    cost: float  # without the penalties of disabled methods
    modelled: bool


def plan_features(
    plan: PlanNode,
    query: Query,
    settings: Mapping[str, str] = MappingProxyType({}),
    modelled: bool = False,
) -> PlanFeatures:
    """A plan's features, under `settings` beside the server's.

    A `modelled` plan is the planner model's own.
    """
    server = query.catalog.settings
    chosen = {**server, **settings} if settings else server
    walker = _Walker(query, usage := usage_of(query))
    compiled = [
        chosen.get("jit", "on") != "off" and 0 <= float(chosen.get(name, default)) < plan.cost
        for name, default in (("jit_above_cost", 1e5), ("jit_optimize_above_cost", 5e5))
    ]
    relations = len(query.relations)
    walker.add_overhead("Planning", _PLANNING_NS * (1 + relations))
    compiling = _COMPILING_NS * (1 + relations) * (1 + _OPTIMIZING * compiled[1])
    walker.add_overhead("JIT", compiled[0] * compiling)
    walker.visit(plan, -1, _Demand())
    cost = _undisabled(plan.cost)
    whole = [cost, sum(walker.work) / 1000, plan.rows, relations, len(walker.work), *usage.counts]
    whole += [compiled[0], all(compiled), modelled, plan.cost >= DISABLED]
    whole += [chosen.get("join_collapse_limit") == "1", _kilobytes(chosen.get("work_mem", "4096"))]
    whole += [_ratio(chosen.get(name), server.get(name)) for name in _COST_SETTINGS]
    return PlanFeatures(
        np.array(walker.kinds, np.int32),
        np.log1p(np.array(walker.rows).clip(0, _MOST)).astype(np.float32),
        np.log(np.array(walker.work).clip(1, _MOST) / 1e6).astype(np.float32),
        np.array(walker.links, np.int32),
        np.array(walker.ends, np.int32),
        np.array(walker.places),
        np.log1p(np.array(whole, float).clip(0, _MOST)).astype(np.float32),
        np.array(walker.surprises, np.float32),
        cost,
        modelled,
    )


def own_plan_features(
    search: Search, query: Query, settings: Mapping[str, str] = MappingProxyType({})
) -> PlanFeatures:
    """The features of the planner model's cheapest plan."""
    return plan_features(CandidatePlan(search.cheapest, {}).plan(), query, settings, modelled=True)


class _Demand(NamedTuple):
    """What the nodes above ask of a node."""

    runs: float = 1.0
    share: float = 1.0  # of its rows, that is read each time
    processes: float = 1.0
    role: str = ""
    rows: float = 0.0  # that each probe must give, for the join above to have its own
    misses: float = 1.0  # the share of probes that a Memoize passes on


class _Below(NamedTuple):
    """What lies under a node, which tells how far its estimate may be off."""

    aliases: frozenset[str]
    largest: float  # table's rows
    kept: float  # the product of the filters' selectivities
    width: float
    place: int
    is_sure: bool  # whether keys or an aggregate bound its rows


class _Walker:
    _NO_SCAN = (0.0,) * (8 + len(UNREAD))
    _FEATURES = 29 + len(_NO_SCAN)

    def __init__(self, query: Query, usage: Usage) -> None:
        self.kinds: list[int] = []
        self.rows: list[tuple[float, ...]] = []
        self.work: list[float] = []
        self.links: list[list[int]] = []
        self.ends: list[int] = []
        self.places: list[int] = []
        self.surprises: list[tuple[float, float]] = []
        self._largest = max([0, *[r.table.rows for r in query.relations if r.table]])
        self._catalog, self._usage = query.catalog, usage
        self._ranges = {alias: each for each, alias in query.aliases.items()}

    def add_overhead(self, kind: str, work: float) -> int:
        self.kinds.append(_KIND.get(kind, _KIND["Other"]))
        self.rows.append((0.0,) * self._FEATURES)
        self.work.append(work)
        self.links.append([-1, -1, -1])
        self.ends.append(len(self.kinds))
        self.places.append(0)
        self.surprises.append((math.nan, math.nan))
        return len(self.kinds) - 1

    def visit(self, node: PlanNode, parent: int, demand: _Demand) -> _Below:
        kind = node.strategy or node.type if node.type in ("Aggregate", "SetOp") else node.type
        at = self.add_overhead(kind, 0.0)
        self.links[at][2] = parent
        runs, share, processes, role = demand[:4]
        rows, inputs = max(node.rows, demand.rows), [each.rows for each in node.inputs]
        read = 1.0 if kind in _READS_ALL_FIRST else share
        if kind == "Limit" and inputs:
            read *= min(rows / max(inputs[0], 1), 1)
        cost = _undisabled(node.cost)
        own_cost, loops = cost, 1.0
        below: list[_Below] = []
        for place, child in enumerate(node.inputs):
            if place < 2:
                self.links[at][place] = len(self.kinds)
            inside = _PROCESSES if kind in GATHERS else processes
            asked = _Demand(
                1.0 if kind in _KEEPS_ROWS else runs, read, inside, "inner" * (place > 0)
            )
            child_cost = _undisabled(child.cost)
            if kind == "Nested Loop" and place:
                loops = self._hedged(inputs[0], below[0])
                # A join's estimate knows of foreign keys, and that of its probe does not.
                inputs[1] = max(inputs[1], rows / max(inputs[0], 1))
                # Its cost is the only sign of how often a cache is expected to miss.
                misses = min(max(own_cost, 0) / max(inputs[0] * child_cost, 0.01), 1)
                asked = _Demand(
                    runs * max(loops * read, 1), 1.0, inside, "inner", inputs[1], misses
                )
                child_cost *= 1.0 if child.type in ("Materialize", "Memoize") else inputs[0]
            elif kind == "Memoize":
                asked = asked._replace(runs=max(runs * demand.misses, 1.0), rows=rows)
            below.append(self.visit(child, at, asked))
            own_cost -= child_cost
        own_cost = self._visit_subplans(node, at, runs * read, processes, own_cost)

        table, facts = self._table(node)
        size = max(table.rows, 0) if table else 0.0
        divided = processes if node.parallel else 1.0
        kept = min(rows * divided / size, 1) if size and runs <= 1 else 1.0
        sizes = _sizes(table, node, kept) if table else []
        is_sure = all([each.is_sure for each in below]) if below else bool(sizes and sizes[4])
        under = _Below(
            frozenset([node.alias] if node.alias else ()).union(*[e.aliases for e in below]),
            max([size, *[each.largest for each in below]]),
            math.prod([each.kept for each in below]) * kept,
            sum([each.width for each in below]) + facts[1],
            sum([each.place for each in below]) + crc32((node.alias or "").encode()),
            is_sure or kind in ("Plain", "Limit", "Result"),
        )
        taken = sum(inputs)
        if kind == "Nested Loop" and inputs[1:]:
            taken = loops * (1 + inputs[1])
        elif kind in ("Seq Scan", "Sample Scan"):
            taken = size / divided
        elif kind == "CTE Scan":  # Its cost is the only sign of the rows before its filter.
            taken = self._hedged(max(own_cost / _CTE_ROW_COST, rows), under)
        start, row_in, row_out = _NANOSECONDS.get(kind, _OTHER_NANOSECONDS)
        row_in *= math.log2(2 + taken) if kind == "Sort" else 1
        work = start + row_in * taken * read + row_out * rows * share
        work += _COST_NS * own_cost * read if node.index and runs <= 1 else 0
        self.work[at], self.places[at] = (work := work * runs), under.place
        self.ends[at] = len(self.kinds)
        if node.actual_rows is not None and node.loops is not None:
            true_runs = node.loops / processes
            self.surprises[at] = (
                math.log((1 + node.actual_rows * true_runs) / (1 + rows * runs * share)),
                math.log((1 + true_runs) / (1 + runs)),
            )
        outer, inner = [*inputs, 0.0, 0.0][:2]
        self.rows[at] = (
            *(rows, outer, inner, runs, 1 / max(read, 1e-9), work / 100, rows * runs),
            *(cost, own_cost, own_cost * runs * read, 100 * own_cost / (1 + taken + rows)),
            *(len(under.aliases), under.largest, 1 / max(under.kept, 1e-9), under.width),
            *(rows <= 1, node.parallel, processes > 1, node.partial_mode == "Partial"),
            *(node.join_type in ("Semi", "Anti"), node.join_type in ("Left", "Right", "Full")),
            *(role == "inner", role == "SubPlan", len(node.subplans), rows / max(node.rows, 1)),
            *self._joined_by(below),
            *(sizes + facts if table else self._NO_SCAN),
        )
        return under

    def _joined_by(self, sides: list[_Below]) -> tuple[float, ...]:
        """How many columns link two sides, how often a value repeats in each, and their skew."""
        if len(sides) != 2:
            return 0, 0, 0, 0
        links = [
            [[key for key in keys if key.alias in side.aliases] for side in sides]
            for keys in self._usage.equal_columns
        ]
        if not (links := [each for each in links if all(each)]):
            return 0, 0, 0, 0
        outer, inner = (min([max(k.repeats for k in link[i]) for link in links]) for i in (0, 1))
        skew = min(
            [max(k.skew for k in left) * max(k.skew for k in right) for left, right in links]
        )
        return len(links), outer, inner, skew

    def _hedged(self, rows: float, below: _Below) -> float:
        """The rows to reckon with. An estimate of very few is often far too low, and never high."""
        return rows if below.is_sure else rows + math.sqrt(below.largest or self._largest) / 20

    def _visit_subplans(
        self, node: PlanNode, at: int, runs: float, processes: float, own_cost: float
    ) -> float:
        """Returns the node's cost without theirs. How often they are called shows only in that."""
        once = sum([_undisabled(s.cost) for s in node.subplans if s.subplan_kind == "InitPlan"])
        each = sum([_undisabled(s.cost) for s in node.subplans]) - once
        calls = max((own_cost - once) / each, 1) if each > 0 else 1.0
        for child in node.subplans:
            role = child.subplan_kind or ""
            again = max(runs * calls, 1.0) if role == "SubPlan" else 1.0
            self.visit(child, at, _Demand(again, 1, processes, role))
        return max(own_cost - once - calls * each, 0)

    def _table(self, node: PlanNode) -> tuple[Table | None, list[float]]:
        """The table that a node scans, and what the query does with its columns."""
        alias = node.alias or ""
        # EXPLAIN numbers the partitions after their table's alias.
        relation = self._ranges.get(alias) or self._ranges.get(alias.rpartition("_")[0])
        if not (node.table and relation and (table := relation.table)):
            return None, UNREAD
        if table.name != node.table:
            table = self._catalog.find(node.table, table.schema) or table
        return table, self._usage.scans.get(relation, UNREAD)


def _sizes(table: Table, node: PlanNode, kept: float) -> list[float]:
    index = next((each for each in table.indexes if each.name == node.index), None)
    first = index and table.column.get(index.columns[0] or "")
    statistics = first.statistics if first else None
    row_bytes = PAGE_BYTES * table.pages / max(table.rows, 1)
    return [
        *(table.rows, table.pages, row_bytes, 1 / max(kept, 1e-9), bool(index and index.unique)),
        abs(statistics.correlation) if statistics else 0,
        table.rows / max(statistics.distinct_among(table.rows), 1) if statistics else 0,
        len(index.columns) if index else 0,
    ]


def _undisabled(cost: float) -> float:
    return cost % DISABLED


def _kilobytes(setting: str) -> float:
    return float(setting.removesuffix("kB"))


def _ratio(chosen: str | None, usual: str | None) -> float:
    return float(chosen) / float(usual) if chosen and usual and float(usual) else 1.0
