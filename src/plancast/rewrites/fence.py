"""Have a CTE or a subquery in FROM planned by itself, by MATERIALIZED or OFFSET 0."""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import ZERO
from plancast.rewrites.preconditions import is_steady
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import may_fail
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Select, Subquery, Values
from plancast.sql.walk import is_aggregated, relations_of, substituted


def fence(node: Block, facts: Facts) -> Iterator[Rewrite]:
    def can_run_whole(block: Block) -> bool:
        """Whether it may be run for rows and columns that the filters above would have spared."""
        is_ordered = isinstance(block, Values) or block.order or block.limit or block.offset
        return not is_ordered and is_steady(block, facts) and not may_fail(block, facts)

    for cte in () if isinstance(node, Values) else node.ctes:
        uses = facts.query.references[cte.range]
        is_inlined = uses == 1 if cte.materialized is None else not cte.materialized
        if is_inlined and can_run_whole(cte.query):
            yield Rewrite(substituted(node, {cte: replace(cte, materialized=True)}))
    if not isinstance(node, Select) or node.locks:
        return
    relations = relations_of(*node.from_items)
    for each in relations if len(relations) > 1 or node.where else ():
        if isinstance(each, Subquery) and isinstance(inner := each.query, Select):
            is_merged = inner.from_items and inner.distinct is None and not is_aggregated(inner)
            if is_merged and not each.range.table and can_run_whole(inner):
                fenced = replace(each, query=replace(inner, offset=ZERO))
                yield Rewrite(substituted(node, {each: fenced}))
