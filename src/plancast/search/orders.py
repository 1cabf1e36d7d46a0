"""Join orders worth costing in full, for joins too wide to search exhaustively.

A beam of left-deep orders grows one relation at a time, all in array arithmetic, under rough
costs. Each partial order is charged for what it leaves undone, or it would put off every
expensive table.
"""

import numpy as np
from numpy.typing import NDArray

from plancast.search.links import link
from plancast.search.problem import Problem, bits
from plancast.search.rels import Rel

_BEAM = 24
_NEVER = 1e200


def promising_sets(problem: Problem, singles: dict[int, Rel]) -> list[int]:
    """The sets of relations that the best order found joins on its way."""
    bound = 0
    for special in problem.specials:
        bound |= special.right | (special.left if special.kind == "Full" else 0)
    free = [singles[base.bit] for base in problem.bases if not base.bit & bound]
    sets = [mask for mask in problem.written if not mask & ~bound]
    joined = 0
    for position in _best_order(problem, free) if free else ():
        sets.append(joined := joined | free[position].mask)
    for special in problem.specials:
        sets.append(joined := joined | special.left | special.right)
    return sets


def _best_order(problem: Problem, rels: list[Rel]) -> list[int]:
    costs, n = problem.costs, len(rels)
    rows = np.array([rel.rows for rel in rels])
    scan = np.array([rel.best.total for rel in rels])
    probe = np.array([_probe_cost(problem, rel) for rel in rels])
    shares, ranks = _shares(problem, rels)
    linked = np.array([[bool(rel.neighbours & other.mask) for other in rels] for rel in rels])
    stage = np.array([sum(not rel.mask & each for each in problem.barriers) for rel in rels])
    class_rows = np.arange(len(shares)) * (n + 1)
    shares = shares.reshape(-1, n)
    # Hashing the smaller side costs a row more than probing with the larger.
    build, look_up = costs.tuple + costs.operator, 1.5 * costs.operator
    scan_and_probe = scan + look_up * rows

    starts = np.flatnonzero(stage == stage.min())
    orders = starts[:, None]
    left = ~np.eye(n, dtype=bool)[starts]
    near, first = linked[starts], ranks[starts]
    size, spent = rows[starts], scan[starts]
    names = weights = np.random.default_rng(0).random(n)
    names = names[starts]
    for _ in range(n - 1):
        outer = size[:, None]
        out = np.maximum(outer * rows * shares[first + class_rows].prod(axis=1), 1.0)
        hashed = scan_and_probe + look_up * outer + (build - look_up) * np.minimum(outer, rows)
        total = spent[:, None] + np.minimum(hashed, outer * probe) + costs.tuple * out
        undone = np.minimum(scan, out[:, :, None] * probe) + costs.operator * out[:, :, None]
        rest = np.einsum("brs,bs->br", undone, left) - np.einsum("brr->br", undone)
        allowed = left
        if problem.barriers:
            allowed = left & (stage == np.where(left, stage, n).min(axis=1, keepdims=True))
        score = np.where(
            allowed, np.where(near, total + rest, (total + rest) * 1e6), np.inf
        ).ravel()
        best = np.argsort(score, kind="stable")[: 3 * _BEAM]
        best = best[score[best] < np.inf]
        # One order for each set of relations, so that the beam stays varied.
        parent, added = np.divmod(best, n)
        keep = np.unique((names[parent] + weights[added]).round(9), return_index=True)[1]
        keep = np.sort(keep)[:_BEAM]
        parent, added = parent[keep], added[keep]
        orders = np.concatenate([orders[parent], added[:, None]], axis=1)
        size, spent = out[parent, added], total[parent, added]
        names = names[parent] + weights[added]
        near, first = near[parent] | linked[added], np.minimum(first[parent], ranks[added])
        left = left[parent]
        left[np.arange(len(added)), added] = False
    return orders[0].tolist()


def _probe_cost(problem: Problem, rel: Rel) -> float:
    """One index look-up with keys from the busiest neighbour."""
    if not (rel.base and rel.base.profile and rel.base.profile.indexes and rel.neighbours):
        return _NEVER
    busiest = 1 << max(bits(rel.neighbours), key=lambda i: problem.bases[i].rows)
    probes = rel.probes(busiest, link(problem, busiest, rel.mask).pairs)
    return probes[0].total if probes else _NEVER


def _shares(problem: Problem, rels: list[Rel]) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Selectivities by class, by the class's first member joined so far, and by the newcomer.

    Also each relation's rank in each class; rank n, of a stranger, has selectivity 1.
    """
    n = len(rels)
    position = {rel.mask: i for i, rel in enumerate(rels)}
    tables: list[tuple[list[int], list[list[float]]]] = []
    for equals in problem.classes:
        once = {var.base.bit: var for var in reversed(equals.members) if var.base.bit in position}
        members = [var for var in equals.members if once.get(var.base.bit) is var]
        shares = [[a.values.join(b.values) for b in members] for a in members]
        tables.append(([position[var.base.bit] for var in members], shares))
    for clause in problem.clauses:
        ends = [position[1 << i] for i in bits(clause.mask) if 1 << i in position]
        if len(ends) == 2:
            tables.append((ends, [[clause.selectivity] * 2] * 2))
    for key in problem.key_joins:
        ours, theirs = key.referencing.bit, key.referenced.bit
        if len(key.classes) > 1 and ours in position and theirs in position:
            pairs = link(problem, ours, theirs).pairs
            apart = np.prod([a.values.join(b.values) for a, b in pairs if a.equals in key.classes])
            gain = key.selectivity / max(float(apart), 1e-12)
            tables.append(([position[ours], position[theirs]], [[gain] * 2] * 2))
    by_rank, ranks = np.ones((len(tables), n + 1, n)), np.full((n, len(tables)), n)
    for i, (ends, shares) in enumerate(tables):
        if ends:
            by_rank[i][: len(ends), ends] = shares
            ranks[ends, i] = range(len(ends))
    return by_rank, ranks
