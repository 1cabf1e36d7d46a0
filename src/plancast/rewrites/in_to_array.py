"""Run an uncorrelated IN subquery first, as `x = ANY (ARRAY(...))`, and probe an index with it.

The planner takes any such array to be short. Unlike IN, it can also use it under an OR.
"""

from collections.abc import Iterator

from plancast.rewrites.building import substituted_outside_blocks
from plancast.rewrites.preconditions import is_steady
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import may_fail
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Column, Op, Select, Sublink
from plancast.sql.type_names import INTEGERS, MOMENTS
from plancast.sql.walk import operands, outer_columns, predicates_of

_KEY_TYPES = (*INTEGERS, *MOMENTS, "numeric", "text", "varchar", "uuid")


def in_to_array(node: Block, facts: Facts) -> Iterator[Rewrite]:
    for each in operands("or", *predicates_of(node)) if isinstance(node, Select) else ():
        match each:
            case Sublink("any", inner, Column() as tested, "=") if not outer_columns(inner):
                origin = facts.query.origin(tested)
                indexes = origin.range.table.indexes if origin.range.table else ()
                types = map(facts.type_of, (tested, *facts.columns(inner)))
                if (
                    any(index.columns[0] == origin.name for index in indexes)
                    and all(kind in _KEY_TYPES for kind in types)
                    and is_steady(inner, facts)
                    and not may_fail(inner, facts)
                ):
                    probe = Op("=", (tested, Sublink("array", inner)), "any")
                    yield Rewrite(substituted_outside_blocks(node, {each: probe}))
