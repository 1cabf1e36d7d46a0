"""The true row counts that a query's runs have shown, and what they say about other plans."""

import math
from collections.abc import Hashable
from dataclasses import replace

from plancast.plans.join_tree import JoinTree
from plancast.plans.node_types import AGGREGATES, GATHERS, JOINS
from plancast.plans.tree import PlanNode
from plancast.sql.query import Query
from plancast.tuning.contents import contents_of

_READS_ALL = ("Sort", "Hash")
_PROCESSES = 2.4  # as `parallel_divisor` counts two workers and their leader

# Rough times for one row in memory, relative to each other.
_SCAN, _FETCH, _DESCENT, _BUILD, _PROBE, _EMIT, _COMPARE, _REPLAY = 6, 12, 90, 10, 5, 6, 1.5, 3
_MERGE, _WORKERS_START, _PARALLEL_GAIN = 12, 1_000_000, 1.7


def complete_nodes(node: PlanNode, whole: bool = True) -> dict[PlanNode, float]:
    """The scans, joins and aggregates that ran to their end, with the rows of all processes."""
    found = {}
    if whole and node.loops and (node.alias or node.type in JOINS or _merges_rows(node)):
        found[node] = (node.actual_rows or 0.0) * (node.loops if _is_partial(node) else 1)
    for i, child in enumerate(node.inputs):
        if node.type == "Nested Loop":
            complete = whole and i == 0
        elif node.type == "Hash Join" and i == 0:
            complete = whole and bool(node.inputs[1].actual_rows)
        elif node.type in _READS_ALL or node.strategy == "Hashed":
            complete = whole or node.loops == 1
        else:
            complete = whole and node.type not in ("Merge Join", "Limit", "Append", "Merge Append")
        found |= complete_nodes(child, complete)
    for child in node.subplans:
        if child.subplan_kind == "InitPlan":
            found |= complete_nodes(child, whole and child.loops == 1)
    return found


def estimated_rows(node: PlanNode) -> float:
    """PostgreSQL's estimate for all processes together."""
    return node.rows * (_PROCESSES if _is_partial(node) else 1)


class KeyedTree(JoinTree):
    """A join tree whose nodes have keys, equal for those of any plans that give the same rows."""

    def __init__(self, query: Query, plan: PlanNode) -> None:
        super().__init__(query, plan)
        contents = contents_of(query)
        self.keys = {
            node: contents.key(ranges, is_aggregate)
            for node, ranges in self.rows_from.items()
            if (is_aggregate := _merges_rows(node) and node.partial_mode != "Partial")
            or node in self.relation
            or node.type in JOINS
        }


class KnownRows:
    """The rows that any of a target's candidates has shown, by their content."""

    def __init__(self) -> None:
        self.seen: dict[Hashable, float] = {}
        self._aliases: set[frozenset[str]] = set()  # where to look for them in another query

    def learn(self, tree: KeyedTree) -> None:
        for node, rows in complete_nodes(tree.plan).items():
            if node in tree.keys:
                self.seen[tree.keys[node]] = rows
                self._aliases.add(frozenset(tree.query.aliases[r] for r in tree.rows_from[node]))

    def by_aliases(self, query: Query) -> dict[frozenset[str], float]:
        """The rows that are known of one query's relations and joins, for the planner."""
        contents, ranges = contents_of(query), {alias: r for r, alias in query.aliases.items()}
        known = sorted((each for each in self._aliases if each <= ranges.keys()), key=sorted)
        keys = {each: contents.key(frozenset(ranges[alias] for alias in each)) for each in known}
        return {each: self.seen[key] for each, key in keys.items() if key in self.seen}

    def corrected(self, tree: KeyedTree) -> PlanNode:
        """A plan with the rows that are known, and with the estimates above those scaled to fit."""
        return self._corrected(tree, tree.plan, False)

    def _corrected(self, tree: KeyedTree, node: PlanNode, is_probed: bool) -> PlanNode:
        """The rows of a node that `is_probed` are those for one outer row, which no key names."""
        probes = node.type == "Nested Loop" and _is_probe(node.inputs[1])
        inputs = [
            self._corrected(tree, child, is_probed or (probes and i == 1))
            for i, child in enumerate(node.inputs)
        ]
        subplans = [self._corrected(tree, s, s.subplan_kind == "SubPlan") for s in node.subplans]
        before, after = ([max(n.rows, 1) for n in each] for each in (node.inputs, inputs))
        rows = node.rows
        if not is_probed and (known := self.seen.get(tree.keys.get(node))) is not None:
            rows = known / (_PROCESSES if _is_partial(node) else 1)
        elif node.type in JOINS:
            counted = 1 if node.join_type in ("Semi", "Anti") else 2
            rows *= math.prod(after[:counted]) / math.prod(before[:counted])
        elif node.type == "Limit" or (_merges_rows(node) and rows < 0.7 * before[0]):
            rows = min(rows, after[0])
        elif inputs and node.strategy != "Plain":
            rows *= sum(after) / sum(before)
        if probes and not is_probed:
            for each in inputs[1].postorder():
                each.rows *= max(rows / (after[0] * after[1]), 1)
        return replace(node, inputs=inputs, subplans=subplans, rows=rows)

    def effort(self, tree: KeyedTree) -> float:
        """A guess at a plan's time, to choose which of several to run first."""
        return self._effort(tree, tree.plan)[0]

    def _effort(self, tree: KeyedTree, node: PlanNode) -> tuple[float, float, float]:
        """Work, rows, and the factor by which PostgreSQL's estimate of those is too low."""
        below = [self._effort(tree, child) for child in node.inputs]
        work, error = sum(each[0] for each in below), math.prod(each[2] for each in below)
        rows = estimated_rows(node) * error
        if _merges_rows(node):
            # Its estimate counts distinct keys, which hardly depend on how many rows come in.
            work += below[0][1] * _MERGE
            if node.rows < 0.7 * node.inputs[0].rows:
                rows, error = min(estimated_rows(node), below[0][1]), 1
        if (known := self.seen.get(tree.keys.get(node))) is not None:
            rows, error = known, error * (known + 1) / (rows + 1)
        if node.type in JOINS:
            (outer_work, outer, _), (inner_work, inner, _) = below
            probed = node.inputs[1]
            if node.type != "Nested Loop":
                shared = _is_partial(node) and not _is_partial(probed)
                work += (outer + inner) * _PROBE + inner_work * (_PARALLEL_GAIN - 1) * shared
            elif probed.type == "Materialize":
                work += outer * inner * _REPLAY
            elif probed.type == "Memoize":
                work = outer_work + outer * _DESCENT / 3 + rows * _REPLAY
            elif any(each.index for each in probed.postorder()):
                work = outer_work + outer * _DESCENT * len(list(probed.postorder())) + rows * _FETCH
            else:
                work += outer * inner_work
            work += rows * _EMIT
        elif relation := tree.relation.get(node):
            size = max(relation.table.rows, rows) if relation.table else rows
            work += size * _SCAN if node.type == "Seq Scan" else rows * _FETCH
        elif node.type in GATHERS:
            work = work / _PARALLEL_GAIN + _WORKERS_START + rows * _FETCH
        elif below and node.type in ("Hash", "Sort", "Materialize", "Memoize"):
            rows = below[0][1]
            work += rows * (_COMPARE * math.log2(rows + 2) if node.type == "Sort" else _BUILD)
        return work, rows, error


def _merges_rows(node: PlanNode) -> bool:
    return node.type in AGGREGATES and node.strategy != "Plain"


def _is_probe(inner: PlanNode) -> bool:
    """Whether the inner side of a nested loop seems to look up each outer row."""
    return inner.type != "Materialize" and any(each.index for each in inner.postorder())


def _is_partial(node: PlanNode) -> bool:
    """Whether the processes of a parallel plan share its rows."""
    while not node.parallel and node.inputs and node.type not in GATHERS:
        node = node.inputs[0]
    return node.parallel
