"""The exact nearest neighbours of sparse vectors, by cosine."""

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import cosine_distances

_DENSE_FEATURES = 96
_CELLS = 8_000_000  # pairs scored at once
_ROUNDING = 1e-4  # far more than single precision can be off by


def nearest_rows(asked: sparse.csr_matrix, known: sparse.csr_matrix) -> list[int]:
    """For each row of `asked`, the first of the closest rows of `known`. Rows have length 1 or 0.

    Nearly every pair shares a common feature, which makes a sparse product slow. So those features
    are multiplied densely, in single precision, and only the closest calls are scored exactly.
    """
    by_use = np.argsort(-known.getnnz(axis=0))
    common, rare = by_use[:_DENSE_FEATURES], by_use[_DENSE_FEATURES:]
    rough_asked, rough_known = asked.astype(np.float32), known.astype(np.float32)
    known_common, known_rare = rough_known[:, common].T.toarray(), rough_known[:, rare].T.tocsr()
    found: list[int] = []
    size = max(_CELLS // known.shape[0], 1)
    for start in range(0, asked.shape[0], size):
        part = rough_asked[start : start + size]
        scores = (part[:, rare] @ known_rare).toarray()
        scores += part[:, common].toarray() @ known_common
        close = np.flatnonzero((scores >= scores.max(axis=1, keepdims=True) - _ROUNDING).any(0))
        exact = cosine_distances(asked[start : start + size], known[close])
        found += close[exact.argmin(axis=1)].tolist()
    return found
