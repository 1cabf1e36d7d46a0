"""Step through an index from each value to the next, and probe for the first rows of each.

This is the loose index scan, written as a recursive CTE. It suits few groups of many rows.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import ONE, as_subquery, copied, equals, free_name, outputs_for
from plancast.rewrites.first_rows import first_rows
from plancast.rewrites.preconditions import is_repeatable, ungrouped_columns
from plancast.rewrites.rewrite import Rewrite
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    Block,
    Column,
    Cte,
    CteRef,
    Form,
    Op,
    Output,
    Range,
    Scan,
    Select,
    SetOp,
    SortKey,
    Sublink,
    Subquery,
)


def skip_scan(node: Block, facts: Facts) -> Iterator[Rewrite]:
    for first in first_rows(node, facts):
        select = first.select
        match select.from_items, first.keys:
            case [Scan() as scan], [Column() as key] if key.range is scan.range:
                rows = facts.before(select, "group")
            case _:
                continue
        order = tuple(each for each in first.order if each.expr != key)
        indexes = (e for e in scan.table.indexes if e.method == "btree" and not e.partial)
        if (
            any(each.columns[0] == key.name for each in indexes)
            and rows.is_not_null(key)
            and not (rows.is_key([key]) or rows.determines((), key))
            and not ungrouped_columns(select)
            and facts.equal_values_are_identical(key)
            and facts.is_built_in(Op(">", (key, key)))
            and all(isinstance(each.expr, Column) for each in order)
            and all(is_repeatable(each, facts) for each in select.where)
        ):
            values = _values_of(scan, key, facts)
            where = (*select.where, equals(key, Column(values.range, key.name)))
            probe = first.cut(Select((), (scan,), where), order)
            new = first.over("first", probe, lateral=True)
            yield Rewrite(first.put(replace(new, from_items=(values, *new.from_items))))


def _values_of(scan: Scan, key: Column, facts: Facts) -> Subquery:
    """Each of a column's values once, and then a null."""
    steps, columns = Range(free_name("steps", facts.query)), (key.name,)
    before, every = (CteRef(Range(steps.name), steps, columns, own) for own in (True, False))
    last = Column(before.range, key.name)
    least = Select((), (scan,), (), outputs_for([key]), order=(SortKey(key),), limit=ONE)
    following = Sublink("scalar", copied(replace(least, where=(Op(">", (key, last)),)))[0])
    step = Select((), (before,), (Form("is not null", (last,)),), (Output(following, key.name),))
    both = SetOp((), "union", True, copied(least)[0], step, Range(""))
    cte, shown = Cte(steps, both, columns, recursive=True), Column(every.range, key.name)
    return as_subquery("each", Select((cte,), (every,), (), outputs_for([shown])))
