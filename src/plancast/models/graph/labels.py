"""What PostgreSQL's own plan says about a query's candidates."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from plancast.plans.encodings import node_name
from plancast.plans.tree import PlanNode
from plancast.vectorizers.graph import CANDIDATES, Slate

# A plan that costs up to this many times PostgreSQL's own is a fair stand-in for it.
COMPETITIVE = 1.5


def labels_for(choice: Slate, actual: PlanNode) -> NDArray[np.float32]:
    """In the layout of the network's output: the nearest candidates, exact?, competitive?"""
    wanted = _parts(actual)
    differences = []
    for candidate in choice.candidates:
        parts = _parts(candidate.plan())
        differences.append((parts - wanted).total() + (wanted - parts).total())
    labels = np.zeros(CANDIDATES + 2, np.float32)
    labels[: len(differences)] = np.equal(differences, min(differences))
    labels[-2] = min(differences) == 0
    labels[-1] = choice.candidates[0].root.total <= COMPETITIVE * actual.cost + 1
    return labels


def _parts(plan: PlanNode) -> Counter[object]:
    """Each node with the tables that its children read, so that equal parts mean equal plans."""
    below: dict[PlanNode, frozenset[str | None]] = {}
    parts: Counter[object] = Counter()
    for node in plan.postorder():
        own = frozenset([node.alias] if node.table else [])
        children = tuple(below[child] for child in node.inputs)
        below[node] = own.union(*children)
        parts[node_name(node), own, children] += 1
    return parts
