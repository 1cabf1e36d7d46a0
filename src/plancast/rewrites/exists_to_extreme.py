"""Answer an EXISTS that has one inequality from the least or greatest value of each key.

Some row is below x just if the least is, and some row differs from x just if either extreme does.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import aggregate, flattened, ranges_of
from plancast.rewrites.grouped_join import grouped
from plancast.rewrites.per_key import Grouped, joined_instead
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    can_rearrange,
    is_guarded,
    may_fail,
    moves_freely,
    needs_guard,
    per_row,
    rows_of,
    together_then_alone,
)
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Expr, Form, Op, Select, Sublink
from plancast.sql.type_names import INTEGERS, MOMENTS, NUMBERS
from plancast.sql.walk import joined_by, parts_in, ranges_read

# The extremes that decide a comparison, for a value on its left and on its right.
_BELOW, _ABOVE, _BOTH = ("min",), ("max",), ("min", "max")
_EXTREMES = {"<": (_BELOW, _ABOVE), ">": (_ABOVE, _BELOW), "<>": (_BOTH, _BOTH)}
_EXTREMES |= {"<=": _EXTREMES["<"], ">=": _EXTREMES[">"]}


def exists_to_extreme(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select):
        return
    places = per_row(node)
    found = [
        (sublink, *new)
        for sublink in dict.fromkeys(parts_in(Sublink, *places))
        if sublink.kind == "exists" and (new := _by_extremes(sublink.query, node, facts))
        if not (is_guarded(sublink, places) and may_fail(sublink, facts))
        if not needs_guard(sublink, places, facts)
    ]
    if found and can_rearrange(node, facts):
        yield from together_then_alone(found, lambda some: joined_instead(node, some))


def _by_extremes(block: Block, select: Select, facts: Facts) -> tuple[Expr, Grouped] | None:
    items, conditions = flattened(rows := rows_of(block, facts)[0])
    own, outer = ranges_of(*items), ranges_of(*select.from_items)
    for test in conditions:
        if not isinstance(test, Op) or test.name not in _EXTREMES or test.quantifier:
            continue
        reads = [ranges_read(each) for each in test.args]
        sides = [i for i in (0, 1) if reads[i] & own and reads[1 - i] & outer]
        if len(sides) != 1 or reads[1 - sides[0]] & own or not _keeps_order(test, facts):
            continue
        value = test.args[sides[0]]
        calls = [aggregate(name, value) for name in _EXTREMES[test.name][sides[0]]]
        others = tuple(each for each in conditions if each is not test)
        rest = replace(rows, from_items=tuple(items), where=others)
        if all(map(facts.is_built_in, calls)) and (group := grouped(rest, calls, outer, facts)):
            tests = (
                replace(test, args=tuple(group.values[c] if e is value else e for e in test.args))
                for c in calls
            )
            return Form("is true", (joined_by("or", *tests),)), group
    return None


def _keeps_order(test: Op, facts: Facts) -> bool:
    """Whether it compares in the order that min and max use."""
    types = set(map(facts.type_of, test.args))
    is_ordered = types <= {*INTEGERS, "numeric"} or (
        len(types) == 1 and types <= {*NUMBERS, *MOMENTS}
    )
    is_plain = all(moves_freely(each, facts) for each in test.args) and not facts.can_fail(test)
    return is_ordered and is_plain and facts.is_built_in(test)
