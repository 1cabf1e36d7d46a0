"""A SQLite query to PostgreSQL text with the same meaning.

Results can still differ among ties and ungrouped columns, for text in a number column, and where a
date is compared with a text such as '1978'.
"""

from sqlglot import exp
from sqlglot.dialects.sqlite import SQLite
from sqlglot.errors import ErrorLevel, SqlglotError, UnsupportedError
from sqlglot.tokens import Token, TokenType

from plancast.sql.errors import QueryError
from plancast.sql.quoting import sql_name
from plancast.workloads.sqlite.affinity import branches, convert_mixed_types, keep_types_apart
from plancast.workloads.sqlite.grouping import has_aggregate, tighten_grouping
from plancast.workloads.sqlite.scope import (
    Field,
    Schema,
    SqliteScope,
    SqliteSource,
    is_block,
    own_nodes,
)

_SQLITE = SQLite()
_SPLIT_OPERATORS = {
    (">", TokenType.EQ): TokenType.GTE,
    ("<", TokenType.EQ): TokenType.LTE,
    ("!", TokenType.EQ): TokenType.NEQ,
    ("<", TokenType.GT): TokenType.NEQ,
}


def translate(sql: str, schema: Schema) -> str:
    """
    >>> cars = {"cars": SqliteSource({"make": Field("text"), "year": Field("text")})}
    >>> translate('SELECT Make FROM Cars WHERE year > = 1980 AND make ! = "vw"', cars)
    "SELECT make FROM cars WHERE year >= '1980' AND make <> 'vw'"
    """
    tree = _parse(sql)
    for name in tree.find_all(exp.Identifier):
        name.meta["text"] = name.name if name.quoted else None
        folded = "".join(each.lower() if each.isascii() else each for each in name.name)
        name.set("this", folded)
        name.set("quoted", sql_name(folded, "column") != folded)
    _query(tree, schema, None)
    try:
        return tree.sql("postgres", copy=False, comments=False, unsupported_level=ErrorLevel.RAISE)
    except UnsupportedError:
        raise QueryError("PostgreSQL has no equivalent") from None


def _parse(sql: str) -> exp.Expr:
    try:
        trees = _SQLITE.parser().parse(_rejoined(_SQLITE.tokenize(sql)), sql)
    except (SqlglotError, RecursionError):
        raise QueryError("syntax error") from None
    if len(trees) != 1 or not trees[0] or not is_block(trees[0]):
        raise QueryError("not a single SELECT statement")
    if any(map(_is_incomplete, trees[0].walk())):
        raise QueryError("syntax error")
    return trees[0]


def _is_incomplete(node: exp.Expr) -> bool:
    """sqlglot lets through some forms that SQLite refuses."""
    if isinstance(node, exp.SetOperation):
        return not all(isinstance(branch, exp.Select) for branch in branches(node))
    is_list = isinstance(node, exp.Distinct) and not isinstance(node.parent, exp.Select)
    return (is_list or isinstance(node, exp.Select)) and not node.expressions


def _rejoined(tokens: list[Token]) -> list[Token]:
    """CoSQL's text has a space inside its two-character operators."""
    joined: list[Token] = []
    for token in tokens:
        last = joined[-1] if joined else token
        kind = _SPLIT_OPERATORS.get((last.text, token.token_type))
        if kind and last.token_type not in (TokenType.STRING, TokenType.IDENTIFIER):
            last.token_type, last.text = kind, last.text + token.text
        else:
            joined.append(token)
    return joined


def _query(query: exp.Expr, schema: Schema, outer: SqliteScope | None) -> SqliteSource:
    """Rewrite a query in place, and describe its rows."""
    query = query.unnest()
    for common in query.ctes if isinstance(query, exp.Query) else ():
        schema = {**schema, common.alias: _query(common.this, schema, outer)}
    if isinstance(query, exp.Select):
        _select(query, schema, outer)
    elif isinstance(query, exp.SetOperation):
        _set_operation(query, schema, outer)
    else:
        return SqliteSource({})
    outputs = branches(query)[0].expressions
    return SqliteSource(
        {each.output_name: Field(each.meta.get("kind", "unknown")) for each in outputs}
    )


def _set_operation(query: exp.SetOperation, schema: Schema, outer: SqliteScope | None) -> None:
    left, is_outermost = query.this, not isinstance(query.parent, exp.SetOperation)
    _query(left, schema, outer)
    _query(query.expression, schema, outer)
    # SQLite reads from left to right, where PostgreSQL does INTERSECT first.
    if isinstance(query, exp.Intersect) and isinstance(left, exp.Union | exp.Except):
        query.set("this", exp.Subquery(this=left))
    if is_outermost:
        keep_types_apart(query)


def _select(select: exp.Select, schema: Schema, outer: SqliteScope | None) -> None:
    scope = SqliteScope(outer)
    clauses = [select.args.get("from_"), *select.args.get("joins", ())]
    items = [clause.this for clause in clauses if clause]
    for item in items:
        if isinstance(item, exp.Subquery):
            if not item.alias:
                name = exp.to_identifier(f"subquery_{len(scope.sources) + 1}")
                item.set("alias", exp.TableAlias(this=name))
            scope.sources[item.alias] = _query(item, schema, outer)
        else:
            scope.sources[item.alias_or_name] = schema.get(item.name, SqliteSource({}))
    done = {id(item.unnest()) for item in items} | {id(each.this) for each in select.ctes}
    for node in list(own_nodes(select))[1:]:
        if is_block(node) and id(node) not in done:
            _query(node, schema, scope)
            _first_row_only(node)
    _expand_stars(select, scope)
    _resolve_names(select, scope)
    _place_join_conditions(select, scope)
    _drop_needless_null_order(select, scope)
    convert_mixed_types(select, scope)
    kinds = [output.meta["kind"] for output in select.expressions]
    tighten_grouping(select, scope)
    for output, kind in zip(select.expressions, kinds, strict=True):
        output.meta["kind"] = kind


def _first_row_only(query: exp.Expr) -> None:
    """Where a subquery stands for a value, SQLite takes its first row. PostgreSQL would fail."""
    holder = query.parent
    while isinstance(holder, exp.Subquery) and isinstance(holder.parent, exp.Subquery):
        holder = holder.parent
    is_value = isinstance(holder, exp.Subquery) and holder.arg_key != "query"
    if not is_value or query.args.get("limit"):
        return
    if query.args.get("group") or not any(map(has_aggregate, query.expressions)):
        query.set("limit", exp.Limit(expression=exp.Literal.number(1)))


def _expand_stars(select: exp.Select, scope: SqliteScope) -> None:
    """Write out a `*` where the rules for grouped columns have to see each of them."""
    if not (select.args.get("group") or any(map(has_aggregate, select.expressions))):
        return
    outputs: list[exp.Expr] = []
    for output in select.expressions:
        columns = [
            exp.column(name, alias, quoted=True)
            for alias, source in scope.sources.items()
            if output.is_star and output.text("table") in ("", alias)
            for name in source.fields
        ]
        outputs += columns or [output]
    select.set("expressions", outputs)


def _resolve_names(select: exp.Select, scope: SqliteScope) -> None:
    """A name that is no column is an output's alias or else, if double-quoted, a string."""
    aliases = {each.alias: each.this for each in select.expressions if isinstance(each, exp.Alias)}
    for column in reversed(list(own_nodes(select))):
        if not isinstance(column, exp.Column) or column.table or column.is_star:
            continue
        is_sort_key = isinstance(column.parent, exp.Ordered)
        if column.name in aliases and (is_sort_key or scope.owner(column) is None):
            column.replace(aliases[column.name].copy())
        elif scope.find(column) is None and (text := column.this.meta.get("text")) is not None:
            column.replace(exp.Literal.string(text))


def _place_join_conditions(select: exp.Select, scope: SqliteScope) -> None:
    """SQLite lets an inner join's ON name a table that comes later. In WHERE it means the same."""
    joins = select.args.get("joins") or []
    if any(join.side for join in joins):
        return
    for position, join in enumerate(joins):
        later = {each.this.alias_or_name for each in joins[position + 1 :]}
        condition = join.args.get("on")
        if not condition:
            continue
        columns = (node for node in own_nodes(condition) if isinstance(node, exp.Column))
        if any(scope.owner(column) in later for column in columns):
            select.where(condition.pop(), copy=False)
        elif condition != exp.true():
            continue
        join.set("on", None)
        join.set("kind", "CROSS")


def _drop_needless_null_order(select: exp.Select, scope: SqliteScope) -> None:
    """The two systems sort NULL at opposite ends. Saying so would keep an index from serving."""
    if not select.args.get("order") or any(join.side for join in select.args.get("joins", ())):
        return
    for key in select.args["order"].expressions:
        found = scope.find(key.this) if isinstance(key.this, exp.Column) else None
        if isinstance(key.this, exp.Count) or (found and found.not_null):
            key.set("nulls_first", bool(key.args.get("desc")))
