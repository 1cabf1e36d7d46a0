"""Repeat a column's range or list on the columns that a join makes equal to it.

PostgreSQL carries only `=` across a join. From there it pushes a filter into a subquery itself,
below GROUP BY and into a window's partitions.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.filters import MIRRORED, filters_of, preserved, with_implied
from plancast.rewrites.rewrite import Rewrite
from plancast.sql.failures import is_constant
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Column, Expr, Form, Join, Op, Select
from plancast.sql.type_names import INTEGERS
from plancast.sql.walk import equality_of, relations_of, substituted


def carry_filters(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select):
        return
    filters = filters_of(node)
    tests = [(column, each) for each in filters if (column := _tested(each, facts))]

    def carried(equality: Expr) -> Iterator[tuple[Column, Expr]]:
        pair = equality_of(equality)
        for source, target in (pair, pair[::-1]) if pair and tests else ():
            types = {facts.type_of(source), facts.type_of(target)}
            for column, test in tests:
                # '40000' and a placeholder take the column's type, and may not fit a smaller one.
                is_typed = all(facts.type_of(e) in INTEGERS for e in getattr(test, "args", ()))
                is_alike = len(types) == 1 or (is_typed and types <= {*INTEGERS})
                if column == source and is_alike and facts.is_transitive(equality):
                    yield target, substituted(test, {source: target})

    implied = {e: [new for _, new in carried(e) if new not in filters] for e in filters}
    new = node
    # Rows of an outer join's kept side that fail the filter are dropped, matched or not.
    for join in reversed([*preserved(*node.from_items)]):
        if isinstance(join, Join) and join.kind in ("left", "right"):
            side = join.right if join.kind == "left" else join.left
            nullable = {each.range for each in relations_of(side)}
            more = [c for e in join.on for target, c in carried(e) if target.range in nullable]
            more = [each for each in more if each not in (*join.on, *filters)]
            new = substituted(new, {join: replace(join, on=(*join.on, *more))})
    if (new := with_implied(new, implied) or new) != node:
        yield Rewrite(new)


def _tested(condition: Expr, facts: Facts) -> Column | None:
    """The column that a condition holds to a range or a list of constants."""
    match condition:
        case Op(name, args, quantifier) if name in MIRRORED and quantifier != "all":
            if name == "=" and not quantifier:
                return None
        case Form("in" | "between", args):
            pass
        case _:
            return None
    match [each for each in args if not is_constant(each)]:
        case [Column() as column] if facts.is_built_in(condition):
            return None if facts.is_volatile(condition) or facts.can_fail(condition) else column
    return None
