"""A statement's blocks with their relations and row estimates, and no plan for any of them."""

from dataclasses import dataclass, field

from plancast.queries.errors import QueryError
from plancast.queries.graph import Block, ColumnRef, QueryGraph, Term
from plancast.search.distribution import whole_rows
from plancast.search.flatten import Flattener
from plancast.search.paths import Path
from plancast.search.planner import MAX_BLOCKS, Planner, StatementPlanner
from plancast.search.problem import Problem, combined, distinct_groups
from plancast.search.set_operations import union_branches
from plancast.search.upper import Upper
from plancast.vectorizers.stats.subjoins import SubJoin, subjoins_of


@dataclass(eq=False, slots=True)
class Outline:
    """A block that PostgreSQL plans on its own, after it has merged the simple subqueries."""

    block: Block
    problem: Problem
    upper: Upper
    wanted: float  # how many of its rows are read: a count, a share below 1, or 0 for all
    subplans: tuple[tuple[str, Path], ...] = ()
    subjoins: list[SubJoin] = field(default_factory=list)
    branches: list[Path] = field(default_factory=list)
    groups: float = 1.0  # its rows before HAVING and LIMIT
    distinct_rows: float = 1.0


class Outliner(StatementPlanner):
    """Where the search would plan a block, this leaves a stub that has rows and costs nothing."""

    def __init__(self, planner: Planner, graph: QueryGraph) -> None:
        super().__init__(planner, graph, any_order=False, observed={})
        self.outlines: dict[Path, Outline] = {}
        try:
            self.root = self.plan(graph.root)
        except RecursionError:
            raise QueryError("the statement is nested too deeply; flatten it") from None

    def plan(self, block: Block, wanted: float = 0.0, not_null: ColumnRef | None = None) -> Path:
        if len(self.outlines) > MAX_BLOCKS:
            raise QueryError(f"it unfolds into more than {MAX_BLOCKS:,} subqueries; split it")
        flat = Flattener(self, block)
        problem, subplans = flat.problem, flat.finish(block.terms)
        outline = Outline(block, problem, Upper(block, flat, wanted > 0), wanted)
        rows = self._combine(outline) if block.set_operation else _select(outline, flat)
        ctes = [self._ctes[child] for child in block.children if child in self._ctes]
        outline.subplans = (*(("InitPlan", path) for path in ctes + problem.init_plans), *subplans)
        stub = Path("Result", 0.0, 0.0, whole_rows(min(rows, outline.upper.keep)))
        self.outlines[stub] = outline
        return stub

    def _combine(self, outline: Outline) -> float:
        branches = outline.branches = [self.plan(each) for each in union_branches(outline.block)]
        if outline.block.set_operation == "union":
            outline.distinct_rows = sum(each.rows for each in branches)
            return outline.distinct_rows
        if outline.block.set_operation == "intersect":
            branches.sort(key=lambda each: self.outlines[each].distinct_rows)
        outline.distinct_rows = self.outlines[branches[0]].distinct_rows
        return outline.distinct_rows


def _select(outline: Outline, flat: Flattener) -> float:
    block, problem = outline.block, outline.problem

    def groups(terms: list[Term], rows: float) -> float:
        columns = [var for term in terms for ref in term.columns if (var := flat.var(ref))]
        return distinct_groups(columns, rows)

    if not problem.bases:
        return 1.0
    outline.subjoins = subjoins_of(problem)
    rows = outline.subjoins[-1].rows
    if block.aggregated or block.distinct is not None:
        rows = groups(outline.upper.group_terms if block.aggregated else block.distinct or [], rows)
    outline.groups = rows
    tests = [term.expression for term in block.having if term.expression and term.aggregates]
    rows *= combined([clause for test in tests for clause in flat.reader.read(test)])
    if block.role == "branch":
        outline.distinct_rows = rows if block.aggregated else groups(block.outputs, rows)
    return rows
