"""A statement's blocks with their relations and row estimates, and no plan for any of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from plancast.planner.distribution import whole_rows
from plancast.planner.grouping_planner import GroupingPlanner
from plancast.planner.paths import Path
from plancast.planner.planner import Planner, StatementPlanner
from plancast.planner.preprocess import outputs_of
from plancast.planner.problem import Problem, combined, distinct_groups
from plancast.planner.set_operations import union_branches
from plancast.sql.errors import QueryError
from plancast.sql.query import Query
from plancast.sql.tree import Block, Expr, SetOp, Values
from plancast.sql.walk import aggregates_in
from plancast.vectorizers.stats.subjoins import SubJoin, subjoins_of


@dataclass(eq=False, slots=True)
class Outline:
    """A block that PostgreSQL plans on its own, after it has merged the simple subqueries."""

    block: Block
    problem: Problem
    grouping: GroupingPlanner
    wanted: float  # how many of its rows are read: a count, a share below 1, or 0 for all
    subplans: tuple[tuple[str, Path], ...] = ()
    subjoins: list[SubJoin] = field(default_factory=list)
    branches: list[Path] = field(default_factory=list)
    groups: float = 1.0  # its rows before HAVING and LIMIT
    distinct_rows: float = 1.0


class Outliner(StatementPlanner):
    """Where the search would plan a block, this leaves a stub that has rows and costs nothing."""

    def __init__(self, planner: Planner, query: Query) -> None:
        super().__init__(planner, query, any_order=False, observed={})
        self.outlines: dict[Path, Outline] = {}
        try:
            self.root = self.plan(query.root)
        except RecursionError:
            raise QueryError("the statement is nested too deeply; flatten it") from None

    def plan(self, block: Block, wanted: float = 0.0) -> Path:
        grouping, subplans = self.prepare(block, wanted)
        outline = Outline(block, grouping.problem, grouping, wanted)
        rows = self._combine(outline, block) if isinstance(block, SetOp) else _select(outline)
        outline.subplans = self.cte_plans(block) + subplans
        stub = Path("Result", 0.0, 0.0, whole_rows(min(rows, grouping.keep)))
        self.outlines[stub] = outline
        return stub

    def _combine(self, outline: Outline, block: SetOp) -> float:
        branches = outline.branches = [self.plan(each) for each in union_branches(block)]
        if block.kind == "union":
            outline.distinct_rows = sum(each.rows for each in branches)
            return outline.distinct_rows
        if block.kind == "intersect":
            branches.sort(key=lambda each: self.outlines[each].distinct_rows)
        outline.distinct_rows = self.outlines[branches[0]].distinct_rows
        return outline.distinct_rows


def _select(outline: Outline) -> float:
    grouping, problem = outline.grouping, outline.problem
    block, flat = grouping.block, grouping.flat

    def groups(terms: Sequence[Expr], rows: float) -> float:
        return distinct_groups(flat.vars_in(*terms), rows)

    if not problem.bases:
        return len(outline.block.rows) if isinstance(outline.block, Values) else 1.0
    outline.subjoins = subjoins_of(problem)
    rows = outline.subjoins[-1].rows
    if grouping.is_aggregated or block.distinct is not None:
        rows = groups(
            grouping.group_terms if grouping.is_aggregated else grouping.distinct_terms, rows
        )
    outline.groups = rows
    tests = filter(aggregates_in, block.having)
    rows *= combined([clause for test in tests for clause in flat.reader.read(test)])
    outline.distinct_rows = rows if grouping.is_aggregated else groups(outputs_of(block), rows)
    return rows
