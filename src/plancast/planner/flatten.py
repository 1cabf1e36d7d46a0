"""One SELECT to a join problem, by the rewrites that PostgreSQL makes first.

Simple subqueries merge into their parent, IN and EXISTS become semi and anti joins, outer joins
that filters make needless become inner ones, and equalities are gathered into classes.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Protocol

from plancast.planner.clauses import ClauseReader
from plancast.planner.costs import Costs
from plancast.planner.distribution import Distribution
from plancast.planner.equivalence import derive_filters, derive_links, equate, fix
from plancast.planner.partitions import expand_partitions
from plancast.planner.paths import Path
from plancast.planner.preprocess import (
    early_having,
    filtered,
    inlined,
    is_simple,
    join_kind,
    moves_into,
    outputs_of,
    pulled_up,
    takes_filters,
    unique_keys,
)
from plancast.planner.problem import OUTPUT, Base, Clause, Problem, SpecialJoin, Var
from plancast.planner.tables import TableProfile
from plancast.sql.catalog import Table
from plancast.sql.errors import QueryError
from plancast.sql.properties import Facts
from plancast.sql.query import Query, declared
from plancast.sql.relations import MAX_RELATIONS
from plancast.sql.tree import (
    STAR,
    Block,
    Column,
    CteRef,
    Expr,
    Form,
    FromItem,
    Join,
    Op,
    Range,
    Relation,
    Scan,
    Select,
    Sublink,
    Subquery,
    column_keys,
)
from plancast.sql.walk import columns_of, equality_of, outer_columns, parts_in

# A subplan stops at the first row that settles its test.
_ROWS_READ = {"exists": 1.0, "any": 0.5, "all": 0.5}


class Context(Protocol):
    """What flattening needs from the planner of the whole statement."""

    query: Query
    costs: Costs

    @property
    def facts(self) -> Facts: ...
    def profile(self, table: Table) -> TableProfile: ...
    def plan(self, block: Block, wanted: float = 0.0) -> Path: ...
    def subquery_scan(self, block: Block, used: Collection[int]) -> Path: ...
    def scan_of(self, relation: Relation, source: Block | None) -> Path: ...


class Flattener:
    def __init__(self, context: Context, select: Select) -> None:
        self.context, self.query = context, context.query
        self.problem = Problem(context.costs)
        self.reader = ClauseReader(self.problem.costs, self.var)
        self._bases: dict[Range, Base] = {}
        self._merged: dict[Range, Select] = {}  # the subqueries that have been pulled up
        self._spent: list[Expr] = []  # filters that an anti join or a subquery has taken over
        self._from_and_where(select, [*select.where, *early_having(select)])

    def finish(self, terms: list[Expr]) -> tuple[tuple[str, Path], ...]:
        """Note what the rest of the SELECT reads. Returns the subplans that it calls."""
        for term in terms:
            self._need(term, OUTPUT)
        subplans = self._with_subplans(Clause(1.0, 0.0), *terms).subplans
        problem = self.problem
        derive_filters(problem)
        for own, base in self._bases.items():
            if isinstance(scan := self.query.relations[own], Scan) and scan.table.partitioning:
                expand_partitions(problem, base, scan, self.query.catalog, self.context.profile)
        derive_links(problem)
        return subplans

    def var(self, column: Expr) -> Var | None:
        """A column's Var; None for an expression, or an outer query's column, a constant here."""
        if type(column) is not Column:
            return None
        if base := self._bases.get(column.range):
            name = column.name or STAR
            return base.vars.get(name) or self._new_var(base, name, column)
        if column.range in self._merged and (expr := self.query.expression(column)):
            first = self._first_var(expr)
            if not first or type(expr) is Column:
                return first
            name = f"\0{column.name}"
            return first.base.vars.get(name) or self._new_var(first.base, name)
        return None

    def vars_in(self, *exprs: Expr) -> list[Var]:
        return list(filter(None, map(self.var, parts_in(Column, *exprs))))

    def _first_var(self, expr: Expr) -> Var | None:
        columns = parts_in(Column, expr)
        return self.var(columns[0]) if columns else None

    def _new_var(self, base: Base, name: str, column: Column | None = None) -> Var:
        """A column with its statistics, as `examine_simple_variable` finds them."""
        if column and base.profile:
            values = base.profile.distribution(name)
        else:
            is_cte = base.source and base.source.type == "CTE Scan"
            hidden = base.unique_keys or (is_cte and self.problem.costs.version < 17)
            origin = declared(self.query.origin(column)) if column and not hidden else None
            values = Distribution(origin, base.tuples, unique={name} in base.unique_keys)
        var = base.vars[name] = Var(base, name, values)
        return var

    def _from_and_where(self, select: Select, where: Sequence[Expr]) -> int:
        """Add a SELECT's relations and filters. Returns the relations."""
        mask = 0
        for item in select.from_items:
            mask |= self._item(item, where)[0]
            self.problem.written.append(mask)
        semi_joins, level = [], {*self._bases, *self._merged}
        for predicate in where:
            if found := pulled_up(predicate, level):
                semi_joins.append(found)
            else:
                self._predicate(predicate, mask)
        for sublink, kind in semi_joins:
            mask |= self._semi_join(sublink, kind, mask)
            self.problem.written.append(mask)
        return mask

    def _item(self, item: FromItem, filters: Sequence[Expr]) -> tuple[int, int]:
        """The relations of a FROM entry, and how many parts the planner may reorder in it."""
        if isinstance(item, Scan):
            return self._table(item), 1
        if not isinstance(item, Join):
            source = inlined(self.query, item)
            if not (isinstance(source, Select) and is_simple(source)):
                return self._planned_apart(item, source, filters), 1
            self._merged[item.range] = source
            mask = self._from_and_where(source, source.where)
            return mask, mask.bit_count()
        kind = "inner" if item.kind == "inner" else join_kind(item, filters, self.context.facts)
        if kind == "left" and self._is_removable(item):
            return self._item(item.left, filters)
        # A side may take the filters that no unmatched row of the other side has to pass.
        ours, theirs = {
            "inner": ([*filters, *item.on],) * 2,
            "left": (filters, item.on),
            "right": (item.on, filters),
            "full": ((), ()),
        }[kind]
        left, left_parts = self._item(item.left, ours)
        right, right_parts = self._item(item.right, theirs)
        parts = left_parts + right_parts
        if parts > self.problem.costs.join_collapse_limit:
            self.problem.barriers += (side for side in (left, right) if side & (side - 1))
            parts = 2
        self.problem.written.append(left | right)
        if kind == "inner":
            for predicate in item.on:
                self._predicate(predicate, left | right)
        elif kind == "right":
            self._outer_join("Left", right, left, item.on, filters)
        else:
            self._outer_join(kind.title(), left, right, item.on, filters)
        return left | right, parts

    def _table(self, scan: Scan) -> int:
        profile = self.context.profile(scan.table)
        base = self._new_base(scan.range, profile.rows)
        base.profile, base.unique_keys = profile, profile.unique_keys
        self.problem.pages += profile.pages
        return base.bit

    def _planned_apart(
        self, relation: Relation, source: Block | None, filters: Sequence[Expr]
    ) -> int:
        """Add a function, a CTE or a subquery that cannot be merged."""
        if source and isinstance(relation, Subquery | CteRef):
            pushed = [each for each in filters if moves_into(each, relation, source)]
            self._spent += pushed
            scan = self.context.scan_of(relation, filtered(source, relation, pushed))
        else:
            scan = self.context.scan_of(relation, None)
        base = self._new_base(relation.range, scan.rows)
        base.source, base.keeps_filters = scan, bool(source and not takes_filters(source))
        if block := self.query.source(relation):
            base.unique_keys = unique_keys(block, relation.columns)
        if outer := self._need_columns(outer_columns(relation), base.bit):
            self.problem.specials.append(SpecialJoin("Inner", outer, base.bit, lateral=True))
        return base.bit

    def _new_base(self, relation: Range | None, tuples: float) -> Base:
        if len(self.problem.bases) >= MAX_RELATIONS:
            raise QueryError(f"it unfolds into more than {MAX_RELATIONS} tables; split it")
        base = Base(relation, 1 << len(self.problem.bases), tuples)
        self.problem.bases.append(base)
        if relation:
            self._bases[relation], base.alias = base, self.query.aliases[relation]
        return base

    def _is_removable(self, join: Join) -> bool:
        """Whether a left join finds at most one row, and none is read: `join_is_removable`."""
        if not isinstance(right := join.right, Scan):
            return False
        pairs = filter(None, map(equality_of, join.on))
        joined = {each.name for pair in pairs for each in pair if each.range is right.range}
        if not any(key <= joined for key in self.context.profile(right.table).unique_keys):
            return False
        in_all, in_join = (
            sum(each.range is right.range for each in columns_of(part))
            for part in (self.query.select_of[right.range], join)
        )
        return in_all == in_join

    def _outer_join(
        self, kind: str, left: int, right: int, on: Sequence[Expr], filters: Sequence[Expr]
    ) -> None:
        specials = self.problem.specials
        lateral = next((each for each in specials if each.lateral and each.right == right), None)
        if lateral:
            specials.remove(lateral)
        join = SpecialJoin(kind, lateral.left if lateral else 0, right, lateral=bool(lateral))
        for term in on:
            mask = self._need(term, 0)
            if kind != "Full" and mask and not mask & ~right:
                self._predicate(term, right)
            else:
                self._need(term, mask | right)
                join.left |= mask & left
                join.clauses += self._clauses(term, mask)
        if kind == "Full" or not join.left:
            join.left = left
        for term in filters if kind == "Left" else ():
            match term:
                case Form("is null", (Column() as column,)) if self._need(term, 0) & right:
                    if any(self.context.facts.rejects_nulls(each, {column}) for each in on):
                        join.kind = "Anti"
                        self._spent.append(term)
        specials.append(join)

    def _semi_join(self, sublink: Sublink, kind: str, left: int) -> int:
        """Add the subquery of an IN or EXISTS. Returns its relations."""
        block, correlated = sublink.query, []
        if isinstance(block, Select) and is_simple(block, sublink.kind == "exists"):
            outer = set(outer_columns(block))
            correlated = [c for c in block.where if not outer.isdisjoint(parts_in(Column, c))]
            right = self._from_and_where(block, [c for c in block.where if c not in correlated])
            inner = list(map(self._first_var, outputs_of(block) if sublink.tested else ()))
        else:
            columns = column_keys(block.names)
            scan = self.context.subquery_scan(block, range(len(columns)))
            base = self._new_base(None, scan.rows)
            base.source, base.unique_keys, right = scan, unique_keys(block, columns), base.bit
            inner = [self._new_var(base, name) for name in columns]
        tested = map(self.var, parts_in(Column, sublink.tested) if sublink.tested else ())
        pairs = [(a, b) for a, b in zip(tested, inner, strict=False) if a and b]
        step = self.problem.costs.operator
        clauses = [
            Clause(a.values.join(b.values), step, mask=a.base.bit | b.base.bit, pair=(a, b))
            for a, b in pairs
        ]
        for term in correlated:
            clauses += self._clauses(term, self._need(term, right | self._need(term, 0)))
        join = SpecialJoin(kind, 0, right)
        for clause in clauses:
            join.left |= clause.mask & left
            if kind == "Semi" and clause.pair and clause.mask & right:
                equate(self.problem, *clause.pair)
                join.unique_by += (var for var in clause.pair if var.base.bit & right)
            else:
                join.clauses.append(clause)
        join.left = join.left or left
        if join.clauses:
            join.unique_by = []
        base = self.problem.bases[-1]
        names = {var.name for var in join.unique_by}
        # Where each row can match once at most, a semi join is a plain one.
        if not (names and right == base.bit and any(key <= names for key in base.unique_keys)):
            self.problem.specials.append(join)
        return right

    def _predicate(self, term: Expr, scope: int) -> None:
        problem = self.problem
        mask = self._need(term, 0) or scope & -scope
        is_equality = type(term) is Op and term.name == "=" and not term.quantifier
        if term in self._spent:
            if is_equality and (clause := self.reader.read(term)[0]).test == "equal":
                # It has filtered inside a subquery, and still spares a sort by its column.
                clause.selectivity, clause.cost = 1.0, 0.0
                fix(problem, clause)
            return
        for special in problem.specials:
            # A filter on the nullable side has to wait for the outer join.
            nullable = special.right | (special.left if special.kind == "Full" else 0)
            if special.kind in ("Left", "Full", "Anti") and mask & nullable:
                mask |= special.left | special.right
        for clause in self._clauses(term, mask):
            if clause.pair and mask.bit_count() == 2:
                equate(problem, *clause.pair)
            elif mask & (mask - 1):
                clause.pair, clause.test = None, ""
                self._need(term, mask)
                problem.clauses.append(clause)
            elif is_equality and clause.test == "equal":
                fix(problem, clause)
            elif mask:
                problem.bases[mask.bit_length() - 1].filters.append(clause)

    def _clauses(self, term: Expr, mask: int) -> list[Clause]:
        clauses = self.reader.read(term)
        for clause in clauses:
            clause.mask = mask
        self._with_subplans(clauses[0], term)
        return clauses

    def _with_subplans(self, clause: Clause, *terms: Expr) -> Clause:
        """Charge a clause for the subqueries in some expressions: `cost_subplan`."""
        for sublink in parts_in(Sublink, *terms):
            kind = sublink.kind
            path = self.context.plan(sublink.query, _ROWS_READ.get(kind, 0.0))
            correlated = any(map(self.var, outer_columns(sublink.query)))
            if not correlated and kind not in ("any", "all"):
                self.problem.init_plans.append(path)
                continue
            clause.subplans += (("SubPlan", path),)
            if correlated:
                run = path.total - path.startup
                clause.cost += path.startup + (run / path.rows if kind == "exists" else run)
                clause.test, self.problem.parallel = "", False
            else:
                clause.startup += path.total + self.problem.costs.operator * path.rows
        return clause

    def _need(self, term: Expr, needed_by: int) -> int:
        """Note who needs an expression's columns. Returns the relations that they come from."""
        return self._need_columns(outer_columns(term), needed_by)

    def _need_columns(self, columns: list[Column], needed_by: int) -> int:
        mask = 0
        for column in columns:
            if var := self.var(column):
                var.needed_by |= needed_by
                mask |= var.base.bit
            if select := self._merged.get(column.range):
                # A whole row or an expression of a merged subquery reads several columns.
                expr = self.query.expression(column)
                for each in [expr] if expr else outputs_of(select):
                    mask |= self._need(each, needed_by)
        return mask
