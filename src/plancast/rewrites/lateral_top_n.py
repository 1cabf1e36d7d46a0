"""Find the first rows of each group by a LATERAL probe with a LIMIT, and not by sorting them all.

DISTINCT ON and the window stay where they are, and get only the rows that can come first.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from plancast.rewrites.building import equals, ranges_of, wrapped
from plancast.rewrites.filters import detached, filters_of, outer_join_of, reads
from plancast.rewrites.first_rows import FirstRows, first_rows
from plancast.rewrites.preconditions import is_repeatable, ungrouped_columns
from plancast.rewrites.rewrite import Rewrite
from plancast.sql.dependencies import Ties
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    Block,
    Column,
    CteRef,
    Expr,
    Join,
    Relation,
    Scan,
    Select,
    Sublink,
    Subquery,
)
from plancast.sql.walk import (
    outer_columns,
    parts_in,
    ranges_read,
    relations_of,
    substituted,
)


def lateral_top_n(node: Block, facts: Facts) -> Iterator[Rewrite]:
    for first in first_rows(node, facts):
        assert isinstance(node, Select)
        if new := _probed_from_outside(node, first, facts):
            yield Rewrite(new)
        # A subquery would not pass on the primary key that GROUP BY may lean on.
        if first.order and not ungrouped_columns(first.select):
            yield from (Rewrite(first.put(new)) for new in _probed(first, facts))


def _probed(first: FirstRows, facts: Facts) -> Iterator[Select]:
    """Probe a table for each row of the others, if that row decides the group."""
    select = first.select
    relations = relations_of(*select.from_items)
    for table in relations if len(relations) > 1 else ():
        if not isinstance(table, Scan) or not (found := detached(select, table)):
            continue
        (rest, conditions), rows = found, facts.before(select, "group")
        others = ranges_of(*rest.from_items)
        own = tuple(key for key in first.order if not rows.determines(others, key.expr))
        if (
            not own
            or not rows.determines(others, *first.keys)
            or any(ranges_read(key.expr) != {table.range} or key.using for key in own)
            or any(parts_in(Sublink, key.expr) or facts.can_fail(key.expr) for key in own)
            or not all(is_repeatable(each, facts) for each in conditions)
        ):
            continue
        read = [each for each in first.columns if each.range is table.range]
        cut = first.cut(Select((), (table,), tuple(conditions)), own)
        probe, columns = wrapped(table.range.name, cut, read, lateral=True)
        if new := _joined(select, substituted(rest, columns), table, probe, ()):
            yield new


def _probed_from_outside(select: Select, first: FirstRows, facts: Facts) -> Select | None:
    """Make a numbered subquery LATERAL, if the joins around it name its whole partition."""
    inner, relation = first.select, first.relation
    if not relation or inner.order or not all(isinstance(e.expr, Column) for e in first.order):
        return None
    join = outer_join_of(select, relation)
    given = {
        facts.query.expression(column): value
        for each in (join.on if join else filters_of(select))
        for column, value in facts.pins(each)
        if column.range is relation.range and not reads(value, relation)
        if not parts_in(Sublink, value) and not facts.can_fail(each)
    }
    if not all(key in given and isinstance(key, Column) for key in first.keys):
        return None
    # Two probes for one group could settle its ties in two ways.
    others = ranges_of(*select.from_items) - {relation.range}
    outer = Ties(facts.before(select, "group"), [given[key] for key in first.keys])
    keys = [*first.keys, *(key.expr for key in first.order if not key.using)]
    is_settled = first.with_ties or facts.before(inner, "group").is_key(keys)
    if not (is_settled or all(map(outer.agree, others))):
        return None
    if not all(is_repeatable(e, facts) for e in (*inner.ctes, *inner.from_items, *inner.where)):
        return None
    where = (*inner.where, *(equals(key, given[key]) for key in first.keys))
    cut = first.cut(Select((), inner.from_items, where), first.order)
    probe = Subquery(relation.range, first.over("first", cut), relation.columns, lateral=True)
    if isinstance(relation, CteRef):
        select = replace(select, ctes=tuple(e for e in select.ctes if e.range is not relation.cte))
    if join:
        return _joined(select, select, relation, probe, None)
    found = detached(select, relation)
    return _joined(select, found[0], relation, probe, found[1]) if found else None


def _joined(
    select: Select, rest: Select, old: Relation, probe: Subquery, on: Sequence[Expr] | None
) -> Select | None:
    """`rest` with the probe joined as `old` was joined in `select`, after all that it reads."""
    if not (join := outer_join_of(select, old)):
        return replace(rest, from_items=(*rest.from_items, probe), where=(*rest.where, *(on or ())))
    read = {each.range for each in outer_columns(probe)} & ranges_of(*select.from_items)
    if join.kind != "left" or not read <= ranges_of(join.left):
        return None
    new = Join("left", join.left, probe, join.on if on is None else ())
    items = tuple(substituted(each, {join: new}) for each in select.from_items)
    return replace(rest, from_items=items)
