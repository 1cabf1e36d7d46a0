"""A block of the query graph to a join problem, by the rewrites that PostgreSQL makes first.

Simple subqueries merge into their parent, IN and EXISTS become semi and anti joins, outer joins
that filters make needless become inner ones, and equalities are gathered into classes.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Protocol

from sqlglot import exp

from plancast.queries.build import MAX_RELATIONS
from plancast.queries.errors import QueryError
from plancast.queries.graph import (
    Block,
    ColumnRef,
    FromItem,
    JoinedTables,
    QueryGraph,
    Relation,
    Term,
    selects_of,
)
from plancast.search.clauses import ClauseReader
from plancast.search.costs import Costs
from plancast.search.distribution import Distribution
from plancast.search.equivalence import derive_filters, derive_links, equate, fix
from plancast.search.partitions import expand_partitions
from plancast.search.paths import Path
from plancast.search.problem import OUTPUT, Base, Clause, Problem, SpecialJoin, Var
from plancast.search.rewrites import (
    early_having,
    is_inlined,
    is_simple,
    is_strict,
    join_kind,
    moves_into,
    null_tested,
    output_in,
    pulled_up,
    unique_keys,
)
from plancast.search.tables import TableProfile

# A subplan stops at the first row that settles its test.
_ROWS_READ = {"exists": 1.0, "any": 0.5, "all": 0.5}


class Context(Protocol):
    """What flattening needs from the planner of the whole statement."""

    graph: QueryGraph
    costs: Costs

    def profile(self, relation: Relation) -> TableProfile: ...
    def plan(self, block: Block, wanted: float = 0.0) -> Path: ...
    def subquery_scan(self, block: Block, used: Collection[str]) -> Path: ...
    def scan_of(self, relation: Relation, pushed: list[Term]) -> Path: ...


class Flattener:
    def __init__(self, context: Context, block: Block) -> None:
        self.context = context
        self.problem = Problem(context.costs)
        self.reader = ClauseReader(self.problem, self.var_of)
        self.bases: dict[Relation, Base] = {}
        # Filters pushed into a subquery name its columns through the relation that it stands for.
        read = {ref.relation for term in block.where for ref in term.columns}
        self._merged = {
            each: select
            for each in read
            if each.source
            for select in selects_of(each.source)
            if select.node is block.node
        }
        self._spent: list[Term] = []  # filters that an anti join or a subquery has taken over
        self._from_and_where(block, block.where + early_having(block))

    def finish(self, terms: list[Term]) -> tuple[tuple[str, Path], ...]:
        """Note what the rest of the block reads. Returns the subplans that it calls."""
        subplans: tuple[tuple[str, Path], ...] = ()
        for term in terms:
            self._need(term, OUTPUT)
            if term.subqueries:
                subplans += self._with_subplans(Clause(1.0, 0.0), term).subplans
        problem, context = self.problem, self.context
        derive_filters(problem)
        for base in problem.bases:
            if base.profile and base.profile.table.partitioning:
                expand_partitions(problem, base, context.graph.catalog, context.profile)
        derive_links(problem)
        return subplans

    def var_of(self, node: exp.Expr) -> Var | None:
        ref = self.context.graph.column(node)
        return self.var(ref) if ref else None

    def var(self, ref: ColumnRef) -> Var | None:
        """None for a column of an outer query, which is a constant at this level."""
        if select := self._merged.get(ref.relation):
            term = output_in(select, ref)
            if not (term and term.columns):
                return None
            inner = self.var(term.columns[0])
            if term.column or not inner:
                return inner
            return self._own_var(inner.base, f"\0{ref.name}", None)
        base = self.bases.get(ref.relation)
        return self._own_var(base, ref.name, ref) if base else None

    def _own_var(self, base: Base, name: str, ref: ColumnRef | None) -> Var:
        if (var := base.vars.get(name)) is None:
            if ref and base.profile:
                values = base.profile.distribution(name)
            else:
                source = ref.relation.source if ref else None
                hidden = ref and not is_inlined(ref.relation) and self.problem.costs.version < 17
                origin = ref.origin if ref and source and not (base.unique_keys or hidden) else None
                column = origin.column if origin else None
                values = Distribution(column, base.tuples, unique={name} in base.unique_keys)
            var = base.vars[name] = Var(base, name, values)
        return var

    def _from_and_where(self, block: Block, where: list[Term]) -> int:
        """Add a block's relations and filters. Returns the relations."""
        mask = 0
        for item in block.from_items:
            mask |= self._item(item, where)[0]
            self.problem.written.append(mask)
        semi_joins = []
        for term in where:
            if term.subqueries and (
                kind := pulled_up(term, self.bases.keys() | self._merged.keys())
            ):
                semi_joins.append((term, kind))
            else:
                self._predicate(term, mask)
        for term, kind in semi_joins:
            mask |= self._semi_join(term.subqueries[0], kind, mask)
            self.problem.written.append(mask)
        return mask

    def _item(self, item: FromItem, filters: list[Term]) -> tuple[int, int]:
        """The relations of a FROM entry, and how many parts the planner may reorder in it."""
        if isinstance(item, Relation):
            if is_inlined(item) and item.source and is_simple(item.source):
                self._merged[item] = item.source
                mask = self._from_and_where(item.source, item.source.where)
                return mask, mask.bit_count()
            return self._base(item, filters).bit, 1
        kind = join_kind(item, filters)
        if kind == "left" and self._is_removable(item):
            return self._item(item.left, filters)
        inner_filters = filters + item.predicates
        left, left_parts = self._item(item.left, filters if kind != "inner" else inner_filters)
        right, right_parts = self._item(item.right, filters if kind != "inner" else inner_filters)
        parts = left_parts + right_parts
        if parts > self.problem.costs.join_collapse_limit:
            self.problem.barriers += (side for side in (left, right) if side & (side - 1))
            parts = 2
        self.problem.written.append(left | right)
        if kind == "inner":
            for term in item.predicates:
                self._predicate(term, left | right)
        elif kind == "right":
            self._outer_join("Left", right, left, item.predicates, filters)
        else:
            self._outer_join(kind.title(), left, right, item.predicates, filters)
        return left | right, parts

    def _base(self, relation: Relation, filters: list[Term]) -> Base:
        problem = self.problem
        if relation.kind == "table":
            profile = self.context.profile(relation)
            base = self._new_base(relation, profile.rows)
            base.profile, base.unique_keys = profile, profile.unique_keys
            problem.pages += profile.pages
        else:
            pushed = [term for term in filters if moves_into(term, relation)]
            self._spent += pushed
            scan = self.context.scan_of(relation, pushed)
            base = self._new_base(relation, scan.rows)
            base.source = scan
            if source := relation.source:
                base.unique_keys = unique_keys(source)
            read = source.outer_columns if source else self._arguments(relation)
            if outer := self._need_columns(read, base.bit):
                problem.specials.append(SpecialJoin("Inner", outer, base.bit, lateral=True))
        self.bases[relation] = base
        return base

    def _arguments(self, function: Relation) -> list[ColumnRef]:
        own = (part for part in function.node.iter_expressions() if part.arg_key != "joins")
        columns = (column for part in own for column in part.find_all(exp.Column))
        return [ref for column in columns if (ref := self.context.graph.column(column))]

    def _new_base(self, relation: Relation | None, tuples: float) -> Base:
        if len(self.problem.bases) >= MAX_RELATIONS:
            raise QueryError(f"it unfolds into more than {MAX_RELATIONS} tables; split it")
        base = Base(relation, 1 << len(self.problem.bases), tuples)
        self.problem.bases.append(base)
        return base

    def _is_removable(self, join: JoinedTables) -> bool:
        """A left join that finds at most one row, of which nothing is read."""
        right = join.right
        if not isinstance(right, Relation) or right.kind != "table":
            return False
        block = right.block
        others = [term for term in block.predicates + block.terms if term not in join.predicates]
        read = [ref for term in others for ref in term.columns]
        read += [ref for child in block.children for ref in child.outer_columns]
        if any(ref.relation is right for ref in read):
            return False
        pairs = (term.equality for term in join.predicates if term.equality)
        joined = {ref.name for pair in pairs for ref in pair if ref.relation is right}
        return any(key <= joined for key in self.context.profile(right).unique_keys)

    def _outer_join(
        self, kind: str, left: int, right: int, terms: list[Term], filters: list[Term]
    ) -> None:
        specials = self.problem.specials
        lateral = next((each for each in specials if each.lateral and each.right == right), None)
        if lateral:
            specials.remove(lateral)
        join = SpecialJoin(kind, lateral.left if lateral else 0, right, lateral=bool(lateral))
        for term in terms:
            mask = self._need(term, 0)
            if kind != "Full" and mask and not mask & ~right:
                self._predicate(term, right)
            else:
                self._need(term, mask | right)
                join.left |= mask & left
                join.clauses += self._clauses(term, mask)
        if kind == "Full" or not join.left:
            join.left = left
        if kind == "Left":
            joined = {ref for term in terms if is_strict(term) for ref in term.columns}
            for term in filters:
                if null_tested(term) and term.columns[0] in joined and self._need(term, 0) & right:
                    join.kind = "Anti"
                    self._spent.append(term)
        specials.append(join)

    def _semi_join(self, block: Block, kind: str, left: int) -> int:
        """Add the subquery of an IN or EXISTS. Returns its relations."""
        correlated = [
            term for term in block.where if any(ref in block.outer_columns for ref in term.columns)
        ]
        pairs = []
        if is_simple(block, ignore_outputs=block.role == "exists"):
            own = [term for term in block.where if term not in correlated]
            right = self._from_and_where(block, own)
            inner = [self.var(out.columns[0]) if out.columns else None for out in block.outputs]
        else:
            scan = self.context.subquery_scan(block, block.output_named)
            base = self._new_base(None, scan.rows)
            base.source = scan
            base.unique_keys, right = unique_keys(block), base.bit
            inner = [self._own_var(base, name, None) for name in block.output_named]
        for ref, theirs in zip(block.tested, inner, strict=False):
            if (ours := self.var(ref)) and theirs:
                pairs.append((ours, theirs))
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

    def _predicate(self, term: Term, scope: int) -> None:
        problem = self.problem
        mask = self._need(term, 0) or scope & -scope
        if term in self._spent:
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
            elif clause.var and clause.test == "equal" and type(term.expression) is exp.EQ:
                sides = (term.expression.this, term.expression.expression)
                value = sides[self.reader.var(sides[0]) is clause.var]
                fix(problem, clause, self.reader.value(value, clause.var))
            elif mask:
                problem.bases[mask.bit_length() - 1].filters.append(clause)

    def _clauses(self, term: Term, mask: int) -> list[Clause]:
        left, right = map(self.var, term.equality) if term.equality else (None, None)
        if left and right and left.base is not right.base:
            share = left.values.join(right.values)
            clauses = [Clause(share, self.problem.costs.operator, pair=(left, right))]
        else:
            clauses = self.reader.read(term.expression) if term.expression else []
        for clause in clauses:
            clause.mask = mask
        if term.subqueries and clauses:
            self._with_subplans(clauses[0], term)
        return clauses

    def _with_subplans(self, clause: Clause, term: Term) -> Clause:
        for block in term.subqueries:
            path = self.context.plan(block, _ROWS_READ.get(block.role, 0.0))
            correlated = any(map(self.var, block.outer_columns))
            if not correlated and block.role in ("scalar", "exists"):
                self.problem.init_plans.append(path)
                continue
            clause.subplans += (("SubPlan", path),)
            if correlated:
                run = path.total - path.startup
                clause.cost += path.startup + (run / path.rows if block.role == "exists" else run)
                clause.test, self.problem.parallel = "", False
            else:
                clause.startup += path.total + self.problem.costs.operator * path.rows
        return clause

    def _need(self, term: Term, needed_by: int) -> int:
        """Note who needs a term's columns. Returns the relations that they come from."""
        mask = self._need_columns(term.columns, needed_by)
        for block in term.subqueries:
            mask |= self._need_columns(block.outer_columns, needed_by)
        return mask

    def _need_columns(self, columns: list[ColumnRef], needed_by: int) -> int:
        mask = 0
        for ref in columns:
            if var := self.var(ref):
                var.needed_by |= needed_by
                mask |= var.base.bit
            if select := self._merged.get(ref.relation):
                # A whole row or an expression of a merged subquery reads several columns.
                terms = select.outputs if ref.name == "*" else [output_in(select, ref)]
                for term in terms:
                    if term and (ref.name == "*" or not term.column):
                        mask |= self._need_columns(term.columns, needed_by)
        return mask
