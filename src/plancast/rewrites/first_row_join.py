"""Find a correlated subquery's first row once for all keys, with DISTINCT ON, and LEFT JOIN it.

A key with no rows finds no match, and the value is null, as it was.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import ONE, flattened, ranges_of, wrapped
from plancast.rewrites.per_key import Grouped, correlation, is_apart, offers
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    can_rearrange,
    is_guarded,
    may_fail,
    moves_freely,
    per_row,
    rows_of,
    value_subqueries,
)
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Expr, Select, SortKey, Sublink
from plancast.sql.walk import aggregates_in, windows_in


def first_row_join(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select):
        return
    places = per_row(node)
    found = [
        (sublink, *new)
        for sublink in value_subqueries(places, facts)
        if (new := _first_row(sublink, node, facts))
        and not (is_guarded(sublink, places) and may_fail(sublink.query, facts))
    ]
    if found and can_rearrange(node, facts):
        yield from offers(node, found, facts)


def _first_row(sublink: Sublink, select: Select, facts: Facts) -> tuple[Expr, Grouped] | None:
    block, outer = sublink.query, ranges_of(*select.from_items)
    if not isinstance(block, Select) or block.limit != ONE or block.with_ties:
        return None
    rows, values = rows_of(uncut := replace(block, limit=None, order=()), facts)
    order = [key.expr for key in block.order]
    if rows is not uncut or rows.distinct == () or aggregates_in(*order) or windows_in(*order):
        return None
    if not all(moves_freely(each, facts) and not facts.can_fail(each) for each in order):
        return None
    items, conditions = flattened(rows)
    rows = replace(rows, from_items=tuple(items), where=tuple(conditions))
    if not (parts := correlation(rows, outer, facts)):
        return None
    keys, later = parts.keys, (key for key in block.order if key.expr not in parts.keys)
    first = replace(rows, where=parts.local, distinct=keys, order=(*map(SortKey, keys), *later))
    subquery, columns = wrapped("first_row", first, [*keys, *values])
    if not is_apart(subquery, outer, facts):
        return None
    return columns[values[0]], parts.joining(subquery, columns, {})
