"""Keep a LIMIT, `min` or `max` from walking an index in order until enough rows pass the filter.

The planner takes the matching rows to be spread evenly along that index. `coalesce(x)` is x, of
any type, but no index holds it: so the rows are found first, and sorted afterwards.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import substituted_outside_blocks
from plancast.rewrites.rewrite import Rewrite
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Call, Column, Expr, Form, Output, Scan, Select
from plancast.sql.walk import aggregates_in, terms_of


def sort_after_filter(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or node.locks:
        return
    if not node.where and [type(each) for each in node.from_items] == [Scan]:
        return
    if node.limit and node.order and not node.distinct:
        first, *others = node.order
        if _is_indexed(first.expr, facts):
            hidden, outputs = Form("coalesce", (first.expr,)), node.outputs
            if node.distinct == ():  # It sorts only by what it shows.
                shown = (Output(hidden, e.name) if e.expr == first.expr else e for e in outputs)
                outputs = tuple(replace(each, starred=False) for each in shown)
                others = [each for each in others if each.expr != first.expr]
            order = (replace(first, expr=hidden), *others)
            yield Rewrite(replace(node, outputs=outputs, order=order))
    extremes = {
        each: replace(each, args=(Form("coalesce", each.args),))
        for each in aggregates_in(*terms_of(node))
        if isinstance(each, Call) and each.name in ("min", "max") and facts.is_built_in(each)
        if _is_indexed(each.args[0], facts) and not (each.distinct or each.order)
    }
    if extremes and not node.group and len(extremes) == len({*aggregates_in(*terms_of(node))}):
        yield Rewrite(substituted_outside_blocks(node, extremes))


def _is_indexed(key: Expr, facts: Facts) -> bool:
    if not isinstance(key, Column) or not (table := (key := facts.query.origin(key)).range.table):
        return False
    return any(key.name in each.columns for each in table.indexes)
