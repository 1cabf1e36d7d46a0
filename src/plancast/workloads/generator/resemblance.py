"""The shapes of a workload's own queries, and variations on them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from random import Random

from plancast.sql.query import Query
from plancast.sql.tree import (
    Block,
    Column,
    CteRef,
    Expr,
    Form,
    Op,
    Select,
    SetOp,
    Sublink,
    Subquery,
    Values,
)
from plancast.sql.walk import (
    equality_of,
    is_aggregated,
    joins_of,
    outer_columns,
    parts_in,
    predicates_of,
    relations_of,
    windows_in,
)
from plancast.workloads.generator.shapes import Filter, Shape, random_filters

_FILTER_KINDS = {
    **dict.fromkeys(("<", "<=", ">", ">="), "range"),
    **dict.fromkeys(("~~", "~~*", "!~~", "!~~*"), "like"),
    **dict.fromkeys(("between", "not between"), "between"),
    **dict.fromkeys(("in", "not in"), "in"),
    **dict.fromkeys(("is null", "is not null"), "null"),
    "<>": "<>",
    "or": "or",
}


def shape_of(query: Query) -> Shape:
    @cache  # A CTE that is read twice is outlined once.
    def visit(block: Block) -> Shape:
        if isinstance(block, SetOp):
            first, every = visit(block.left), block.kind == "union" and block.keeps_duplicates
            nested = [*first.nested, ("union all" if every else block.kind, visit(block.right))]
            return replace(first, nested=nested, order=bool(block.order), limit=bool(block.limit))
        select = block if isinstance(block, Select) else Select()
        return _select(query, select, [(name, visit(b)) for name, b in _subqueries(query, select)])

    return visit(query.root)


def varied(shape: Shape, max_tables: int, rng: Random) -> Shape:
    """Often the same outline, else one with a join or filter more, or a filter less."""
    change = rng.random()
    if change < 0.2 and shape.total_tables < max_tables:
        return replace(shape, tables=shape.tables + 1)
    if change < 0.4:
        return replace(shape, filters=shape.filters + random_filters(1, rng))
    if change < 0.45:
        return replace(shape, filters=shape.filters[:-1])
    return shape


def _in_from(query: Query, select: Select) -> Iterator[tuple[str, Block]]:
    for each in relations_of(*select.from_items):
        if (source := query.source(each)) and not isinstance(source, Values):
            is_lateral = isinstance(each, Subquery) and each.lateral
            yield (
                "cte" if isinstance(each, CteRef) else "lateral" if is_lateral else "derived",
                source,
            )


def _subqueries(query: Query, select: Select) -> Iterator[tuple[str, Block]]:
    yield from _in_from(query, select)
    for predicate in (*predicates_of(select), *select.having):
        negation = "not " if isinstance(predicate, Form) and predicate.kind == "not" else ""
        for each in parts_in(Sublink, predicate):
            if each.kind in ("scalar", "array"):
                yield "correlated" if outer_columns(each.query) else "scalar", each.query
            else:
                yield negation + ("exists" if each.kind == "exists" else "in"), each.query
    yield from (("selected", each.query) for each in parts_in(Sublink, *select.outputs))


def _select(query: Query, select: Select, nested: list[tuple[str, Shape]]) -> Shape:
    relations, joins = relations_of(*select.from_items), joins_of(*select.from_items)
    subqueries, predicates = len(list(_in_from(query, select))), predicates_of(select)
    constructs: list[str] = [join.kind for join in joins if join.kind != "inner"]
    if windows_in(*[each.expr for each in select.outputs]):
        constructs.append("window")
    if any(not equality_of(each) and _relations(each) > 1 for each in predicates):
        constructs.append("non-equi")
    return Shape(
        tables=max(len(relations) - subqueries, not subqueries),
        join_on=bool(joins) or len(relations) < 2,
        output=_output(select),
        filters=[_filter(p) for p in predicates if _relations(p) == 1 and not parts_in(Sublink, p)],
        having=bool(select.having),
        distinct=select.distinct is not None,
        order=bool(select.order),
        limit=bool(select.limit),
        constructs=constructs,
        nested=nested,
        favourites=[(t.schema, t.name) for each in relations if (t := each.range.table)],
    )


def _relations(predicate: Expr) -> int:
    return len({each.range for each in parts_in(Column, predicate)})


def _filter(test: Expr) -> Filter:
    if isinstance(test, Form) and test.kind == "not":
        return _filter(test.args[0])
    column = parts_in(Column, test)[0]
    table = column.range.table
    kind = test.kind if isinstance(test, Form) else test.name if isinstance(test, Op) else ""
    name = (table.schema, table.name) if table else None
    return Filter(_FILTER_KINDS.get(kind, "="), name, column.name)


def _output(select: Select) -> str:
    if select.group:
        return "groups"
    if is_aggregated(select):
        return "aggregates" if parts_in(Column, *select.outputs) else "count"
    return "star" if any(each.starred for each in select.outputs) else "columns"
