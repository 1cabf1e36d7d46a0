"""Turn a correlated IN or ANY into EXISTS, which PostgreSQL can run as a semi join."""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import exists, flattened, ranges_of
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    can_rearrange,
    compared_by,
    is_scalar,
    rows_of,
    tests_in,
    together_then_alone,
    with_conditions,
)
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Expr, Op, Select, Sublink
from plancast.sql.types import COMPARISONS
from plancast.sql.walk import blocks_in, ranges_read


def in_to_exists(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select):
        return
    found = [(test, new) for test in tests_in(node) if (new := _exists(test, node, facts))]
    if found and can_rearrange(node, facts):
        yield from together_then_alone(found, lambda some: with_conditions(node, dict(some)))


def _exists(test: Expr, select: Select, facts: Facts) -> Expr | None:
    if not (isinstance(test, Sublink) and test.kind == "any" and test.operator in COMPARISONS):
        return None
    tested, listed = compared_by(test), facts.columns(test.query)
    if len(tested) != len(listed) or (len(tested) > 1 and test.operator != "="):
        return None
    if ranges_read(replace(test, tested=None)).isdisjoint(ranges_of(*select.from_items)):
        return None
    if any(blocks_in(each) or facts.can_fail(each) for each in tested):
        return None
    if not all(is_scalar(each, facts) for each in (*tested, *listed)):
        return None
    rows, values = rows_of(test.query, facts)
    items, conditions = flattened(rows)  # Only WHERE may be correlated, if it is to be pulled up.
    rows = replace(rows, from_items=tuple(items), where=tuple(conditions))
    return exists(rows, *(Op(test.operator, pair) for pair in zip(tested, values, strict=True)))
