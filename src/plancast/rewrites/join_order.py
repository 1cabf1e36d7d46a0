"""Nest a SELECT's joins in another order, which `join_collapse_limit = 1` makes PostgreSQL follow.

Inner joins take any order, with each condition at its join. A LEFT JOIN, a LATERAL entry and an IN
or EXISTS go anywhere after the tables that they read. RIGHT and FULL joins move as a whole.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from plancast.plans.join_tree import Joins, Ranges
from plancast.rewrites.join_graph import JoinGraph
from plancast.rewrites.rewrite import CannotRewrite, Rewrite
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Select

PINNED = {"join_collapse_limit": "1"}


def join_order(node: Block, facts: Facts) -> Iterator[Rewrite]:
    """The order as it is written, then each that moves one subtree and adds no product."""
    if not isinstance(node, Select) or len((graph := JoinGraph(node, facts)).parts) < 3:
        return
    written, seen = graph.with_subqueries(graph.written), set()
    cuts = [side for join in written for side in join]
    moved = (regrafted(written, cut, host) for cut in cuts for host in hosts(written, cut))
    with suppress(CannotRewrite):
        for joins in chain([written], moved):
            tree, _ = graph.completed(joins)
            if grouping(tree) not in seen and graph.products(tree) <= graph.products(written):
                seen.add(grouping(tree))
                yield in_order(graph, tree)


def in_order(graph: JoinGraph, tree: Joins) -> Rewrite:
    """The rewrite for one completed tree. Raises CannotRewrite."""
    return Rewrite(graph.nested(tree), PINNED)


def grouping(tree: Joins) -> frozenset[Ranges]:
    """What a tree holds the planner to, which still picks the sides of each join."""
    return frozenset(outer | inner for outer, inner in tree)


def hosts(tree: Joins, cut: Ranges) -> list[Ranges]:
    """The subtrees that are left once one is cut off."""
    sides = [side - cut for a, b in tree if a - cut and b - cut for side in (a, b)]
    return [(tree[-1][0] | tree[-1][1]) - cut, *sides]


def regrafted(tree: Joins, cut: Ranges, host: Ranges) -> Joins:
    """The tree with one subtree cut off, and joined to one of its `hosts`."""

    def grown(side: Ranges) -> Ranges:
        return side | cut if host <= side else side

    inside = [(a, b) for a, b in tree if a | b <= cut]
    rest = [(grown(a - cut), grown(b - cut)) for a, b in tree if a - cut and b - cut]
    return sorted([*inside, (host, cut), *rest], key=lambda join: len(join[0] | join[1]))
