"""A statement's text to its query graph."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, Literal

from sqlglot import exp

from plancast.queries.aliases import assign_aliases
from plancast.queries.catalog import Catalog, Table
from plancast.queries.errors import LimitError, QueryError
from plancast.queries.graph import (
    Block,
    ColumnRef,
    FromItem,
    JoinedTables,
    QueryGraph,
    Relation,
    RelationKind,
    SortKey,
    Term,
)
from plancast.queries.parse import parse_select
from plancast.queries.scope import CommonTable, Scope, matches, star_columns
from plancast.queries.syntax import (
    conjuncts,
    function_name,
    is_comma,
    is_query,
    name_of,
    output_name,
    row_limit,
    start_of,
    subquery_role,
    window_function,
)

MAX_RELATIONS = 250
MAX_COLUMNS = 1664  # PostgreSQL's own limit for a select list
MAX_UNFOLDED = 20_000

_GROUPING_SETS = (exp.Rollup, exp.Cube, exp.GroupingSets)
_SET_OPERATIONS: dict[type, Literal["union", "intersect", "except"]] = {
    exp.Union: "union",
    exp.Intersect: "intersect",
    exp.Except: "except",
}


def build_graph(sql: str, catalog: Catalog) -> QueryGraph:
    """Parse one SELECT and resolve its names against one database's catalog."""
    tree, tokens = parse_select(sql)
    builder = _Builder(catalog)
    try:
        root = builder.block(tree, None, "root")
    except RecursionError:
        raise LimitError("the statement is nested too deeply; flatten it") from None
    assign_aliases(builder.relations)
    return QueryGraph(sql, tokens, catalog, root, builder.relations, builder.resolved)


class _Builder:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.relations: list[Relation] = []
        self.resolved: dict[int, ColumnRef] = {}
        self.unfolded = 0  # the relations so far, if each use of a CTE were written out

    def block(
        self, node: exp.Expr, outer: Scope | None, role: Any, cte: CommonTable | None = None
    ) -> Block:
        block = cte.block if cte else Block(node, outer.block if outer else None, role)
        if block.parent:
            block.parent.children.append(block)
        scope = Scope(block, outer)
        # Parentheses around a query can carry WITH, ORDER BY and LIMIT of their own.
        layers = [node]
        while isinstance(layers[-1], exp.Subquery | exp.Paren):
            layers.append(layers[-1].this)
        block.node = node = layers[-1]
        for layer in layers:
            if with_ := layer.args.get("with_"):
                self._ctes(with_, scope)
        if isinstance(node, exp.Select) and not node.args.get("into"):
            self._select(node, scope)
        elif isinstance(node, exp.SetOperation):
            self._set_operation(node, scope)
        elif isinstance(node, exp.Values):
            self._set_outputs(block, [Term(None, [], name=name) for name in _value_names(node)])
        else:
            raise QueryError("not a SELECT statement, or one that writes", start_of(node))
        for layer in reversed(layers):
            self._order_and_limit(layer, scope)
        if any(term.aggregates for term in block.terms):
            block.aggregated = True
        return block

    def _ctes(self, with_: exp.Expr, scope: Scope) -> None:
        for definition in with_.expressions:
            alias = definition.args.get("alias")
            if not alias or not alias.this:
                raise QueryError("syntax error: a WITH query needs a name", start_of(definition))
            block = Block(definition.this, scope.block, "cte")
            block.materialized = definition.args.get("materialized")
            cte = CommonTable(block, _column_names(alias))
            if with_.args.get("recursive"):
                scope.ctes[name_of(alias.this)] = cte
            before = self.unfolded
            self.block(definition.this, scope, "cte", cte)
            cte.finished, cte.unfolded, self.unfolded = True, self.unfolded - before, before
            scope.ctes[name_of(alias.this)] = cte

    def _set_operation(self, node: exp.Expr, scope: Scope) -> None:
        block = scope.block
        block.set_operation = _SET_OPERATIONS[type(node)]
        block.keeps_duplicates = not node.args.get("distinct")
        first = self.block(node.this, scope, "branch")
        # Named before the second branch is read, since a recursive one uses the names.
        self._set_outputs(block, [Term(None, [], name=term.name) for term in first.outputs])
        block.branches = [first, self.block(node.expression, scope, "branch")]

    def _select(self, node: exp.Select, scope: Scope) -> None:
        block, args = scope.block, node.args
        if from_ := args.get("from_"):
            scope.items.append(self._item(from_.this, scope))
            self._joins(args.get("joins") or (), scope)
            block.from_items = scope.items
        if where := args.get("where"):
            block.where = self._conjuncts(where.this, scope)
        outputs = (term for each in node.expressions for term in self._outputs(each, scope))
        self._set_outputs(block, list(islice(outputs, MAX_COLUMNS + 1)))
        if group := args.get("group"):
            block.aggregated = True
            for key in _grouping_keys(group.iter_expressions()):
                block.group.append(self._key(key, scope, outputs_first=False))
        if having := args.get("having"):
            block.aggregated = True
            block.having = self._conjuncts(having.this, scope)
        if distinct := args.get("distinct"):
            on = distinct.args.get("on")
            keys = [self._key(key, scope) for key in on.iter_expressions()] if on else None
            block.distinct = keys or block.outputs
        for window in args.get("windows") or ():
            self._term(window, scope)

    def _order_and_limit(self, node: exp.Expr, scope: Scope) -> None:
        block, args = scope.block, node.args
        if order := args.get("order"):
            block.order = [
                SortKey(
                    self._key(key.this, scope),
                    bool(key.args.get("desc")),
                    bool(key.args.get("nulls_first")),
                )
                for key in order.expressions
            ]
        if (limit := args.get("limit")) and (count := row_limit(limit)):
            block.limit = count
            self._term(count, scope)
        if (offset := args.get("offset")) and offset.expression:
            block.offset = offset.expression
            self._term(offset.expression, scope)

    def _joins(self, joins: Iterable[exp.Join], scope: Scope) -> None:
        """Add to the last entry of the scope. A comma binds more loosely than JOIN."""
        for node in joins:
            right = self._item(node.this, scope)
            if is_comma(node):
                scope.items.append(right)
                continue
            kind: Any = node.side.lower() or "inner"
            join = JoinedTables(kind, scope.items[-1], right, node)
            using = [name_of(name) for name in node.args.get("using") or ()]
            if node.method == "NATURAL":
                using = [name for name, _ in star_columns(join.left) if matches(right, name)]
            join.predicates = [self._using(join, name) for name in using]
            if on := node.args.get("on"):
                sides = Scope(scope.block, scope.parent, [join], scope.aliases, scope.ctes)
                join.predicates = self._conjuncts(on, sides)
            join.using = using
            scope.items[-1] = join
            scope.block.joins.append(join)

    def _using(self, join: JoinedTables, name: str) -> Term:
        left, right = matches(join.left, name), matches(join.right, name)
        if len(left) != 1 or len(right) != 1:
            raise QueryError(f'each side of the join needs one "{name}"', start_of(join.node))
        for ref in left + right:
            ref.relation.used.add(ref.name)
        return Term(None, left + right, equality=(left[0], right[0]))

    def _item(self, node: exp.Expr, scope: Scope) -> FromItem:
        item: FromItem
        if isinstance(node, exp.Subquery) and not is_query(node):
            item = self._item(node.this, scope)
            if (alias := node.args.get("alias")) and alias.this:
                scope.aliases[name_of(alias.this)] = item
        else:
            item = self._relation(node, scope)
        if joins := node.args.get("joins"):
            scope.items.append(item)
            self._joins(joins, scope)
            item = scope.items.pop()
        return item

    def _relation(self, node: exp.Expr, scope: Scope) -> Relation:
        if len(self.relations) >= MAX_RELATIONS:
            raise LimitError(f"more than {MAX_RELATIONS} tables; split the query", start_of(node))
        kind: RelationKind
        table = source = None
        inner = node.this if isinstance(node, exp.Lateral) else node
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            name = default_alias = name_of(node.this)
            if not node.args.get("db") and (cte := scope.cte(name)):
                kind, source = ("cte", cte.block) if cte.finished else ("worktable", None)
                cte.block.references += 1
                self.unfolded += cte.unfolded
                name = "cte"
                columns = _renamed(cte.block.output_named, cte.column_names)
            else:
                table = self._table(node, name)
                kind = "view" if table.definition else "table"
                if self.catalog.find(name) is not table:
                    name = f"{table.schema}.{name}"
                source = self._view(table, scope) if table.definition else None
                columns = _same_names(table)
        elif is_query(inner) and not isinstance(inner, exp.Values):
            lateral = inner is not node
            outer = scope if lateral else Scope(scope.block, scope.parent, ctes=scope.ctes)
            kind, name, default_alias = "subquery", "subquery", "unnamed_subquery"
            source = self.block(inner, outer, "from")
            columns = _renamed(source.output_named, [])
        elif isinstance(inner, exp.Values):
            kind, name, default_alias = "values", "values", "*VALUES*"
            columns = _renamed(_value_names(inner), [])
        else:
            call = inner.this if isinstance(inner, exp.Table) and inner.this else inner
            kind, columns = "function", {}
            name = default_alias = function_name(call)
        alias = node.args.get("alias") or inner.args.get("alias")
        written = name_of(alias.this) if alias and alias.this else default_alias
        if alias and (names := _column_names(alias)):
            columns = _renamed(columns.values(), names) if columns else _renamed(names, [])
        elif kind == "function":
            columns = {written: written}
        relation = Relation(kind, name, written, node, scope.block, columns, table, source)
        if kind in ("function", "values"):
            relation.opaque = kind == "function"
            for argument in inner.iter_expressions():
                if argument.arg_key not in ("joins", "alias"):
                    self._term(argument, scope)
        self._register(relation, scope, aliased=bool(alias))
        return relation

    def _register(self, relation: Relation, scope: Scope, aliased: bool) -> None:
        alias = relation.written_alias
        # Tables of one name from two schemas may stand side by side without aliases.
        key = f"{relation.table.schema}\0{alias}" if relation.table and not aliased else alias
        if key in scope.aliases and (aliased or relation.table):
            raise QueryError(f'"{alias}" stands twice in FROM; rename one', start_of(relation.node))
        scope.aliases[key] = relation
        scope.aliases.setdefault(alias, relation)
        scope.block.relations.append(relation)
        self.relations.append(relation)
        self.unfolded += 1
        if self.unfolded > MAX_UNFOLDED:
            raise LimitError(
                f"its WITH queries unfold into more than {MAX_UNFOLDED:,} tables; split it",
                start_of(relation.node),
            )

    def _table(self, node: exp.Expr, name: str) -> Table:
        schema = name_of(node.args["db"]) if node.args.get("db") else None
        if table := self.catalog.find(name, schema):
            return table
        shown = f"{schema}.{name}" if schema else name
        raise QueryError(f'unknown table "{shown}"', start_of(node))

    def _view(self, view: Table, scope: Scope) -> Block:
        try:
            tree, _ = parse_select(view.definition or "")
            return self.block(tree, Scope(scope.block, None), "from")
        except QueryError as error:
            raise type(error)(f'in the view "{view.name}": {error}') from None

    def _set_outputs(self, block: Block, outputs: list[Term]) -> None:
        if len(outputs) > MAX_COLUMNS:
            raise LimitError(f"a select list has more than {MAX_COLUMNS:,} columns; shorten it")
        block.outputs = outputs
        for position, term in enumerate(outputs):
            # A repeated name can only be read through a column list or `*`.
            repeated = term.name in block.output_named
            block.output_named[f"{term.name}\0{position}" if repeated else term.name] = term

    def _outputs(self, node: exp.Expr, scope: Scope) -> list[Term]:
        if isinstance(node, exp.Star):
            items = scope.items
        elif isinstance(node, exp.Column) and isinstance(node.this, exp.Star):
            items = [scope.item(node)]
        else:
            term = self._term(node.unalias(), scope)
            term.name = output_name(node)
            return [term]
        columns = [named for item in items for named in star_columns(item)]
        for _, ref in columns:
            ref.relation.used.add(ref.name)
        return [Term(None, [ref], column=ref, name=name) for name, ref in columns]

    def _key(self, node: exp.Expr, scope: Scope, outputs_first: bool = True) -> Term:
        """A key of GROUP BY or ORDER BY, which may name or number an output."""
        block, node = scope.block, node.unnest() if isinstance(node, exp.Paren) else node
        if isinstance(node, exp.Literal) and node.is_int:
            if not 1 <= int(node.name) <= len(block.outputs):
                raise QueryError("a position in GROUP BY or ORDER BY is not in the select list")
            return block.outputs[int(node.name) - 1]
        if isinstance(node, exp.Column) and not node.args.get("table"):
            name = name_of(node.this)
            if name in block.output_named and (outputs_first or not scope.has_column(name)):
                return block.output_named[name]
        return self._term(node, scope)

    def _conjuncts(self, node: exp.Expr, scope: Scope) -> list[Term]:
        terms = [self._term(part, scope) for part in conjuncts(node)]
        for term in terms:
            if type(part := term.expression) is exp.EQ and len(term.columns) == 2:
                left = self.resolved.get(id(part.this.unnest()))
                right = self.resolved.get(id(part.expression.unnest()))
                term.equality = (left, right) if left and right else None
        return terms

    def _term(self, expression: exp.Expr, scope: Scope) -> Term:
        term = Term(expression, [])
        pending = [expression]
        while pending:
            node = pending.pop()
            kind = type(node)
            if kind is exp.Column:
                if ref := scope.resolve(node):
                    self._use(node, ref, scope)
                    term.columns.append(ref)
            elif kind is exp.Literal:
                continue
            elif isinstance(node, exp.Query):
                term.subqueries.append(self._subquery(node, scope))
            else:
                if isinstance(node, exp.Window):
                    term.windows.append(node)
                elif isinstance(node, exp.Func) and self._aggregates(node, term):
                    term.aggregates.append(node)
                pending.extend(node.iter_expressions(reverse=True))
        if len(term.columns) == 1 and not term.subqueries:
            term.column = self.resolved.get(id(expression.unnest()))
        return term

    def _aggregates(self, call: exp.Expr, term: Term) -> bool:
        if isinstance(call, exp.Anonymous):
            function = self.catalog.functions.get(function_name(call))
            if not (function and function.aggregate):
                return False
        elif not isinstance(call, exp.AggFunc):
            return False
        return all(window_function(window) is not call for window in term.windows)

    def _use(self, node: exp.Expr, ref: ColumnRef, scope: Scope) -> None:
        self.resolved[id(node)] = ref
        ref.relation.used.add(ref.name)
        block: Block | None = scope.block
        while block and block is not ref.relation.block:
            block.outer_columns.append(ref)
            block = block.parent

    def _subquery(self, node: exp.Expr, scope: Scope) -> Block:
        role, tested = subquery_role(node)
        block = self.block(node, scope, role)
        if tested is not None:
            found = (self.resolved.get(id(column)) for column in tested.find_all(exp.Column))
            block.tested = [ref for ref in found if ref]
        return block


def _column_names(alias: exp.Expr) -> list[str]:
    columns = alias.args.get("columns") or ()
    return [name_of(name.this if isinstance(name, exp.ColumnDef) else name) for name in columns]


def _renamed(own_names: Iterable[str], new_names: list[str]) -> dict[str, str]:
    return {new_names[i] if i < len(new_names) else own: own for i, own in enumerate(own_names)}


def _same_names(table: Table) -> dict[str, str]:
    return dict(zip(table.column, table.column, strict=True))


def _value_names(values: exp.Expr) -> list[str]:
    width = max((len(row.expressions) for row in values.expressions), default=0)
    return [f"column{position + 1}" for position in range(width)]


def _grouping_keys(nodes: Iterable[exp.Expr]) -> Iterable[exp.Expr]:
    for node in nodes:
        if isinstance(node, (*_GROUPING_SETS, exp.Tuple)):
            yield from _grouping_keys(node.expressions)
        else:
            yield node
