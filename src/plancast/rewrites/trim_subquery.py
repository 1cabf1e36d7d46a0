"""Drop the ORDER BY of a subquery that is only counted or summed, and the joins that nothing reads.

A paginator counts a page's query in this way.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import ONE
from plancast.rewrites.remove_join import without_idle_joins
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import IGNORE_ORDER, can_restructure
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Call, Output, Select, Subquery
from plancast.sql.walk import (
    aggregates_in,
    is_aggregated,
    relations_of,
    substituted,
    terms_of,
)


def trim_subquery(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or not (calls := aggregates_in(*terms_of(node))):
        return
    if not all(
        isinstance(e, Call) and e.name in IGNORE_ORDER and facts.is_built_in(e) for e in calls
    ):
        return
    for each in relations_of(*node.from_items):
        new = isinstance(each, Subquery) and _trimmed(each, facts)
        if new and can_restructure(node, facts):
            yield Rewrite(substituted(node, {each: new}))


def _trimmed(subquery: Subquery, facts: Facts) -> Subquery | None:
    inner = subquery.query
    if subquery.range.table or not isinstance(inner, Select) or inner.distinct is not None:
        return None
    if inner.limit or inner.offset or (is_aggregated(inner) and not inner.group):
        return None
    if not can_restructure(inner, facts) or len({*inner.names}) < len(inner.names):
        return None
    used = facts.query.used[subquery.range]
    read = {
        name: e for name, e in zip(subquery.columns, inner.outputs, strict=True) if name in used
    }
    read = {name: replace(each, starred=False) for name, each in read.items()}
    read = read or {"one": Output(ONE, "one")}
    bare = replace(inner, outputs=tuple(read.values()), order=())
    new = without_idle_joins(bare, facts)
    if new == bare and not inner.order:
        return None  # PostgreSQL itself drops columns that are not read.
    return replace(subquery, query=new, columns=tuple(read))
