"""Merge joins, with their sorts and costs."""

import math

from msgspec import Struct

from plancast.planner.distribution import whole_rows
from plancast.planner.join_sides import SLACK, JoinSides
from plancast.planner.paths import Order, Path
from plancast.planner.problem import Var, shared_length

_KEEPS_OUTER, _KEEPS_INNER = ("Left", "Anti", "Full"), ("Right", "Right Anti", "Full")
_REWINDS = ("Sort", "Materialize", "Index Scan", "Index Only Scan")


class MergeKey(Struct, gc=False):
    """An equality, with the sort key that each side needs for it."""

    outer: int
    inner: int
    share: float  # the selectivity of the equality
    outer_span: tuple[float, float]  # the shares of a side that are skipped, and read by the end
    inner_span: tuple[float, float]


def merge_key(join: JoinSides, ours: Var, theirs: Var) -> MergeKey:
    known = join.problem.merge_cache
    if (found := known.get((ours, theirs, join.kind))) is None:
        key, a, b = join.problem.key, ours.values, theirs.values
        sign = -1 if -key(ours) in join.problem.wanted_order else 1
        outer = (0.0, 1.0) if join.kind in _KEEPS_OUTER else a.merge_span(b)
        inner = (0.0, 1.0) if join.kind in _KEEPS_INNER else b.merge_span(a)
        found = MergeKey(sign * key(ours), sign * key(theirs), a.join(b), outer, inner)
        known[ours, theirs, join.kind] = found
    return found


def add_sorted_merges(join: JoinSides, keys: list[MergeKey]) -> None:
    """Merges of the cheapest inputs, sorted with each key first: `sort_inner_and_outer`."""
    outer, inner = join.outer, join.inner
    if len(keys) > 1:
        later, rest = join.problem.merge_keys, ~join.rel.mask
        keys = sorted(keys, key=lambda key: -(later.get(abs(key.outer), 0) & rest).bit_count())
    inputs = [(outer.best, inner.best)]
    if join.shares and (whole := inner.serial()):
        inputs.append((outer.partial[0], whole))
    for i in range(1 if join.quick else len(keys)):
        turn = [keys[i], *keys[:i], *keys[i + 1 :]]
        ours, theirs = zip(*[(key.outer, key.inner) for key in turn], strict=True)
        for one, other in inputs:
            one = outer.in_order(one, ours)
            _merge(join, one, inner.in_order(other, theirs), turn, join.result_order(one.order))


def add_presorted_merges(
    join: JoinSides, outer: Path, whole: Path, by_outer: dict[int, MergeKey], order: Order
) -> None:
    """Merge joins that use the order of their outer input: `generate_mergejoin_paths`."""
    keys = []
    for number in outer.order:
        if number not in by_outer:
            break
        keys.append(by_outer[number])
    theirs = tuple([key.inner for key in keys])
    ordered = join.inner.in_order(whole, theirs)
    _merge(join, outer, ordered, keys, order)
    for path in join.inner.kept:
        if not path.order or path.order[0] != theirs[0] or path is ordered:
            continue
        if path.relation or path.total <= ordered.total * SLACK or join.streams(outer.order):
            _merge(join, outer, path, keys[: shared_length(path.order, theirs)], order)


def _merge(join: JoinSides, outer: Path, inner: Path, keys: list[MergeKey], order: Order) -> None:
    """Add a merge join of two ordered inputs: `final_cost_mergejoin`."""
    (outer_start, outer_end), (inner_start, inner_end) = keys[0].outer_span, keys[0].inner_span
    # Most merges are ruled out by what it costs to read their inputs.
    least = outer.startup + inner.startup
    reading = (outer.total - outer.startup) * (outer_end - 1 / outer.rows)
    reading += (inner.total - inner.startup) * (inner_end - 1 / inner.rows)
    if join.is_outpriced(least, least + reading, order, outer.workers):
        return
    costs = join.costs
    outer_rows, outer_skipped = (
        round(outer.rows * outer_end) or 1,
        round(outer.rows * outer_start),
    )
    inner_rows, inner_skipped = (
        round(inner.rows * inner_end) or 1,
        round(inner.rows * inner_start),
    )
    outer_step = (outer.total - outer.startup) / outer.rows
    inner_step = (inner.total - inner.startup) / inner.rows
    share = join.key_share
    if unmerged := len(join.pairs) - len(keys):
        share = math.prod([key.share for key in keys])
    passed = whole_rows(share * outer.rows * inner.rows)
    once = join.stops_early and not unmerged and not join.link.others
    rereads = 1.0 if once else 1 + max(passed - inner.rows, 0) / inner_rows
    run = inner_step * (inner_rows - inner_skipped)
    bare, stored = run * rereads, run + costs.operator * inner_rows * rereads
    spills = inner.type == "Sort" and costs.spill(inner.rows, join.inner.width)
    store = not once and (stored < bare or inner.type not in _REWINDS or spills)
    comparing = costs.operator * len(keys)
    startup = outer.startup + inner.startup + outer_step * outer_skipped
    startup += inner_step * inner_skipped + comparing * (outer_skipped + inner_skipped * rereads)
    total = startup + (outer_step + comparing) * (outer_rows - outer_skipped)
    total += (stored if store else bare) + comparing * (inner_rows - inner_skipped) * rereads
    total += (join.row_cost + unmerged * costs.operator) * passed + costs.no_merge_join
    if (path := join.add("Merge Join", startup, total, outer, inner, order)) and store:
        path.inputs = (outer, join.inner.stored(inner))
