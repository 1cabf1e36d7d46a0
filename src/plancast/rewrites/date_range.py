"""Add a range on a date or time column that is compared only through casts and functions.

The condition stays, and decides. One in HAVING, or on a subquery's column, adds its range inside.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import ranges_of
from plancast.rewrites.date_bounds import month_of, ranges_of_condition
from plancast.rewrites.filters import Conjuncts, followed, own_filters, with_conjuncts
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import can_restructure
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    Block,
    Column,
    Expr,
    Form,
    Select,
)
from plancast.sql.walk import (
    aggregates_in,
    blocks_in,
    columns_of,
    joined_by,
    operands,
    ranges_read,
    substituted,
    terms_of,
    windows_in,
)


def date_range(node: Block, facts: Facts) -> Iterator[Rewrite]:
    def implied(conditions: Conjuncts) -> dict[Expr, list[Expr]]:
        months = dict(filter(None, (month_of(each, facts) for each in conditions)))
        return {each: [*ranges_of_condition(each, months, facts)] for each in conditions}

    def extended(conditions: Conjuncts) -> Conjuncts:
        own = tuple(map(in_arms, conditions))
        return followed(own, implied(own))

    def in_arms(condition: Expr) -> Expr:
        if not isinstance(condition, Form) or condition.kind != "or":
            return condition
        arms = (joined_by("and", *extended(operands("and", arm))) for arm in condition.args)
        return Form("or", tuple(arms))

    if not isinstance(node, Select):
        return
    new = with_conjuncts(node, extended) or node
    later = [each for own in implied(_tested_later(node, facts)).values() for each in own]
    if later and not has_grouping_sets(node) and can_restructure(node, facts):
        new = replace(new, where=(*new.where, *(each for each in later if each not in new.where)))
    if new != node:
        yield Rewrite(new)


def _tested_later(select: Select, facts: Facts) -> Conjuncts:
    """The conditions on a SELECT's groups and results that each of their rows in FROM meets too."""
    query, found = facts.query, list(select.having if select.group else ())
    readers = [each for each in query.relations.values() if query.source(each) is select]
    is_cut = select.limit or select.offset or select.distinct or windows_in(*terms_of(select))
    if len(readers) == 1 and not is_cut and len(readers[0].columns) == len(select.outputs):
        (reader,), shown = readers, facts.columns(select)
        given = dict(zip((Column(reader.range, e) for e in reader.columns), shown, strict=True))
        tests = own_filters(query.select_of[reader.range], reader)[1]
        found += [substituted(e, given) for e in tests if all(c in given for c in columns_of(e))]
    own = ranges_of(*select.from_items)
    plain = (each for each in found if not (aggregates_in(each) or blocks_in(each)))
    return tuple(each for each in plain if set() < ranges_read(each) <= own)
