"""Plan a whole statement, block by block."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from plancast.planner.costs import Costs
from plancast.planner.effort import server_effort
from plancast.planner.flatten import Flattener
from plancast.planner.grouping_planner import GroupingPlanner, with_subplans
from plancast.planner.joins import join_all
from plancast.planner.observed import Observed, apply_observed
from plancast.planner.paths import Path, Paths, over
from plancast.planner.preprocess import outputs_of
from plancast.planner.problem import Clause, Problem, distinct_groups
from plancast.planner.rels import Rel
from plancast.planner.set_operations import add_set_operation, is_recursive, union_branches
from plancast.planner.tables import TableProfile
from plancast.sql.catalog import Catalog, Table
from plancast.sql.errors import QueryError
from plancast.sql.properties import Facts
from plancast.sql.query import Query
from plancast.sql.tree import (
    STAR,
    WHOLE_ROW,
    Block,
    Column,
    Const,
    CteRef,
    Form,
    Output,
    Range,
    Relation,
    Select,
    SetOp,
    SortKey,
    Values,
)
from plancast.sql.walk import aggregates_in, grouping_keys, terms_of

MAX_BLOCKS = 2000
MAX_DEPTH = 350  # Plans are walked by recursion.
_FUNCTION_ROWS, _WORKTABLE_ROWS = 1000.0, 10.0
_ALL_ROWS = Form("set")  # GROUP BY ()


class Search(NamedTuple):
    cheapest: Path
    effort: float  # PostgreSQL's own: see `server_effort`
    limited: bool  # whether join_collapse_limit keeps it from trying some orders
    scanned: dict[Range, float]  # the rows of each relation that pass its own filters


class Planner:
    """Finds cheap plans for queries on one catalog. It keeps what it works out per table."""

    def __init__(self, catalog: Catalog, heuristic: bool = False) -> None:
        """A `heuristic` one seeks a good plan soon, and not the very plan that PostgreSQL would."""
        self.heuristic = heuristic
        self.costs = Costs(catalog.settings, catalog.server_version)
        self._profiles: dict[tuple[str, ...], TableProfile] = {}

    def search(
        self, query: Query, any_order: bool = False, observed: Observed | None = None
    ) -> Search:
        """With `any_order`, long JOIN chains are reordered past join_collapse_limit.

        `observed` gives true row counts for sets of aliases, which then replace the estimates.
        """
        return StatementPlanner(self, query, any_order, observed or {}).search()

    def profile(self, table: Table) -> TableProfile:
        key = (table.schema, table.name, table.kind)
        if key not in self._profiles:
            self._profiles[key] = TableProfile(table, self.costs.version)
        return self._profiles[key]


class _Planned(NamedTuple):
    path: Path
    width: float
    distinct_rows: float  # known only for a set operation's branch


class StatementPlanner:
    def __init__(self, planner: Planner, query: Query, any_order: bool, observed: Observed) -> None:
        self.query, self.costs, self.planner = query, planner.costs, planner
        self.any_order, self.observed = any_order, observed
        self.effort, self.limited = 0.0, False
        self._planned = 0
        self._scanned: dict[Range, float] = {}
        self._ctes: dict[Range, Path] = {}

    @cached_property
    def facts(self) -> Facts:
        return Facts(self.query)

    def profile(self, table: Table) -> TableProfile:
        return self.planner.profile(table)

    def search(self) -> Search:
        try:
            cheapest = self.plan(self.query.root)
        except RecursionError:
            raise QueryError("the statement is nested too deeply; flatten it") from None
        if _depth(cheapest) > MAX_DEPTH:
            raise QueryError(f"its plan is more than {MAX_DEPTH} nodes deep; split it")
        return Search(cheapest, self.effort, self.limited, self._scanned)

    def plan(self, block: Block, wanted: float = 0.0) -> Path:
        """A block's best path if `wanted` rows are read: a count, a share below 1, or 0 for all."""
        return self._plan(block, wanted).path

    def _plan(
        self,
        block: Block,
        wanted: float = 0.0,
        not_null: Column | None = None,
        is_branch: bool = False,
    ) -> _Planned:
        """Plan a block as `subquery_planner` does, with a further filter on `not_null`."""
        if isinstance(block, Values):
            count = len(block.rows)
            path = self._leaf("Values Scan" if count > 1 else "Result", count)
            return _Planned(path, 8 * len(block.names), count)
        grouping, subplans = self.prepare(block, wanted, not_null)
        problem = grouping.problem
        problem.heuristic = self.planner.heuristic
        if self.any_order:
            problem.barriers = []
        self.effort += server_effort(problem)
        self.limited |= bool(problem.barriers)
        if self.observed:
            apply_observed(problem, self.observed)
        self._scanned |= {base.relation: base.rows for base in problem.bases if base.relation}
        if isinstance(block, SetOp):
            paths = grouping.ordered_and_limited(self._set_operation(block, grouping))
        else:
            paths = grouping.finish(_joined(problem))
            if shortcut := self._min_max(block, grouping):
                paths.add(shortcut)
        best = paths.best
        if wanted:
            share = wanted if wanted < 1 else wanted / best.rows
            best = min(paths.kept, key=lambda p: p.startup + (p.total - p.startup) * share)
        groups = best.rows
        if is_branch and isinstance(block, Select) and not grouping.is_aggregated:
            groups = distinct_groups(grouping.flat.vars_in(*outputs_of(block)), best.rows)
        subplans = self.cte_plans(block) + subplans
        return _Planned(with_subplans(best, subplans) if subplans else best, grouping.width, groups)

    def prepare(
        self, block: Block, wanted: float, not_null: Column | None = None
    ) -> tuple[GroupingPlanner, tuple[tuple[str, Path], ...]]:
        """Flatten a block and plan its subqueries. Returns those that its top node calls."""
        self._planned += 1
        if self._planned > MAX_BLOCKS:
            raise QueryError(f"it unfolds into more than {MAX_BLOCKS:,} subqueries; split it")
        select = block if isinstance(block, Select) else Select()
        if isinstance(block, SetOp):
            select = Select(order=block.order, limit=block.limit, offset=block.offset)
        flat, terms = Flattener(self, select), terms_of(select)
        if not_null and (var := flat.var(not_null)):
            var.base.filters.append(Clause(1 - var.values.is_null(), 0.0, var, "null"))
        subplans = flat.finish(terms)
        once = [("InitPlan", path) for path in flat.problem.init_plans]
        return GroupingPlanner(select, terms, flat, quick_start=wanted > 0), (*once, *subplans)

    def cte_plans(self, block: Block) -> tuple[tuple[str, Path], ...]:
        """The InitPlans of a block's CTEs that have been read."""
        ctes = () if isinstance(block, Values) else block.ctes
        return tuple([("InitPlan", self._ctes[c.range]) for c in ctes if c.range in self._ctes])

    def scan_of(self, relation: Relation, source: Block | None) -> Path:
        """The scan of anything but a table. `source` is its block, if that is planned in place."""
        if isinstance(source, Values):
            scan = self._leaf("Values Scan", len(source.rows))
        elif source:
            read = self.query.used[relation.range]
            is_whole = WHOLE_ROW in read or STAR in read
            used = [i for i, name in enumerate(relation.columns) if is_whole or name in read]
            scan = self.subquery_scan(source, used)
        elif not isinstance(relation, CteRef):
            scan = self._leaf("Function Scan", _FUNCTION_ROWS)
        elif relation.is_worktable:
            scan = self._leaf("WorkTable Scan", _WORKTABLE_ROWS)
        else:
            if relation.cte not in self._ctes:
                self._ctes[relation.cte] = self.plan(self.query.ctes[relation.cte].query)
            rows = self._ctes[relation.cte].rows
            scan = Path("CTE Scan", 0.0, 2 * self.costs.tuple * rows, rows)
        scan.relation, scan.alias = relation.range, self.query.aliases[relation.range]
        return scan

    def _leaf(self, name: str, rows: float) -> Path:
        return Path(name, 0.0, self.costs.tuple * rows, rows)

    def subquery_scan(self, block: Block, used: Collection[int]) -> Path:
        """A scan of the outputs at some positions: `remove_unused_subquery_outputs`."""
        work = "projects" if len(used) < len(block.names) else "nothing"
        if isinstance(block, Select):
            outputs = [each for i, each in enumerate(block.outputs) if i in used]
            keys = {*grouping_keys(*block.group), *(key.expr for key in block.order)}
            if keys - {each.expr for each in outputs}:
                work = "projects"
            if block.distinct is None and len(outputs) < len(block.outputs):
                # It still gives one row when none of its aggregates is read.
                group = block.group or (_ALL_ROWS,) * bool(aggregates_in(*outputs_of(block)))
                block = replace(block, outputs=tuple(outputs), group=group)
        elif isinstance(block, SetOp) and block.kind != "union" and self.costs.version < 18:
            work = "filters"
        path = self.plan(block)
        total = path.total + self.costs.tuple * path.rows
        scan = over(path, "Subquery Scan", path.startup, total, path.rows, ())
        scan.work = work
        return scan

    def _set_operation(self, block: SetOp, grouping: GroupingPlanner) -> Paths:
        paths, branches = Paths(quick_start=False), union_branches(block)
        planned = [self._plan(branch, is_branch=True) for branch in branches]
        grouping.width = planned[0].width
        if is_recursive(block):
            inputs = tuple(each.path for each in planned)
            total, rows = sum(p.total for p in inputs), sum(p.rows for p in inputs)
            paths.add(Path("Recursive Union", 0.0, 10 * total, 10 * rows, inputs))
        else:
            sized = [(each.path, each.distinct_rows) for each in planned]
            add_set_operation(paths, block, sized, grouping.width, self.costs)
        return paths

    def _min_max(self, select: Select, grouping: GroupingPlanner) -> Path | None:
        """MIN and MAX of one table, each from an index's end: `preprocess_minmax_aggregates`."""
        calls, bases = grouping.calls, grouping.problem.bases
        if (
            grouping.group_terms
            or not calls
            or len(bases) != 1
            or not bases[0].profile
            or select.limit
        ):
            return None
        firsts = []
        for call in calls:
            column = (
                call.args[0]
                if call.name in ("min", "max") and call.args and not call.filter
                else None
            )
            indexes = bases[0].profile.indexes
            if not (type(column) is Column and any(column.name in i.columns for i in indexes)):
                return None
            first = Select(
                from_items=select.from_items,
                where=select.where,
                outputs=(Output(column, column.name),),
                order=(SortKey(column, call.name == "max", call.name == "max"),),
                limit=Const("integer", "1"),
            )
            path = self._plan(first, not_null=column).path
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
