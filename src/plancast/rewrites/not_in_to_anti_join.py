"""Turn NOT IN or ALL into NOT EXISTS, which PostgreSQL can run as an anti join.

NOT IN also fails if a listed value is null, or if the tested one is and any is listed. Where the
schema allows those, each gets a test of its own.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import copied, exists, negated
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    ORDERED,
    can_rearrange,
    compared_by,
    is_scalar,
    may_vary,
    rows_of,
    tests_in,
    together_then_alone,
    with_conditions,
)
from plancast.sql.failures import is_trusted
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Expr, Form, Op, Select, Sublink
from plancast.sql.walk import blocks_in, joined_by

_NEGATORS = {"=": "<>", "<": ">=", ">": "<="}
_NEGATORS |= {negator: name for name, negator in _NEGATORS.items()}


def not_in_to_anti_join(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select):
        return
    # An outer join's ON also meets rows that WHERE drops, so only WHERE may rely on WHERE.
    in_where = [*tests_in(Select(where=node.where))]
    found = [
        (test, new)
        for test in tests_in(node)
        if (new := _anti_join(test, node if test in in_where else None, facts))
    ]
    if found and can_rearrange(node, facts):
        yield from together_then_alone(found, lambda some: with_conditions(node, dict(some)))


def _anti_join(test: Expr, ours: Select | None, facts: Facts) -> Expr | None:
    match test:
        case Form("not", (Sublink("any") as sublink,)):
            return _none_matches(sublink, ours, facts)
        case Sublink("all", _, _, name) if name in _NEGATORS:
            opposite = replace(test, kind="any", operator=_NEGATORS[name])
            return _none_matches(opposite, ours, facts)
        case Form("not", (Form("and", (Sublink("any") as sublink, Form("is not null", present))),)):
            if present == (sublink.tested,) and len(compared_by(sublink)) == 1:
                return _none_matches(sublink, ours, facts, null_passes=True)
        case Form("not", (Form("or", arms),)):
            parts = {arm: _anti_join(negated(arm), ours, facts) for arm in arms}
            if any(parts.values()):
                return joined_by("and", *(new or negated(arm) for arm, new in parts.items()))
    return None


def _none_matches(
    sublink: Sublink, ours: Select | None, facts: Facts, null_passes: bool = False
) -> Expr | None:
    tested, listed = compared_by(sublink), facts.columns(sublink.query)
    routines = facts.routines(sublink)
    if len(tested) != len(listed) or not routines or not all(map(is_trusted, routines)):
        return None
    if not all(is_scalar(each, facts) for each in (*tested, *listed)):
        return None
    if any(blocks_in(e) or facts.can_fail(e) for e in tested) or may_vary(sublink.query, facts):
        return None
    is_ordered = len(tested) == 1 and all(facts.type_of(e) in ORDERED for e in (*tested, *listed))
    if sublink.operator != "=" and not (is_ordered and sublink.operator in _NEGATORS):
        return None
    theirs = facts.of(sublink.query)
    rows, values = rows_of(sublink.query, facts)
    nulls = [
        (
            []
            if ours and facts.before(ours, "group").is_not_null(left)
            else [Form("is null", (left,))]
        )
        + ([] if theirs.is_not_null(column) else [Form("is null", (right,))])
        for left, right, column in zip(tested, values, theirs.columns, strict=True)
    ]
    matches = [Op(sublink.operator, pair) for pair in zip(tested, values, strict=True)]
    if len(tested) > 1:
        if all(nulls):  # No equality would be left to join on.
            return None
        loose = (joined_by("or", match, *own) for match, own in zip(matches, nulls, strict=True))
        return negated(exists(rows, *loose))
    parts: list[Expr] = [negated(exists(rows, *matches))]
    for null in nulls[0]:
        if null.args != tested:
            has_no_null = negated(copied(exists(rows, null))[0])
            passing = [Form("is null", tested)] * null_passes
            parts.append(joined_by("or", *passing, has_no_null))
        elif not null_passes:
            is_empty = negated(copied(exists(rows))[0])
            parts.append(Form("or", (Form("is not null", tested), is_empty)))
    return joined_by("and", *parts)
