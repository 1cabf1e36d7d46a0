"""Compute a grouped subquery that is written more than once just once, as a CTE."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import free_name, names_every_column, with_ranges
from plancast.rewrites.preconditions import is_steady
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import may_fail
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Cte, CteRef, Range, Relation, Select, SetOp, Subquery, Values
from plancast.sql.walk import is_aggregated, outer_columns, substituted, walk


def share_subquery(node: Block, facts: Facts) -> Iterator[Rewrite]:
    query = facts.query
    if node is not query.root or isinstance(node, Values):
        return
    alike: dict[Select, list[Subquery]] = defaultdict(list)
    numbered: dict[tuple[int, int], Range] = {}
    for each in query.relations.values():
        if (
            isinstance(each, Subquery)
            and _is_worth_sharing(each)
            and each.range not in query.hidden
        ):
            alike[_anonymous(each.query, numbered)].append(each)  # type: ignore[arg-type]
    for first, *others in reversed(alike.values()):
        block = first.query
        if not others or outer_columns(block) or any(isinstance(e, CteRef) for e in walk(block)):
            continue
        # It is computed whole, for rows that the filters above may have spared.
        if names_every_column(node) and is_steady(node, facts) and not may_fail(block, facts):
            own, is_recursive = (
                Range(free_name("shared", query)),
                any(c.recursive for c in node.ctes),
            )
            readers = {each: CteRef(each.range, own, each.columns) for each in (first, *others)}
            new, cte = (
                substituted(node, readers),
                Cte(own, block, first.columns, None, is_recursive),
            )
            yield Rewrite(replace(new, ctes=(cte, *new.ctes)))


def _is_worth_sharing(subquery: Subquery) -> bool:
    block = subquery.query
    if not isinstance(block, Select) or subquery.range.table or block.order:
        return False
    is_named = len({*block.names}) == len(block.names) and subquery.columns == block.names
    return is_named and (is_aggregated(block) or block.distinct is not None)


def _anonymous(select: Select, numbered: dict[tuple[int, int], Range]) -> Select:
    """A SELECT that equals another just if the two differ only in their aliases."""
    own = (each.range for each in walk(select) if isinstance(each, Relation | SetOp))
    ranges = {
        e: numbered.setdefault((i, id(e.table)), Range("", e.table)) for i, e in enumerate(own)
    }
    outputs = tuple(replace(each, name="", starred=False) for each in select.outputs)
    return with_ranges(replace(select, outputs=outputs), ranges)
