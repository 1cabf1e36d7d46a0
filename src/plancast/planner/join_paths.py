"""Which join methods are tried on one outer and one inner input: `add_paths_to_joinrel`."""

from plancast.planner.hash_joins import add_hash_joins
from plancast.planner.join_sides import LEFT_DRIVEN, SLACK, JoinSides
from plancast.planner.merge_joins import (
    MergeKey,
    add_presorted_merges,
    add_sorted_merges,
    merge_key,
)
from plancast.planner.nested_loops import LoopInner, add_nested_loop, index_probes, loop_inners
from plancast.planner.paths import FUZZ


def add_join_paths(join: JoinSides) -> None:
    special = join.link.special
    keyed = join.pairs and not (special and special.lateral)
    if join.kind != "Right Semi":
        keys = [merge_key(join, *pair) for pair in join.pairs] if keyed else []
        # Sorting both sides pays mostly where keys repeat: a quick search tries it only there.
        if keys and (not join.quick or join.rel.rows > 4 * max(join.outer.rows, join.inner.rows)):
            add_sorted_merges(join, keys)
        _ordered_joins(join, {key.outer: key for key in keys})
    if keyed:
        reading = join.outer.floor + join.inner.floor
        if not join.rel.kept or reading <= join.rel.best.total * SLACK:
            add_hash_joins(join)
    elif not join.rel.kept:
        add_nested_loop(join, join.outer.best, LoopInner(join.inner.best), ())


def _ordered_joins(join: JoinSides, keys: dict[int, MergeKey]) -> None:
    """The joins that pass on their outer input's order: `match_unsorted_outer`."""
    loops = join.kind in LEFT_DRIVEN
    probes = index_probes(join) if loops else []
    for paths in (join.outer.kept, join.outer.partial if join.shares else []):
        if not paths:
            continue
        whole = join.inner.serial() if paths[0].workers else join.inner.best
        inners = loop_inners(join, paths[0], whole, probes) if loops else []
        for path in paths[:1] if join.quick else paths:
            order = join.result_order(path.order)
            totals = [add_nested_loop(join, path, inner, order) for inner in inners]
            if len(inners) > 1 and path is not paths[-1]:
                # The outer paths have the same rows, so an inner one that lost will again.
                ceiling = min(totals) * FUZZ**2
                start = inners[totals.index(min(totals))].path.startup * join.rel.quick_start
                inners = [
                    inner
                    for inner, total in zip(inners, totals, strict=True)
                    if total <= ceiling or inner.path.startup * FUZZ < start
                ]
            if path.order and path.order[0] in keys and whole:
                add_presorted_merges(join, path, whole, keys, order)
