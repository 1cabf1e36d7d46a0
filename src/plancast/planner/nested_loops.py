"""Nested loop joins, with their index probes, caches and costs."""

from msgspec import Struct

from plancast.planner.costs import row_bytes
from plancast.planner.join_sides import JoinSides
from plancast.planner.paths import Order, Path, over
from plancast.planner.problem import Var, bits, distinct_groups

_STORES = ("Sort", "Materialize", "CTE Scan", "Function Scan")

_Probe = tuple[Path, list[Var], int]


class LoopInner(Struct, gc=False):
    """The inner side of a nested loop."""

    path: Path
    unserved: int | None = None  # for an index probe: the equalities left to the join
    rescan: tuple[float, float] | None = None  # for a cache: start-up and run cost of a repeat


def loop_inners(
    join: JoinSides, outer: Path, whole: Path | None, probes: list[_Probe]
) -> list[LoopInner]:
    inners = [LoopInner(whole)] if whole else []
    for probe, keys, unserved in probes:
        inners.append(LoopInner(probe, unserved))
        if keys and (memoized := _memoized(join, outer, probe, keys, unserved)):
            inners.append(memoized)
    lateral = join.link.special and join.link.special.lateral
    may_store = not (lateral or join.costs.no_material)
    if whole and whole.type not in _STORES and may_store and not outer.workers:
        inners.append(LoopInner(join.inner.stored(whole)))
    return inners


def index_probes(join: JoinSides) -> list[_Probe]:
    """Each index probe, the keys to cache it by, and the equalities left to the join."""
    base, bases = join.inner.base, join.problem.bases
    if not (base and base.profile):
        return []
    suppliers = [_suppliers(ours, theirs) & join.outer.mask for ours, theirs in join.pairs]
    by_column: dict[str | None, int] = {}
    for (_, theirs), mask in zip(join.pairs, suppliers, strict=True):
        by_column[theirs.name] = by_column.get(theirs.name, 0) | mask
    sources: dict[int, None] = {}
    for index in base.profile.indexes:
        busiest = 0
        for mask in filter(None, map(by_column.get, index.columns)):
            if not mask & busiest:
                busiest |= 1 << max(bits(mask), key=lambda i: bases[i].rows)
            if not join.quick:
                sources.update({1 << position: None for position in bits(mask)})
        if busiest:
            sources[busiest] = None
    found = []
    for source in sources:
        served = [
            (_supplied(ours, source), theirs)
            for (ours, theirs), mask in zip(join.pairs, suppliers, strict=True)
            if mask & source
        ]
        unserved = sum([not ours.base.bit & source for ours, _ in join.pairs])
        caches = join.outer.rows >= 2 and join.kind in ("Inner", "Left")
        caches = caches and not join.costs.no_memoize
        if join.unique and (len(served) < len(join.pairs) or join.link.others or join.link.later):
            caches = False
        keys = [ours for ours, _ in served] if caches else []
        found += [(probe, keys, unserved) for probe in join.inner.probes(source, served)]
    return found


def add_nested_loop(join: JoinSides, outer: Path, looped: LoopInner, order: Order) -> float:
    """Add a nested loop, and return its cost: `final_cost_nestloop`."""
    inner, unserved, rescan = looped.path, looped.unserved, looped.rescan
    costs, rows = join.costs, outer.rows
    run = inner.total - inner.startup
    if rescan:
        restart, rerun = rescan
    elif inner.type in _STORES:
        restart = 0.0
        rerun = costs.operator * inner.rows + costs.spill(inner.rows, join.inner.width)
    else:
        restart, rerun = 0.0 if inner.type == "Hash Join" else inner.startup, run
    total = outer.total + inner.startup + (rows - 1) * restart + costs.no_nested_loop
    if not join.stops_early:
        total += run + (rows - 1) * rerun
        tested = rows * inner.rows
    else:
        matched = round(rows * join.matched)
        unmatched, tested = rows - matched, matched * inner.rows * join.scanned
        if unserved == 0 and not join.link.others and not rescan:
            total += (run + max(matched - 1, 0) * rerun) * join.scanned
            total += unmatched * rerun / inner.rows
        else:
            tested += unmatched * inner.rows
            total += run + rerun * (matched * join.scanned + unmatched)
            total -= rerun if unmatched >= 1 else rerun * join.scanned
    tests = len(join.pairs) if unserved is None else unserved
    total += tested * (join.row_cost + tests * costs.operator)
    join.add("Nested Loop", outer.startup + inner.startup, total, outer, inner, order)
    return total


def _memoized(
    join: JoinSides, outer: Path, probe: Path, keys: list[Var], unserved: int
) -> LoopInner | None:
    """A probe behind a cache, if its keys repeat: `cost_memoize_rescan`."""
    costs, calls = join.costs, max(outer.rows, 1)
    distinct = calls if any([key.values.guessed for key in keys]) else distinct_groups(keys, calls)
    if distinct >= calls:
        return None
    entries = costs.hash_bytes // (row_bytes(probe.rows, join.inner.width + 16) + 48)
    cached = min(entries, distinct) / distinct
    hits = (1 - distinct / calls) * cached if costs.version >= 16 else cached - distinct / calls
    misses = 1 - max(hits, 0)
    upkeep = costs.tuple + costs.operator * (1 + probe.rows)
    upkeep += (1 - cached) * (costs.tuple + costs.operator / 10 * probe.rows)
    restart = probe.startup * misses + costs.tuple
    startup, total = probe.startup + costs.tuple, probe.total + costs.tuple
    memoize = over(probe, "Memoize", startup, total, probe.rows, ())
    return LoopInner(memoize, unserved, (restart, probe.total * misses + upkeep - restart))


def _suppliers(var: Var, probed: Var) -> int:
    """The relations from which a probe of one column can take the other's value."""
    return var.equals.mask if var.equals and probed.equals is var.equals else var.base.bit


def _supplied(var: Var, source: int) -> Var:
    """The column equal to `var` that the relations in `source` hold."""
    if var.base.bit & source or not var.equals:
        return var
    return next(member for member in var.equals.members if member.base.bit & source)
