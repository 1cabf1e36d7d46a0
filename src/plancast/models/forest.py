"""Boosted trees as plain arrays, which need no scikit-learn and outlast its releases."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_PATHS_AT_A_TIME = 1 << 15


class Forest(NamedTuple):
    prior: NDArray[np.float64]  # [output]: its value before any tree
    trees: NDArray[np.int32]  # [tree, 2]: its root, and the output that it adds to
    nodes: NDArray[np.int32]  # [node, 3]: the input that it tests (-1 in a leaf), its children
    values: NDArray[np.float64]  # [node]: its threshold, or a leaf's value

    def outputs(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        """As [row, output]. Rows go down all trees in step, so that a single row is quick too."""
        found = np.tile(self.prior, (len(rows), 1))
        step = 1 + _PATHS_AT_A_TIME // max(len(self.trees), 1)
        for start in range(0, len(rows) if len(self.trees) else 0, step):
            found[start : start + step] += self._sums(rows[start : start + step])
        return found

    def _sums(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        roots, outputs = self.trees.T
        owners, at = np.arange(len(rows)).repeat(len(roots)), np.tile(roots, len(rows))
        starts = owners * rows.shape[1]
        while (is_inner := (tested := self.nodes.take(3 * at)) >= 0).any():
            goes_right = rows.take(starts + tested) > self.values.take(at)
            at = np.where(is_inner, self.nodes.take(3 * at + 1 + goes_right), at)
        places = owners * len(self.prior) + np.tile(outputs, len(rows))
        sums = np.bincount(places, self.values.take(at), len(rows) * len(self.prior))
        return np.asarray(sums, np.float64).reshape(len(rows), -1)


def forest_of(fitted: Iterable[tuple[Any, Iterable[int]]], prior: NDArray[np.float64]) -> Forest:
    """From scikit-learn's histogram boosters, each with the outputs that it gives.

    The other outputs keep their `prior`.
    """
    prior = prior.copy()
    trees: list[tuple[int, int]] = []
    nodes: list[tuple[int, int, int]] = []
    values: list[float] = []
    for booster, given in fitted:
        prior[own := list(given)] = booster._baseline_prediction[0]
        for stage in booster._predictors:
            for output, tree in zip(own, stage, strict=True):
                trees.append((root := len(nodes), output))
                for node in tree.nodes:
                    tested = -1 if node["is_leaf"] else node["feature_idx"]
                    nodes.append((tested, root + node["left"], root + node["right"]))
                    values.append(node["value" if node["is_leaf"] else "num_threshold"])
    return Forest(prior, np.array(trees, np.int32), np.array(nodes, np.int32), np.array(values))
