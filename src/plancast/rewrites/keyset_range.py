"""Add the bound that all arms of an OR share, as in `a < 5 OR (a = 5 AND b < 9)`: `a <= 5`.

An index scan can start at that bound, and cannot start at the OR.
"""

from collections.abc import Iterator
from itertools import product

from plancast.rewrites.building import cast
from plancast.rewrites.filters import comparisons, with_implied
from plancast.rewrites.rewrite import Rewrite
from plancast.sql.properties import Facts
from plancast.sql.signatures import UNTYPED
from plancast.sql.tree import NULL, Block, Column, Const, Expr, Form, Op, Param, Select
from plancast.sql.type_names import INTEGERS, MOMENTS
from plancast.sql.walk import operands, predicates_of


def keyset_range(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if isinstance(node, Select):
        ors = (c for c in predicates_of(node) if isinstance(c, Form) and c.kind == "or")
        if new := with_implied(node, {each: [*_shared_bounds(each, facts)] for each in ors}):
            yield Rewrite(new)


def _shared_bounds(either: Form, facts: Facts) -> Iterator[Expr]:
    arms = [
        [found for each in operands("and", arm) for found in comparisons(each, facts)]
        for arm in either.args
    ]
    columns = dict.fromkeys(c for c, _, _ in arms[0] if isinstance(c, Column))
    for column, (side, extreme) in product(columns, (("<", "greatest"), (">", "least"))):
        bounds = [
            next(((op, v) for c, op, v in arm if c == column and op[0] in (side, "=")), None)
            for arm in arms
        ]
        if None in bounds or all(op == "=" for op, _ in filter(None, bounds)):
            continue
        values = tuple(dict.fromkeys(value for _, value in filter(None, bounds)))
        if not (own := facts.type_of(column)) or own[0] == "_":
            continue
        if len(values) == 1:
            yield Op(f"{side}=", (column, values[0]))
        elif own in (*INTEGERS, "numeric", *MOMENTS) and all(
            isinstance(each, Param | Const) and facts.type_of(each) == UNTYPED for each in values
        ):
            # A NULL gives the values the column's type. A template has a placeholder for each use,
            # and one that is sent with a type of its own must not lend it to the others.
            null = cast(NULL, own)
            typed = (Form("coalesce", (v, null)) if isinstance(v, Param) else v for v in values)
            yield Op(f"{side}=", (column, Form(extreme, (*typed, null))))
