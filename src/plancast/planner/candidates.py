"""The cheapest plan and its nearest rivals, as plan trees."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from plancast.planner.paths import Order, Path
from plancast.plans.node_types import JOINS
from plancast.plans.tree import PlanNode

_NEEDS_ORDER = (
    "Merge Join",
    "Gather Merge",
    "Unique",
    "Group",
    "WindowAgg",
    "Incremental Sort",
    "Limit",
)
_TAKES_ANY_COLUMNS = ("Aggregate", "Group", *JOINS)
_FORGETS_ORDER = ("Sort", "Hash Join", "Gather", "Append", "Aggregate")

_Shape = tuple[frozenset[object], frozenset[object]]


@dataclass(slots=True)
class CandidatePlan:
    """The cheapest plan with some of its subtrees swapped for others that give the same rows."""

    root: Path
    swaps: dict[Path, Path]
    gap: float = 0.0  # how much dearer the swapped subtrees are, as a share of their cost

    def plan(self) -> PlanNode:
        return _plan_node(self.root, self.swaps, True)[0]


def candidates(cheapest: Path, count: int) -> list[CandidatePlan]:
    """The cheapest plan, then those that differ in the closest calls."""
    swaps = sorted(_swaps(cheapest, ()), key=lambda swap: swap[0])
    found = [CandidatePlan(cheapest, {})]
    shapes: dict[Path, _Shape] = {}
    seen = set()
    for gap, old, new in swaps:
        if len(found) >= count:
            break
        change = _shape(new, shapes)[1] ^ _shape(old, shapes)[1]
        if change and change not in seen:
            seen.add(change)
            found.append(CandidatePlan(cheapest, {old: new}, gap))
    for first, second in combinations(found[1:4], 2):
        (one,), (other,) = first.swaps, second.swaps
        if first.gap + second.gap < 0.05 and not (_holds(one, other) or _holds(other, one)):
            found.append(
                CandidatePlan(cheapest, first.swaps | second.swaps, first.gap + second.gap)
            )
    return sorted(found, key=lambda candidate: candidate.gap)[:count]


def _swaps(path: Path, needed: Order) -> Iterator[tuple[float, Path, Path]]:
    for rival in path.rivals or ():
        # A path that carries its block's InitPlans is a copy, and its rivals would lose them.
        fits = rival.order[: len(needed)] == needed and len(rival.subplans) == len(path.subplans)
        if fits and rival is not path:
            yield abs(rival.total - path.total) / (path.total + 0.01), path, rival
    for i, child in enumerate(path.inputs):
        if path.type in _NEEDS_ORDER or path.variant == "Sorted":
            yield from _swaps(child, child.order)
        else:
            yield from _swaps(child, () if i or path.type in _FORGETS_ORDER else needed)
    for _, subplan in path.subplans:
        yield from _swaps(subplan, subplan.order)


def _shape(path: Path, known: dict[Path, _Shape]) -> _Shape:
    """Its relations and its nodes. A change shows in the same nodes wherever it is seen from."""
    if (shape := known.get(path)) is None:
        below = [_shape(child, known) for child in path.inputs]
        sides = tuple([relations for relations, _ in below])
        own = (path.type, path.variant, path.relation, path.parallel, sides)
        relations = frozenset([path.relation] if path.relation else ()).union(*sides)
        shape = known[path] = relations, frozenset([own]).union(*[nodes for _, nodes in below])
    return shape


def _holds(path: Path, other: Path) -> bool:
    children = (*path.inputs, *(plan for _, plan in path.subplans))
    return path is other or any(_holds(child, other) for child in children)


def _plan_node(path: Path, swaps: dict[Path, Path], narrow: bool) -> tuple[PlanNode, float]:
    """The node, and what the swaps at or below it add to its cost.

    `narrow` is whether its parent wants only the columns that are needed.
    """
    extra, cost = 0.0, path.total
    if new := swaps.get(path):
        path, swaps, extra = new, {}, new.total - path.total
    if path.work == "nothing" or (path.work == "projects" and not narrow):
        node, more = _plan_node(path.inputs[0], swaps, True)
        return node, extra + more
    node = PlanNode(path.type, parallel=path.parallel, index=path.index, rows=path.rows)
    for i, child in enumerate(path.inputs):
        passes = narrow if path.type in ("Limit", "Unique") else path.type not in _TAKES_ANY_COLUMNS
        made, more = _plan_node(child, swaps, passes or (path.type, i) == ("Hash Join", 1))
        node.inputs.append(made)
        extra += more
    for kind, child in path.subplans:
        made, more = _plan_node(child, swaps, True)
        made.subplan_kind = kind
        node.subplans.append(made)
        extra += more
    node.cost = max(cost + extra, 0.0)
    if path.type in JOINS:
        node.join_type = path.variant
    else:
        node.strategy, node.partial_mode = path.variant, path.partial_mode
    if path.type == "Hash Join":
        held = node.inputs[1]
        node.inputs[1] = PlanNode(
            "Hash", [held], parallel=path.parallel, rows=held.rows, cost=held.cost
        )
    table = path.relation and path.relation.table
    node.alias, node.table = path.alias, table.name if table and not table.definition else None
    return node, extra
