"""Plan a whole statement, block by block."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from plancast.queries.catalog import Catalog
from plancast.queries.errors import QueryError
from plancast.queries.graph import Block, ColumnRef, QueryGraph, Relation, SortKey, Term
from plancast.search.costs import Costs
from plancast.search.effort import server_effort
from plancast.search.flatten import Flattener
from plancast.search.joins import join_all
from plancast.search.observed import Observed, apply_observed
from plancast.search.paths import Path, Paths, over
from plancast.search.problem import Clause, Problem, distinct_groups
from plancast.search.rels import Rel
from plancast.search.rewrites import filtered, is_inlined
from plancast.search.set_operations import add_set_operation, union_branches
from plancast.search.tables import TableProfile
from plancast.search.upper import Upper, with_subplans

MAX_BLOCKS = 2000
MAX_DEPTH = 350  # Plans are walked by recursion.
_FUNCTION_ROWS = 1000.0


class Search(NamedTuple):
    cheapest: Path
    effort: float  # PostgreSQL's own: see `server_effort`
    limited: bool  # whether join_collapse_limit keeps it from trying some orders
    scanned: dict[Relation, float]  # the rows of each relation that pass its own filters


class Planner:
    """Finds cheap plans for queries on one catalog. It keeps what it works out per table."""

    def __init__(self, catalog: Catalog, hasty: bool = False) -> None:
        """A `hasty` one seeks a good plan soon, and not the very plan that PostgreSQL would."""
        self.hasty = hasty
        self.costs = Costs(catalog.settings, catalog.server_version)
        self._profiles: dict[tuple[str, ...], TableProfile] = {}

    def search(
        self, graph: QueryGraph, any_order: bool = False, observed: Observed | None = None
    ) -> Search:
        """With `any_order`, long JOIN chains are reordered past join_collapse_limit.

        `observed` gives true row counts for sets of aliases, which then replace the estimates.
        """
        return StatementPlanner(self, graph, any_order, observed or {}).search()

    def profile(self, relation: Relation) -> TableProfile:
        assert relation.table
        key = (relation.table.schema, relation.table.name, relation.table.kind)
        if key not in self._profiles:
            self._profiles[key] = TableProfile(relation.table, self.costs.version)
        return self._profiles[key]


class StatementPlanner:
    def __init__(
        self, planner: Planner, graph: QueryGraph, any_order: bool, observed: Observed
    ) -> None:
        self.graph, self.costs, self.planner = graph, planner.costs, planner
        self.any_order, self.observed = any_order, observed
        self.effort, self.limited = 0.0, False
        self._planned = 0
        self._scanned: dict[Relation, float] = {}
        self._ctes: dict[Block, Path] = {}
        self._distinct_rows: dict[Block, float] = {}
        self._widths: dict[Block, float] = {}

    def profile(self, relation: Relation) -> TableProfile:
        return self.planner.profile(relation)

    def search(self) -> Search:
        try:
            cheapest = self.plan(self.graph.root)
        except RecursionError:
            raise QueryError("the statement is nested too deeply; flatten it") from None
        is_long = len(self.graph.tokens) > MAX_DEPTH or self.graph.nested
        if is_long and _depth(cheapest) > MAX_DEPTH:
            raise QueryError(f"its plan is more than {MAX_DEPTH} nodes deep; split it")
        return Search(cheapest, self.effort, self.limited, self._scanned)

    def plan(self, block: Block, wanted: float = 0.0, not_null: ColumnRef | None = None) -> Path:
        """`wanted` is how many rows will be read: a count, a share below 1, or 0 for all.

        `not_null` is a column to filter on, beside the block's own filters.
        """
        self._planned += 1
        if self._planned > MAX_BLOCKS:
            raise QueryError(f"it unfolds into more than {MAX_BLOCKS:,} subqueries; split it")
        flat = Flattener(self, block)
        problem = flat.problem
        if not_null and (var := flat.var(not_null)):
            var.base.filters.append(Clause(1 - var.values.is_null(), 0.0, var, "null"))
        subplans = flat.finish(block.terms)
        problem.hasty = self.planner.hasty
        if self.any_order:
            problem.barriers = []
        self.effort += server_effort(problem)
        self.limited |= bool(problem.barriers)
        if self.observed:
            apply_observed(problem, self.observed)
        self._scanned |= {base.relation: base.rows for base in problem.bases if base.relation}
        upper = Upper(block, flat, quick_start=wanted > 0)
        if block.set_operation:
            paths = upper.ordered_and_limited(self._set_operation(block, upper))
        else:
            paths = upper.finish(_joined(problem))
            if shortcut := self._min_max(block, upper, flat):
                paths.add(shortcut)
        best = paths.best
        if wanted:
            share = wanted if wanted < 1 else wanted / best.rows
            best = min(paths.kept, key=lambda p: p.startup + (p.total - p.startup) * share)
        self._widths[block] = upper.width
        if block.role == "branch" and not block.aggregated and not block.set_operation:
            outputs = [
                var for term in block.outputs for ref in term.columns if (var := flat.var(ref))
            ]
            self._distinct_rows[block] = distinct_groups(outputs, best.rows)
        ctes = [self._ctes[child] for child in block.children if child in self._ctes]
        subplans = (*(("InitPlan", path) for path in ctes + problem.init_plans), *subplans)
        return with_subplans(best, subplans) if subplans else best

    def scan_of(self, relation: Relation, pushed: list[Term]) -> Path:
        costs, source = self.costs, relation.source
        if source is None:
            name = {"function": "Function", "values": "Values"}.get(relation.kind, "WorkTable")
            rows = {"Function": _FUNCTION_ROWS, "Values": len(relation.node.expressions)}.get(
                name, 10
            )
            scan = Path(f"{name} Scan", 0.0, costs.tuple * rows, max(rows, 1))
        elif is_inlined(relation):
            scan = self.subquery_scan(filtered(source, pushed), relation.used)
        else:
            if source not in self._ctes:
                self._ctes[source] = self.plan(source)
            rows = self._ctes[source].rows
            scan = Path("CTE Scan", 0.0, 2 * costs.tuple * rows, rows)
        scan.relation = relation
        return scan

    def subquery_scan(self, block: Block, used: Collection[str]) -> Path:
        outputs = [term for name, term in block.output_named.items() if name in used]
        needs_all = block.distinct is not None or block.set_operation
        path = self.plan(block if needs_all else replace(block, outputs=outputs))
        total = path.total + self.costs.tuple * path.rows
        scan = over(path, "Subquery Scan", path.startup, total, path.rows, ())
        shown = {term.column or term.expression for term in outputs}
        keys = [*block.group, *(key.term for key in block.order)]
        hidden = any((term.column or term.expression) not in shown for term in keys)
        flagged = block.set_operation in ("intersect", "except") and self.costs.version < 18
        fewer = len(outputs) < len(block.outputs)
        scan.work = "filters" if flagged else "projects" if fewer or hidden else "nothing"
        return scan

    def _set_operation(self, block: Block, upper: Upper) -> Paths:
        paths, branches = Paths(quick_start=False), union_branches(block)
        planned = [self.plan(branch) for branch in branches]
        upper.width = self._widths[branches[0]]
        if any(each.kind == "worktable" for each in branches[-1].relations):
            total, rows = sum(p.total for p in planned), sum(p.rows for p in planned)
            paths.add(Path("Recursive Union", 0.0, 10 * total, 10 * rows, tuple(planned)))
            return paths
        sized = [
            (p, self._distinct_rows.get(b, p.rows)) for b, p in zip(branches, planned, strict=True)
        ]
        add_set_operation(paths, block, sized, upper.width, self.costs)
        return paths

    def _min_max(self, block: Block, upper: Upper, flat: Flattener) -> Path | None:
        """MIN and MAX of one table, each read from the end of an index."""
        calls, bases = upper.calls, flat.problem.bases
        if block.group or not calls or len(bases) != 1 or not bases[0].profile or block.limit:
            return None
        firsts = []
        for call in calls:
            ref = self.graph.column(call.this) if isinstance(call, exp.Min | exp.Max) else None
            if not ref or not any(ref.name in index.columns for index in bases[0].profile.indexes):
                return None
            term, descending = Term(None, [ref], column=ref), isinstance(call, exp.Max)
            first = replace(
                block,
                outputs=[term],
                having=[],
                distinct=None,
                aggregated=False,
                order=[SortKey(term, descending, descending)],
                limit=exp.Literal.number(1),
            )
            path = self.plan(first, not_null=ref)
            scan = path.inputs[0]
            if not all(each.index for each in (scan.inputs if "Append" in scan.type else [scan])):
                return None
            firsts.append(("InitPlan", replace(path, rivals=None)))
        return with_subplans(Path("Result", 0.0, self.costs.tuple, 1.0), tuple(firsts))


def _depth(path: Path) -> int:
    depth, level = 0, {path}
    while level:
        depth += 1
        inputs = {child for each in level for child in each.inputs}
        level = inputs | {child for each in level for _, child in each.subplans}
    return depth


def _joined(problem: Problem) -> Rel:
    if problem.bases and not problem.contradictory:
        return join_all(problem)
    rel = Rel(problem, 0, 1.0, [])
    if len(problem.bases) == 1 and problem.bases[0].parts != [] and problem.costs.version < 16:
        scan = join_all(problem).best  # It stays in the plan, behind a test that always fails.
        rel.add(over(scan, "Result", scan.startup, scan.total, scan.rows, scan.order))
    else:
        rel.add(Path("Result", 0.0, 0.0, 1.0))
    return rel
