"""A query's sub-joins and splits as arrays, and many queries' arrays as one batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plancast.planner.planner import Planner
from plancast.sql.query import Query
from plancast.vectorizers.stats.features import SPLIT_NUMBERS, SUBJOIN_NUMBERS, Features
from plancast.vectorizers.stats.outline import Outliner
from plancast.vectorizers.stats.subjoins import SubJoin

Floats = NDArray[np.float32]
Integers = NDArray[np.int32]


class Tokens(NamedTuple):
    """All that the network and the trees are given. A sub-join's splits follow one another."""

    subjoins: Floats  # [sub-join, SUBJOIN_NUMBERS]
    sizes: Integers  # [sub-join]: its number of relations
    splits: Floats  # [split, SPLIT_NUMBERS]
    sides: Integers  # [split, 3]: the sub-join that it makes, its outer side, its inner side


class Vectorized:
    """A query's tokens, and what each of them stands for."""

    def __init__(self, planner: Planner, query: Query) -> None:
        outliner = Outliner(planner, query)
        self.query, self.root, self.outlines = query, outliner.root, outliner.outlines
        self.token: dict[SubJoin, int] = {}
        subjoins, splits, sides = [], [], []
        for outline in self.outlines.values():
            if not outline.subjoins:
                continue
            features = Features(outline)
            for whole in outline.subjoins:
                self.token[whole] = number = len(self.token)
                subjoins.append(features.subjoin(whole))
                for left, right, link in whole.splits:
                    for outer, inner in ((left, right), (right, left)):
                        splits.append(features.split(whole, outer, inner, link, outer is right))
                        sides.append((number, self.token[outer], self.token[inner]))
        self.tokens = Tokens(
            np.array(subjoins, np.float32).reshape(len(subjoins), SUBJOIN_NUMBERS),
            np.array([len(each.bases) for each in self.token], np.int32),
            np.array(splits, np.float32).reshape(len(splits), SPLIT_NUMBERS),
            np.array(sides, np.int32).reshape(len(sides), 3),
        )


class TokenBatch:
    """Several queries' tokens, the sub-joins in order of size so that each follows its parts."""

    def __init__(self, parts: Sequence[Tokens]) -> None:
        self._starts = np.cumsum([(0, 0)] + [(len(p.sizes), len(p.sides)) for p in parts], axis=0)
        subjoins, sizes, splits, sides = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(sizes, kind="stable")
        self._subjoins = np.argsort(order).astype(np.int32)
        sides = self.subjoin(np.arange(len(parts)).repeat(np.diff(self._starts[:, 1])), sides.T).T
        split_order = np.argsort(sides[:, 0], kind="stable")
        self._splits = np.argsort(split_order).astype(np.int32)
        self.tokens = Tokens(subjoins[order], sizes[order], splits[split_order], sides[split_order])

    def subjoin(self, query: Any, number: Any) -> Any:
        """The batch's number for a sub-join of one of its queries. Arrays of both work too."""
        return self._subjoins[self._starts[query, 0] + number]

    def split(self, query: Any, number: Any) -> Any:
        return self._splits[self._starts[query, 1] + number]
