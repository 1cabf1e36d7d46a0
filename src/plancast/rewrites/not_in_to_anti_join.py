"""Turn NOT IN into NOT EXISTS, which PostgreSQL can run as an anti join.

NOT IN also fails if a listed value is null, or if the tested one is and any is listed. Where the
schema allows those, each gets a test of its own.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import copied, equals, exists, negated
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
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
from plancast.sql.tree import Block, Expr, Form, Select, Sublink
from plancast.sql.walk import blocks_in, joined_by


def not_in_to_anti_join(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select):
        return
    found = [(test, new) for test in tests_in(node) if (new := _anti_join(test, node, facts))]
    if found and can_rearrange(node, facts):
        yield from together_then_alone(found, lambda some: with_conditions(node, dict(some)))


def _anti_join(test: Expr, select: Select, facts: Facts) -> Expr | None:
    match test:
        case Form("not", (Sublink("any", _, _, "=") as sublink,)):
            pass
        case Sublink("all", _, _, "<>"):
            sublink = replace(test, kind="any", operator="=")
        case _:
            return None
    tested, listed = compared_by(sublink), facts.columns(sublink.query)
    routines = facts.routines(sublink)
    if len(tested) != len(listed) or not routines or not all(map(is_trusted, routines)):
        return None
    if not all(is_scalar(each, facts) for each in (*tested, *listed)):
        return None
    if any(blocks_in(e) or facts.can_fail(e) for e in tested) or may_vary(sublink.query, facts):
        return None
    # An outer join's ON also meets rows that WHERE drops, so only WHERE may rely on WHERE.
    ours = facts.before(select, "group") if test in tests_in(Select(where=select.where)) else None
    theirs = facts.of(sublink.query)
    rows, values = rows_of(sublink.query, facts)
    nulls = [
        ([] if ours and ours.is_not_null(left) else [Form("is null", (left,))])
        + ([] if theirs.is_not_null(column) else [Form("is null", (right,))])
        for left, right, column in zip(tested, values, theirs.columns, strict=True)
    ]
    matches = list(map(equals, tested, values))
    if len(tested) > 1:
        if all(nulls):  # No equality would be left to join on.
            return None
        loose = (joined_by("or", match, *own) for match, own in zip(matches, nulls, strict=True))
        return negated(exists(rows, *loose))
    parts: list[Expr] = [negated(exists(rows, *matches))]
    for null in nulls[0]:
        if null.args == tested:
            is_empty = negated(copied(exists(rows))[0])
            parts.append(Form("or", (Form("is not null", tested), is_empty)))
        else:
            parts.append(negated(copied(exists(rows, null))[0]))
    return joined_by("and", *parts)
