"""Take ORDER BY with LIMIT or OFFSET below the joins and GROUP BY that drop no row.

Those are outer joins, and joins along a foreign key. The others are joined, sorted and cut first.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import ZERO, copied, free_name, outputs_for, ranges_of, rows_needed
from plancast.rewrites.filters import filters_of, without_filters
from plancast.rewrites.remove_join import without_lossless_join
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import can_restructure
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    Block,
    Column,
    Cte,
    CteRef,
    Expr,
    Form,
    Range,
    Scan,
    Select,
    Sublink,
)
from plancast.sql.walk import (
    aggregates_in,
    columns_of,
    is_aggregated,
    parts_in,
    relations_of,
    substituted,
    terms_of,
    windows_in,
)


def limit_first(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or not (node.limit and node.order) or node.with_ties:
        return
    keys = [key.expr for key in node.order]
    if node.having or node.distinct or has_grouping_sets(node) or windows_in(*terms_of(node)):
        return
    subqueries = parts_in(Sublink, *keys, node.limit)
    if subqueries or aggregates_in(*keys):
        return
    if any(each.recursive for each in node.ctes) or (is_aggregated(node) and not node.group):
        return
    if _is_paged(node) or not can_restructure(node, facts) or not all(map(columns_of, keys)):
        return
    page = _driver(node, facts)
    own = ranges_of(*page.from_items)
    is_single = own == ranges_of(*node.from_items)
    if not own or (is_single and (node.offset in (None, ZERO) or len(own) > 1)):
        return
    rows = facts.before(node, "group")
    # Rows of two drivers must not merge, or a page of drivers would be short of a page of rows.
    merging = [node.group] * bool(node.group) + [facts.columns(node)] * (node.distinct == ())
    row = _row_key(page)
    if not all(row and rows.determines(each, *row) for each in merging):
        return
    limit: Expr | None = None
    offset: Expr | None = None
    if not (rows.determines(own, *merging[0]) if merging else rows.is_key(own)):
        # A driver gives one row or more, so the first rows come from as many drivers or fewer.
        limit, offset = node.limit, node.offset
        if not (most := rows_needed(node)):
            return
        page = replace(page, limit=most, offset=None)
    above = replace(without_filters(node, filters_of(page)), limit=limit, offset=offset)
    if not merging and not is_single and (new := _joined_to(page, above, facts)):
        yield Rewrite(new)
    elif row:
        cte, chosen = _as_cte(copied(replace(page, outputs=outputs_for(row)))[0], facts)
        listed = outputs_for(Column(chosen.range, each) for each in chosen.columns)
        tested = row[0] if len(row) == 1 else Form("row", row)
        is_chosen = Sublink("any", Select((), (chosen,), (), listed), tested, "=")
        new = replace(above, ctes=(*above.ctes, cte), where=(*above.where, is_chosen))
        yield Rewrite(new)


def _driver(select: Select, facts: Facts) -> Select:
    """The SELECT's rows, order and cut, without the joins that only add to them."""
    page = replace(select, ctes=(), outputs=(), group=(), distinct=None)
    left = -1
    while left != (left := len(relations := relations_of(*page.from_items))):
        for relation in reversed(relations):
            page = without_lossless_join(page, relation, facts) or page
    return page


def _row_key(page: Select) -> tuple[Column, ...]:
    """A key of the one table that drives, which is never null."""
    match page.from_items:
        case [Scan() as scan]:
            for key in scan.table.keys:
                if all(scan.table.column[each].not_null for each in key):
                    return tuple(Column(scan.range, each) for each in key)
    return ()


def _joined_to(page: Select, above: Select, facts: Facts) -> Select | None:
    """`above` with the page in place of its relations, if they stand together."""
    own, old = ranges_of(*page.from_items), without_filters(page, filters_of(page)).from_items
    hole = CteRef(Range(""), Range(""), ())
    rest = substituted(above, {old[0]: hole})
    if len(old) > 1 or hole not in relations_of(*rest.from_items):
        return None
    read = [*dict.fromkeys(each for each in columns_of(rest) if each.range in own)]
    cte, rows = _as_cte(replace(page, outputs=outputs_for(read)), facts)
    columns = {a: Column(rows.range, b) for a, b in zip(read, rows.columns, strict=True)}
    rest = substituted(rest, {hole: rows, **columns})
    return replace(rest, ctes=(*rest.ctes, cte))


def _as_cte(page: Select, facts: Facts) -> tuple[Cte, CteRef]:
    """A subquery might be run twice, and settle ties in two ways. A materialized CTE is not."""
    name = free_name("page", facts.query)
    cte = Cte(Range(name), page, page.names, materialized=True)
    return cte, CteRef(Range(name), cte.range, cte.columns)


def _is_paged(select: Select) -> bool:
    """Whether its rows are already chosen by a CTE with a LIMIT."""
    return any(getattr(each.query, "limit", None) for each in select.ctes)
