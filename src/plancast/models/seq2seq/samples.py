"""Examples as the weighted, encoded samples that training reads."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from plancast.errors import PlancastError
from plancast.models.seq2seq.batches import by_length, padded
from plancast.models.seq2seq.codec import MAX_TOKENS, Codec, SourceIds, read_source
from plancast.vectorizers.cleansing import cleanse
from plancast.vectorizers.vocabulary import SPECIALS, UNKNOWN

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]  # sources, targets, weights


class Pair(NamedTuple):
    source: SourceIds
    target: list[str]
    repeats: float


def distinct_pairs(examples: "pd.DataFrame", words_only: bool = False) -> list[Pair]:
    """Examples with the same tokens become one, whose `repeats` is the sum of their weights."""
    pairs: dict[tuple[str, str], Pair] = {}
    weights = examples.groupby(["input", "kinds", "target"])["weight"].sum()
    for (text, kinds, target_text), weight in weights.items():
        source, target = read_source(text, kinds, words_only), cleanse(target_text)
        key = (" ".join(source.tokens), " ".join(target))
        pairs[key] = Pair(source, target, weight + (pairs[key].repeats if key in pairs else 0))
    return list(pairs.values())


def labels_by_kind(pairs: list[Pair]) -> dict[str, list[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for pair in pairs:
        for kind, label in zip(pair.source.kinds, pair.target, strict=True):
            counts[kind][label] += 1
    return {kind: [label for label, _ in each.most_common()] for kind, each in counts.items()}


class Samples:
    def __init__(
        self, pairs: list[Pair], codec: Codec, repeat_power: float, complexity_power: float
    ) -> None:
        self.sources, self.targets, weights = [], [], []
        for source, target, repeats in pairs:
            steps = codec.phrases.shorten(target)
            if max(len(source.tokens), len(steps)) <= MAX_TOKENS:
                self.sources.append(codec.encode_source(source))
                self.targets.append(codec.encode_target(steps, source))
                weights.append(repeats**repeat_power * len(source.kinds) ** complexity_power)
        if not weights:
            raise PlancastError(
                f"Training and validation each need an example of at most {MAX_TOKENS} tokens. "
                "Use a larger workload, or one with shorter queries."
            )
        if skipped := len(pairs) - len(weights):
            logger.warning("Not learning from %d examples of over %d tokens.", skipped, MAX_TOKENS)
        self.weights = (weights / np.mean(weights)).astype(np.float32)
        self.lengths = np.column_stack([list(map(len, x)) for x in (self.sources, self.targets)])

    def batches(self, size: int, rng: np.random.Generator | None = None) -> Iterator[Batch]:
        for batch in by_length(self.lengths, size, rng):
            sources = padded([self.sources[i] for i in batch])
            yield sources, padded([self.targets[i] for i in batch]), self.weights[batch]


class NameDropout:
    """Hides rare tokens as `<unk>`, everywhere in an example, as an unseen name would be."""

    def __init__(self, samples: Samples, vocabulary_size: int, strength: float) -> None:
        ids = np.concatenate([np.unique(source[:, 0]) for source in samples.sources])
        inputs = np.maximum(np.bincount(ids, minlength=vocabulary_size), 1)
        self._chances = strength / (strength + inputs)
        self._chances[: len(SPECIALS)] = 0

    def __call__(self, batch: Batch, rng: np.random.Generator) -> Batch:
        sources, targets, weights = batch[0].copy(), batch[1].copy(), batch[2]
        ids, firsts, classes, _ = np.moveaxis(sources, -1, 0)
        hidden = np.take_along_axis(rng.random(ids.shape), firsts, axis=1) < self._chances[ids]
        ids[hidden] = UNKNOWN
        copyable = hidden & (classes > 0)
        fed = ((targets[:, :, 1:2] == classes[:, None]) & copyable[:, None]).any(axis=2)
        targets[fed, 0] = UNKNOWN
        return sources, targets, weights
