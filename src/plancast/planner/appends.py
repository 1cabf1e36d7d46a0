"""The ways to read a partitioned table: its partitions one after another, or merged."""

import math

from msgspec.structs import replace

from plancast.planner.costs import Costs, parallel_divisor
from plancast.planner.distribution import whole_rows
from plancast.planner.partitions import in_partition
from plancast.planner.paths import Order, Path, Paths, sort
from plancast.planner.problem import Base, Clause, ColumnTest, Problem
from plancast.planner.scans import Scanner, add_scans
from plancast.planner.set_operations import append


def add_appends(problem: Problem, base: Base, width: float, paths: Paths) -> None:
    costs, parts = problem.costs, base.parts
    if not parts:
        paths.add(Path("Result", 0.0, 0.0, 1.0))
        return
    if len(parts) == 1:
        add_scans(problem, parts[0], paths)
        return
    scans = [Paths(problem.quick_start) for _ in parts]
    for part, own in zip(parts, scans, strict=True):
        add_scans(problem, part, own)
    paths.add(append([own.best for own in scans], costs))
    if all(own.partial for own in scans):
        paths.add(_in_parallel([own.partial[0] for own in scans], costs))
        cheaper = [min(own.best, own.partial[0], key=lambda path: path.total) for own in scans]
        if not all(path.workers for path in cheaper):
            paths.add(_in_parallel(cheaper, costs))
    for order in dict.fromkeys(path.order for own in scans for path in own.kept if path.order):
        inputs = [_in_order(own, order, width, costs) for own in scans]
        paths.add(_ordered(problem, base, inputs, order))


def add_appended_probes(
    problem: Problem, base: Base, parameters: list[Clause], loops: float, paths: Paths
) -> None:
    """Each partition is costed as if it were probed, since which one will be is not known."""
    assert base.profile
    inputs = []
    for part in base.parts or ():
        unknown = ColumnTest("=", (None,))
        own = [in_partition(replace(c, comparison=unknown), part, base.profile) for c in parameters]
        scanner, scans = Scanner(problem, part, own, loops), Paths(quick_start=False)
        scanner.sequential(scans)
        scanner.indexed(scans)
        inputs.append(scans.best)
    if any(path.type != "Seq Scan" for path in inputs):
        paths.add(append(inputs, problem.costs) if len(inputs) > 1 else inputs[0])


def _in_parallel(inputs: list[Path], costs: Costs) -> Path:
    """Workers share the partial inputs, and each of the others is read by one of them."""
    most = max(len(inputs).bit_length(), *(path.workers for path in inputs))
    workers = min(most, costs.max_workers)
    alone = sorted((path for path in inputs if not path.workers), key=lambda path: -path.total)
    shared = sorted((path for path in inputs if path.workers), key=lambda p: (-p.startup, -p.total))
    loads = [0.0] * workers
    for path in alone:
        loads[loads.index(min(loads))] += path.total
    every = sum(path.rows * parallel_divisor(path.workers) for path in shared)
    rows = whole_rows((every + sum(path.rows for path in alone)) / parallel_divisor(workers))
    total = max(loads) + sum(path.total for path in shared) + costs.tuple / 2 * rows
    listed = (*alone, *shared)
    startup = min(path.startup for path in listed[:workers])
    return Path("Append", startup, total, rows, listed, workers=workers, parallel=True)


def _in_order(scans: Paths, order: Order, width: float, costs: Costs) -> Path:
    ordered = [path for path in scans.kept if path.order[: len(order)] == order]
    return ordered[0] if ordered else sort(scans.best, order, width, costs)


def _ordered(problem: Problem, base: Base, inputs: list[Path], order: Order) -> Path:
    costs, startup = problem.costs, sum(path.startup for path in inputs)
    if _follows_bounds(problem, base, order):
        path = append(inputs if order[0] > 0 else inputs[::-1], costs)
        return replace(path, startup=startup, order=order)
    path = append(inputs, costs)
    comparisons = 2 * costs.operator * math.log2(len(inputs))
    startup += comparisons * len(inputs)
    total = path.total + comparisons * (len(inputs) + path.rows)
    return replace(path, type="Merge Append", startup=startup, total=total, order=order)


def _follows_bounds(problem: Problem, base: Base, order: Order) -> bool:
    """Whether reading range partitions one after another gives this order."""
    partitioning = base.profile.table.partitioning if base.profile else None
    if not partitioning or partitioning.strategy != "range":
        return False
    key = base.vars.get(partitioning.keys[0] or "")
    bounded = {each.name for each in partitioning.partitions if each.values}
    are_ranges = all(p.profile and p.profile.table.name in bounded for p in base.parts or ())
    return bool(key) and problem.key(key) == abs(order[0]) and are_ranges
