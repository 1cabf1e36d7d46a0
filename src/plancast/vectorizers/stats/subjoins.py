"""The sets of a block's relations that may be joined, with their estimated rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from plancast.planner.join_rows import JoinClauses, joined_rows, legal_link
from plancast.planner.problem import Base, Problem, Var
from plancast.sql.errors import QueryError

MAX_RELATIONS = 24
# Every sub-join of up to 8 relations fits. In a wider block, those with the fewest rows stay.
_MOST_OF_A_SIZE = 70


class Split(NamedTuple):
    """Two sub-joins that make a larger one. Either may be the outer side."""

    left: SubJoin
    right: SubJoin
    link: JoinClauses


@dataclass(eq=False, slots=True)
class SubJoin:
    """One relation, or several that are joined."""

    mask: int
    bases: list[Base]
    rows: float
    columns: list[Var]  # those that the rest of the query still needs
    neighbours: int
    splits: list[Split] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.columns = [var for var in self.columns if var.needed_by & ~self.mask]
        self.neighbours &= ~self.mask


def subjoins_of(problem: Problem) -> list[SubJoin]:
    """Smallest first: the relations in their order, and at the end the join of them all."""
    if len(problem.bases) > MAX_RELATIONS:
        raise QueryError(f"it joins more than {MAX_RELATIONS} tables in one block")
    singles = [
        SubJoin(base.bit, [base], base.rows, list(base.vars.values()), base.neighbours)
        for base in problem.bases
    ]
    # The text's own nesting is always legal, so with it the whole join is always reached.
    written = {*problem.written, *(each.mask for each in singles)}
    by_size = [[], singles]
    for size in range(2, len(singles) + 1):
        made: dict[int, SubJoin] = {}
        for small in range(1, size // 2 + 1):
            for i, left in enumerate(by_size[size - small]):
                for right in by_size[small][i + 1 if 2 * small == size else 0 :]:
                    if not left.mask & right.mask and (
                        left.neighbours & right.mask
                        or not (left.neighbours and right.neighbours)
                        or written >= {left.mask, right.mask, left.mask | right.mask}
                    ):
                        _add_split(problem, left, right, made)
        kept = sorted(made.values(), key=lambda each: (each.mask not in written, each.rows))
        dropped = kept[_MOST_OF_A_SIZE:]
        by_size.append([each for each in made.values() if each not in dropped])
    if not by_size[-1]:
        raise QueryError("no order was found in which the query's joins are legal")
    return [each for level in by_size for each in level]


def _add_split(problem: Problem, left: SubJoin, right: SubJoin, made: dict[int, SubJoin]) -> None:
    mask = left.mask | right.mask
    if not (legal := legal_link(problem, left.mask, right.mask)):
        return
    link, swapped = legal
    if swapped:
        left, right = right, left
    if mask not in made:
        rows = joined_rows(problem, link, left.mask, left.rows, right.mask, right.rows)
        columns, neighbours = left.columns + right.columns, left.neighbours | right.neighbours
        made[mask] = SubJoin(mask, left.bases + right.bases, rows, columns, neighbours)
    made[mask].splits.append(Split(left, right, link))
