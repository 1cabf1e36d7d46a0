"""A plan as a series of choices, from a block's last join down to its scans.

Each is made at a *place*: a sub-join, the split above it, and the sub-join's role in that split.
"""

from collections.abc import Iterator, Sequence
from math import log1p
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plancast.planner.problem import Base
from plancast.plans.alignment import NO_NODE, Alignment
from plancast.plans.node_types import JOINS
from plancast.plans.operators import Operator
from plancast.plans.tree import PlanNode
from plancast.sql.tree import Range
from plancast.sql.walk import relations_of
from plancast.vectorizers.stats.features import METHODS, SCANS
from plancast.vectorizers.stats.outline import Outline
from plancast.vectorizers.stats.tokens import Floats, Integers, TokenBatch, Tokens, Vectorized

# The steps above a block's joins. Their place is its whole join, with the split that makes it.
STEPS = {
    "aggregate": ("plain_aggregate", "hashed_aggregate", "sorted_aggregate"),
    "distinct": ("hashed_distinct", "sorted_distinct"),
    "sort": ("full_sort", "incremental_sort", "index_order", NO_NODE),
}
LABELS = tuple(dict.fromkeys((*SCANS, *(label for each in STEPS.values() for label in each))))
ROLES = ("top", *((method, side) for method in METHODS for side in (0, 1)), *STEPS)
NO_SPLIT = -1
_PROBED = [ROLES.index((method, 1)) for method in METHODS if "probe" in method]


class Choices(NamedTuple):
    """What PostgreSQL chose. Its costs and rows are only ever training targets."""

    joins: Integers  # [join, 5]: its place, its split, and its method
    labels: Integers  # [scan or step, 4]: its place, and its label
    join_costs: Floats  # [join, 3]: logarithms of its start-up cost, total cost and rows
    label_costs: Floats  # the same for each scan of a table, and 0 for other labels


class TokenExample(NamedTuple):
    tokens: Tokens
    choices: Choices


def choices_of(vectorized: Vectorized, plan: PlanNode, all_operators: bool) -> Choices:
    alignment = Alignment(vectorized.query, plan)
    splits = {
        (outer, inner): i for i, (_, outer, inner) in enumerate(vectorized.tokens.sides.tolist())
    }
    scans: dict[Range | None, PlanNode] = {r: node for node, r in alignment.relation.items()}
    joins, labels, join_costs, label_costs = [], [], [], []
    for outline in vectorized.outlines.values():
        if not outline.subjoins or outline.problem.contradictory:
            continue
        tokens = {each.mask: vectorized.token[each] for each in outline.subjoins}
        top, last_split = outline.subjoins[-1].mask, NO_SPLIT
        places = {top: (NO_SPLIT, 0)}
        for node, (outer, inner) in reversed(list(_joins(vectorized, outline, alignment))):
            split = splits.get((tokens.get(outer), tokens.get(inner)))
            if split is None or not (method := _method(node, vectorized.tokens.splits[split])):
                continue
            place = places.get(outer | inner, (NO_SPLIT, 0))
            joins.append((tokens[outer | inner], *place, split, METHODS.index(method)))
            join_costs.append(_costs(node))
            places[outer], places[inner] = ((split, ROLES.index((method, i))) for i in (0, 1))
            last_split = split if outer | inner == top else last_split
        for base in outline.problem.bases:
            scan = scans.get(base.relation)
            label = scan.type if scan else NO_NODE
            if label in SCANS and base.relation and base.bit in places:
                labels.append((tokens[base.bit], *places[base.bit], LABELS.index(label)))
                label_costs.append(_costs(scan if base.profile else None))
        for step in steps_of(outline) if all_operators else ():
            # The outline's block may be a copy, which filters have moved into.
            query, first = vectorized.query, relations_of(*outline.grouping.block.from_items)[0]
            operator = Operator(query, step, query.select_of[first.range], (), [])
            if (label := alignment.place(operator).label) in STEPS[step]:
                labels.append((tokens[top], last_split, ROLES.index(step), LABELS.index(label)))
                label_costs.append(_costs(None))
    return Choices(
        np.array(joins, np.int32).reshape(-1, 5),
        np.array(labels, np.int32).reshape(-1, 4),
        np.array(join_costs, np.float32).reshape(-1, 3),
        np.array(label_costs, np.float32).reshape(-1, 3),
    )


def steps_of(outline: Outline) -> list[str]:
    block = outline.grouping.block
    present = outline.grouping.is_aggregated, block.distinct is not None, block.order
    return [step for step, has in zip(STEPS, present, strict=True) if has]


def batch_of(examples: Sequence[TokenExample]) -> TokenExample:
    """Several queries as one example."""
    batch, parts = (
        TokenBatch([each.tokens for each in examples]),
        [each.choices for each in examples],
    )
    joins, labels, *costs = map(np.concatenate, zip(*parts, strict=True))
    for field, places in enumerate((joins, labels)):
        query = np.repeat(np.arange(len(parts)), [len(part[field]) for part in parts])
        places[:, 0] = batch.subjoin(query, places[:, 0])
        for column in (1, 3) if places is joins else (1,):
            has = places[:, column] != NO_SPLIT
            places[has, column] = batch.split(query[has], places[has, column])
    return TokenExample(batch.tokens, Choices(joins, labels, *costs))


def possible_splits(tokens: Tokens, places: Integers) -> tuple[Integers, Integers]:
    """Every split at some places: the position of its place, and its own number."""
    first, end = (np.searchsorted(tokens.sides[:, 0], places[:, 0], s) for s in ("left", "right"))
    owners = np.repeat(np.arange(len(places)), end - first)
    splits = np.arange(len(owners)) + (end - np.cumsum(end - first))[owners]
    return owners.astype(np.int32), splits.astype(np.int32)


def possible_methods(tokens: Tokens, splits: Integers) -> NDArray[np.bool_]:
    return tokens.splits[splits, : len(METHODS)] > 0


def possible_labels(tokens: Tokens, places: Integers) -> NDArray[np.bool_]:
    possible = np.zeros((len(places), len(LABELS)), bool)
    possible[:, : len(SCANS)] = tokens.subjoins[places[:, 0], : len(SCANS)]
    probed = np.isin(places[:, 2], _PROBED)
    for scan, may_probe in (("Seq Scan", False), ("Index Scan", True), ("Bitmap Heap Scan", True)):
        possible[probed, LABELS.index(scan)] = may_probe
    for step, labels in STEPS.items():
        possible[places[:, 2] == ROLES.index(step)] = [label in labels for label in LABELS]
    return possible


def _method(join: PlanNode, split: Floats) -> str | None:
    """A join's method; None if the split rules it out, as with a hash join on an expression."""
    fitting = [join.type]
    if join.type == "Nested Loop" and join.inputs[1].type in (*SCANS[1:4], "Memoize"):
        fitting.insert(0, "memoized probe" if join.inputs[1].type == "Memoize" else "probe")
    return next((method for method in fitting if split[METHODS.index(method)]), None)


def _costs(node: PlanNode | None) -> tuple[float, ...]:
    return tuple(map(log1p, (node.startup_cost, node.cost, node.rows))) if node else (0.0,) * 3


def _joins(
    vectorized: Vectorized, outline: Outline, alignment: Alignment
) -> Iterator[tuple[PlanNode, list[int]]]:
    """A block's join nodes, lowest first, with the block's relations on each side."""
    bit = {
        each: base.bit for base in outline.problem.bases for each in _relations(vectorized, base)
    }
    masks: dict[PlanNode, int] = {}
    for node in alignment.nodes:
        sides = [masks[child] for child in node.inputs]
        masks[node] = bit.get(alignment.relation.get(node), 0)
        for side in sides:
            masks[node] |= side
        if node.type in JOINS and all(sides) and not sides[0] & sides[1]:
            yield node, sides


def _relations(vectorized: Vectorized, base: Base) -> Iterator[Range | None]:
    """The relations by which a plan shows a base: itself, or the ones inside its subquery."""
    if base.relation:
        yield base.relation
    stubs = list(base.source.inputs) if base.source else []
    for stub in stubs:
        stubs += vectorized.outlines[stub].branches
        for inner in vectorized.outlines[stub].problem.bases:
            yield from _relations(vectorized, inner)
