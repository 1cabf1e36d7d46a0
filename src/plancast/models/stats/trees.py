"""Boosted trees that make the network's choices from the network's inputs: its baseline."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from plancast.models.stats.choices import LABELS, NO_SPLIT, TokenExample, batch_of, possible_splits
from plancast.vectorizers.stats.features import METHODS, SPLIT_NUMBERS
from plancast.vectorizers.stats.tokens import Floats, Integers, Tokens

_LOSERS = 4  # about how many of a join's other splits are trained on


class Forest(NamedTuple):
    """A fitted classifier as plain arrays, which outlast a release of scikit-learn."""

    prior: NDArray[np.float64]  # [class]: its logit before any tree
    trees: Integers  # [tree, 2]: its root, and the class whose logit it adds to
    nodes: Integers  # [node, 3]: the input that it tests, or -1 in a leaf, and its children
    values: NDArray[np.float64]  # [node]: its threshold, or a leaf's value

    def logits(self, rows: Floats) -> NDArray[np.float64]:
        logits = np.tile(self.prior, (len(rows), 1))
        for root, label in self.trees:
            at, moving = np.full(len(rows), root), np.arange(len(rows))
            while len(moving := moving[self.nodes[at[moving], 0] >= 0]):
                here = at[moving]
                goes_right = rows[moving, self.nodes[here, 0]] > self.values[here]
                at[moving] = self.nodes[here, 1 + goes_right]
            logits[:, label] += self.values[at]
        return logits


class Trees(NamedTuple):
    splits: Forest  # whether a split is the one taken
    methods: Forest
    labels: Forest


class TreeScorer(NamedTuple):
    trees: Trees
    tokens: Tokens

    def joins(self, places: Integers, splits: Integers) -> Floats:
        rows = _join_rows(self.tokens, places, splits)
        taken, methods = self.trees.splits.logits(rows), self.trees.methods.logits(rows)
        # The split is chosen first, and then its method.
        methods = log_softmax(methods, axis=1)
        return log_softmax(taken, axis=1)[:, 1:] + methods - methods.max(axis=1, keepdims=True)

    def labels(self, places: Integers) -> Floats:
        return self.trees.labels.logits(_label_rows(self.tokens, places)).astype(np.float32)


def train_trees(examples: Sequence[TokenExample], rounds: int, seed: int) -> Trees:
    tokens, (joins, labels, _, _) = batch_of(examples)
    owners, splits = possible_splits(tokens, joins)
    taken = splits == joins[owners, 3]
    chances = _LOSERS / np.bincount(owners)[owners]
    kept = taken | (np.random.default_rng(seed).random(len(splits)) < chances)
    options = _join_rows(tokens, joins[owners[kept]], splits[kept])
    return Trees(
        _fit(options, taken[kept].astype(np.int32), 2, 2 * rounds, seed),
        _fit(options[taken[kept]], joins[:, 4], len(METHODS), rounds, seed),
        _fit(_label_rows(tokens, labels), labels[:, 3], len(LABELS), rounds, seed),
    )


def _join_rows(tokens: Tokens, places: Integers, splits: Integers) -> Floats:
    _, outer, inner = tokens.sides[splits].T
    sides = tokens.subjoins[outer], tokens.subjoins[inner]
    return np.hstack([tokens.splits[splits], *sides, places[:, 2:3]], dtype=np.float32)


def _label_rows(tokens: Tokens, places: Integers) -> Floats:
    above, has = np.zeros((len(places), SPLIT_NUMBERS), np.float32), places[:, 1] != NO_SPLIT
    above[has] = tokens.splits[places[has, 1]]
    return np.hstack([tokens.subjoins[places[:, 0]], above, places[:, 2:3]], dtype=np.float32)


def _fit(rows: Floats, targets: Integers, classes: int, rounds: int, seed: int) -> Forest:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    seen, prior = np.unique(targets), np.full(classes, -100.0)
    prior[seen] = 0.0
    trees: list[tuple[int, int]] = []
    nodes: list[tuple[int, int, int]] = []
    values: list[float] = []
    if len(seen) > 1:
        classifier = HistGradientBoostingClassifier(
            learning_rate=0.2,
            max_iter=rounds,
            l2_regularization=1.0,
            max_features=0.3,
            max_bins=63,
            early_stopping=False,
            random_state=seed,
        )
        with threadpool_limits(1, "openmp"):  # The network trains beside it.
            fitted: Any = classifier.fit(rows, targets)
        scored = seen[1:] if len(seen) == 2 else seen  # Two classes share one logit.
        prior[scored] = fitted._baseline_prediction[0]
        for stage in fitted._predictors:
            for label, tree in zip(scored, stage, strict=True):
                trees.append((root := len(nodes), label))
                for node in tree.nodes:
                    tested = -1 if node["is_leaf"] else node["feature_idx"]
                    nodes.append((tested, root + node["left"], root + node["right"]))
                    values.append(node["value" if node["is_leaf"] else "num_threshold"])
    return Forest(prior, np.array(trees, np.int32), np.array(nodes, np.int32), np.array(values))
