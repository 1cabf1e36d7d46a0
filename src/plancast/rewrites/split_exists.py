"""Give each arm of an OR that correlates an EXISTS its own EXISTS, which can hash or probe."""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import copied, exists, flattened, negated, ranges_of
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    can_rearrange,
    may_fail,
    may_vary,
    rows_of,
    together_then_alone,
    with_conditions,
)
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Expr, Form, Select, Sublink
from plancast.sql.walk import joined_by, operands, parts_in, predicates_of, ranges_read

_MOST_ARMS = 4


def split_exists(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select):
        return
    found: list[dict[Expr, Expr]] = []
    for each in dict.fromkeys(parts_in(Sublink, *predicates_of(node))):
        if each.kind == "exists" and (parts := _parts(each.query, facts)):
            none = joined_by("and", *map(negated, parts))
            found.append({each: Form("or", parts), negated(each): none})
    if found and can_rearrange(node, facts):
        yield from together_then_alone(
            found, lambda some: with_conditions(node, {k: v for e in some for k, v in e.items()})
        )


def _parts(block: Block, facts: Facts) -> tuple[Expr, ...]:
    if not isinstance(block, Select) or rows_of(block, facts)[0] is not block:
        return ()
    items, conditions = flattened(block)
    own = ranges_of(*items)
    for either in conditions:
        reads = [ranges_read(each) for each in operands("or", either)]
        if 1 < len(reads) <= _MOST_ARMS and all(each & own and each - own for each in reads):
            if may_fail(block, facts) or may_vary(block, facts):
                return ()
            others = tuple(each for each in conditions if each is not either)
            rows = replace(block, from_items=tuple(items), where=others)
            arms = (operands("and", arm) for arm in operands("or", either))
            return tuple(copied(exists(rows, *arm))[0] for arm in arms)
    return ()
