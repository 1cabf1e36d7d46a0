"""What decides the rows of some joined relations, in terms that hold across rewrites.

An alias may stand for other rows in another candidate, as after an OR has become a UNION. Tables,
predicates and grouping mean the same in all of them.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import cache, lru_cache
from typing import Any

from msgspec.structs import astuple

from plancast.plans.join_tree import Ranges, ranges_under
from plancast.sql.query import Query
from plancast.sql.tree import Column, Const, Expr, Form, Node, Op, Param, Range, Select, Subquery
from plancast.sql.walk import is_aggregated, joins_of, outer_columns


@lru_cache(maxsize=64)  # Most candidates differ from an earlier one in their settings alone.
def contents_of(query: Query) -> "Contents":
    return Contents(query)


class Contents:
    """The keys of one query's sets of relations."""

    def __init__(self, query: Query) -> None:
        self._query, self._labels = query, dict[Range, Hashable]()
        self._under = {own: ranges_under(each, query) for own, each in query.relations.items()}
        self._classes: list[set[Expr]] = []  # of equal columns and constants
        predicates: list[tuple[str, Expr]] = []
        selects = [each for each in query.blocks() if isinstance(each, Select)]
        for select in selects:
            joined = [
                (join.kind, each) for join in joins_of(*select.from_items) for each in join.on
            ]
            for kind, each in [*joined, *(("inner", each) for each in select.where)]:
                if not (kind == "inner" and self._note_equality(each)):
                    predicates.append((kind, each))
        self._label_by_filters(predicates)
        self.key, self._known = cache(self._key), cache(self._content)
        self._predicates = [
            (each, self._reads(each), (kind, self._content(each))) for kind, each in predicates
        ]
        self._reductions = [
            (
                ranges_under(each, query),
                self._content((*each.group, *(each.distinct or ()), each.limit)),
            )
            for each in reversed(selects)  # inner ones first
            if each.limit or each.distinct is not None or is_aggregated(each)
        ]

    def _key(self, ranges: Ranges, is_aggregate: bool = False) -> Hashable:
        """Equal, in any candidates, for joins or their aggregates that give the same rows."""

        def has(own: Range) -> bool:
            return not ranges.isdisjoint(self._under.get(own, ()))

        parts: list[Hashable] = [
            self._known(each)
            for each in ranges
            if not isinstance(self._query.relations[each], Subquery)
        ]
        compared: set[Expr] = set()
        for members in self._classes:
            ours = {each for each in members if not isinstance(each, Column) or has(each.range)}
            if len(ours) > 1 and any(isinstance(each, Column) for each in ours):
                parts.append(frozenset(map(self._known, ours)))
                compared |= ours
        for predicate, reads, content in self._predicates:
            match predicate:
                case Form("is not null", (Column() as c,)) if self._query.origin(c) in compared:
                    continue
                case Form("or"):  # The planner draws filters for single tables from it.
                    parts += [content] * any(map(has, reads))
                case _:
                    parts += [content] * bool(reads and all(map(has, reads)))
        if is_aggregate:
            parts.append(("groups", next((c for r, c in self._reductions if ranges <= r), None)))
        else:
            parts += [("over", c) for r, c in self._reductions if ranges & r and ranges - r]
        return frozenset(Counter(parts).items())

    def _note_equality(self, predicate: Expr) -> bool:
        match predicate:
            case Op("=", (Column(), Column() | Const() | Param()) as args, ""):
                pair = {self._query.origin(a) if isinstance(a, Column) else a for a in args}
                touched = [
                    each
                    for each in self._classes
                    if any(isinstance(c, Column) for c in each & pair)
                ]
                self._classes = [each for each in self._classes if each not in touched]
                self._classes.append(pair.union(*touched))
                return True
        return False

    def _label_by_filters(self, predicates: list[tuple[str, Expr]]) -> None:
        """Tell two readings of one table apart by their own filters."""
        filters = defaultdict[Range, set[Hashable]](set)
        for _, each in predicates:
            if len(reads := self._reads(each)) == 1 and getattr(each, "kind", "") != "is not null":
                filters[reads.pop()].add(self._content(each))
        self._labels = {own: frozenset(found) for own, found in filters.items()}

    def _reads(self, predicate: Expr) -> set[Range]:
        return {self._query.origin(column).range for column in outer_columns(predicate)}

    def _content(self, value: Any) -> Hashable:
        if isinstance(value, Range):
            name = (value.table.schema, value.table.name) if value.table else value.name
            return name, self._labels.get(value)
        if isinstance(value, Node):
            node = self._query.origin(value) if isinstance(value, Column) else value
            return type(node), *map(self._content, astuple(node))
        return tuple(map(self._content, value)) if isinstance(value, tuple) else value
