"""Where duplicates make no difference, test tables that only filter with EXISTS.

That is under DISTINCT, under aggregates such as `max` and `count(DISTINCT)`, inside IN and EXISTS,
and in the branches of UNION, INTERSECT and EXCEPT. A DISTINCT that a key then implies is dropped.
"""

from collections.abc import Iterator, Sequence

from plancast.rewrites.building import exists
from plancast.rewrites.drop_distinct import without_needless_distinct
from plancast.rewrites.join_list import JoinList, join_list
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    IDEMPOTENT,
    can_rearrange,
    returns_sets,
    together_then_alone,
)
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Call, Opaque, Select, SetOp, Sublink
from plancast.sql.walk import (
    aggregates_in,
    is_aggregated,
    ranges_read,
    relations_of,
    terms_of,
    walk,
    windows_in,
)


def semi_join(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or len(relations_of(*node.from_items)) < 2:
        return
    if not ignores_duplicates(node, facts) or not (joins := join_list(node, facts)):
        return
    core, branches = joins.split(set().union(*map(ranges_read, terms_of(node))))
    if not any(each.on is None for each in core.entries) or not can_rearrange(node, facts):
        return

    def tested(chosen: Sequence[JoinList]) -> Select:
        entries = [e for e in joins.entries if not any(e in each.entries for each in chosen)]
        kept = [c for c in joins.conditions if not any(c in each.conditions for each in chosen)]
        tests = [exists(each.into(Select())) for each in chosen]
        return without_needless_distinct(JoinList(entries, kept + tests).into(node), facts)

    filters = [b for b in branches if any(each.on is None for each in b.entries)]
    yield from together_then_alone(filters, tested)


def ignores_repeats(call: Call | Opaque, facts: Facts) -> bool:
    """Whether an aggregate is the same however often each row is repeated."""
    if not isinstance(call, Call):
        return False
    return call.distinct or (call.name in IDEMPOTENT and facts.is_built_in(call))


def ignores_duplicates(select: Select, facts: Facts) -> bool:
    terms = terms_of(select)
    if is_aggregated(select):
        return all(ignores_repeats(each, facts) for each in aggregates_in(*terms))
    if windows_in(*terms) or returns_sets(select, facts):
        return False
    return select.distinct is not None or _is_read_as_set(select, facts)


def _is_read_as_set(block: Select | SetOp, facts: Facts) -> bool:
    if block.limit or block.offset:
        return False
    for each in walk(facts.query.root):
        if isinstance(each, Sublink) and each.query is block:
            return each.kind in ("exists", "any", "all")
        if isinstance(each, SetOp) and (each.left is block or each.right is block):
            is_passed_on = each.kind == "union" and _is_read_as_set(each, facts)
            return not each.keeps_duplicates or is_passed_on
    return False
