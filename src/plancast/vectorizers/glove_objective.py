"""GloVe's own objective (Pennington, Socher and Manning, 2014), fitted to a small corpus."""

import numpy as np
from scipy import sparse

_COUNT_CAP, _COUNT_POWER = 100.0, 0.75  # the paper's x_max and alpha
_LEARNING_RATE = 0.1
_CHUNK = 1024  # pairs whose vectors fit in the processor's cache together


def cooccurrences(sentences: list[list[int]], size: int, window: int) -> sparse.csr_array:
    """How often two ids stand within `window` of each other; at distance d, they count 1/d."""
    ids = np.array([token for sentence in sentences for token in sentence], np.int32)
    sentence_of = np.repeat(np.arange(len(sentences)), [len(each) for each in sentences])
    counts = sparse.csr_array((size, size), dtype=np.float32)
    for distance in range(1, window + 1):
        together = sentence_of[distance:] == sentence_of[:-distance]
        pairs = ids[:-distance][together], ids[distance:][together]
        shares = np.full(len(pairs[0]), 1 / distance, np.float32)
        counts += sparse.csr_array((shares, pairs), shape=(size, size))
    return (counts + counts.T).tocsr()


def fit_factors(
    counts: sparse.csr_array, width: int, iterations: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Word and context vectors that minimise sum f(X) (w.c + b + b' - log X)^2, by AdaGrad.

    Two more columns carry the biases, each facing a constant 1 on the other side.
    """
    factors = rng.normal(0, 0.5 / width**0.5, (2, counts.shape[0], width + 2)).astype(np.float32)
    words, contexts = factors
    words[:, -1] = contexts[:, -2] = 1
    rows, columns = counts.tocoo().coords
    weights = np.minimum(counts.data / _COUNT_CAP, 1) ** _COUNT_POWER
    logarithms = np.log(counts.data)
    errors = counts.copy()
    squares = np.full((2, counts.shape[0], 1), 1e-8, np.float32)
    for _ in range(iterations):
        for start in range(0, counts.nnz, _CHUNK):
            part = slice(start, start + _CHUNK)
            fitted = np.einsum("ij,ij->i", words[rows[part]], contexts[columns[part]])
            errors.data[part] = weights[part] * (fitted - logarithms[part])
        gradients = np.stack([errors @ contexts, errors.T @ words])
        gradients[0, :, -1] = gradients[1, :, -2] = 0
        squares += np.mean(gradients**2, axis=-1, keepdims=True)
        factors -= _LEARNING_RATE * gradients / np.sqrt(squares)
    return words, contexts


def fit_vectors(
    counts: sparse.csr_array, width: int, iterations: int, rng: np.random.Generator
) -> np.ndarray:
    """As in the paper, a word's vector is the sum of its word and context vectors."""
    words, contexts = fit_factors(counts, width, iterations, rng)
    return (words + contexts)[:, :width]
