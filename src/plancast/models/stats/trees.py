"""Boosted trees that make the network's choices from the network's inputs: its baseline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from plancast.models.forest import Forest, forest_of
from plancast.models.stats.choices import LABELS, NO_SPLIT, TokenExample, batch_of, possible_splits
from plancast.vectorizers.stats.features import METHODS, SPLIT_NUMBERS
from plancast.vectorizers.stats.tokens import Floats, Integers, Tokens

_LOSERS = 4  # about how many of a join's other splits are trained on


class Trees(NamedTuple):
    splits: Forest  # whether a split is the one taken
    methods: Forest
    labels: Forest


class TreeScorer(NamedTuple):
    trees: Trees
    tokens: Tokens

    def joins(self, places: Integers, splits: Integers) -> Floats:
        rows = _join_rows(self.tokens, places, splits)
        taken, methods = self.trees.splits.outputs(rows), self.trees.methods.outputs(rows)
        # The split is chosen first, and then its method.
        methods = log_softmax(methods, axis=1)
        return log_softmax(taken, axis=1)[:, 1:] + methods - methods.max(axis=1, keepdims=True)

    def labels(self, places: Integers) -> Floats:
        return self.trees.labels.outputs(_label_rows(self.tokens, places)).astype(np.float32)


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
    if len(seen) < 2:
        return forest_of([], prior)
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
        classifier.fit(rows, targets)
    scored = seen[1:] if len(seen) == 2 else seen  # Two classes share one logit.
    return forest_of([(classifier, scored)], prior)
