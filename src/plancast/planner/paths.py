"""Ways to produce a set of rows, and the rule by which one beats another."""

from __future__ import annotations

import math

from msgspec import Struct

from plancast.planner.costs import Costs, parallel_divisor
from plancast.planner.distribution import whole_rows
from plancast.sql.tree import Range

# Sort keys by number (see `Problem.key`), negative for descending.
Order = tuple[int, ...]

# PostgreSQL takes costs within one percent for equal, and lets other merits decide.
FUZZ = 1.01


class Path(Struct, eq=False):
    """A plan node with its estimates. With `workers`, the rows are those of one process."""

    type: str
    startup: float
    total: float
    rows: float
    inputs: tuple[Path, ...] = ()
    order: Order = ()
    workers: int = 0
    variant: str | None = None  # a join's type, or an aggregate's strategy
    parallel: bool = False
    relation: Range | None = None
    alias: str | None = None
    index: str | None = None
    partial_mode: str | None = None
    # A Subquery Scan's work: "nothing", "projects" or "filters". Idle ones are left out of plans.
    work: str | None = None
    subplans: tuple[tuple[str, Path], ...] = ()
    rivals: list[Path] | None = None  # every path tried for the same rows


class Paths:
    """The paths worth keeping for one set of rows."""

    __slots__ = ("best", "kept", "partial", "quick_start", "tried", "tried_partial")
    best: Path

    def __init__(self, quick_start: bool) -> None:
        self.quick_start = quick_start  # under LIMIT, a low start-up cost is a merit
        self.kept: list[Path] = []  # cheapest first
        self.partial: list[Path] = []
        self.tried: list[Path] = []
        self.tried_partial: list[Path] = []

    def add(self, new: Path) -> None:
        """Keep a path unless another beats it, and drop those that it beats: `add_path`."""
        if new.workers:
            kept, new.rivals = self.partial, self.tried_partial
        else:
            kept, new.rivals = self.kept, self.tried
        new.rivals.append(new)
        total, order = new.total, new.order
        beaten = []
        for old in kept:
            if total > old.total * FUZZ:
                saves = self.quick_start and not new.workers and old.startup > new.startup * FUZZ
                cheaper = None if saves else -1
            elif old.total > total * FUZZ:
                saves = self.quick_start and not new.workers and new.startup > old.startup * FUZZ
                cheaper = None if saves else 1
            elif new.workers:
                cheaper = 0
            else:
                cheaper = (old.startup > new.startup * FUZZ) - (new.startup > old.startup * FUZZ)
            if cheaper is None:
                continue
            if order == old.order:
                if cheaper == 0:
                    cheaper = _tie_break(new, old)
                if cheaper < 0:
                    return
                beaten.append(old)
            elif cheaper <= 0 and old.order[: len(order)] == order:
                return
            elif cheaper >= 0 and order[: len(old.order)] == old.order:
                beaten.append(old)
        for old in beaten:
            kept.remove(old)
        position = len(kept)
        while position and kept[position - 1].total > total:
            position -= 1
        kept.insert(position, new)
        if not new.workers:
            self.best = kept[0]


def _tie_break(new: Path, old: Path) -> int:
    if not new.workers and (new_gathers := gathers(new)) != gathers(old):
        return -1 if new_gathers else 1
    return 1 if old.total > new.total * 1.0000000001 else -1


def gathers(path: Path) -> bool:
    """Whether it starts workers, and so cannot run inside one."""
    pending = list(path.inputs)
    while pending:
        if (node := pending.pop()).workers:
            return True
        pending += node.inputs
    return False


def over(path: Path, type: str, startup: float, total: float, rows: float, order: Order) -> Path:
    """A node with one input."""
    return Path(type, startup, total, rows, (path,), order, path.workers)


def sort(path: Path, order: Order, width: float, costs: Costs, keep: float = math.inf) -> Path:
    startup = path.total + costs.sort(path.rows, width, keep)
    total = startup + costs.operator * max(path.rows, 2)
    return over(path, "Sort", startup, total, path.rows, order)


def materialize(path: Path, width: float, costs: Costs) -> Path:
    total = path.total + 2 * costs.operator * path.rows + costs.spill(path.rows, width)
    return over(path, "Materialize", path.startup, total, path.rows, path.order)


def gather(path: Path, costs: Costs, merge: bool, rows: float | None = None) -> Path:
    """A Gather or a Gather Merge: `cost_gather` and `cost_gather_merge`."""
    if rows is None:
        share = parallel_divisor(path.workers) if costs.version >= 18 else path.workers
        rows = whole_rows(path.rows * share)
    setup, per_row = costs.parallel_setup, costs.parallel_tuple
    if merge:
        comparison = 2 * costs.operator * math.log2(path.workers + 1)
        setup += comparison * (path.workers + 1)
        per_row = per_row * 1.05 + comparison + costs.operator
    name, order = ("Gather Merge", path.order) if merge else ("Gather", ())
    return Path(
        name, path.startup + setup, path.total + setup + per_row * rows, rows, (path,), order
    )
