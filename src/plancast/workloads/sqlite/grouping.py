"""SQLite lets a grouped query name columns that are not grouped. PostgreSQL does not."""

from collections.abc import Iterator

from sqlglot import exp

from plancast.workloads.sqlite.scope import SqliteScope, is_aggregate, is_block, own_nodes


def tighten_grouping(select: exp.Select, scope: SqliteScope) -> None:
    """Take each bare column from one row of its group, as SQLite does. The groups stay the same.

    That row is any row, unless the query has one min() or max(): then it is the extreme one.
    """
    _group_instead_of_distinct(select, scope)
    aggregates = [node for node in own_nodes(select) if is_aggregate(node)]
    group = select.args.get("group")
    if not group and not any(has_aggregate(output) for output in select.expressions):
        return
    keys = [_position_resolved(key, select) for key in group.expressions] if group else []
    grouped = {(scope.owner(key), key.name) for key in keys if isinstance(key, exp.Column)}
    # PostgreSQL itself knows that a primary key decides the other columns of its table.
    decided = {
        alias
        for alias, source in scope.sources.items()
        if source.primary and all((alias, name) in grouped for name in source.primary)
    }
    extremes = {node for node in aggregates if isinstance(node, exp.Min | exp.Max)}
    for column in list(_loose_columns(select, keys)):
        owner = scope.owner(column)
        if owner is None or owner in decided or (owner, column.name) in grouped:
            continue
        value = _of_one_row(column, next(iter(extremes)) if len(extremes) == 1 else None)
        column.replace(exp.alias_(value, column.this) if column.parent is select else value)


def has_aggregate(node: exp.Expr) -> bool:
    return any(map(is_aggregate, own_nodes(node)))


def _group_instead_of_distinct(select: exp.Select, scope: SqliteScope) -> None:
    """DISTINCT, ordered by a column that it does not return, is a loose GROUP BY."""
    order = select.args.get("order")
    if not order or not select.args.get("distinct"):
        return
    outputs = [output.unalias() for output in select.expressions]
    if group := select.args.get("group"):
        if all(key in outputs for key in group.expressions):
            select.set("distinct", None)  # The groups are distinct already.
        return
    if any(map(has_aggregate, outputs)):
        return
    returned = {(scope.owner(each), each.name) for each in outputs if isinstance(each, exp.Column)}
    keys = [_position_resolved(key.this, select) for key in order.expressions]
    if not all(
        key in outputs or (isinstance(key, exp.Column) and (scope.owner(key), key.name) in returned)
        for key in keys
    ):
        select.set("distinct", None)
        select.set("group", exp.Group(expressions=[output.copy() for output in outputs]))


def _position_resolved(key: exp.Expr, select: exp.Select) -> exp.Expr:
    if key.is_int and 1 <= int(key.to_py()) <= len(select.expressions):
        return select.expressions[int(key.to_py()) - 1].unalias()
    return key.unnest() if isinstance(key, exp.Paren) else key


def _loose_columns(select: exp.Select, keys: list[exp.Expr]) -> Iterator[exp.Column]:
    """The columns that are read after grouping, outside any aggregate or grouped expression."""
    clauses = [*select.expressions, select.args.get("having"), select.args.get("order")]
    for clause in filter(None, clauses):
        for node in clause.dfs(lambda each: is_block(each) or is_aggregate(each) or each in keys):
            if isinstance(node, exp.Column):
                yield node


def _of_one_row(column: exp.Column, extreme: exp.Expr | None) -> exp.Expr:
    """The first of the group's values. Unlike min(), it takes all columns from the same row."""
    values: exp.Expr = column.copy()
    if extreme:
        argument = extreme.this
        key = argument.expressions[0] if isinstance(argument, exp.Distinct) else argument
        ordered = exp.Ordered(this=key.copy(), desc=isinstance(extreme, exp.Max), nulls_first=False)
        values = exp.Order(this=values, expressions=[ordered])
    first = exp.Literal.number(1)
    return exp.Bracket(
        this=exp.Paren(this=exp.ArrayAgg(this=values)), expressions=[first], offset=1
    )
