"""The search over join trees: dynamic programming on a chosen family of sets of relations."""

import math

from plancast.planner.appends import add_appends
from plancast.planner.join_paths import add_join_paths
from plancast.planner.join_rows import JoinClauses, joined_rows, legal_link
from plancast.planner.join_sides import SLACK, JoinSides
from plancast.planner.orders import promising_sets
from plancast.planner.problem import Problem
from plancast.planner.rels import Rel
from plancast.planner.scans import add_scans
from plancast.sql.errors import QueryError

# Up to this many relations, every connected set is tried. Past it, time matters more.
THOROUGH_RELATIONS = 8
# Past this many, a quick search comes first, and its cost bounds the thorough one.
_UNBOUNDED_RELATIONS = 4


def join_all(problem: Problem) -> Rel:
    """The paths for all of a problem's relations together."""
    return _JoinSearch(problem).run()


class _JoinSearch:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.everything = (1 << len(problem.bases)) - 1
        self.quick = True
        self.bound = math.inf  # the cost of a whole plan already found
        self.rels: dict[int, Rel] = {}
        if len(problem.bases) >= problem.costs.geqo_threshold:
            # The genetic search cannot be matched anyway, so orders are not tracked for merges.
            problem.merge_keys = {}
        for base in problem.bases:
            rel = self.rels[base.bit] = Rel(problem, base.bit, base.rows, list(base.vars.values()))
            rel.base, rel.neighbours = base, base.neighbours
            if base.parts is None:
                add_scans(problem, base, rel)
            else:
                add_appends(problem, base, rel.width, rel)
            self._complete(rel)

    def run(self) -> Rel:
        singles, count = dict(self.rels), len(self.rels)
        found = None
        if count > (2 if self.problem.heuristic else _UNBOUNDED_RELATIONS):
            found = self._join_sets(promising_sets(self.problem, singles))
        if 1 < count <= THOROUGH_RELATIONS and not (found and self.problem.heuristic):
            self.quick, self.rels = False, dict(singles)
            self.bound = found.best.total if found else math.inf
            found = self._join_connected() or found
        if found is None:
            # The nesting that the text gives is always legal.
            self.bound, self.rels = math.inf, singles
            found = self._join_sets(self.problem.written)
        if found is None:
            raise QueryError("no order was found in which the query's joins are legal")
        return found

    def _whole(self) -> Rel | None:
        rel = self.rels.get(self.everything)
        return rel if rel and rel.kept else None

    def _join_connected(self) -> Rel | None:
        """Join sets in PostgreSQL's own sequence, which settles ties: `join_search_one_level`."""
        singles = list(self.rels.values())
        levels = [[], singles]
        for size in range(2, len(singles) + 1):
            made: dict[int, Rel] = {}
            for i, left in enumerate(levels[size - 1]):
                isolated = not left.neighbours
                for right in singles[i + 1 :] if size == 2 and not isolated else singles:
                    if (isolated or left.neighbours & right.mask) and not left.mask & right.mask:
                        self._join(left, right, made)
            for small in range(2, size // 2 + 1):
                for i, left in enumerate(levels[small]):
                    for right in levels[size - small][i + 1 if 2 * small == size else 0 :]:
                        if left.neighbours & right.mask and not left.mask & right.mask:
                            self._join(left, right, made)
            for rel in made.values():
                self._complete(rel)
            self.rels |= made
            levels.append(list(made.values()))
        return self._whole()

    def _join_sets(self, masks: list[int]) -> Rel | None:
        for mask in sorted(set(masks) - self.rels.keys(), key=lambda m: (m.bit_count(), m)):
            made: dict[int, Rel] = {}
            for part, left in self.rels.items():
                right = None if part & ~mask else self.rels.get(mask ^ part)
                if right and (right.mask.bit_count(), part) < (part.bit_count(), right.mask):
                    self._join(left, right, made)
            for rel in made.values():
                self._complete(rel)
            self.rels |= made
        return self._whole()

    def _join(self, left: Rel, right: Rel, made: dict[int, Rel]) -> None:
        problem, mask = self.problem, left.mask | right.mask
        rel = made.get(mask)
        ceiling = min(rel.best.total, self.bound) if rel and rel.kept else self.bound
        promising = left.kept and right.kept and _floor(left, right) <= ceiling * SLACK
        if rel and not promising:
            return
        if not (legal := legal_link(problem, left.mask, right.mask)):
            return
        link, swapped = legal
        if swapped:
            left, right = right, left
        if rel is None:
            rows = joined_rows(problem, link, left.mask, left.rows, right.mask, right.rows)
            rows = problem.observed.get(mask, rows)
            rel = made[mask] = Rel(problem, mask, rows, left.vars + right.vars)
            rel.neighbours = (left.neighbours | right.neighbours) & ~mask
        if promising:
            self._add_methods(rel, left, right, link)

    def _add_methods(self, rel: Rel, left: Rel, right: Rel, link: JoinClauses) -> None:
        special, version = link.special, self.problem.costs.version
        kind = special.kind if special else "Inner"
        mirrored = [(theirs, ours) for ours, theirs in link.pairs]
        mirror = {
            "Inner": "Inner",
            "Left": "Right",
            "Full": "Full",
            "Anti": "Right Anti" if version >= 16 else None,
            "Semi": "Right Semi" if version >= 18 else None,
        }[kind]
        if link.complete:
            add_join_paths(JoinSides(rel, left, right, link, link.pairs, kind, self.quick))
            # Turned round, it would read all of a table that a probe has just spared.
            spared = self.quick and not left.base and rel.best.total < left.floor + right.floor
            if mirror and not spared and not (special and special.lateral):
                add_join_paths(JoinSides(rel, right, left, link, mirrored, mirror, self.quick))
        if special and special.unique_by and right.mask == special.right:
            right = right.without_duplicates(special.unique_by)
            add_join_paths(JoinSides(rel, left, right, link, link.pairs, "Inner", self.quick))
            add_join_paths(JoinSides(rel, right, left, link, mirrored, "Inner", self.quick))

    def _complete(self, rel: Rel) -> None:
        if rel.kept:
            rel.complete(gathered=rel.mask != self.everything)


def _floor(left: Rel, right: Rel) -> float:
    """What any join of the two must spend: a table may be probed, but a join is run."""
    if left.base and right.base:
        return min(left.floor, right.floor)
    return (0.0 if left.base else left.floor) + (0.0 if right.base else right.floor)
