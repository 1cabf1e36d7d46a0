"""Keep from a materialized CTE the rows that none of its readers wants.

PostgreSQL computes such a CTE whole. A filter at its top is pushed below its GROUP BY and into the
branches of its UNION.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import names_every_column
from plancast.rewrites.filters import own_filters
from plancast.rewrites.preconditions import is_steady
from plancast.rewrites.rewrite import Rewrite
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    Block,
    Column,
    Cte,
    CteRef,
    Expr,
    Output,
    Range,
    Select,
    Subquery,
    Values,
    visible,
)
from plancast.sql.walk import columns_of, joined_by, operands, relations_of, substituted

_UNFILTERED = "unfiltered"


def filter_cte(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if isinstance(node, Values):
        return
    found = {cte: new for cte in node.ctes if (new := _filtered(cte, facts))}
    if found:
        yield Rewrite(replace(node, ctes=tuple(found.get(each, each) for each in node.ctes)))


def _filtered(cte: Cte, facts: Facts) -> Cte | None:
    block, query = cte.query, facts.query
    is_whole = query.references[cte.range] > 1 if cte.materialized is None else cte.materialized
    if not is_whole or cte.recursive or isinstance(block, Values) or block.order:
        return None
    if any(visible(each) != each for each in cte.columns) or not names_every_column(block):
        return None
    rows = Subquery(Range(_UNFILTERED), block, cte.columns)
    readers = [e for e in query.relations.values() if isinstance(e, CteRef) and e.cte is cte.range]
    wanted = [_wanted(each, rows, facts) for each in readers]
    if not (readers and all(wanted)) or _is_filtered(block) or not is_steady(block, facts):
        return None
    # A condition on one column can go as far down as that column does.
    columns = [Column(rows.range, each) for each in cte.columns]
    by_column = [[[c for c in own if {*columns_of(c)} == {e}] for own in wanted] for e in columns]
    tests = [_either(each) for each in [*filter(all, by_column)] or [wanted]]
    outputs = tuple(Output(each, each.name) for each in columns)
    return replace(cte, query=Select((), (rows,), operands("and", *tests), outputs))


def _wanted(reader: CteRef, rows: Subquery, facts: Facts) -> list[Expr]:
    """A reader's conditions, on the columns of `rows`."""
    pairs = zip(reader.columns, rows.columns, strict=True)
    columns = {Column(reader.range, old): Column(rows.range, new) for old, new in pairs}
    return [
        substituted(each, columns)
        for each in own_filters(facts.query.select_of[reader.range], reader)[1]
        if not (facts.can_fail(each) or facts.is_volatile(each))
        # Below a GROUP BY, it must not tell apart the values that are merged there.
        if all(c in columns and facts.equal_values_are_alike(c) for c in columns_of(each))
    ]


def _either(wanted: list[list[Expr]]) -> Expr:
    return joined_by("or", *dict.fromkeys(joined_by("and", *each) for each in wanted))


def _is_filtered(block: Block) -> bool:
    relations = relations_of(*block.from_items) if isinstance(block, Select) else []
    return any(each.range.name == _UNFILTERED for each in relations)
