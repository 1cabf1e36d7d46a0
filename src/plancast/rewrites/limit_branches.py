"""Repeat ORDER BY and LIMIT in each branch of a UNION ALL, which may then stop early."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from plancast.rewrites.building import rows_needed
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import can_restructure
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.failures import is_constant
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Column, Expr, SetOp, SortKey, Subquery, Values
from plancast.sql.type_names import MOMENTS, NUMBERS
from plancast.sql.walk import blocks_in, is_aggregated, terms_of, windows_in

_UNCOLLATED = (*NUMBERS, *MOMENTS, "uuid", "bool")  # Text may sort otherwise in a branch.


def limit_branches(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if isinstance(node, Values) or not node.order or not (most := rows_needed(node)):
        return
    if isinstance(node, SetOp):
        new = _limited(node, facts.columns(node), node.order, most, facts)
        yield from [Rewrite(new)] * (new != node)
        return
    match node.from_items:
        case [Subquery(own, SetOp(limit=None, offset=None) as union, names) as rows]:
            is_plain = not (node.where or is_aggregated(node) or windows_in(*terms_of(node)))
            if is_plain and node.distinct is None and not own.table:
                new = _limited(union, [Column(own, e) for e in names], node.order, most, facts)
                if new != union and can_restructure(node, facts):
                    yield Rewrite(replace(node, from_items=(replace(rows, query=new),)))


def _limited(
    union: SetOp, columns: Sequence[Expr], order: Sequence[SortKey], most: Expr, facts: Facts
) -> Block:
    if not all(key.expr in columns and facts.type_of(key.expr) in _UNCOLLATED for key in order):
        return union

    def limited(block: Block) -> Block:
        if isinstance(block, Values) or (block is not union and (block.limit or block.offset)):
            return block
        if isinstance(block, SetOp):
            if block.kind != "union" or not block.keeps_duplicates:
                return block
            return replace(block, left=limited(block.left), right=limited(block.right))
        # Under grouping sets even a constant may be null in some rows.
        if block.distinct or has_grouping_sets(block) or not can_restructure(block, facts):
            return block
        keys = [replace(key, expr=block.outputs[columns.index(key.expr)].expr) for key in order]
        types = [[facts.type_of(key.expr) for key in each] for each in (keys, order)]
        if types[0] != types[1] or any(blocks_in(key) or key.using for key in keys):
            return block
        varying = tuple(key for key in keys if not is_constant(key.expr))
        return replace(block, order=varying, limit=most)

    return limited(union)
