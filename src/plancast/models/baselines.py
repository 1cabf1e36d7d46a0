"""What a model has to beat. Each is fitted on training examples and predicts tokens."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain, pairwise
from statistics import fmean
from typing import TypeVar

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from plancast.models.nearest import nearest_rows
from plancast.vectorizers.cleansing import cleanse

_Value = TypeVar("_Value")


def predict_baselines(
    training: pd.DataFrame, examples: pd.DataFrame, task: str
) -> dict[str, list[list[str]]]:
    return {
        "dummy": predict_dummy(training, examples),
        "rule": predict_rule(training, examples, task),
        "nearest": predict_nearest(training, examples),
    }


def predict_dummy(training: pd.DataFrame, examples: pd.DataFrame) -> list[list[str]]:
    """The most common token, as many times per operator as training targets have tokens."""
    tokens = Counter(chain.from_iterable(map(cleanse, training["target"])))
    ((token, _),) = tokens.most_common(1)
    per_operator = tokens.total() / training["complexity"].sum()
    return [[token] * round(per_operator * count) for count in examples["complexity"]]


def predict_rule(training: pd.DataFrame, examples: pd.DataFrame, task: str) -> list[list[str]]:
    """The most common label of each operator kind, or the most common target of each shape."""
    if task == "operator_impl":
        labels = _most_common(
            pair
            for kinds, target in zip(training["kinds"], training["target"], strict=True)
            for pair in zip(kinds.split(), target.split(), strict=True)
        )
        return [
            cleanse(" ".join(labels.get(kind, kind) for kind in kinds.split()))
            for kinds in examples["kinds"]
        ]
    targets = _most_common(zip(training["kinds"], training["target"], strict=True))
    positions = _mean_positions(training["target"]) if task == "operator_order" else None
    closest_shape = _closest_among(targets)

    @cache
    def for_shape(shape: str) -> list[str]:
        if shape in targets:
            return cleanse(targets[shape])
        if positions is not None:
            return cleanse(_kind_by_kind(shape, positions))
        return cleanse(targets[closest_shape(shape)])

    return [for_shape(shape) for shape in examples["kinds"]]


def predict_nearest(training: pd.DataFrame, examples: pd.DataFrame) -> list[list[str]]:
    """The most common target of the closest training input, by the cosine of TF-IDF vectors."""
    inputs = (tuple(cleanse(text)) for text in training["input"])
    targets = _most_common(zip(inputs, training["target"], strict=True))
    known = list(targets)
    asked = [tuple(cleanse(text)) for text in examples["input"]]
    if unseen := list(dict.fromkeys(tokens for tokens in asked if tokens not in targets)):
        # Pairs of tokens tell apart inputs that differ only in their order.
        tfidf = TfidfVectorizer(analyzer=lambda each: [*each, *map(" ".join, pairwise(each))])
        vectors = tfidf.fit_transform(known)
        closest = nearest_rows(tfidf.transform(unseen), vectors)
        for tokens, index in zip(unseen, closest, strict=True):
            targets[tokens] = targets[known[index]]
    return [cleanse(targets[tokens]) for tokens in asked]


def _most_common(pairs: Iterable[tuple[_Value, str]]) -> dict[_Value, str]:
    winners: dict[_Value, str] = {}
    for (group, value), _ in Counter(pairs).most_common():
        winners.setdefault(group, value)
    return winners


def _mean_positions(orders: Iterable[str]) -> dict[str, float]:
    """How late each operator kind runs, from 0 to 1."""
    positions = defaultdict(list)
    for names in map(str.split, orders):
        for index, name in enumerate(names):
            positions[name.rpartition("_")[0]].append((index + 0.5) / len(names))
    return {kind: fmean(values) for kind, values in positions.items()}


def _kind_by_kind(shape: str, positions: dict[str, float]) -> str:
    counts = Counter(shape.split())
    kinds = sorted(counts, key=lambda kind: positions.get(kind, 1.0))
    return " ".join(f"{kind}_{number + 1}" for kind in kinds for number in range(counts[kind]))


def _closest_among(known: Iterable[str]) -> Callable[[str], str]:
    """A look-up of the first known shape whose counts of each kind differ least."""
    shapes = list(known)
    kinds = list({kind for shape in shapes for kind in shape.split()})

    def counts(shape: str) -> list[int]:
        return list(map(shape.split().count, kinds))

    table = np.array(list(map(counts, shapes)))
    return lambda shape: shapes[np.abs(table - counts(shape)).sum(axis=1).argmin()]
