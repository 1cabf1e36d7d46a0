"""Compare two results that pass by row by row, in bounded memory."""

import math
from collections.abc import Mapping, Sequence
from hashlib import blake2b

from plancast.advice.safety import Hazard, risks
from plancast.sql.properties import Facts
from plancast.sql.query import Query
from plancast.sql.tree import STAR, Column, Expr, Node
from plancast.sql.walk import walk

# Rows are kept up to this size, for the comparison of floats.
KEPT_BYTES = 8_000_000

_REAL = 700
_NUMBERS = (_REAL, 701, 1700)  # with double precision and numeric
# Half a million `real` values, summed in two orders, already differ in the fifth digit.
_REAL_IS_COARSER_BY = 1e6


class Result:
    """A query's rows, kept for comparison. ORDER BY fixes the sequence of the `ordered` columns."""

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
    """The relative tolerance of each column that is computed from a sum of floats, by its type."""
    sums = {risk.call for risk in risks(query) if risk.hazard is Hazard.ROUNDING}
    facts, allowed = Facts(query), {}
    shown = facts.columns(query.root)
    for i, (_, kind) in enumerate(columns if sums else ()):
        # The columns behind a function's `*` are not known, and may hold any of the sums.
        own = sums if STAR in query.root.names else sums & _sources(facts, shown[i])
        if own and kind in _NUMBERS:
            is_real = any(each and facts.type_of(each) == "float4" for each in own)
            allowed[i] = of_double * (_REAL_IS_COARSER_BY if is_real or kind == _REAL else 1)
    return allowed


def _sources(facts: Facts, value: Expr) -> set[Node]:
    """All that a value is computed from, through subqueries and CTEs."""
    found, pending = set[Node](), [value]
    while pending:
        parts = set(walk(pending.pop())) - found
        found |= parts
        pending += [e for each in parts if isinstance(each, Column) for e in facts.behind(each)]
    return found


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
