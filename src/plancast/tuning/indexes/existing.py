"""The indexes that a table has, in terms that a proposal can be compared with."""

from collections.abc import Collection
from functools import cache
from itertools import zip_longest
from typing import Any

from msgspec.structs import replace

from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog, Index, IndexKey
from plancast.sql.errors import QueryError
from plancast.sql.tree import Cast, Const, Node, Select
from plancast.sql.walk import mapped, operands
from plancast.tuning.indexes.definition import Definition, Key, Place, qualified
from plancast.tuning.indexes.keys import UNPADDED_TEXTS, KeyFinder


class ExistingIndexes:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._of, self._terms = cache(self._definitions), cache(self._plain_terms)

    def covering(self, proposal: Definition, in_use: Collection[str] = ()) -> Index | None:
        """One that already does a proposal's work. A partial one that is `in_use` may do so too."""
        ours = self._comparable(proposal)
        conditions = {t for each in proposal.where for t in self._terms(proposal.place, each.text)}
        for index, theirs in self._of(proposal.place):
            if theirs.covers(ours) and (
                not index.partial
                or index.name in in_use
                or {*self._terms(proposal.place, index.predicate)} <= conditions
            ):
                return index
        return None

    def superseded(self, new: Definition) -> list[str]:
        """The names of those that would serve no query that a new one does not."""
        ours = self._comparable(new)
        whole = (e for e in self._of(new.place) if not (e[0].unique or e[0].partial or new.where))
        return [index.name for index, theirs in whole if ours.covers(theirs)]

    def _definitions(self, place: Place) -> list[tuple[Index, Definition]]:
        """Of a partitioned table, also those that each of its partitions has by itself."""
        table = self._catalog.find(place[1], place[0])
        assert table
        parts = [each for each in self._catalog.tables if each.name in table.children]
        own, *theirs = (
            {(self._defined(index, place), index.predicate): index for index in each.indexes}
            for each in (table, *parts)
        )
        shared = {
            k: v for each in theirs[:1] for k, v in each.items() if all(k in t for t in theirs)
        }
        return [(index, definition) for (definition, _), index in (shared | own).items()]

    def _defined(self, index: Index, place: Place) -> Definition:
        keys = []
        for name, how in zip_longest(index.columns, index.keys):
            how = how or IndexKey()
            own = Key.of(name) if name else Key(how.expression)
            keys.append(
                Key(*own[:2], how.descending, how.nulls_first, how.operator_class + how.collation)
            )
        method: Any = index.method
        return self._comparable(Definition(*place, method, tuple(keys), index.included))

    def _comparable(self, definition: Definition) -> Definition:
        keys = (
            key._replace(
                text=key.text if key.column else " ".join(self._terms(definition.place, key.text)),
                operator_class=key.operator_class.rpartition(".")[2],
            )
            for key in definition.keys
        )
        return replace(definition, keys=tuple(keys), where=())

    def _plain_terms(self, place: Place, text: str) -> tuple[str, ...]:
        """An expression's conjuncts, without the casts that the server adds as it prints them."""
        try:
            query = bind(f"SELECT {text} FROM {qualified(*place)}", self._catalog)
            assert isinstance(query.root, Select)
            terms = operands("and", *(_uncast(each.expr) for each in query.root.outputs))
            return tuple(map(KeyFinder(query).text, terms)) or ("?",)
        except QueryError:
            return (text,)


def _uncast(node: Node) -> Any:
    if isinstance(node, Cast) and (isinstance(node.arg, Const) or node.text in UNPADDED_TEXTS):
        return _uncast(node.arg)
    return mapped(node, _uncast)
