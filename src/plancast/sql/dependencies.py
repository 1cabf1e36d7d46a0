"""What is proved of a set of rows, and what follows from its functional dependencies."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from plancast.sql.nulls import is_not_null
from plancast.sql.tree import Call, Column, Const, Expr, Node, Opaque, Range, Sublink
from plancast.sql.walk import children, outer_columns

if TYPE_CHECKING:
    from plancast.sql.properties import Facts

# Two rows agree in an expression if its values are equal or both null, and in a relation's range if
# they hold the same row of it. Other ranges stand for what has no column, such as being matched.
Attribute = Expr | Range

_MOST_KEYS = 8


class Dependency(NamedTuple):
    """Rows that agree in all the determinants agree in the dependent."""

    determinants: frozenset[Attribute]
    dependent: Attribute
    unless_null: frozenset[Expr] = frozenset()  # as a unique index lets nulls repeat


@dataclass(frozen=True, eq=False)
class Properties:
    """Proved facts about the rows of one run of a node, in which outer columns are constants."""

    facts: Facts
    node: Node
    columns: tuple[Expr, ...] = ()  # A SELECT's are the expressions of its outputs.
    row: frozenset[Range] = frozenset()  # Rows that agree in all of these are one row.
    present: frozenset[Expr] = frozenset()  # values that are never null, shown or not
    dependencies: tuple[Dependency, ...] = ()
    equalities: tuple[tuple[Expr, Expr], ...] = ()  # of one type, and equal or both null
    max_rows: int | None = None
    rolled_up: frozenset[Expr] = (
        frozenset()
    )  # keys of grouping sets, which any row may have as null

    @cached_property
    def not_null(self) -> frozenset[Expr]:
        """The columns that are never null."""
        return frozenset(filter(self.is_not_null, self.columns))

    @cached_property
    def keys(self) -> tuple[frozenset[Expr], ...]:
        """Some minimal sets of columns in which no two rows agree. `is_key` knows of more."""
        keys: list[frozenset[Expr]] = []
        tried = [frozenset[Expr]()]
        for left_out in tried:
            key = [each for each in dict.fromkeys(self.columns) if each not in left_out]
            if len(keys) < _MOST_KEYS and all(k & left_out for k in keys) and self.is_key(key):
                keys.append(frozenset(self._shrunk([], key)))
                tried += [left_out | {each} for each in key if each in keys[-1]]
        return tuple(keys)

    @cached_property
    def equal_columns(self) -> tuple[frozenset[Expr], ...]:
        """The classes of columns that are equal, or null together, in every row."""
        classes: dict[Expr, frozenset[Expr]] = {}
        for pair in self.equalities:
            merged = frozenset(pair).union(*(classes.get(each, ()) for each in pair))
            classes |= dict.fromkeys(merged, merged)
        return tuple(dict.fromkeys(classes.values()))

    @cached_property
    def outer_columns(self) -> frozenset[Column]:
        return frozenset(outer_columns(self.node))

    def is_not_null(self, expr: Expr) -> bool:
        if self.rolled_up and not (isinstance(expr, Call) and expr.is_aggregate):
            return False
        return is_not_null(self.facts, expr, self.present)

    def is_key(self, values: Iterable[Attribute]) -> bool:
        """Whether no two rows agree in all the values. Nulls agree, as in GROUP BY."""
        return Ties(self, values).are_one_row

    def determines(self, values: Iterable[Attribute], *dependents: Expr) -> bool:
        """Whether rows that agree in all the values agree in the dependents."""
        return all(map(Ties(self, values).agree, dependents))

    def _shrunk(self, kept: list[Expr], rest: list[Expr]) -> list[Expr]:
        """A minimal part of `rest` that makes a key with `kept`, found by halves."""
        if self.is_key(kept):
            return []
        if len(rest) == 1:
            return rest
        first, second = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        second = self._shrunk(kept + first, second)
        return self._shrunk(kept + second, first) + second


class Ties:
    """What rows that agree in some values must have in common: the closure of those values."""

    def __init__(
        self, rows: Properties, values: Iterable[Attribute], present: frozenset[Expr] = frozenset()
    ) -> None:
        self._rows, self._known = rows, set(values)
        self.are_one_row = rows.max_rows in (0, 1)
        pending = [each for each in rows.dependencies if each.unless_null <= present]
        count = -1
        while count < (count := len(self._known)) and not self.are_one_row:
            for each in pending:
                if each.dependent not in self._known and all(map(self.agree, each.determinants)):
                    self._known.add(each.dependent)
            self.are_one_row = rows.row <= self._known

    def agree(self, value: Attribute) -> bool:
        return value in self._known or self._follows(value)

    def are_alike(self, value: Expr) -> bool:
        """Whether they have values that are not only equal, but cannot be told apart."""
        is_equal = value in self._known and self._rows.facts.equal_values_are_alike(value)
        return is_equal or self._follows(value)

    def _follows(self, value: Attribute) -> bool:
        """Whether it is computed from what is alike in the rows."""
        rows = self._rows
        if self.are_one_row or isinstance(value, Range):
            return self.are_one_row
        if rows.rolled_up:
            return isinstance(value, Const) and value not in rows.rolled_up
        if isinstance(value, Column):
            return value.range in self._known or value.range not in rows.row
        if isinstance(value, Sublink):
            read = outer_columns(value)
            return all(map(self.are_alike, read)) and not rows.facts.is_volatile(value)
        if isinstance(value, Call | Opaque) and value.is_aggregate:
            return False
        if isinstance(value, Call) and (value.over or rows.facts.returns_set(value)):
            return False
        parts: Iterable[Expr] = children(value)  # type: ignore[assignment]
        return all(map(self.are_alike, parts)) and not rows.facts.runs_volatile(value)
