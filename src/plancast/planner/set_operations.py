"""UNION, INTERSECT and EXCEPT over branches that are already planned."""

from plancast.planner.aggregates import hash_aggregate, unique
from plancast.planner.costs import Costs
from plancast.planner.paths import Path, Paths, over, sort
from plancast.sql.tree import Block, CteRef, Select, SetOp
from plancast.sql.walk import relations_of


def union_branches(block: SetOp) -> list[Block]:
    """The branches that share one Append: nested unions merge where that changes no result."""
    found = []
    for branch in (block.left, block.right):
        if (
            isinstance(branch, SetOp)
            and branch.kind == block.kind == "union"
            and (branch.keeps_duplicates or not block.keeps_duplicates)
            and not (branch.order or branch.limit or branch.offset)
        ):
            found += union_branches(branch)
        else:
            found.append(branch)
    return found


def is_recursive(block: SetOp) -> bool:
    relations = relations_of(*block.right.from_items) if isinstance(block.right, Select) else ()
    return any(isinstance(each, CteRef) and each.is_worktable for each in relations)


def add_set_operation(
    paths: Paths,
    block: SetOp,
    branches: list[tuple[Path, float]],
    width: float,
    costs: Costs,
) -> None:
    """Add a set operation's paths, given each branch's plan and its number of distinct rows."""
    keys = len(block.names)
    if block.kind == "union":
        appended = append([path for path, _ in branches], costs)
        if block.keeps_duplicates:
            paths.add(appended)
            return
        rivals = [
            hash_aggregate(appended, keys, appended.rows, width, costs),
            unique(sort(appended, (), width, costs), keys, appended.rows, costs),
        ]
    else:
        if block.kind == "intersect":
            branches = sorted(branches, key=lambda branch: branch[1])
        inputs, groups = [path for path, _ in branches], branches[0][1]
        if costs.version >= 18:
            hashed, ordered = inputs, [sort(path, (), width, costs) for path in inputs]
        else:
            tagged = [
                over(
                    path,
                    "Subquery Scan",
                    path.startup,
                    path.total + costs.tuple * path.rows,
                    path.rows,
                    (),
                )
                for path in inputs
            ]
            hashed = [append(tagged, costs)]
            ordered = [sort(hashed[0], (), width, costs)]
        rivals = [_set_op(hashed, "Hashed", keys, groups, costs)]
        rivals.append(_set_op(ordered, "Sorted", keys, groups, costs))
        too_large = groups * (width + 24) > costs.hash_bytes
        rivals[0].total += costs.tuple * groups + (rivals[1].total if too_large else 0)
    best = min(rivals, key=lambda path: path.total)
    paths.add(best)
    best.rivals = rivals


def append(inputs: list[Path], costs: Costs) -> Path:
    rows = sum(path.rows for path in inputs)
    total = sum(path.total for path in inputs) + costs.tuple / 2 * rows
    return Path("Append", inputs[0].startup, total, rows, tuple(inputs))


def _set_op(inputs: list[Path], strategy: str, keys: int, groups: float, costs: Costs) -> Path:
    total = sum(path.total + costs.operator * keys * path.rows for path in inputs)
    return Path(
        "SetOp", inputs[0].startup, total, groups, tuple(inputs), inputs[0].order, 0, strategy
    )
