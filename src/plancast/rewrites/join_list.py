"""A FROM clause as a product of entries, then LEFT JOINs, and then conditions."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from plancast.rewrites.building import ranges_of
from plancast.sql.properties import Facts
from plancast.sql.tree import Expr, FromItem, Join, Param, Range, Select
from plancast.sql.walk import outer_columns, ranges_read, relations_of, walk


class Joined(NamedTuple):
    item: FromItem
    on: tuple[Expr, ...] | None = None  # None unless it is the right side of a LEFT JOIN

    @property
    def ranges(self) -> frozenset[Range]:
        return ranges_of(self.item)

    @property
    def reads(self) -> set[Range]:
        return set().union(*map(ranges_read, self.on or ()))


class JoinList(NamedTuple):
    entries: list[Joined]
    conditions: list[Expr]

    @property
    def ranges(self) -> frozenset[Range]:
        return ranges_of(*(each.item for each in self.entries))

    def split(self, kept: Iterable[Range]) -> tuple["JoinList", list["JoinList"]]:
        """The entries that have or are needed by some ranges, and the rest in connected parts."""
        needed, core = set(kept), list[Joined]()
        for entry in reversed(self.entries):  # An ON reads only earlier entries.
            if entry.ranges & needed:
                core.insert(0, entry)
                needed |= entry.reads
        rest = [each for each in self.entries if each not in core]
        parts = [each.ranges for each in rest]
        links = [*map(ranges_read, self.conditions), *(e.reads | e.ranges for e in rest)]
        for link in links:
            if touched := [each for each in parts if each & link]:
                parts = [e for e in parts if e not in touched] + [frozenset().union(*touched)]
        branches = [
            JoinList(
                [each for each in rest if each.ranges <= part],
                [each for each in self.conditions if ranges_read(each) & part],
            )
            for part in parts
        ]
        branches.sort(key=lambda branch: rest.index(branch.entries[0]))
        away = frozenset[Range]().union(*parts)
        return JoinList(core, [c for c in self.conditions if not ranges_read(c) & away]), branches

    def into(self, select: Select) -> Select:
        """A SELECT with this as its FROM and WHERE. At least one entry must be an inner one."""
        first, *others = sorted(self.entries, key=lambda each: each.on is not None)
        if all(each.on is None for each in others):
            items = tuple(each.item for each in self.entries)
            return replace(select, from_items=items, where=tuple(self.conditions))
        joined, where = first.item, list(self.conditions)
        for entry in others:
            if entry.on is None:
                both = ranges_of(joined) | entry.ranges
                on = tuple(each for each in where if _links(each, entry.ranges, both))
                where = [each for each in where if each not in on]
                joined = Join("inner", joined, entry.item, on)
            else:
                joined = Join("left", joined, entry.item, entry.on)
        return replace(select, from_items=(joined,), where=tuple(where))


def join_list(select: Select, facts: Facts) -> JoinList | None:
    """A SELECT's joins, unless one is lateral. A LEFT JOIN whose nulls are rejected is inner."""
    own, entries, conditions = ranges_of(*select.from_items), list[Joined](), list[Expr]()
    if any(c.range in own for r in relations_of(*select.from_items) for c in outer_columns(r)):
        return None

    def add(item: FromItem) -> None:
        if isinstance(item, Join) and item.kind == "inner":
            add(item.left)
            add(item.right)
            conditions.extend(item.on)
        elif isinstance(item, Join) and item.kind == "left":
            add(item.left)
            entries.append(Joined(item.right, item.on))
        else:
            entries.append(Joined(item))

    for each in select.from_items:
        add(each)
    conditions += select.where
    for i, entry in reversed(list(enumerate(entries))):
        if entry.on is not None and any(facts.rejects_nulls(c, entry.ranges) for c in conditions):
            entries[i] = Joined(entry.item)
            conditions += entry.on
    return JoinList(entries, conditions)


def _links(condition: Expr, new: frozenset[Range], both: frozenset[Range]) -> bool:
    """Whether it belongs in the ON that brings in `new`. A placeholder keeps its place."""
    reads = ranges_read(condition)
    is_join = bool(reads & new and reads - new and reads <= both)
    return is_join and not any(isinstance(each, Param) for each in walk(condition))
