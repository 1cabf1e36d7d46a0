"""When PostgreSQL merges a subquery into its parent, pushes a filter or weakens an outer join."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from plancast.sql.properties import Facts
from plancast.sql.query import Query
from plancast.sql.tree import (
    Block,
    Column,
    CteRef,
    Expr,
    Form,
    FromItem,
    Join,
    Range,
    Relation,
    Select,
    SetOp,
    Sublink,
    Subquery,
    Values,
)
from plancast.sql.walk import (
    aggregates_in,
    branches_of,
    grouping_keys,
    is_aggregated,
    outer_columns,
    parts_in,
    relations_of,
    substituted,
    walk,
    windows_in,
)


def inlined(query: Query, relation: Relation) -> Block | None:
    """The block that is planned in a relation's place, as `SS_process_ctes` decides for a CTE."""
    if isinstance(relation, CteRef):
        cte = query.ctes[relation.cte]
        if cte.materialized or (cte.materialized is None and query.references[cte.range] > 1):
            return None
        if cte.recursive and reads_worktable(cte.query):
            return None
    return query.source(relation)


def reads_worktable(block: Block) -> bool:
    return any(isinstance(each, CteRef) and each.is_worktable for each in walk(block))


def outputs_of(select: Select) -> list[Expr]:
    return [each.expr for each in select.outputs]


def is_simple(select: Select, ignore_outputs: bool = False) -> bool:
    """Whether a SELECT only joins and filters: `is_simple_subquery`, `simplify_EXISTS_query`."""
    if not select.from_items or select.offset or is_aggregated(select):
        return False
    if ignore_outputs:
        return True
    if select.distinct is not None or select.order or select.limit:
        return False
    return not parts_in(Sublink, *select.outputs) and not windows_in(*outputs_of(select))


def takes_filters(block: Block) -> bool:
    """Whether an outer query's filters may move inside a block: `subquery_is_pushdown_safe`."""
    if isinstance(block, Values) or block.limit or block.offset:
        return False
    return (
        block.kind != "except" if isinstance(block, SetOp) else not windows_in(*outputs_of(block))
    )


def moves_into(predicate: Expr, relation: Subquery | CteRef, source: Block) -> bool:
    """Whether a filter is applied before its subquery groups or sorts: `qual_is_pushdown_safe`."""
    columns = parts_in(Column, predicate)
    if not columns or any(each.range is not relation.range for each in columns):
        return False
    return (
        takes_filters(source)
        and not parts_in(Sublink, predicate)
        and all(
            isinstance(branch, Select)
            and takes_filters(branch)
            and all(type(_exprs(relation, branch).get(each)) is Column for each in columns)
            for branch in branches_of(source)
        )
    )


def filtered(block: Block, relation: Subquery | CteRef, filters: list[Expr]) -> Block:
    """A subquery with the filters that have moved into it: `subquery_push_qual`."""
    if not filters or isinstance(block, Values):
        return block
    if isinstance(block, SetOp):
        left, right = (filtered(each, relation, filters) for each in (block.left, block.right))
        return replace(block, left=left, right=right)
    exprs = _exprs(relation, block)
    return replace(block, where=(*block.where, *(substituted(each, exprs) for each in filters)))


def _exprs(relation: Subquery | CteRef, branch: Select) -> dict[Column, Expr]:
    columns = (Column(relation.range, name) for name in relation.columns)
    return dict(zip(columns, outputs_of(branch), strict=False))


def early_having(select: Select) -> list[Expr]:
    """The parts of HAVING that need no aggregate, which `subquery_planner` moves to WHERE."""
    having = select.having if select.group else ()
    return [each for each in having if not aggregates_in(each) and not parts_in(Sublink, each)]


def pulled_up(predicate: Expr, level: Collection[Range]) -> tuple[Sublink, str] | None:
    """An IN or EXISTS with the join that it becomes, Semi or Anti: `pull_up_sublinks`."""

    def reads(columns: list[Column]) -> bool:
        return any(each.range in level for each in columns)

    match predicate:
        case Sublink("exists", Select() as inner) as found:
            kind = "Semi"
        case Form("not", (Sublink("exists", Select() as inner) as found,)):
            kind = "Anti"
        case Sublink("any", block, tested, "=") if tested and not parts_in(Sublink, tested):
            fits = reads(parts_in(Column, tested)) and not reads(outer_columns(block))
            return (predicate, "Semi") if fits else None
        case _:
            return None
    fits = reads(outer_columns(inner)) and is_simple(inner, ignore_outputs=True)
    return (found, kind) if fits else None


def join_kind(join: Join, filters: Sequence[Expr], facts: Facts) -> str:
    """What a JOIN comes to under the null-rejecting filters above it: `reduce_outer_joins`."""
    conditions = list(filters)
    for each in filters:
        match each:
            case Sublink("any", _, Form("row", args), "="):  # Its semi join compares each pair.
                conditions += (Form("is not null", (arg,)) for arg in args)

    def may_be_null(side: FromItem) -> bool:
        ranges = {each.range for each in relations_of(side)}
        return not any(facts.rejects_nulls(each, ranges) for each in conditions)

    keeps_left = join.kind in ("left", "full") and may_be_null(join.right)
    keeps_right = join.kind in ("right", "full") and may_be_null(join.left)
    return ("inner", "left", "right", "full")[keeps_left + 2 * keeps_right]


def unique_keys(block: Block, names: tuple[str, ...]) -> list[set[str | None]]:
    """The sets of outputs that the planner knows to be unique: `query_is_distinct_for`."""
    if isinstance(block, SetOp):
        return [] if block.keeps_duplicates else [set(names)]
    if isinstance(block, Values) or (block.distinct is None and not is_aggregated(block)):
        return []
    named = dict(zip(outputs_of(block), names, strict=False))
    keys = grouping_keys(*block.group) if block.distinct is None else block.distinct or named
    return [set(map(named.get, keys))]
