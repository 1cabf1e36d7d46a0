"""Find an aggregate's DISTINCT values with a GROUP BY, which may hash and run in parallel.

PostgreSQL itself always sorts them, in one process. Other aggregates are computed in two steps.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import (
    aggregate,
    ranges_of,
    substituted_outside_blocks,
    wrapped,
)
from plancast.rewrites.partials import combined, result_of, steps_of
from plancast.rewrites.preconditions import has_open_type
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import IDEMPOTENT, can_rearrange, moves_freely, returns_sets
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Call, Expr, Select
from plancast.sql.type_names import EXACT_NUMBERS
from plancast.sql.walk import aggregates_in, ranges_read, terms_of


def two_level_distinct(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or has_grouping_sets(node):
        return
    found = list(dict.fromkeys(aggregates_in(*terms_of(node))))
    calls = [each for each in found if isinstance(each, Call) and has_two_steps(each, facts)]
    counted = dict.fromkeys(each.args[0] for each in calls if each.distinct)
    if not counted or len(calls) < len(found) or returns_sets(node, facts):
        return
    own, keys = ranges_of(*node.from_items), tuple(dict.fromkeys([*node.group, *counted]))
    filters = [each.filter for each in calls if each.distinct and each.filter]
    if not all(moves_freely(e, facts) and ranges_read(e) & own for e in (*keys, *filters)):
        return
    rows = Select(from_items=node.from_items, where=node.where, group=keys)
    partials = [step for call in calls if not call.distinct for step in steps_of(call)]
    passed = {c.filter: aggregate("bool_or", c.filter) for c in calls if c.distinct and c.filter}
    subquery, columns = wrapped("distinct_rows", rows, [*keys, *partials, *passed.values()])
    results: dict[Expr, Expr] = {key: columns[key] for key in node.group}
    for call in calls:
        if call.distinct:
            kept = columns[passed[call.filter]] if call.filter else None
            # Beside another such value, it still repeats.
            args, repeats = (columns[call.args[0]],), len(counted) > 1
            results[call] = replace(call, distinct=repeats, args=args, filter=kept)
        else:
            results[call] = result_of(call, lambda step: combined(step, columns[step]), facts)
    above = substituted_outside_blocks(replace(node, from_items=(), where=()), results)
    if not any(ranges_read(each) & own for each in terms_of(above)) and can_rearrange(node, facts):
        yield Rewrite(replace(above, from_items=(subquery,)))


def has_two_steps(call: Call, facts: Facts) -> bool:
    if call.order or not facts.is_built_in(call) or not moves_freely(call, facts):
        return False
    if call.distinct and call.filter and facts.can_fail(call.args[0]):
        return False  # It would meet the rows that FILTER keeps from it.
    if call.name in ("sum", "avg"):
        return facts.type_of(call.args[0]) in EXACT_NUMBERS and not has_open_type(call, facts)
    return call.name in ("count", *IDEMPOTENT)
