"""Read a table once for a correlated subquery that has no index to probe it by.

A CTE keeps the rows whose keys the outer query's filters may ask for. The subquery still runs for
each row, but over those few, so it may be of any kind.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import copied, free_name, outputs_for, ranges_of
from plancast.rewrites.filters import detached, filters_of, own_filters, preserved
from plancast.rewrites.needed_keys import key_tests
from plancast.rewrites.per_key import key_of
from plancast.rewrites.preconditions import is_steady, ungrouped_columns
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import per_row
from plancast.sql.properties import Facts
from plancast.sql.query import declared
from plancast.sql.tree import Block, Column, Cte, CteRef, Expr, Op, Range, Scan, Select, Subquery
from plancast.sql.walk import blocks_in, columns_of, ranges_read, relations_of, substituted, walk


def scan_once(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or not node.from_items:
        return
    blocks = [block for each in per_row(node) for block in blocks_in(each)]
    rest = node  # A LATERAL has no say in which keys are asked for.
    for each in reversed(relations_of(*node.from_items)):
        if isinstance(each, Subquery) and each.lateral and (parts := detached(rest, each)):
            blocks, rest = [each.query, *blocks], parts[0]
    for inner in dict.fromkeys(e for block in blocks for e in walk(block) if isinstance(e, Select)):
        for scan in (each for each in preserved(*inner.from_items) if isinstance(each, Scan)):
            if (tests := _key_test(scan, inner, rest, facts)) and is_steady(node, facts):
                yield from map(Rewrite, _with_cte(node, inner, scan, tests, facts))


def _key_test(scan: Scan, inner: Select, outer: Select, facts: Facts) -> tuple[Expr, ...]:
    """Conditions that every row of the scan meets, if the subquery has use for it."""
    indexed = {each.columns[0] for each in scan.table.indexes if not each.partial}
    found: list[tuple[Expr, Expr]] = []
    for each in filters_of(inner):
        if isinstance(each, Op) and isinstance(key := key_of(each, {scan.range}, facts), Column):
            other = each.args[each.args[0] == key]
            if key.name in indexed and ranges_read(other):
                return ()
            if set() < ranges_read(other) <= ranges_of(*outer.from_items):
                found.append((key, other))
    return next((test for pair in found for test in key_tests(*pair, outer, facts)), ())


def _with_cte(
    outer: Select, inner: Select, scan: Scan, tests: tuple[Expr, ...], facts: Facts
) -> Iterator[Select]:
    read = [*dict.fromkeys(each for each in columns_of(inner) if each.range is scan.range)]
    # A CTE passes on no primary key for GROUP BY to lean on.
    if ungrouped_columns(inner) or not all(declared(e) and not facts.can_fail(e) for e in read):
        return
    filters = [each for each in own_filters(inner, scan)[1] if not facts.can_fail(each)]
    rows = copied(Select((), (scan,), (*filters, *tests), outputs_for(read)))[0]
    cte = Cte(Range(free_name("wanted", facts.query)), rows, rows.names, materialized=True)
    source = CteRef(Range(scan.range.name), cte.range, cte.columns)
    columns = {a: Column(source.range, b) for a, b in zip(read, source.columns, strict=True)}
    new = substituted(outer, {scan: source, **columns})
    yield replace(new, ctes=(*new.ctes, cte))
