"""Drop a DISTINCT, of a SELECT or of an aggregate, where a key shows that nothing repeats."""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import substituted_outside_blocks
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import can_restructure
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Call, Select
from plancast.sql.walk import aggregates_in, terms_of


def drop_distinct(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or has_grouping_sets(node):
        return
    plain = {
        each: replace(each, distinct=False)
        for each in aggregates_in(*terms_of(node))
        if isinstance(each, Call) and each.distinct and each.name in ("count", "sum", "avg")
        if facts.is_built_in(each) and facts.before(node, "group").is_key([*node.group, *each.args])
    }
    new = without_needless_distinct(node, facts)
    if (new := substituted_outside_blocks(new, plain)) != node and can_restructure(node, facts):
        yield Rewrite(new)


def without_needless_distinct(select: Select, facts: Facts) -> Select:
    if select.distinct == () and facts.before(select, "distinct").is_key(facts.columns(select)):
        return replace(select, distinct=None)
    return select
