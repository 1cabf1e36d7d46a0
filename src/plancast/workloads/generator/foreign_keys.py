"""The joins along which the generator writes its queries."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from plancast.plans.operators import compared_columns
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog, Table
from plancast.sql.errors import QueryError
from plancast.sql.query import Query, declared
from plancast.sql.tree import Column, Range, Select, Sublink
from plancast.sql.walk import equality_of, predicates_of, walk
from plancast.workloads.generator.columns import (
    distinct_count,
    family,
    is_comparable,
    queryable_tables,
    row_count,
)
from plancast.workloads.generator.inference import Reference, infer_references

Origin = Literal["declared", "queries", "inferred"]


class End(NamedTuple):
    schema: str
    table: str
    columns: tuple[str, ...]

    def __str__(self) -> str:
        names = ", ".join(self.columns)
        return f"{self.table}.{names}" if len(self.columns) == 1 else f"{self.table}.({names})"


class Link(NamedTuple):
    """A reference to a key. Two tables that refer to one key are joined directly as well."""

    source: End
    target: End
    origin: Origin

    def __str__(self) -> str:
        return f"{self.source} -> {self.target} ({self.origin})"


def find_links(catalog: Catalog, sqls: Iterable[str] = ()) -> list[Link]:
    """One database's links. Statements that cannot be read add none."""
    written: list[Link] = []
    for sql in dict.fromkeys(sqls):
        with suppress(QueryError):
            written += written_links(bind(sql, catalog))
    return all_links(catalog, written)


def all_links(catalog: Catalog, written: Iterable[Link]) -> list[Link]:
    """Each link once, under the most certain of its origins."""
    tables = queryable_tables(catalog)
    named = {(table.schema, table.name): table for table in tables}
    keys = [
        _link((table, key.columns, named[key.schema, key.table], key.referenced), "declared")
        for table in tables
        for key in table.foreign_keys
        if (key.schema, key.table) in named
    ]
    written = dict.fromkeys(written)
    # Where the queries show what a column joins, a guess adds nothing.
    known = {link.source for link in written}
    guesses = (_link(reference, "inferred") for reference in infer_references(tables))
    inferred = [link for link in guesses if link.source not in known]

    def families(end: End) -> list[str | None]:
        table = named.get((end.schema, end.table))
        columns = (table.column.get(name) if table else None for name in end.columns)
        return [family(column) if column and is_comparable(column) else None for column in columns]

    links: dict[frozenset[End], Link] = {}
    for link in (*keys, *written, *inferred):
        own = families(link.source)
        if all(own) and own == families(link.target):
            links.setdefault(frozenset((link.source, link.target)), link)
    return list(links.values())


def written_links(query: Query) -> Iterator[Link]:
    """The equalities between tables that a query spells, as a join or as `IN (SELECT ...)`."""
    joins: dict[tuple[Range, Range], dict[str, str]] = {}
    for pair in _equalities(query):
        left, right = map(query.origin, pair)
        if declared(left) and declared(right) and left.range is not right.range:
            if (right.range, left.range) in joins:
                left, right = right, left
            joins.setdefault((left.range, right.range), {})[left.name] = right.name
    for (one, other), names in joins.items():
        assert one.table and other.table
        sides = [(one.table, tuple(names)), (other.table, tuple(names.values()))]
        source, target = sorted(sides, key=lambda side: _uniqueness(*side))
        yield _link((*source, *target), "queries")


def _equalities(query: Query) -> Iterator[tuple[Column, Column]]:
    for node in walk(query.root):
        if isinstance(node, Select):
            yield from filter(None, map(equality_of, predicates_of(node)))
        elif isinstance(node, Sublink) and isinstance(node.query, Select):
            yield from ((a, b) for a, b in compared_columns(node) if isinstance(b, Column))


def _uniqueness(table: Table, names: tuple[str, ...]) -> tuple[float, str]:
    return distinct_count(table, names) / row_count(table), table.name


def _link(reference: Reference, origin: Origin) -> Link:
    table, columns, target, key = reference
    key, columns = zip(*sorted(zip(key, columns, strict=True)), strict=True)
    return Link(
        End(table.schema, table.name, columns), End(target.schema, target.name, key), origin
    )
