"""Join trees, and small changes to them."""

from collections.abc import Iterator
from random import Random

from plancast.advice.grouping import Joins, Masks, equal_columns, tree_over
from plancast.queries.graph import Block, ColumnRef

_ATTEMPTS = 20


class Trees:
    """The join orders of one query."""

    def __init__(self, masks: Masks) -> None:
        self._leaves = [
            [masks.under(relation) for relation in block.relations]
            for block in masks.graph.root.walk()
            if len(block.relations) > 2
        ]
        self._links = [
            link
            for block in masks.graph.root.walk()
            for refs in _linked_columns(block)
            if (link := sum({masks.bit[ref.relation] for ref in refs})).bit_count() > 1
        ]

    @property
    def can_change(self) -> bool:
        return bool(self._leaves)

    def changed(self, joins: Joins, random: Random) -> Joins:
        """One subtree of one block, cut off and joined somewhere else."""
        trees = [tree_over(leaves, joins) for leaves in self._leaves]
        chosen = random.randrange(len(trees))
        crossings = self._crossings(trees[chosen])
        for _ in range(_ATTEMPTS):
            moved = _regrafted(trees[chosen], random)
            # Now and then, a product of two small tables is the best start.
            if self._crossings(moved) <= crossings + (random.random() < 0.01):
                trees[chosen] = moved
                break
        return [join for tree in trees for join in tree]

    def _crossings(self, tree: Joins) -> int:
        return sum(not any(a & link and b & link for link in self._links) for a, b in tree)


def _regrafted(tree: Joins, random: Random) -> Joins:
    cut = random.choice([side for join in tree for side in join])
    inside = [(a, b) for a, b in tree if not (a | b) & ~cut]
    rest = [(a & ~cut, b & ~cut) for a, b in tree if a & ~cut and b & ~cut]
    whole = (tree[-1][0] | tree[-1][1]) & ~cut
    host = random.choice([whole, *(side for join in rest for side in join)])

    def grown(side: int) -> int:
        return side | cut if not host & ~side else side

    joins = [*inside, (host, cut), *((grown(a), grown(b)) for a, b in rest)]
    return sorted(joins, key=lambda join: (join[0] | join[1]).bit_count())


def _linked_columns(block: Block) -> Iterator[list[ColumnRef]]:
    """Each predicate's columns, and each class of columns that are all equal."""
    yield from (term.columns for term in block.predicates if not term.equality)
    yield from equal_columns(block.predicates)
