"""Where a query's time goes: EXPLAIN ANALYZE's inclusive figures, as each node's own."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from statistics import mean
from typing import Any, Literal

from msgspec import Struct

from plancast.plans.node_types import GATHERS
from plancast.plans.render import node_title
from plancast.plans.tree import explained_nodes, read_plan

CONDITIONS = (
    *("Index Cond", "Recheck Cond", "TID Cond", "Hash Cond", "Merge Cond", "Join Filter", "Filter"),
    *("One-Time Filter", "Run Condition", "Order By", "Sort Key", "Group Key", "Cache Key"),
)
PARENT = "Partition Of"  # no key of EXPLAIN's, which names only the partition
_DISCARDS = ("Filter", "Join Filter", "Index Recheck")
_UNUSED = ("Workers", "Async Capable", "Inner Unique", "Schema")
_KEPT_AT_ZERO = ("Actual", "Plan ", "Total", "Startup", "Parallel", "Workers")
_LONGEST_TEXT = 2000  # of a condition, which may list thousands of values
_BLOCK_KB = 8
# Rough microseconds for each row that a node takes in, to rank the nodes of a plan with no times.
_USUAL_EFFORT, _SORT_EFFORT, _LOOKUP_EFFORT = 0.07, 0.02, 1.0
_EFFORTS = {
    **{"Index Scan": 0.25, "Bitmap Heap Scan": 0.2, "Aggregate": 0.17, "WindowAgg": 0.25},
    **{"Hash": 0.15, "Gather": 0.1, "Gather Merge": 0.15, "Nested Loop": 0.04, "Limit": 0.02},
    **{"Materialize": 0.04, "Memoize": 0.04, "Append": 0.03},
}

# How much is known of a plan's nodes: their times, only their rows, or only the planner's guesses.
Evidence = Literal["timed", "counted", "estimated"]


class Phases(Struct, frozen=True, omit_defaults=True):
    """One EXPLAIN's time, in parts that add up. What it did not measure is None."""

    planning_ms: float
    jit_ms: float | None = None  # If it is None and code was compiled, execution includes it.
    execution_ms: float | None = None
    jit_functions: int = 0

    @property
    def total_ms(self) -> float:
        return self.planning_ms + (self.jit_ms or 0) + (self.execution_ms or 0)


def phases_of(explained: dict[str, Any]) -> Phases:
    """Split an EXPLAIN's time. For a parallel plan it must be VERBOSE, to show each worker's JIT.

    >>> phases_of({"Plan": {}, "Planning Time": 1.0, "Execution Time": 9.0,
    ...            "JIT": {"Functions": 4, "Timing": {"Total": 7.0}}})
    Phases(planning_ms=1.0, jit_ms=7.0, execution_ms=2.0, jit_functions=4)
    """
    planning, execution = explained.get("Planning Time", 0.0), explained.get("Execution Time")
    jit = explained.get("JIT", {})
    if execution is None or (jit and "Timing" not in jit):
        return Phases(planning, None, execution, jit.get("Functions", 0))
    # EXPLAIN adds up all processes, though a Gather's workers compile beside its leader.
    teams = [
        times
        for node in explained_nodes(explained["Plan"])
        if (times := [w["JIT"]["Timing"]["Total"] for w in node.get("Workers", ()) if "JIT" in w])
    ]
    leader = jit["Timing"]["Total"] - sum(map(sum, teams)) if jit else 0.0
    first, *later = [*map(mean, teams)] or [0.0]
    ms = min(max(leader, first) + sum(later), execution)
    return Phases(planning, round(ms, 3), round(execution - ms, 3), jit.get("Functions", 0))


def trimmed(plan: dict[str, Any]) -> dict[str, Any]:
    """A VERBOSE plan to store: without zeros, and with only the outputs that run a subquery."""
    kept: dict[str, Any] = {}
    for key, value in plan.items():
        if key == "Output":
            value = [each for each in value if "$" in each or "Plan " in each]
        if key == "Plans":
            kept[key] = [*map(trimmed, value)]
        elif key not in _UNUSED and (value or key.startswith(_KEPT_AT_ZERO)):
            kept[key] = _clipped(value)
    return kept


@dataclass(eq=False)
class ProfiledNode:
    fields: dict[str, Any]  # as EXPLAIN wrote them
    parent: ProfiledNode | None = field(repr=False)
    processes: float  # that ran it side by side
    children: list[ProfiledNode] = field(default_factory=list, repr=False)
    ms: float = 0.0  # of the wall clock, without its inputs and subqueries, and without JIT
    share: float = 0.0  # of the query's time, which is a guess if the plan was only counted
    blocks_hit: float = 0.0
    blocks_read: float = 0.0
    temp_kb: float = 0.0  # written to temporary files

    @property
    def type(self) -> str:
        return str(self.fields["Node Type"])

    @property
    def role(self) -> str | None:
        return self.fields.get("Parent Relationship")

    @property
    def source(self) -> str | None:
        """The table or CTE that it scans."""
        return self.fields.get("Relation Name") or self.fields.get("CTE Name")

    @property
    def is_inner_side(self) -> bool:
        return bool(self.parent and self.parent.type == "Nested Loop" and self.role == "Inner")

    @property
    def cost(self) -> float:
        return float(self.fields.get("Total Cost", 0))

    @property
    def depth(self) -> int:
        return sum(1 for _ in self.ancestors()) - 1

    @property
    def title(self) -> str:
        own = {k: v for k, v in self.fields.items() if k not in ("Plans", "Parent Relationship")}
        return node_title(read_plan(own))

    @property
    def inputs(self) -> list[ProfiledNode]:
        return [each for each in self.children if each.role not in ("InitPlan", "SubPlan")]

    @property
    def loops(self) -> float:
        return float(self.fields.get("Actual Loops", 0))

    @property
    def runs(self) -> float:
        """How often it was started. Processes that share one pass count as one."""
        is_shared = any(each.fields.get("Parallel Aware") for each in self.outer_path())
        return (
            self.loops / self.processes if is_shared or self.loops <= self.processes else self.loops
        )

    @property
    def rows(self) -> float:
        """All that it returned. Before PostgreSQL 18 the mean of its loops is rounded."""
        return float(self.fields.get("Actual Rows", 0) * self.loops)

    @property
    def discarded(self) -> float:
        return self.loops * sum(self.fields.get(f"Rows Removed by {by}", 0) for by in _DISCARDS)

    @property
    def spill_kb(self) -> float:
        """What it wrote to disk for want of work_mem."""
        fields = self.fields
        sorted_kb = fields.get("Sort Space Used", 0) * (fields.get("Sort Space Type") == "Disk")
        return float(self.temp_kb or sorted_kb or fields.get("Disk Usage", 0))

    def ancestors(self) -> Iterator[ProfiledNode]:
        """Itself, and then each node above it."""
        node: ProfiledNode | None = self
        while node:
            yield node
            node = node.parent

    def outer_path(self) -> Iterator[ProfiledNode]:
        """Itself, its first input, that one's first input, and so on."""
        nodes = [self]
        while nodes:
            yield nodes[0]
            nodes = nodes[0].inputs

    def subtree(self) -> list[ProfiledNode]:
        """Itself and all below it, in EXPLAIN's order."""
        found, pending = [], [self]
        while pending:
            found.append(node := pending.pop())
            pending += reversed(node.children)
        return found

    def wall_ms(self, key: str = "Actual Total Time") -> float:
        return float(self.fields.get(key, 0) * self.loops / self.processes)


class Profile:
    """A plan's nodes in EXPLAIN's order, each with its own time and buffers where they are known.

    >>> scan = {"Node Type": "Seq Scan", "Actual Total Time": 8.0, "Actual Loops": 3}
    >>> plan = {"Node Type": "Gather", "Actual Total Time": 10.0, "Actual Loops": 1}
    >>> [node.ms for node in Profile(plan | {"Plans": [scan]}).nodes]
    [2.0, 8.0]
    """

    def __init__(self, plan: dict[str, Any], phases: Phases | None = None) -> None:
        self.phases, self.root = phases, _tree(plan, None)
        self.nodes = self.root.subtree()
        self._readers = {n: _readers(n) for n in self.nodes if n.role == "InitPlan" and n.loops}
        self.evidence: Evidence = "estimated"
        if "Actual Total Time" in plan:
            self.evidence = "timed"
            self._time()
        elif "Actual Loops" in plan:
            self.evidence = "counted"
            for node in self.nodes:
                node.ms = _guessed_ms(node)
            total = sum(node.ms for node in self.nodes)
            for node in self.nodes:
                node.share = node.ms / (total or 1)
        if self.evidence != "estimated":
            self._count_blocks()

    def hottest(self) -> list[ProfiledNode]:
        return sorted(self.nodes, key=lambda node: -node.share)

    def _time(self) -> None:
        own = self._exclusive(ProfiledNode.wall_ms)
        phases = self.phases or Phases(0.0, 0.0, self.root.wall_ms())
        execution = phases.execution_ms or 0.0
        if phases.jit_ms:
            _take_out_jit(own, self.root.wall_ms() - execution)
        # What is left over went to starting and ending the executor.
        scale = min(1.0, execution / (sum(own.values()) or 1))
        for node in self.nodes:
            node.ms = own[node] * scale
            node.share = node.ms / (phases.total_ms or 1)

    def _count_blocks(self) -> None:
        hit, read, temp = (
            self._exclusive(_counter(f"{kind} Blocks"))
            for kind in ("Shared Hit", "Shared Read", "Temp Written")
        )
        for node in self.nodes:
            node.blocks_hit, node.blocks_read = hit[node], read[node]
            node.temp_kb = temp[node] * _BLOCK_KB

    def _exclusive(self, inclusive: Callable[[ProfiledNode], float]) -> dict[ProfiledNode, float]:
        whole, own, named = {self.root: inclusive(self.root)}, {}, set()
        for node in self.nodes:
            below = {}
            for child in node.children:
                # A subquery that two expressions share is listed twice, with the same figures.
                name = child.fields.get("Subplan Name") if child.role == "SubPlan" else None
                whole[child] = 0.0 if name in named else inclusive(child)
                named.update([name] if name else [])
                if child.role != "InitPlan":
                    below[child] = whole[child]
            # A loop's time is rounded to a microsecond, so many loops may exceed their parent.
            if (total := sum(below.values())) > whole[node]:
                whole |= {child: part * whole[node] / total for child, part in below.items()}
            own[node] = max(whole[node] - total, 0.0)
        # An InitPlan or a CTE is listed under one node, but runs inside those that read it.
        for plan, nodes in self._readers.items():
            _take(own, whole[plan], sorted(nodes, key=lambda node: -own[node]))
        return own


def _tree(fields: dict[str, Any], parent: ProfiledNode | None) -> ProfiledNode:
    node = ProfiledNode(fields, parent, parent.processes if parent else 1.0)
    if parent and parent.type in GATHERS and parent.loops and node.role != "InitPlan":
        node.processes = max(node.loops / parent.loops, 1.0)
    node.children = [_tree(each, node) for each in fields.get("Plans", ())]
    return node


def _guessed_ms(node: ProfiledNode) -> float:
    taken = sum(each.rows for each in node.inputs)
    rows = max(taken, node.rows + node.discarded)
    effort = _EFFORTS.get(node.type, _USUAL_EFFORT) * rows
    if node.type == "Sort" and node.fields.get("Sort Method") != "top-N heapsort":
        effort = _SORT_EFFORT * taken * math.log2(2 + taken / (node.loops or 1))
    lookups = node.loops * ("Index Name" in node.fields)
    return (effort + _LOOKUP_EFFORT * lookups) / node.processes / 1000


def _counter(key: str) -> Callable[[ProfiledNode], float]:
    return lambda node: node.fields.get(key, 0)


def _readers(plan: ProfiledNode) -> list[ProfiledNode]:
    """The nodes that may have run an InitPlan or a CTE."""
    assert plan.parent
    name, inside = plan.fields.get("Subplan Name", ""), set(plan.subtree())
    others = [each for each in plan.parent.subtree() if each not in inside]
    if name.startswith("CTE "):
        return [each for each in others if each.fields.get("CTE Name") == name[4:]]
    # It is `InitPlan 1 (returns $0,$1)`, and from PostgreSQL 17 on just `InitPlan 1`.
    marks = name.partition("(returns ")[2].removesuffix(")").split(",") if "$" in name else [name]
    # A Gather runs it for its workers.
    for keys in (("Params Evaluated",), CONDITIONS, ("Output",)):
        if found := [each for each in others if _mentions(each, keys, marks)]:
            return found
    return [plan.parent]


def _mentions(node: ProfiledNode, keys: Iterable[str], marks: list[str]) -> bool:
    text = str([node.fields.get(key) for key in keys])
    return any(not rest[:1].isdigit() for mark in marks for rest in text.split(mark or "\0")[1:])


def _take(own: dict[ProfiledNode, float], amount: float, nodes: Iterable[ProfiledNode]) -> None:
    for node in nodes:
        taken = min(own[node], max(amount, 0.0))
        own[node], amount = own[node] - taken, amount - taken


def _take_out_jit(own: dict[ProfiledNode, float], ms: float) -> None:
    """Code is compiled inside the first node that evaluates an expression, before its first row."""

    def likelihood(node: ProfiledNode) -> tuple[bool, bool, float]:
        early = min(own[node], node.wall_ms("Actual Startup Time"))
        return early > 0.7 * ms, not node.inputs and early > 0.1 * ms, early

    _take(own, ms, sorted(own, key=likelihood, reverse=True))


def _clipped(value: Any) -> Any:
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return value[:_LONGEST_TEXT] + "…"
    return [*map(_clipped, value)] if isinstance(value, list) else value
