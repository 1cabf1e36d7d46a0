"""An index or a statistics object that could be made, and its spelling in SQL."""

from __future__ import annotations

import hashlib
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from plancast.sql.names import NAME_BYTES, clipped
from plancast.sql.quoting import sql_name

Kind = Literal["btree", "hash", "gin", "gist", "statistics"]
TRIGRAMS = "gin_trgm_ops"


class Key(NamedTuple):
    text: str  # a column's name as SQL writes it, or an expression in parentheses
    column: str | None = None
    descending: bool = False
    nulls_first: bool = False
    operator_class: str = ""  # with its schema, if it is an extension's

    @classmethod
    def of(cls, column: str) -> Key:
        return cls(sql_name(column), column)

    @property
    def is_trigram(self) -> bool:
        return self.operator_class.endswith(TRIGRAMS)

    def reversed(self) -> Key:
        return self._replace(descending=not self.descending, nulls_first=not self.nulls_first)

    def __str__(self) -> str:
        nulls = " NULLS FIRST" if self.nulls_first else " NULLS LAST"
        order = " DESC" * self.descending + nulls * (self.nulls_first != self.descending)
        return f"{self.text} {self.operator_class}".rstrip() + order


class Condition(NamedTuple):
    """One conjunct of a partial index's WHERE."""

    text: str
    column: str
    is_equality: bool  # or else a test for null
    has_value: bool  # It holds a constant, which the application may vary.
    share: float  # of the table's rows


class Definition(Struct, frozen=True, dict=True, cache_hash=True):
    schema: str
    table: str
    kind: Kind
    keys: tuple[Key, ...]
    included: tuple[str, ...] = ()
    where: tuple[Condition, ...] = ()

    @cached_property
    def place(self) -> tuple[str, str]:
        return self.schema, self.table

    @cached_property
    def name(self) -> str:
        """A name that depends on the definition alone, and is unlike any name of the user's."""
        return self.name_on(self.schema, self.table)

    @property
    def needs_analyze(self) -> bool:
        return self.kind == "statistics" or any(key.column is None for key in self.keys)

    @property
    def columns(self) -> set[str]:
        """The columns whose values the index holds."""
        return {*filter(None, (key.column for key in self.keys)), *self.included}

    @cached_property
    def summary(self) -> str:
        if self.kind == "statistics":
            return f"statistics on {sql_name(self.table)} ({', '.join(map(str, self.keys))})"
        return f"{sql_name(self.table)} {self._body}"

    def name_on(self, schema: str, table: str) -> str:
        digest = hashlib.sha256(repr((schema, table, self.summary)).encode()).hexdigest()[:6]
        text = "".join(c if c.isalnum() else " " for key in self.keys for c in f"{key.text} ")
        ending = f"_{digest}_{'stat' if self.kind == 'statistics' else 'idx'}"
        return clipped("_".join([table, *text.lower().split()]), NAME_BYTES - len(ending)) + ending

    def creation(self, options: str = "", on: tuple[str, str] | None = None) -> str:
        """Its CREATE statement, with `options` before the name; `on` a partition, if given."""
        schema, table = on or self.place
        name, relation = sql_name(self.name_on(schema, table)), qualified(schema, table)
        if self.kind == "statistics":
            keys = ", ".join(map(str, self.keys))
            return f"CREATE STATISTICS {options}{sql_name(schema)}.{name} ON {keys} FROM {relation}"
        return f"CREATE INDEX {options}{name} ON {relation} {self._body}"

    def extends(self, other: Definition) -> bool:
        """Whether it finds and orders the rows that the other does, and by the same keys."""
        if (self.place, self.kind) != (other.place, other.kind) or {*self.where} - {*other.where}:
            return False
        if self.kind == "statistics":
            return {*other.keys} <= {*self.keys}
        return self.keys[: len(other.keys)] == other.keys

    def covers(self, other: Definition) -> bool:
        """Whether it can stand in for the other in any plan."""
        return self.extends(other) and self.where == other.where and other.columns <= self.columns

    @property
    def _body(self) -> str:
        using = f"USING {self.kind} " * (self.kind != "btree")
        included = f" INCLUDE ({', '.join(map(sql_name, self.included))})" * bool(self.included)
        where = f" WHERE {' AND '.join(each.text for each in self.where)}" * bool(self.where)
        return f"{using}({', '.join(map(str, self.keys))}){included}{where}"


Place = tuple[str, str]  # a table's schema and name
Design = frozenset[Definition]  # those that exist together


def qualified(schema: str, name: str) -> str:
    return f"{sql_name(schema)}.{sql_name(name)}"
