"""Hash joins, with their costs."""

import math

from plancast.planner.costs import PAGE_BYTES, parallel_divisor, row_bytes
from plancast.planner.distribution import whole_rows
from plancast.planner.join_sides import JoinSides
from plancast.planner.paths import Path
from plancast.planner.problem import Var


def add_hash_joins(join: JoinSides) -> None:
    outer, inner = join.outer, join.inner
    if join.rel.quick_start:
        quickest = min(outer.kept, key=lambda path: path.startup)
        if quickest is not outer.best:
            _hash_join(join, quickest, inner.best)
    _hash_join(join, outer.best, inner.best)
    if join.shares or (outer.partial and join.costs.version >= 16):
        if inner.partial and join.kind != "Right Semi":
            _hash_join(join, outer.partial[0], inner.partial[0])
        if join.shares and (whole := inner.serial()):
            _hash_join(join, outer.partial[0], whole)


def _hash_join(join: JoinSides, outer: Path, inner: Path) -> None:
    """Add a hash join: `initial_cost_hashjoin` and `final_cost_hashjoin`."""
    costs, rows = join.costs, outer.rows
    hashing = costs.operator * len(join.pairs)
    startup = outer.startup + inner.total + (hashing + costs.tuple) * inner.rows
    run = outer.total - outer.startup + hashing * rows + costs.no_hash_join
    held, memory = inner.rows, costs.hash_bytes
    if inner.workers:
        held, memory = held * parallel_divisor(inner.workers), memory * (inner.workers + 1)
    buckets = max(1 << math.ceil(math.log2(max(held, 1))), 1024)
    if row_bytes(held, join.inner.width + 8) + 8 * buckets > memory * 0.98:
        inner_pages = math.ceil(row_bytes(inner.rows, join.inner.width) / PAGE_BYTES)
        outer_pages = math.ceil(row_bytes(rows, join.outer.width) / PAGE_BYTES)
        startup += costs.seq_page * inner_pages
        run += costs.seq_page * (inner_pages + 2 * outer_pages)
    if inner.type in ("Aggregate", "Unique") and join.link.special:
        bucket_rows = inner.rows / buckets
    else:
        bucket_rows = inner.rows * min([_bucket_share(var) for _, var in join.pairs])
    if join.stops_early:
        matched = round(rows * join.matched)
        run += hashing * matched * whole_rows(bucket_rows * join.scanned) / 2
        run += hashing * (rows - matched) * whole_rows(inner.rows / buckets) / 20
        passed = rows - matched if join.kind == "Anti" else matched
    else:
        run += hashing * rows * whole_rows(bucket_rows) / 2
        passed = whole_rows(join.key_share * rows * inner.rows)
    total = startup + run + join.row_cost * passed
    if path := join.add("Hash Join", startup, total, outer, inner, ()):
        path.parallel = bool(inner.workers)


def _bucket_share(var: Var) -> float:
    """The share of a hash table's rows that a probe meets: `estimate_hash_bucket_stats`."""
    values, base = var.values, var.base
    if values.guessed:
        return max(0.1, values.top_frequency)
    distinct = (
        whole_rows(values.distinct * base.rows / base.tuples) if base.tuples else values.distinct
    )
    skew = values.top_frequency * values.distinct / (1 - values.nulls) if values.nulls < 1 else 1
    return min(max(max(skew, 1) / distinct, 1e-6), 1.0)
