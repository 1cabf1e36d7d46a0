"""Batches of sequences of like length, so that little time goes to padding."""

from collections.abc import Sequence

import numpy as np

from plancast.vectorizers.vocabulary import PAD

# Input positions times output positions in a batch. It bounds attention's memory.
_MAX_CELLS = 500_000


def by_length(
    lengths: np.ndarray, size: int, rng: np.random.Generator | None = None
) -> list[np.ndarray]:
    """Indices into `lengths`, a row (input, output) for each example. `rng` varies the batches."""
    totals = lengths.sum(axis=1) * (rng.uniform(0.95, 1.05, len(lengths)) if rng else 1)
    order = np.argsort(totals, kind="stable")
    batches = []
    while len(order):
        widest = np.maximum.accumulate(lengths[order[:size]]).prod(axis=1)
        count = max(1, int(np.sum(widest * np.arange(1, len(widest) + 1) <= _MAX_CELLS)))
        batches.append(order[:count])
        order = order[count:]
    return [batches[i] for i in rng.permutation(len(batches))] if rng else batches


def padded(sequences: Sequence[np.ndarray]) -> np.ndarray:
    shape = (len(sequences), max(map(len, sequences)), sequences[0].shape[1])
    batch = np.full(shape, PAD, np.int32)
    for row, sequence in zip(batch, sequences, strict=True):
        row[: len(sequence)] = sequence
    return batch
