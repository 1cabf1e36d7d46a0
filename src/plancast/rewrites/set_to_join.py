"""Turn INTERSECT into EXISTS and EXCEPT into NOT EXISTS, which need not read all of the right side.

Unlike `=`, a set operation takes two nulls for equal.
"""

from collections.abc import Iterator

from plancast.rewrites.building import (
    as_subquery,
    copied,
    equals,
    exists,
    names_every_column,
    negated,
)
from plancast.rewrites.preconditions import has_open_type, is_steady
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import is_scalar, may_vary, rows_of
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Column, Expr, Form, Output, Select, SetOp
from plancast.sql.walk import joined_by, operands, substituted


def set_to_join(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, SetOp) or node.kind == "union" or node.keeps_duplicates:
        return
    if len({*node.names}) < len(node.names) or not names_every_column(node) or not node.names:
        return
    left, right = facts.of(node.left), facts.of(node.right)
    pairs = list(zip(left.columns, right.columns, strict=False))
    if not all(_compare_alike(*each, facts) for each in pairs):
        return
    if not is_steady(node, facts) or may_vary(node.right, facts):
        return
    kept, (rows, values) = as_subquery("kept", node.left), rows_of(node.right, facts)
    columns = [Column(kept.range, each) for each in kept.columns]
    are_set = [left.is_not_null(ours) or right.is_not_null(theirs) for ours, theirs in pairs]
    tests = [
        equals(*pair) if is_set else Form("or", (equals(*pair), _are_null(*pair)))
        for is_set, *pair in zip(are_set, columns, values, strict=True)
    ]
    found: list[Expr] = [exists(rows, *tests)]
    if not any(are_set):  # A join needs one plain equality, so its nulls are looked for apart.
        nulls = copied(exists(rows, _are_null(values[0]), *tests[1:]))[0]
        found = [exists(rows, equals(columns[0], values[0]), *tests[1:])]
        found.append(Form("and", (_are_null(columns[0]), nulls)))
    where = map(negated, found) if node.kind == "except" else [joined_by("or", *found)]
    renamed = dict(zip(facts.columns(node), columns, strict=True))
    yield Rewrite(
        Select(
            *(node.ctes, (kept,), operands("and", *where)),
            outputs=tuple(Output(each, each.name) for each in columns),
            distinct=(),
            order=tuple(substituted(each, renamed) for each in node.order),
            limit=node.limit,
            offset=node.offset,
            with_ties=node.with_ties,
        )
    )


def _compare_alike(ours: Expr, theirs: Expr, facts: Facts) -> bool:
    """Whether they have one type, whose `=` is the equality that the set operation uses."""
    return (
        facts.type_of(ours) == facts.type_of(theirs)
        and not (has_open_type(ours, facts) or has_open_type(theirs, facts))
        and is_scalar(ours, facts)
        and all(map(facts.equal_values_are_alike, (ours, theirs)))
        and not any(map(facts.lookalikes.has_own_collation, (ours, theirs)))
        and facts.is_built_in(equals(ours, theirs))
    )


def _are_null(*values: Expr) -> Expr:
    return joined_by("and", *(Form("is null", (each,)) for each in values))
