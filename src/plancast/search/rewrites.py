"""When PostgreSQL may merge a subquery into its parent, or weaken an outer join."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from sqlglot import exp

from plancast.queries.graph import (
    Block,
    ColumnRef,
    FromItem,
    JoinedTables,
    Relation,
    Term,
    relations_of,
    selects_of,
)

_LENIENT = (
    *(exp.Or, exp.Is, exp.Coalesce, exp.Case, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Exists),
    *(exp.Greatest, exp.Least, exp.Concat, exp.ConcatWs, exp.Format, exp.Nullif, exp.ArrayAppend),
)
_LENIENT_CALLS = ("num_nulls", "num_nonnulls", "quote_nullable", "json_build_", "jsonb_build_")


def is_inlined(relation: Relation) -> bool:
    source = relation.source
    if relation.kind != "cte" or source is None:
        return source is not None
    if any(each.kind == "worktable" for block in source.walk() for each in block.relations):
        return False
    return source.references == 1 if source.materialized is None else not source.materialized


def is_simple(block: Block, ignore_outputs: bool = False) -> bool:
    """Whether a block only joins and filters."""
    if not block.from_items or block.aggregated:
        return False
    if ignore_outputs:
        return not block.offset
    shaped = block.distinct is not None or block.order or block.limit or block.offset
    return not shaped and not any(term.windows or term.subqueries for term in block.outputs)


def takes_filters(block: Block) -> bool:
    """Whether the outer query's filters on a subquery move inside it."""
    windowed = any(term.windows for term in block.outputs)
    return not (block.limit or block.offset or windowed or block.set_operation == "except")


def moves_into(term: Term, relation: Relation) -> bool:
    """Whether a filter on a subquery's rows is applied before the subquery groups or sorts."""
    source = relation.source
    if not (source and is_inlined(relation) and takes_filters(source)) or term.subqueries:
        return False
    plain = (
        ref.relation is relation
        and takes_filters(select)
        and (own := output_in(select, ref))
        and own.column
        for select in selects_of(source)
        for ref in term.columns
    )
    return bool(term.columns) and all(plain) and is_strict(term)


def output_in(select: Block, ref: ColumnRef) -> Term | None:
    """What stands for a subquery's column in one of its innermost branches."""
    source = ref.relation.source
    if not (source and source.branches):
        return ref.term
    return dict(zip(source.output_named, select.outputs, strict=False)).get(ref.name)


def filtered(block: Block, filters: list[Term]) -> Block:
    """A subquery with the filters that have moved into it."""
    if block.branches:
        return replace(block, branches=[filtered(branch, filters) for branch in block.branches])
    return replace(block, where=block.where + filters)


def early_having(block: Block) -> list[Term]:
    """The parts of HAVING that need no aggregate, and so filter rows before they are grouped."""
    return [
        term for term in block.having if block.group and not (term.aggregates or term.subqueries)
    ]


def pulled_up(term: Term, level: Collection[Relation]) -> str | None:
    """The join that a predicate becomes, Semi or Anti, if it is a fitting IN or EXISTS."""
    block, node = term.subqueries[0], term.expression
    negated = isinstance(node, exp.Not)
    node = node.this.unnest() if node and negated else node
    if len(term.subqueries) > 1 or not node:
        return None
    correlated = any(ref.relation in level for ref in block.outer_columns)
    if isinstance(node, exp.Exists):
        fits = correlated and is_simple(block, ignore_outputs=True)
        return ("Anti" if negated else "Semi") if fits else None
    if block.role != "any" or negated or correlated or not isinstance(node, exp.In | exp.EQ):
        return None
    return "Semi" if any(ref.relation in level for ref in block.tested) else None


def is_strict(term: Term) -> bool:
    """Whether a predicate fails when one of its columns is null."""
    node = term.expression
    if isinstance(node, exp.Is):
        return bool(node.args.get("negate"))
    return node is None or not any(map(_is_lenient, node.find_all(exp.Anonymous, *_LENIENT)))


def _is_lenient(node: exp.Expr) -> bool:
    return type(node) is not exp.Anonymous or node.name.lower().startswith(_LENIENT_CALLS)


def null_tested(term: Term) -> bool:
    node = term.expression
    return isinstance(node, exp.Is) and not is_strict(term) and isinstance(node.this, exp.Column)


def join_kind(join: JoinedTables, filters: list[Term]) -> str:
    """An outer join keeps no unmatched rows if a later filter would drop them anyway."""
    if join.kind == "inner":
        return "inner"
    required = {ref.relation for term in filters if is_strict(term) for ref in term.columns}

    def may_be_null(side: FromItem) -> bool:
        return required.isdisjoint(relations_of(side))

    keeps_left = join.kind in ("left", "full") and may_be_null(join.right)
    keeps_right = join.kind in ("right", "full") and may_be_null(join.left)
    return ("inner", "left", "right", "full")[keeps_left + 2 * keeps_right]


def unique_keys(block: Block) -> list[set[Any]]:
    """The sets of outputs that tell a block's rows apart."""
    if block.set_operation:
        return [] if block.keeps_duplicates else [set(block.output_named)]
    if block.distinct is None and not block.aggregated:
        return []
    names = {term.column or term: name for name, term in block.output_named.items()}
    keys = block.group if block.distinct is None else block.distinct
    return [{names.get(term.column or term) for term in keys}]
