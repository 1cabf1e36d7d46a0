"""What joins two sets of relations, and how many rows come out."""

from dataclasses import dataclass

from plancast.planner.distribution import whole_rows
from plancast.planner.problem import Clause, Problem, SpecialJoin, Var


@dataclass(slots=True)
class JoinClauses:
    pairs: list[tuple[Var, Var]]  # equalities, the left side's column first
    others: list[Clause]
    later: list[Clause]  # filters on the result of an outer join
    special: SpecialJoin | None
    complete: bool  # False for a semi join made early, which must first drop duplicates


def legal_link(problem: Problem, left: int, right: int) -> tuple[JoinClauses, bool] | None:
    """What joins two sets, and whether they swap sides; None if they may not: `join_is_legal`."""
    both, found, swapped, complete = left | right, None, False, True
    for barrier in problem.barriers:
        if both & barrier and both & ~barrier and barrier & ~both:
            return None
    for special in problem.specials:
        whole = special.left | special.right
        if not special.right & both or not both & ~special.right:
            continue
        if not whole & ~left or not whole & ~right:
            continue
        holder = left if special.right & left else right
        if special.unique_by and holder != special.right and not special.right & ~holder:
            continue
        other = both ^ holder
        if found or special.right & ~holder or special.right & other:
            return None
        if special.left & ~other:
            if not special.unique_by:
                return None
            complete = False
        if special.kind == "Full" and (other != special.left or holder != special.right):
            return None
        found, swapped = special, holder == left
    if swapped:
        left, right = right, left
    return link(problem, left, right, found, complete), swapped


def link(
    problem: Problem,
    left: int,
    right: int,
    special: SpecialJoin | None = None,
    complete: bool = True,
) -> JoinClauses:
    pairs, others = [], []
    for equals in problem.classes:
        if equals.mask & left and equals.mask & right:
            for ours in equals.members:
                if ours.base.bit & left:
                    break
            for theirs in equals.members:
                if theirs.base.bit & right:
                    break
            pairs.append((ours, theirs))
    both = left | right
    due = [c for c in problem.clauses if c.mask & left and c.mask & right and not c.mask & ~both]
    if not special or special.kind in ("Semi", "Inner"):
        others, due = due, []
    for clause in special.clauses if special else ():
        first, second = clause.pair or (None, None)
        if first and second and bool(first.base.bit & left) != bool(second.base.bit & left):
            pairs.append((first, second) if first.base.bit & left else (second, first))
        else:
            others.append(clause)
    return JoinClauses(pairs, others, due, special, complete)


def inner_share(link: JoinClauses) -> float:
    """The share of all pairs of rows that match, taking the clauses as independent."""
    share = 1.0
    for left, right in link.pairs:
        share *= left.values.join(right.values)
    for clause in link.others:
        share *= clause.selectivity
    return share


def matched_share(link: JoinClauses, right_rows: float) -> float:
    """The share of the left side's rows that find a match."""
    share = 1.0
    for left, right in link.pairs:
        share *= left.values.semi_join(right.values, min(right.base.rows, right_rows))
    for clause in link.others:
        share *= clause.selectivity
    return share


def joined_rows(
    problem: Problem, link: JoinClauses, left: int, left_rows: float, right: int, right_rows: float
) -> float:
    """The rows of a join: `calc_joinrel_size_estimate`."""
    kind = link.special.kind if link.special else "Inner"
    existence = kind in ("Semi", "Anti")
    share, pairs = 1.0, link.pairs
    for key in problem.key_joins:
        ours, theirs = key.referencing.bit, key.referenced.bit
        if not (ours & left and theirs & right) and not (ours & right and theirs & left):
            continue
        rest = [pair for pair in pairs if pair[0].equals not in key.classes]
        # A foreign key says more than the statistics of its columns, one by one.
        if len(pairs) - len(rest) == len(key.classes) and (not existence or theirs == right):
            share *= key.selectivity * (key.referenced.rows if existence else 1)
            pairs = rest
    remaining = link if pairs is link.pairs else JoinClauses(pairs, link.others, [], None, True)
    if existence:
        share *= matched_share(remaining, right_rows)
        rows = left_rows * (share if kind == "Semi" else 1 - share)
    else:
        rows = left_rows * right_rows * share * inner_share(remaining)
        if kind != "Inner":
            rows = max(rows, left_rows, right_rows if kind == "Full" else 0)
    for clause in link.later:
        rows *= clause.selectivity
    return whole_rows(rows)
