"""Plans with indexes that do not exist, from plancast's own planner.

That planner knows B-trees and hashes on columns. So an indexed expression becomes a column of its
table, a condition that GIN would serve becomes a boolean one, and a partial index gets its
conditions as keys.
"""

from collections.abc import Callable, Iterator
from functools import cache

from msgspec.structs import replace

from plancast.planner.distribution import Distribution
from plancast.planner.paths import Path
from plancast.planner.planner import Planner
from plancast.planner.tables import TableProfile
from plancast.sql.catalog import Attribute, Catalog, Index, IndexKey, Statistics, Table
from plancast.sql.errors import QueryError
from plancast.sql.query import Query
from plancast.sql.tree import Column, Expr
from plancast.sql.walk import substituted
from plancast.tuning.indexes.access import Access, Lookup
from plancast.tuning.indexes.cases import Case, CostedPlan, QueryForm
from plancast.tuning.indexes.definition import Definition, Design, Place
from plancast.tuning.indexes.keys import KeyFinder
from plancast.tuning.indexes.offers import Offers
from plancast.tuning.indexes.prices import PAGE_BYTES
from plancast.tuning.indexes.samples import SampledStatistics
from plancast.tuning.indexes.sizes import attribute_of


class _Disguised:
    """A query whose expressions and lookups are columns."""

    def __init__(self, query: Query, accesses: list[Access], samples: SampledStatistics) -> None:
        self.columns: dict[Place, dict[str, Attribute]] = {}
        self.lookups: dict[Definition, list[str]] = {}
        self.conditions: dict[Place, set[str]] = {}
        replacements: dict[Expr, Expr] = {}
        for access in accesses:
            table = access.table
            own = self.columns.setdefault(place := (table.schema, table.name), {})
            self.conditions.setdefault(place, set()).update(e.text for e in access.conditions)
            compared = {*access.equal, *access.ranged, *access.either, *dict(access.joined)}
            compared |= {key for order in access.orders for key in order}
            for text in {key.text for key in compared} & access.expressions.keys():
                keyed = access.expressions[text]
                own[text] = replace(attribute_of(keyed.key, table, samples), type=keyed.type)
                replacements[keyed.expr] = Column(access.range, text)
            for lookup in access.lookups:
                column = _flag(lookup, query, table, samples)
                own[column.name] = column
                replacements[lookup.predicate] = Column(access.range, column.name)
                served = Definition(*place, lookup.kind, (lookup.key,))
                self.lookups.setdefault(served, []).append(column.name)
        self.query = (
            query.with_root(substituted(query.root, replacements)) if replacements else query
        )

    def indexes(self, definition: Definition, pages: int) -> Iterator[Index]:
        name, where = definition.name, definition.where
        if definition in self.lookups:
            yield from (Index(name, (each,), pages=pages) for each in self.lookups[definition])
        elif (
            definition.kind == "btree"
            and not any(key.operator_class for key in definition.keys)
            and {each.text for each in where} <= self.conditions.get(definition.place, set())
        ):
            keys = {each.column: IndexKey() for each in where if each.is_equality}
            for key in definition.keys:
                keys[key.column or key.text] = IndexKey("", key.descending, key.nulls_first)
            keys |= {each.column: IndexKey() for each in where if each.column not in keys}
            for each in where:  # The planner takes it to hold every row.
                pages = round(pages / max(each.share, 1e-6))
            index = Index(name, (*keys,), pages=pages, included=definition.included)
            yield replace(index, keys=(*keys.values(),))


class _Planner(Planner):
    def __init__(self, catalog: Catalog, profile: Callable[[Table], TableProfile]) -> None:
        super().__init__(catalog, heuristic=True)
        self._profile = profile

    def profile(self, table: Table) -> TableProfile:
        return self._profile(table)


class Modelled:
    def __init__(self, offers: Offers) -> None:
        self._catalog, self._offers, self._size = offers.catalog, offers, offers.size
        self._plain = Planner(offers.catalog)
        self._disguised = cache(self._disguise)

    def sketch(self, case: Case, form: QueryForm, design: Design) -> CostedPlan | None:
        """The model's plan under a design, if it has one. It sees no statistics objects."""
        catalog = replace(self._catalog, settings=self._catalog.settings | form.candidate.settings)
        try:
            disguised = self._disguised(case, form)
            profile = cache(lambda place: self._profile(place, disguised, design))
            planner = _Planner(catalog, lambda table: profile((table.schema, table.name)))
            path = planner.search(disguised.query).cheapest
        except QueryError:
            return None
        names = set(_index_names(path))
        return CostedPlan(path.total, frozenset(each for each in design if each.name in names))

    def _disguise(self, case: Case, form: QueryForm) -> _Disguised:
        query = case.trials.example(form.candidate)
        return _Disguised(query, self._offers.accesses(query), self._offers.samples)

    def _profile(self, place: Place, disguised: _Disguised, design: Design) -> TableProfile:
        table = self._catalog.find(place[1], place[0])
        assert table
        plain, columns, indexes = self._plain.profile(table), dict[str, Attribute](), list[Index]()
        for owner in disguised.columns:
            parent = self._catalog.find(owner[1], owner[0])
            if parent and (owner == place or table.name in parent.children):
                columns |= disguised.columns[owner]
                share = table.pages / max(parent.pages, 1) / PAGE_BYTES
                for each in sorted(design, key=lambda each: -self._size(each)):
                    if each.place == owner:
                        indexes += disguised.indexes(each, max(round(share * self._size(each)), 1))
        if not (columns or indexes):
            return plain
        more = replace(
            table, columns=(*table.columns, *columns.values()), indexes=(*table.indexes, *indexes)
        )
        return _Profile(more, plain, self._plain.costs.version)


class _Profile(TableProfile):
    """A table with more columns and indexes. Its own columns' statistics are prepared only once."""

    def __init__(self, table: Table, plain: TableProfile, version: int) -> None:
        super().__init__(table, version)
        self._plain = plain

    def distribution(self, name: str) -> Distribution:
        is_own = name in self._plain.table.column
        return self._plain.distribution(name) if is_own else super().distribution(name)


def _flag(lookup: Lookup, query: Query, table: Table, samples: SampledStatistics) -> Attribute:
    """A boolean column that is true where a lookup's condition is."""
    try:
        text = KeyFinder(query).text(lookup.predicate)
    except QueryError:
        text = "NULL"
    share = samples.share(table, text)
    statistics = Statistics(0.0, 1, 2, ("t", "f"), (share, 1 - share))
    return Attribute(f"({text})", "bool", statistics=statistics)


def _index_names(path: Path) -> Iterator[str]:
    pending = [path]
    while pending:
        if (node := pending.pop()).index:
            yield node.index
        pending += (*node.inputs, *(each for _, each in node.subplans))
