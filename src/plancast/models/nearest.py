"""The exact nearest neighbours of sparse vectors, by cosine."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

_USES_IN_A_BAND, _ROWS_AT_ONCE = 500, 256
_ROUNDING = 1e-7  # far more than a sum of squares can be off by


def nearest_rows(asked: sparse.csr_matrix, known: sparse.csr_matrix) -> list[int]:
    """For each row of `asked`, the first of the closest rows of `known`.

    Features are taken in bands, the rarest first. Two rows that first meet in a band have a cosine
    of at most the product of their lengths from there on, so few can beat the closest so far.
    """
    asked, known = (normalize(each).sorted_indices() for each in (asked, known))
    order = np.argsort(uses := known.getnnz(axis=0))
    band = np.cumsum(uses[order]) // _USES_IN_A_BAND
    bands = sparse.csr_matrix((np.ones(len(order)), (order, band)))
    distance, found = np.ones(asked.shape[0]), np.zeros(asked.shape[0], int)
    tails = (_tails(each.power(2) @ bands) for each in (asked, known))
    for (rows, lengths), (others, other_lengths) in zip(*tails, strict=True):
        needed = (1 - distance[rows]) / lengths
        hopeful = np.argsort(needed)[: np.sum(needed <= other_lengths.max(initial=-1))]
        for start in range(0, len(hopeful), _ROWS_AT_ONCE):
            part = rows[hopeful[start : start + _ROWS_AT_ONCE]]
            rivals = others[other_lengths >= needed[hopeful[start]]]
            distances = _distances(asked[part], known[rivals])
            least, first = distances.min(axis=0), rivals[distances.argmin(axis=0)]
            wins = (least < distance[part]) | ((least == distance[part]) & (first < found[part]))
            distance[part[wins]], found[part[wins]] = least[wins], first[wins]
    return found.tolist()


def _tails(squares: sparse.csr_matrix) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each band, the rows that have a feature in it, and their lengths from that band on."""
    squares.sort_indices()
    to_end = np.append(np.cumsum(squares.data[::-1])[::-1], 0)
    of_later_rows = np.repeat(to_end[squares.indptr[1:]], np.diff(squares.indptr))
    squares.data = np.sqrt(to_end[:-1] - of_later_rows + _ROUNDING)
    columns = squares.tocsc()
    cuts = columns.indptr[1:-1]
    return list(zip(np.split(columns.indices, cuts), np.split(columns.data, cuts), strict=True))


def _distances(few: sparse.csr_matrix, many: sparse.csr_matrix) -> np.ndarray:
    """A column for each of the few. Nearly all pairs share a feature, so one side is made dense."""
    used = np.unique(few.indices)
    return np.maximum(1 - many[:, used] @ few[:, used].T.toarray(order="C"), 0)
