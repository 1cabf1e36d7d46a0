"""The nodes that group rows or drop duplicates, with their costs."""

import math
from typing import NamedTuple

from plancast.planner.costs import PAGE_BYTES, Costs, row_bytes
from plancast.planner.paths import Path, over


class Work(NamedTuple):
    """What a block's aggregate functions cost."""

    per_row: float = 0.0
    per_group: float = 0.0
    functions: int = 0
    state_bytes: int = 0


_NO_WORK = Work()


def plain_aggregate(path: Path, costs: Costs, work: Work) -> Path:
    startup = path.total + work.per_row * path.rows + work.per_group
    result = over(path, "Aggregate", startup, startup + costs.tuple, 1.0, ())
    result.variant = "Plain"
    return result


def sorted_aggregate(path: Path, keys: int, groups: float, costs: Costs, work: Work) -> Path:
    if not work.functions:
        return unique(path, keys, groups, costs, "Group")
    total = path.total + (work.per_row + costs.operator * keys) * path.rows
    total += (work.per_group + costs.tuple) * groups
    result = over(path, "Aggregate", path.startup, total, groups, path.order)
    result.variant = "Sorted"
    return result


def hash_aggregate(
    path: Path, keys: int, groups: float, width: float, costs: Costs, work: Work = _NO_WORK
) -> Path:
    """A hashed aggregate, with what it spills: `cost_agg`."""
    startup = path.total + (work.per_row + costs.operator * keys) * path.rows
    run = (work.per_group + costs.tuple) * groups + costs.no_hash_aggregate
    size = groups * (56 + width + (16 + work.state_bytes if work.functions else 0))
    if size > costs.hash_bytes:
        depth = _spill_depth(size, costs.hash_bytes)
        pages = 2 * depth * row_bytes(path.rows, width) / PAGE_BYTES
        startup += pages * costs.random_page + 2 * depth * path.rows * costs.tuple
        run += pages * costs.seq_page
    result = over(path, "Aggregate", startup, startup + run, groups, ())
    result.variant = "Hashed"
    return result


def _spill_depth(size: float, memory: float) -> int:
    """How often a hash aggregate writes its rows out, as in `hash_agg_set_limits`."""
    wanted = min(1 + 1.5 * size / memory, memory / 4 / PAGE_BYTES - 1)
    partitions = 1 << (int(min(max(wanted, 4), 1024)) - 1).bit_length()
    usable = max(memory - (1 + partitions) * PAGE_BYTES, 0.75 * memory)
    return math.ceil(math.log(math.ceil(size / usable), partitions))


def unique(path: Path, keys: int, groups: float, costs: Costs, name: str = "Unique") -> Path:
    total = path.total + costs.operator * keys * path.rows
    return over(path, name, path.startup, total, groups, path.order)
