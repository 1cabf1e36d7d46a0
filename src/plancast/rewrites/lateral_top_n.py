"""Find the first rows of each group by a LATERAL probe with a LIMIT, and not by sorting them all.

DISTINCT ON and the window stay where they are, and get only the rows that can come first.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from plancast.rewrites.building import ONE, equals, ranges_of, wrapped
from plancast.rewrites.filters import (
    can_restructure,
    detached,
    filters_of,
    is_repeatable,
    outer_join_of,
    reads,
)
from plancast.rewrites.keyset_range import comparisons
from plancast.rewrites.rewrite import Rewrite
from plancast.sql.dependencies import Ties
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    Block,
    Call,
    Column,
    Const,
    Cte,
    CteRef,
    Expr,
    Join,
    Relation,
    Scan,
    Select,
    SortKey,
    Sublink,
    Subquery,
)
from plancast.sql.walk import (
    columns_of,
    is_aggregated,
    outer_columns,
    parts_in,
    ranges_read,
    relations_of,
    substituted,
    terms_of,
    windows_in,
)


def lateral_top_n(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select):
        return
    if node.distinct and not windows_in(*terms_of(node)) and _is_plain(node, facts):
        yield from map(Rewrite, _probed(node, node.distinct, node.order, ONE, facts))
    for relation in relations_of(*node.from_items):
        yield from map(Rewrite, _numbered(node, relation, facts))


def _is_plain(select: Select, facts: Facts) -> bool:
    return not is_aggregated(select) and can_restructure(select, facts)


def _probed(
    select: Select, keys: Sequence[Expr], order: Sequence[SortKey], most: Expr, facts: Facts
) -> Iterator[Select]:
    """Probe a table for each row of the others, if that row decides the group."""
    relations = relations_of(*select.from_items)
    for table in relations if len(relations) > 1 else ():
        if not isinstance(table, Scan) or not (found := detached(select, table)):
            continue
        (rest, conditions), rows = found, facts.before(select, "group")
        others = ranges_of(*rest.from_items)
        own = tuple(key for key in order if not rows.determines(others, key.expr))
        if (
            not rows.determines(others, *keys)
            or rows.is_key(others)
            or any(ranges_read(key.expr) != {table.range} or key.using for key in own)
            or any(parts_in(Sublink, key.expr) or facts.can_fail(key.expr) for key in own)
            or not all(is_repeatable(each, facts) for each in conditions)
        ):
            continue
        read = [c for e in terms_of(select) for c in columns_of(e) if c.range is table.range]
        first = Select((), (table,), tuple(conditions), order=own, limit=most)
        probe, columns = wrapped(table.range.name, first, read, lateral=True)
        if new := _joined(select, substituted(rest, columns), table, probe, ()):
            yield new


def _numbered(select: Select, relation: Relation, facts: Facts) -> Iterator[Select]:
    """Probe for the rows of a subquery or CTE whose `row_number` is held below a bound."""
    inner = facts.query.source(relation)
    if not isinstance(inner, Select) or relation.range.table or select.locks:
        return
    match [*dict.fromkeys(windows_in(*terms_of(inner)))]:
        case [Call("row_number", over=window) as number] if window and window.partition:
            pass
        case _:
            return
    if inner.distinct is not None or inner.order or inner.limit or inner.offset:
        return
    join = outer_join_of(select, relation)
    conditions = join.on if join else filters_of(select)
    bounds = [
        int(value.value) - (operator == "<")
        for each in conditions
        for subject, operator, value in comparisons(each, facts)
        if isinstance(subject, Column) and subject.range is relation.range and operator[0] != ">"
        if facts.query.expression(subject) == number
        if isinstance(value, Const) and value.kind == "integer"
    ]
    if not bounds or min(bounds) < 1 or not _is_plain(inner, facts):
        return
    most = Const("integer", str(min(bounds)))
    if isinstance(relation, CteRef):
        cte = facts.query.ctes[relation.cte]
        if cte not in select.ctes or facts.query.references[cte.range] > 1 or cte.materialized:
            return
        inlined = Subquery(relation.range, inner, relation.columns)
        ctes: tuple[Cte, ...] = tuple(each for each in select.ctes if each != cte)
        select = replace(substituted(select, {relation: inlined}), ctes=ctes)
        relation = inlined
    assert isinstance(relation, Subquery)
    given = {
        facts.query.expression(column): value
        for each in conditions
        for column, value in facts.pins(each)
        if column.range is relation.range and not reads(value, relation)
        if not parts_in(Sublink, value) and not facts.can_fail(each)
    }
    if all(key in given and isinstance(key, Column) for key in window.partition):
        where = (*inner.where, *(equals(key, given[key]) for key in window.partition))
        own = ranges_of(*inner.from_items)
        read = [c for e in terms_of(inner) for c in columns_of(e) if c.range in own]
        first = Select((), inner.from_items, where, order=window.order, limit=most)
        rows, columns = wrapped("first", first, read)
        above = substituted(replace(inner, from_items=(), where=()), columns)
        probe = replace(relation, query=replace(above, from_items=(rows,)), lateral=True)
        is_simple = all(isinstance(key.expr, Column) for key in window.order)
        # Two probes for one group could settle its ties in two ways.
        others = ranges_of(*select.from_items) - {relation.range}
        outer = Ties(facts.before(select, "group"), [given[key] for key in window.partition])
        keys = [*window.partition, *(key.expr for key in window.order if not key.using)]
        is_settled = all(map(outer.agree, others)) or facts.before(inner, "group").is_key(keys)
        if is_simple and is_settled and is_repeatable(replace(first, limit=None), facts):
            if outer_join_of(select, relation):
                yield from filter(None, [_joined(select, select, relation, probe, None)])
            elif found := detached(select, relation):
                yield from filter(None, [_joined(select, found[0], relation, probe, found[1])])
    for new in _probed(inner, window.partition, window.order, most, facts):
        yield substituted(select, {relation: replace(relation, query=new)})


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
