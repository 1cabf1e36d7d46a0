"""The shapes of a workload's own queries, and variations on them."""

from dataclasses import replace
from random import Random

from sqlglot import exp

from plancast.queries.graph import Block, QueryGraph, Term
from plancast.workloads.generator.shapes import Filter, Shape, random_filters

_FILTER_KINDS: dict[type, str] = {
    **dict.fromkeys((exp.LT, exp.LTE, exp.GT, exp.GTE), "range"),
    **dict.fromkeys((exp.Like, exp.ILike), "like"),
    exp.Between: "between",
    exp.In: "in",
    exp.Is: "null",
    exp.NEQ: "<>",
    exp.Or: "or",
}


def shape_of(graph: QueryGraph) -> Shape:
    shapes: dict[Block, Shape] = {}

    def visit(block: Block) -> Shape:
        # A CTE that is read twice is outlined once.
        if block not in shapes:
            nested = [(construct, visit(inner)) for construct, inner in _subqueries(block)]
            shapes[block] = (_combined if block.set_operation else _select)(block, nested)
        return shapes[block]

    return visit(graph.root)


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


def _subqueries(block: Block) -> list[tuple[str, Block]]:
    if block.set_operation:
        every = block.set_operation == "union" and block.keeps_duplicates
        return [("union all" if every else block.set_operation, part) for part in block.branches]
    found = [
        ("cte" if r.kind == "cte" else "lateral" if _is_lateral(r.node) else "derived", r.source)
        for r in block.relations
        if r.source
    ]
    for term in block.predicates + block.having:
        negation = "not " if isinstance(term.expression, exp.Not) else ""
        for inner in term.subqueries:
            if inner.role == "scalar":
                found.append(("correlated" if inner.outer_columns else "scalar", inner))
            else:
                found.append((negation + ("exists" if inner.role == "exists" else "in"), inner))
    return found + [("selected", inner) for term in block.outputs for inner in term.subqueries]


def _is_lateral(node: exp.Expr) -> bool:
    return isinstance(node, exp.Lateral)


def _combined(block: Block, branches: list[tuple[str, Shape]]) -> Shape:
    (_, first), second = branches
    order, limit = bool(block.order), bool(block.limit)
    return replace(first, nested=[*first.nested, second], order=order, limit=limit)


def _select(block: Block, nested: list[tuple[str, Shape]]) -> Shape:
    tables = [relation.table for relation in block.relations if relation.table]
    from_subquery = any(relation.source for relation in block.relations)
    constructs: list[str] = [join.kind for join in block.joins if join.kind != "inner"]
    if any(term.windows for term in block.outputs):
        constructs.append("window")
    if any(not term.equality and _relations(term) > 1 for term in block.predicates):
        constructs.append("non-equi")
    return Shape(
        tables=max(sum(not relation.source for relation in block.relations), not from_subquery),
        join_on=bool(block.joins) or len(block.relations) < 2,
        output=_output(block),
        filters=[_filter(t) for t in block.predicates if _relations(t) == 1 and not t.subqueries],
        having=bool(block.having),
        distinct=block.distinct is not None,
        order=bool(block.order),
        limit=bool(block.limit),
        constructs=constructs,
        nested=nested,
        favourites=[(table.schema, table.name) for table in tables],
    )


def _relations(term: Term) -> int:
    return len({ref.relation for ref in term.columns})


def _filter(term: Term) -> Filter:
    test = term.expression.this if isinstance(term.expression, exp.Not) else term.expression
    ref = term.columns[0]
    table = ref.relation.table
    name = (table.schema, table.name) if table else None
    return Filter(_FILTER_KINDS.get(type(test), "="), name, ref.name)


def _output(block: Block) -> str:
    if block.group:
        return "groups"
    if block.aggregated:
        return "aggregates" if any(term.columns for term in block.outputs) else "count"
    return "star" if any(term.expression is None for term in block.outputs) else "columns"
