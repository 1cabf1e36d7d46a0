"""Join orders worth costing in full, for joins too wide to search exhaustively.

A beam of left-deep orders grows one relation at a time, all in array arithmetic, under rough
costs. Each partial order is charged for what it leaves undone, or it would put off every
expensive table.
"""

import numpy as np
from numpy.typing import NDArray

from plancast.planner.join_rows import link
from plancast.planner.problem import Problem, bits
from plancast.planner.rels import Rel
from plancast.sql.relations import MAX_RELATIONS

_BEAM = 192
_NEVER = 1e100
_SIZES = 2 ** (np.arange(56)[:, None] / 2)
# A set of relations is named by the sum of its members' weights, which wraps around.
_WEIGHTS = np.array(
    [pow(0x9E3779B97F4A7C15, i + 1, 2**64) for i in range(MAX_RELATIONS)], np.uint64
)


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
    probes = _probe_costs(problem, rels)
    shares, ranks = _shares(problem, rels)
    # Each rank becomes the place of its row in the flattened table.
    ranks = (ranks + np.arange(len(shares)) * (n + 1)) * n
    linked = np.array([[bool(a.neighbours & b.mask) for b in rels] for a in rels])
    others = ~np.eye(n, dtype=bool)
    stage = np.array([sum(not rel.mask & each for each in problem.barriers) for rel in rels])
    # Hashing the smaller side costs more, row for row, than probing with the larger.
    build, look_up = costs.tuple - costs.operator / 2, 1.5 * costs.operator
    scan_and_look_up = scan + look_up * rows
    # What each relation will still cost, by the size of the result that it will be joined to.
    undone = np.minimum(scan, _SIZES * probes.min(axis=0)) + costs.operator * _SIZES
    weights = _WEIGHTS[:n]

    added = np.flatnonzero(stage == stage.min())
    steps = [(added, added)]
    left, names = others[added], weights[added]
    near, first, probe = linked[added], ranks[added], probes[added]
    size, spent = rows[added], scan[added]
    for _ in range(n - 1):
        allowed = left
        if problem.barriers:
            allowed = left & (stage == np.where(left, stage, n).min(axis=1, keepdims=True))
        moves = np.flatnonzero(allowed & near)
        if not len(moves):  # A cross join is the last resort.
            moves = np.flatnonzero(allowed)
        parent, added = np.divmod(moves, n)
        outer, inner = size[parent], rows[added]
        share = shares.take(first.take(parent, 0).T + added).prod(axis=0)
        out = np.minimum(np.maximum(outer * inner * share, 1.0), 1e100)
        hashed = scan_and_look_up[added] + look_up * outer + build * np.minimum(outer, inner)
        total = spent[parent] + np.minimum(hashed, outer * probe.take(moves)) + costs.tuple * out
        grade = np.minimum(np.log2(out) * 2 + 0.5, len(_SIZES) - 1).astype(np.intp)
        rest = (left @ undone.T).take(parent * len(_SIZES) + grade) - undone.take(grade * n + added)
        best = np.argsort(total + rest)[: 4 * _BEAM]
        # One order for each set of relations, so that the beam stays varied.
        named = names[parent] + weights[added]
        best = best[np.sort(np.unique(named[best], return_index=True)[1])[:_BEAM]]
        parent, added = parent[best], added[best]
        steps.append((parent, added))
        size, spent, names = out[best], total[best], named[best]
        left = left.take(parent, 0) & others.take(added, 0)
        near = near.take(parent, 0) | linked.take(added, 0)
        first = np.minimum(first.take(parent, 0), ranks.take(added, 0))
        probe = np.minimum(probe.take(parent, 0), probes.take(added, 0))
    order, state = [], 0
    for parent, added in reversed(steps):
        order.append(int(added[state]))
        state = parent[state]
    return order[::-1]


def _probe_costs(problem: Problem, rels: list[Rel]) -> NDArray[np.float64]:
    """One index look-up, by the relation that supplies the keys and the one that is probed.

    A larger supplier is taken to find more pages cached. Of the suppliers with the same keys, the
    smallest and the largest are costed, and the rest put in between.
    """
    table = np.full((len(rels), len(rels)), _NEVER)
    by_size = sorted(range(len(rels)), key=lambda i: rels[i].rows)
    classes = [
        frozenset(var.equals for var in rel.vars if var.equals and not var.equals.constant)
        for rel in rels
    ]
    for i, rel in enumerate(rels):
        suppliers: dict[object, list[int]] = {}
        for j in by_size if rel.base and rel.base.profile else ():
            if j != i and (shared := classes[i] & classes[j]):
                suppliers.setdefault(shared, []).append(j)
        for group in suppliers.values():
            small, large = rels[group[0]], rels[group[-1]]
            pairs = link(problem, large.mask, rel.mask).pairs
            if not (cheapest := rel.probes(large.mask, pairs)):
                continue
            low = high = cheapest[0].total
            if small.rows * 2 < large.rows:
                high = (rel.probes(small.mask, pairs) or [rel.best])[0].total
            table[group, i] = [min(high, low * large.rows / rels[j].rows) for j in group]
    return table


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
