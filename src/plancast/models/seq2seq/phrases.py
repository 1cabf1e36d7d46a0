"""Merge runs of boilerplate, such as `" , " alias " : "`, into single output steps.

Byte-pair encoding over tokens. A phrase is its tokens joined by spaces, which `split` undoes.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

from plancast.vectorizers.cleansing import SYMBOLS

Merge = tuple[str, str]
_MIN_SHARE = 0.005  # a rarer phrase would have too few examples to be learnt from


class Phrases:
    def __init__(self, merges: Iterable[Sequence[str]]) -> None:
        self.merges = [(left, right) for left, right in merges]
        self.texts = list(dict.fromkeys(" ".join(merge) for merge in self.merges))
        self._tokens = {token for text in self.texts for token in text.split()}
        self._merged: dict[tuple[str, ...], tuple[str, ...]] = {}

    @classmethod
    def fit(cls, pairs: Sequence[tuple[set[str], list[str]]], limit: int) -> "Phrases":
        """Learn from `pairs`: the names that an input offers for copying, and its target."""
        if not limit:
            return cls([])
        # Names stay single, so that they can be copied: they are the words mostly found in inputs.
        balance: Counter[str] = Counter()
        for names, target in pairs:
            balance.update({token: -1 if token in names else 1 for token in target})
        boilerplate = SYMBOLS | {token for token, count in balance.items() if count > 0}
        runs = Counter(
            tuple(run)
            for _, target in pairs
            for mergeable, run in groupby(target, boilerplate.__contains__)
            if mergeable
        )
        merges: list[Merge] = []
        while len(merges) < limit:
            counts: Counter[Merge] = Counter()
            for run, count in runs.items():
                for pair in pairwise(run):
                    counts[pair] += count
            best = max(counts, key=counts.__getitem__, default=None)
            if best is None or counts[best] < max(2, _MIN_SHARE * len(pairs)):
                break
            merges.append(best)
            runs = Counter({_merge(run, best): count for run, count in runs.items()})
        return cls(merges)

    def shorten(self, tokens: Iterable[str]) -> list[str]:
        steps: list[str] = []
        for mergeable, group in groupby(tokens, self._tokens.__contains__):
            run = tuple(group)
            steps += self._shorten_run(run) if mergeable else run
        return steps

    def _shorten_run(self, run: tuple[str, ...]) -> tuple[str, ...]:
        if run not in self._merged:
            merged = run
            for merge in self.merges:
                merged = _merge(merged, merge)
            self._merged[run] = merged
        return self._merged[run]


def _merge(run: tuple[str, ...], merge: Merge) -> tuple[str, ...]:
    if merge[0] not in run:
        return run
    merged: list[str] = []
    for step in run:
        if merged and (merged[-1], step) == merge:
            merged[-1] += " " + step
        else:
            merged.append(step)
    return tuple(merged)
