"""Group by the columns inside GROUP BY's expressions first, and compute those once for each group.

The planner also has statistics for a column, and none for an expression. Grouping sets, which
never run in parallel, get fewer rows.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import ranges_of, substituted_outside_blocks, wrapped
from plancast.rewrites.partials import combined, result_of, steps_of
from plancast.rewrites.preconditions import ungrouped_columns
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import can_restructure
from plancast.rewrites.two_level_distinct import has_two_steps
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Call, Column, Select
from plancast.sql.walk import aggregates_in, columns_of, substituted, terms_of


def group_columns_first(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or all(isinstance(each, Column) for each in node.group):
        return
    own = ranges_of(*node.from_items)
    keys = tuple({c: None for key in node.group for c in columns_of(key) if c.range in own})
    found = dict.fromkeys(aggregates_in(*terms_of(node)))
    steps = {each: steps_of(each) for each in found if isinstance(each, Call) and not each.distinct}
    calls = [step for each in steps.values() for step in each]
    if (
        not keys
        or len(steps) < len(found)
        or ungrouped_columns(node)
        or not all(map(facts.equal_values_are_identical, keys))
        or not all(has_two_steps(each, facts) for each in calls)
        or facts.before(node, "group").is_key(keys)
        or not can_restructure(node, facts)
    ):
        return
    rows = Select(from_items=node.from_items, where=node.where, group=keys)
    subquery, columns = wrapped("by_column", rows, [*keys, *calls])
    results = {e: result_of(e, lambda step: combined(step, columns[step]), facts) for e in steps}
    above = substituted_outside_blocks(replace(node, from_items=(), where=()), results)
    above = substituted(above, {key: columns[key] for key in keys})
    yield Rewrite(replace(above, from_items=(subquery,)))
