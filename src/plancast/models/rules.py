"""The `rule` baseline: the best rule that sees only a query's shape, its kinds of operator."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from statistics import fmean
from typing import TypeVar

import numpy as np
import pandas as pd

from plancast.vectorizers.cleansing import cleanse

Rule = Callable[[str], str]  # from a shape, such as `join join scan`, to a target

_Group = TypeVar("_Group")


def best_rule(
    training: pd.DataFrame, validation: pd.DataFrame, task: str
) -> tuple[str, Callable[[str], list[str]]]:
    """The rule with the most exact matches on validation: in words, and from a shape to tokens."""
    rules = candidate_rules(training, task)
    examples = _counted(validation)
    name = max(rules, key=lambda name: _matches(rules[name], examples))
    return name, cache(lambda shape: cleanse(rules[name](shape)))


def candidate_rules(training: pd.DataFrame, task: str) -> dict[str, Rule]:
    """The rules for a task by their descriptions, the simplest first."""
    examples = _counted(training)
    targets = commonest(sorted(examples.elements()))  # Ties must not depend on the rows' order.
    if task == "operator_impl":
        choices = _commonest_labels(examples), _best_labels(examples)
        fixed = {_in_words(labels): _labelling(labels) for labels in choices}
    elif task == "operator_order":
        fixed = {"kind by kind, in their usual order": _kind_by_kind(training["target"])}
    else:
        closest = _closest_among(targets)
        return {"the commonest plan of the closest shape": lambda shape: targets[closest(shape)]}

    def by_shape(otherwise: Rule) -> Rule:
        return lambda shape: targets.get(shape) or otherwise(shape)

    return fixed | {
        f"the commonest answer for the shape, or else {name}": by_shape(rule)
        for name, rule in fixed.items()
    }


def commonest(pairs: Iterable[tuple[_Group, str]]) -> dict[_Group, str]:
    """The most frequent value of each group."""
    winners: dict[_Group, str] = {}
    for (group, value), _ in Counter(pairs).most_common():
        winners.setdefault(group, value)
    return winners


def _counted(examples: pd.DataFrame) -> Counter[tuple[str, str]]:
    return Counter(zip(examples["kinds"], examples["target"], strict=True))


def _matches(rule: Rule, examples: Counter[tuple[str, str]]) -> int:
    answer = cache(rule)
    return sum(count for (shape, target), count in examples.items() if answer(shape) == target)


def _labelled(examples: Counter[tuple[str, str]]) -> Iterable[tuple[str, str]]:
    for shape, target in examples.elements():
        yield from zip(shape.split(), target.split(), strict=True)


def _commonest_labels(examples: Counter[tuple[str, str]]) -> dict[str, str]:
    return commonest(_labelled(examples))


def _best_labels(examples: Counter[tuple[str, str]]) -> dict[str, str]:
    """One label for each kind, changed one at a time while that gets more whole queries right.

    The commonest label of an operator need not be best: wide joins hold most of the nested loops.
    """
    labels, changes = _commonest_labels(examples), sorted(set(_labelled(examples)))
    while True:
        tried = [labels, *(labels | {kind: label} for kind, label in changes)]
        best = max(tried, key=lambda each: _matches(_labelling(each), examples))
        if best is labels:
            return labels
        labels = best


def _labelling(labels: dict[str, str]) -> Rule:
    return lambda shape: " ".join(labels.get(kind, kind) for kind in shape.split())


def _in_words(labels: dict[str, str]) -> str:
    return "always " + ", ".join(labels[kind] for kind in sorted(labels))


def _kind_by_kind(orders: Iterable[str]) -> Rule:
    positions = defaultdict(list)
    for names in map(str.split, orders):
        for index, name in enumerate(names):
            positions[name.rpartition("_")[0]].append((index + 0.5) / len(names))
    lateness = {kind: fmean(values) for kind, values in positions.items()}

    def order(shape: str) -> str:
        counts = Counter(shape.split())
        kinds = sorted(counts, key=lambda kind: lateness.get(kind, 1.0))
        return " ".join(f"{kind}_{number + 1}" for kind in kinds for number in range(counts[kind]))

    return order


def _closest_among(known: Iterable[str]) -> Callable[[str], str]:
    """A look-up of the shape itself, or of the first known one whose counts differ least."""
    shapes = list(known)
    kinds = list({kind for shape in shapes for kind in shape.split()})

    def counts(shape: str) -> list[int]:
        return list(map(shape.split().count, kinds))

    table = np.array(list(map(counts, shapes)))
    return lambda shape: (
        shape if shape in shapes else shapes[np.abs(table - counts(shape)).sum(axis=1).argmin()]
    )
