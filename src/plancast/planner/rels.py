"""A set of joined relations with its paths, and the forms in which a further join can use it."""

from plancast.planner.aggregates import hash_aggregate, unique
from plancast.planner.appends import add_appended_probes
from plancast.planner.clauses import forces_cast
from plancast.planner.costs import parallel_divisor
from plancast.planner.distribution import whole_rows
from plancast.planner.paths import FUZZ, Order, Path, Paths, gather, gathers, materialize, sort
from plancast.planner.problem import Base, Clause, Problem, Var, bits, distinct_groups
from plancast.planner.scans import Scanner


class Rel(Paths):
    __slots__ = (
        "_forms",
        "_probes",
        "_shares",
        "_useful",
        "base",
        "floor",
        "mask",
        "neighbours",
        "problem",
        "rows",
        "vars",
        "width",
    )

    def __init__(self, problem: Problem, mask: int, rows: float, available: list[Var]) -> None:
        super().__init__(problem.quick_start)
        self.problem, self.mask, self.rows = problem, mask, rows
        self.vars = [var for var in available if var.needed_by & ~mask]
        self.width = sum([var.values.width for var in self.vars])
        self.base: Base | None = None
        self.neighbours = 0
        self.floor = 0.0  # the least that a plan which uses it can spend on it
        self._forms: dict[object, Path] = {}
        self._useful: dict[Order, Order] = {}
        self._probes: dict[int, list[Path]] = {}
        self._shares: dict[int, tuple[float, float]] = {}

    def complete(self, gathered: bool) -> None:
        """Call when all paths are in. The last join is gathered later, with its aggregates."""
        if gathered:
            self.add_gathers()
        paths = self.kept + self.partial
        self.floor = min([path.startup if self.quick_start else path.total for path in paths])

    def add_gathers(self) -> None:
        costs, wanted = self.problem.costs, self.problem.wanted_order
        if not self.partial:
            return
        self.add(gather(self.partial[0], costs, False, self.rows))
        for path in self.partial:
            if path.order:
                self.add(gather(path, costs, True, self.rows))
        if wanted and self._can_sort(wanted) and self.partial[0].order[: len(wanted)] != wanted:
            self.add(gather(self.in_order(self.partial[0], wanted), costs, True, self.rows))

    def _can_sort(self, order: Order) -> bool:
        keys = {self.problem.key(var) for var in self.vars}
        return all(abs(key) in keys for key in order)

    def share(self, workers: int) -> tuple[float, float]:
        """The rows that each process yields, and the cost of sorting them."""
        if (found := self._shares.get(workers)) is None:
            rows = whole_rows(self.rows / parallel_divisor(workers)) if workers else self.rows
            found = self._shares[workers] = rows, self.problem.costs.sort(rows, self.width)
        return found

    def useful(self, order: Order) -> Order:
        if (found := self._useful.get(order)) is None:
            found = self._useful[order] = self.problem.useful(order, self.mask)
        return found

    def in_order(self, path: Path, order: Order) -> Path:
        if path.order[: len(order)] == order:
            return path
        if (found := self._forms.get((path, order))) is None:
            found = self._forms[path, order] = sort(path, order, self.width, self.problem.costs)
        return found

    def stored(self, path: Path) -> Path:
        if (found := self._forms.get(path)) is None:
            found = self._forms[path] = materialize(path, self.width, self.problem.costs)
        return found

    def serial(self) -> Path | None:
        """The cheapest path that each worker of a parallel join could run."""
        if "serial" not in self._forms:
            if not (found := next((path for path in self.kept if not gathers(path)), None)):
                return None
            self._forms["serial"] = found
        return self._forms["serial"]

    def without_duplicates(self, columns: list[Var]) -> "Rel":
        """For running a semi join as a plain one."""
        costs, best = self.problem.costs, self.best
        rel = Rel(self.problem, self.mask, self.rows, self.vars)
        rel.floor = self.floor
        if self.base and any(key <= {var.name for var in columns} for key in self.base.unique_keys):
            rel.add(best)
            return rel
        groups = distinct_groups(columns, self.rows)
        rivals = [
            hash_aggregate(best, len(columns), groups, self.width, costs),
            unique(sort(best, (), self.width, costs), len(columns), groups, costs),
        ]
        rel.add(min(rivals, key=lambda path: path.total))
        rel.best.rivals = rivals
        return rel

    def probes(self, outer: int, pairs: list[tuple[Var, Var]]) -> list[Path]:
        """Index scans that take their keys from a row of the relations in `outer`."""
        if (found := self._probes.get(outer)) is None:
            assert self.base
            problem = self.problem
            step = problem.costs.operator
            pairs = [(a, b) for a, b in pairs if not forces_cast(b.values.type, a.values.type)]
            parameters = [Clause(var.values.equal(None), step, var, "equal") for _, var in pairs]
            loops = min(_loops(problem, position, self.mask) for position in bits(outer))
            paths = Paths(quick_start=False)
            if self.base.parts is None:
                Scanner(problem, self.base, parameters, loops).indexed(paths)
            else:
                add_appended_probes(problem, self.base, parameters, loops, paths)
            # A probe that saves no rows and no work against a whole scan is dropped.
            best = self.best
            found = [p for p in paths.kept[:1] if p.rows < best.rows or p.total * FUZZ < best.total]
            found = self._probes[outer] = found if pairs else []
        return found


def _loops(problem: Problem, position: int, probed: int) -> float:
    base = problem.bases[position]
    for special in problem.specials:
        if special.unique_by and special.right & base.bit and special.left & probed:
            return min(base.rows, whole_rows(distinct_groups(special.unique_by, base.rows)))
    return base.rows
