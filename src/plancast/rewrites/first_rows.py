"""Find the SELECTs of which only the first rows of each group count."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from plancast.rewrites.building import ONE, ranges_of, wrapped
from plancast.rewrites.filters import comparisons, filters_of, outer_join_of
from plancast.rewrites.subqueries import can_restructure
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    Block,
    Call,
    Column,
    Const,
    Cte,
    CteRef,
    Expr,
    Relation,
    Select,
    SortKey,
    Subquery,
)
from plancast.sql.walk import (
    aggregates_in,
    columns_of,
    is_aggregated,
    relations_of,
    substituted,
    terms_of,
    windows_in,
)


class FirstRows(NamedTuple):
    """A SELECT that gives the same if its FROM loses all but `most` first rows of each group."""

    select: Select
    keys: tuple[Expr, ...]
    order: tuple[SortKey, ...]
    most: Expr
    put: Callable[[Select], Select] = lambda new: new  # gives the whole block, with a new `select`
    relation: Relation | None = None  # that stands for `select` in the block, under a row_number
    with_ties: bool = False  # under a rank

    @property
    def columns(self) -> list[Column]:
        """What is read of FROM after WHERE."""
        own = ranges_of(*self.select.from_items)
        read = (column for term in terms_of(self.select) for column in columns_of(term))
        return [each for each in dict.fromkeys(read) if each.range in own]

    def cut(self, rows: Select, order: tuple[SortKey, ...]) -> Select:
        """The rows of one group that count."""
        if self.with_ties and not order:
            return rows
        return replace(rows, order=order, limit=self.most, with_ties=self.with_ties)

    def over(self, name: str, rows: Select, lateral: bool = False) -> Select:
        """The SELECT with other rows in place of its FROM and WHERE."""
        subquery, columns = wrapped(name, rows, self.columns, lateral)
        above = substituted(replace(self.select, from_items=(), where=()), columns)
        return replace(above, from_items=(subquery,))


def first_rows(node: Block, facts: Facts) -> Iterator[FirstRows]:
    """Under DISTINCT, GROUP BY with at most a `min` or `max`, or a bound on a row's number."""
    if not isinstance(node, Select) or node.locks:
        return
    terms = terms_of(node)
    found = None
    if node.group:
        match [*dict.fromkeys(aggregates_in(*terms))]:
            case []:
                found = FirstRows(node, node.group, (), ONE)
            case [Call("min" | "max", (Column() as value,), filter=None) as call]:
                is_max = call.name == "max"
                # Nulls must come last. If there are none, an index can be read backwards.
                nulls_first = is_max and facts.before(node, "group").is_not_null(value)
                order = (SortKey(value, is_max, nulls_first),)
                # min("char") compares as text, and ORDER BY does not.
                own = "text" if (own := facts.type_of(value)) == "varchar" else own
                if own and facts.is_built_in(call) and facts.type_of(call) == own:
                    found = FirstRows(node, node.group, order, ONE)
    elif node.distinct is not None and not (is_aggregated(node) or windows_in(*terms)):
        found = FirstRows(node, node.distinct or facts.columns(node), node.order, ONE)
    if found and all(isinstance(e, Column) for e in node.group) and can_restructure(node, facts):
        yield found
    for relation in relations_of(*node.from_items):
        yield from _numbered(node, relation, facts)


def _numbered(select: Select, relation: Relation, facts: Facts) -> Iterator[FirstRows]:
    inner = facts.query.source(relation)
    if not isinstance(inner, Select) or relation.range.table:
        return
    match [*dict.fromkeys(windows_in(*terms_of(inner)))]:
        case [Call("row_number" | "rank", over=window) as number] if window and window.partition:
            pass
        case _:
            return
    if inner.distinct is not None or inner.limit or inner.offset or is_aggregated(inner):
        return
    if isinstance(relation, CteRef):
        cte = facts.query.ctes[relation.cte]
        if facts.query.references[cte.range] > 1 or cte.materialized or cte not in select.ctes:
            return
    join = outer_join_of(select, relation)
    bounds = [
        int(value.value) - (operator == "<")
        for each in (join.on if join else filters_of(select))
        for subject, operator, value in comparisons(each, facts)
        if isinstance(subject, Column) and subject.range is relation.range and operator[0] != ">"
        if facts.query.expression(subject) == number
        if isinstance(value, Const) and value.kind == "integer"
    ]
    if bounds and min(bounds) > 0 and can_restructure(inner, facts):
        most, put = Const("integer", str(min(bounds))), partial(_put, select, relation)
        yield FirstRows(
            inner, window.partition, window.order, most, put, relation, number.name == "rank"
        )


def _put(select: Select, relation: Relation, new: Select) -> Select:
    old: Cte | Subquery
    if isinstance(relation, Subquery):
        old = relation
    else:
        assert isinstance(relation, CteRef)
        old = next(each for each in select.ctes if each.range is relation.cte)
    return substituted(select, {old: replace(old, query=new)})
