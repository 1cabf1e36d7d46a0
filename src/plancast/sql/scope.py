"""Name resolution: which column or CTE a name means at one place in a statement."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from plancast.sql.tree import STAR, Column, Cte, Expr, Output, Range, visible

_SYSTEM_COLUMNS = {"ctid", "tableoid", "xmin", "xmax", "cmin", "cmax"}


@dataclass(slots=True)
class RangeEntry:
    """What one relation in FROM makes visible."""

    range: Range
    columns: Mapping[str, str]  # visible name -> own name
    is_complete: bool = True
    schema: str | None = None  # of a table with no alias
    is_renamed: bool = False  # a table under a column list

    def find(self, name: str) -> list[Expr]:
        own = self.columns.get(name)
        return [] if own is None else [Column(self.range, own)]

    def star(self) -> list[Output]:
        if not self.is_complete:
            return [Output(Column(self.range, STAR), STAR, True)]
        pairs = self.columns.items()
        return [Output(Column(self.range, own), visible(name), True) for name, own in pairs]

    def unlisted(self, name: str) -> Column | None:
        """A table's system column, or whatever a function may return."""
        table = self.range.table
        is_system = name in _SYSTEM_COLUMNS and table and not table.definition
        return Column(self.range, name) if is_system or not self.is_complete else None

    def entries(self) -> Iterator[RangeEntry]:
        yield self


@dataclass(slots=True)
class JoinEntry:
    """What a JOIN makes visible. USING merges each pair of columns, and an alias may rename all."""

    left: RangeEntry | JoinEntry | None
    right: RangeEntry | JoinEntry | None
    own: list[Output] = field(default_factory=list)

    def find(self, name: str) -> list[Expr]:
        found = [each.expr for each in self.own if each.name == name]
        if found or not (self.left and self.right):
            return found
        return self.left.find(name) + self.right.find(name)

    def star(self) -> list[Output]:
        merged = {each.name for each in self.own}
        sides = self.left.star() + self.right.star() if self.left and self.right else []
        return self.own + [each for each in sides if each.name not in merged]

    def entries(self) -> Iterator[RangeEntry]:
        for side in filter(None, (self.left, self.right)):
            yield from side.entries()


@dataclass(slots=True)
class CommonTable:
    """A CTE, which is bound when it is first needed: WITH RECURSIVE may read a later one."""

    range: Range
    listed: list[str]  # the names that its definition gives its columns
    added: list[str]  # by SEARCH and CYCLE
    bind: Callable[[CommonTable], Cte]
    columns: tuple[str, ...] | None = None  # known once its first branch is bound
    cte: Cte | None = None
    is_begun: bool = False
    unfolded: int = 0  # its relations, with those of the CTEs that it reads

    def learn(self, names: tuple[str, ...]) -> tuple[str, ...]:
        self.columns = (*self.listed, *names[len(self.listed) :], *self.added)
        return self.columns


@dataclass(slots=True)
class Scope:
    parent: Scope | None
    items: list[RangeEntry | JoinEntry] = field(default_factory=list)
    aliases: dict[tuple[str | None, str], RangeEntry | JoinEntry] = field(default_factory=dict)
    ctes: dict[str, CommonTable] = field(default_factory=dict)
    windows: dict[str, dict] = field(default_factory=dict)
    used_windows: set[str] = field(default_factory=set)

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def cte(self, name: str) -> CommonTable | None:
        return self.ctes.get(name) or (self.parent.cte(name) if self.parent else None)

    def entry(self, alias: str, schema: str | None = None) -> RangeEntry | JoinEntry | None:
        own = self.aliases.get((schema, alias))
        return own or (self.parent.entry(alias, schema) if self.parent else None)

    def find(self, name: str) -> list[Expr]:
        """The columns of this level that go by an unqualified name."""
        return [each for item in self.items for each in item.find(name)]

    def entries(self) -> list[RangeEntry]:
        return [entry for item in self.items for entry in item.entries()]
