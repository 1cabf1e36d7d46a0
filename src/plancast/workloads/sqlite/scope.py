"""What the names in a SQLite query stand for."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from plancast.workloads.tables import TableData

NUMERAL = r"^ *[-+]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:[eE][-+]?[0-9]+)? *"

# "numerals" is text in which every value spells a number.
Kind = Literal["number", "numerals", "text", "unknown"]


class Field(NamedTuple):
    kind: Kind
    not_null: bool = False


class SqliteSource(NamedTuple):
    """A table or a subquery in FROM."""

    fields: dict[str, Field]
    primary: tuple[str, ...] = ()


Schema = dict[str, SqliteSource]


@dataclass
class SqliteScope:
    """The sources of one SELECT, by alias."""

    outer: "SqliteScope | None"
    sources: dict[str, SqliteSource] = field(default_factory=dict)

    def owner(self, column: exp.Column) -> str | None:
        """The alias of the source that holds a column, in this SELECT alone."""
        for alias, source in self.sources.items():
            if column.table in ("", alias) and column.name in source.fields:
                return alias
        return None

    def find(self, column: exp.Column) -> Field | None:
        if (alias := self.owner(column)) is not None:
            return self.sources[alias].fields[column.name]
        return self.outer.find(column) if self.outer else None


def describe(tables: tuple[TableData, ...]) -> Schema:
    return {
        table.name: SqliteSource(
            {
                column.name: Field(
                    _kind(table.rows[column.name]),
                    not column.nullable or column.name in table.keys.primary,
                )
                for column in table.rows.schema
            },
            table.keys.primary,
        )
        for table in tables
    }


def own_nodes(root: exp.Expr) -> Iterator[exp.Expr]:
    """The nodes under `root`, parents first. A nested query is given, but not entered."""
    return root.dfs(prune=lambda node: node is not root and is_block(node))


def is_block(node: exp.Expr) -> bool:
    return isinstance(node, exp.Select | exp.SetOperation)


def is_aggregate(node: exp.Expr) -> bool:
    # With several arguments, SQLite's min and max are least and greatest.
    is_scalar = isinstance(node, exp.Min | exp.Max) and bool(node.expressions)
    is_window = isinstance(node.parent, exp.Window)
    return isinstance(node, exp.AggFunc) and not is_scalar and not is_window


def _kind(values: pa.ChunkedArray) -> Kind:
    if values.type != pa.string():
        return "number"
    is_numerals = pc.all(pc.match_substring_regex(values, NUMERAL + "$")).as_py()
    return "numerals" if is_numerals else "text"
