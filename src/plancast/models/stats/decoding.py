"""Plans from a model's scores: each choice is made once, from the top down, and never revised."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from plancast.models.stats.choices import (
    LABELS,
    NO_SPLIT,
    ROLES,
    STEPS,
    possible_labels,
    possible_methods,
    possible_splits,
    steps_of,
)
from plancast.planner.paths import Path
from plancast.planner.problem import Base, Clause
from plancast.planner.set_operations import is_recursive
from plancast.plans.alignment import NO_NODE
from plancast.plans.tree import PlanNode
from plancast.sql.tree import SetOp
from plancast.vectorizers.stats.features import METHODS
from plancast.vectorizers.stats.outline import Outline
from plancast.vectorizers.stats.subjoins import SubJoin
from plancast.vectorizers.stats.tokens import Floats, Integers, TokenBatch, Tokens, Vectorized

_SORTS = {"full_sort": "Sort", "incremental_sort": "Incremental Sort"}


class Scorer(Protocol):
    """A model that has read a batch of tokens."""

    def joins(self, places: Integers, splits: Integers) -> Floats:
        """For each place with one of its splits, a score for each method."""

    def labels(self, places: Integers) -> Floats:
        """For each place, a score for each label."""


class _Join(NamedTuple):
    split: int
    method: str
    sides: tuple[int, int]


def decode(queries: Sequence[Vectorized], batch: TokenBatch, scorer: Scorer) -> list[PlanNode]:
    """Each query's plan, in as much detail as the labels and the order of its operators need."""
    numbers = {
        subjoin: int(batch.subjoin(i, token))
        for i, query in enumerate(queries)
        for subjoin, token in query.token.items()
    }
    outlines = [each for query in queries for each in query.outlines.values() if each.subjoins]
    tops = [numbers[each.subjoins[-1]] for each in outlines]
    joins, places = _choose_joins(batch.tokens, tops, scorer)
    for outline, top in zip(outlines, tops, strict=True):
        split = joins[top].split if top in joins else NO_SPLIT
        places += [(top, split, ROLES.index(step)) for step in steps_of(outline)]
    labels: dict[tuple[int, object], str] = {}
    if places:
        asked = np.array(places, np.int32)
        scores = np.where(possible_labels(batch.tokens, asked), scorer.labels(asked), -np.inf)
        for (token, _, role), best in zip(places, scores.argmax(axis=1), strict=True):
            labels[token, ROLES[role] if ROLES[role] in STEPS else "scan"] = LABELS[best]
    writer = _PlanWriter(queries, numbers, joins, labels)
    return [writer.block(query.root) for query in queries]


def _choose_joins(
    tokens: Tokens, tops: list[int], scorer: Scorer
) -> tuple[dict[int, _Join], list[tuple[int, int, int]]]:
    """The join that makes each sub-join of the plans, and the places of their scans."""
    places, joins = [(top, NO_SPLIT, 0) for top in tops], {}
    while pending := [p for p in places if tokens.sizes[p[0]] > 1 and p[0] not in joins]:
        asked = np.array(pending, np.int32)
        owners, splits = possible_splits(tokens, asked)
        scores = scorer.joins(asked[owners], splits)
        scores = np.where(possible_methods(tokens, splits), scores, -np.inf)
        ranked = np.lexsort((-scores.max(axis=1), owners))
        for best in ranked[np.unique(owners, return_index=True)[1]]:
            split, method = int(splits[best]), METHODS[scores[best].argmax()]
            whole, *sides = tokens.sides[split].tolist()
            joins[whole] = _Join(split, method, tuple(sides))
            places += [(side, split, ROLES.index((method, i))) for i, side in enumerate(sides)]
    return joins, [place for place in places if place[0] not in joins]


class _PlanWriter:
    def __init__(
        self,
        queries: Sequence[Vectorized],
        numbers: dict[SubJoin, int],
        joins: dict[int, _Join],
        labels: dict[tuple[int, object], str],
    ) -> None:
        self.outlines = {stub: each for query in queries for stub, each in query.outlines.items()}
        self.numbers, self.joins, self.labels = numbers, joins, labels
        self.subjoins = {number: subjoin for subjoin, number in numbers.items()}

    def block(self, stub: Path) -> PlanNode:
        outline = self.outlines[stub]
        block = outline.grouping.block
        top = self.numbers[outline.subjoins[-1]] if outline.subjoins else -1
        if isinstance(outline.block, SetOp):
            node = self._set_operation(outline.block, [self.block(b) for b in outline.branches])
        elif outline.subjoins and not _reads_nothing(outline):
            node = self._join(top)
        else:
            node = PlanNode("Result")
        for step in ("aggregate", "distinct"):
            if label := self.labels.get((top, step)):
                node = PlanNode("Aggregate", [node], strategy=label.partition("_")[0].title())
            if step == "aggregate":
                node.subplans[:0] = self._subplans(outline.subplans)
        if block.order and (sort := _SORTS.get(self.labels.get((top, "sort"), "full_sort"))):
            node = PlanNode(sort, [node])
        return PlanNode("Limit", [node]) if block.limit or block.offset else node

    def _set_operation(self, block: SetOp, inputs: list[PlanNode]) -> PlanNode:
        if is_recursive(block):
            return PlanNode("Recursive Union", inputs)
        node, is_union = PlanNode("Append", inputs), block.kind == "union"
        if is_union and block.keeps_duplicates:
            return node
        return PlanNode("Aggregate" if is_union else "SetOp", [node], strategy="Hashed")

    def _join(self, token: int) -> PlanNode:
        subjoin = self.subjoins[token]
        if token not in self.joins:
            return self._scan(subjoin.bases[0], self.labels[token, "scan"])
        _, method, sides = self.joins[token]
        parts = [self.subjoins[side] for side in sides]
        link = next(split.link for split in subjoin.splits if split.left in parts)
        name = "Nested Loop" if "probe" in method else method
        return PlanNode(name, list(map(self._join, sides)), self._called(link.others + link.later))

    def _scan(self, base: Base, label: str) -> PlanNode:
        relation, source = base.relation, base.source
        # A CTE, a function or a list of values has only one way to be read.
        node = PlanNode(source.type if source and not source.inputs else label)
        node.inputs = [self.block(each) for each in source.inputs] if source else []
        node.subplans = self._called(base.filters)
        if relation and node.type != NO_NODE:
            node.alias = base.alias
            node.table = base.profile.table.name if base.profile else None
            node.index = "unnamed" if node.type.startswith("Index") else None
        return node

    def _called(self, clauses: list[Clause]) -> list[PlanNode]:
        return self._subplans([each for clause in clauses for each in clause.subplans])

    def _subplans(self, stubs: Sequence[tuple[str, Path]]) -> list[PlanNode]:
        nodes = [self.block(stub) for _, stub in stubs]
        for node, (kind, _) in zip(nodes, stubs, strict=True):
            node.subplan_kind = kind
        return nodes


def _reads_nothing(outline: Outline) -> bool:
    """Whether its filters contradict each other, so that the plan has no scan."""
    problem = outline.problem
    keeps_scan = len(problem.bases) == 1 and problem.costs.version < 16
    return problem.contradictory and not keeps_scan
