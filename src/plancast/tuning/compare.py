"""Compare two results that pass by row by row, in bounded memory."""

import math
from collections.abc import Mapping, Sequence
from hashlib import blake2b

from plancast.advice.safety import left_open
from plancast.sql.query import Query, declared
from plancast.sql.tree import Select
from plancast.sql.walk import branches_of, columns_of

# Rows are kept up to this size, for the comparison of floats.
KEPT_BYTES = 8_000_000

_REAL, _DOUBLE = 700, 701
# Half a million `real` values, summed in two orders, already differ in the fifth digit.
_REAL_IS_COARSER_BY = 1e6


class Result:
    """`ordered` are the columns whose sequence ORDER BY fixes."""

    def __init__(self, ordered: Sequence[int]) -> None:
        self.ordered = ordered
        self.count = self.bytes = 0
        self.rows: list[bytes] | None = []
        self._bag = 0
        self._sequence = blake2b()

    def add(self, row: bytes) -> None:
        self._bag += int.from_bytes(blake2b(row, digest_size=16).digest())
        if self.ordered:
            cells = _cells(row)
            self._sequence.update(b"\t".join([cells[i] for i in self.ordered]) + b"\n")
        self.count, self.bytes = self.count + 1, self.bytes + len(row)
        if self.rows is not None and self.bytes <= KEPT_BYTES:
            self.rows.append(row)
        else:
            self.rows = None

    def equals(self, other: "Result", floats: Mapping[int, float]) -> bool | None:
        """Compare, with a tolerance for each column in `floats`.

        None if they differ only perhaps, in the last digits of too many rows to keep.
        """
        if (self._bag, self._sequence.digest()) == (other._bag, other._sequence.digest()):
            return True
        if not floats:
            return False
        if self.rows is None or other.rows is None:
            return None
        ours, theirs = ([_parsed(row, floats) for row in each] for each in (self.rows, other.rows))
        if len(ours) != len(theirs):
            return False

        def alike(columns: Sequence[int]) -> bool:
            pairs = zip(ours, theirs, strict=True)
            return all(_close(a[i], b[i], floats.get(i, 0)) for a, b in pairs for i in columns)

        in_order = alike(self.ordered)
        for rows in (ours, theirs):
            rows.sort(key=_exact_cells_first)
        return in_order and alike(range(len(ours[0])))


def tolerances(query: Query, columns: list[tuple[str, int]], of_double: float) -> dict[int, float]:
    """The relative tolerance of each floating-point column, by the type that it is summed in."""
    if "rounding" not in left_open(query):
        return {}
    selects = [each for each in branches_of(query.root) if isinstance(each, Select)]

    def is_from_real(i: int) -> bool:
        read = (c for each in selects for out in each.outputs[i : i + 1] for c in columns_of(out))
        return any((own := declared(query.origin(c))) and own.type == "float4" for c in read)

    return {
        i: of_double * (_REAL_IS_COARSER_BY if kind == _REAL or is_from_real(i) else 1)
        for i, (_, kind) in enumerate(columns)
        if kind in (_REAL, _DOUBLE)
    }


def _cells(row: bytes) -> list[bytes]:
    return row[:-1].split(b"\t")


def _parsed(row: bytes, floats: Mapping[int, float]) -> list[bytes | float]:
    return [
        float(cell) if i in floats and cell not in (rb"\N", b"NaN") else cell
        for i, cell in enumerate(_cells(row))
    ]


def _exact_cells_first(row: list[bytes | float]) -> tuple[list[bytes], list[float]]:
    exact = [cell if isinstance(cell, bytes) else b"" for cell in row]
    return exact, [cell for cell in row if isinstance(cell, float)]


def _close(one: bytes | float, other: bytes | float, tolerance: float) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=tolerance)
    return one == other
