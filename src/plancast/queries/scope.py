"""Name resolution: which column or CTE a name means at one place in a statement."""

from __future__ import annotations

from dataclasses import dataclass, field

from sqlglot import exp

from plancast.queries.errors import QueryError
from plancast.queries.graph import Block, ColumnRef, FromItem, JoinedTables, Relation, relations_of
from plancast.queries.syntax import name_of, start_of

_SYSTEM_COLUMNS = {"ctid", "tableoid", "xmin", "xmax", "cmin", "cmax"}
# Functions that need no parentheses, and so parse as columns.
_BARE_FUNCTIONS = {"user", "current_role", "current_schema", "session_user", "system_user"}


@dataclass(slots=True)
class CommonTable:
    block: Block
    column_names: list[str]
    finished: bool = False  # until then, a mention is the recursion's work table
    unfolded: int = 0  # its relations, with those of the CTEs that it reads


@dataclass(slots=True)
class Scope:
    block: Block
    parent: Scope | None
    items: list[FromItem] = field(default_factory=list)
    aliases: dict[str, FromItem] = field(default_factory=dict)
    ctes: dict[str, CommonTable] = field(default_factory=dict)

    def cte(self, name: str) -> CommonTable | None:
        return self.ctes.get(name) or (self.parent.cte(name) if self.parent else None)

    def item(self, column: exp.Expr) -> FromItem:
        """The FROM entry that qualifies a column."""
        alias = name_of(column.args["table"])
        keys = [alias]
        if schema := column.args.get("db"):
            keys.insert(0, f"{name_of(schema)}\0{alias}")
        scope: Scope | None = self
        while scope:
            for key in keys:
                if item := scope.aliases.get(key):
                    if isinstance(item, Relation):
                        item.mentions.append(column)
                    return item
            scope = scope.parent
        raise QueryError(f'no table "{alias}" in FROM', start_of(column))

    def resolve(self, column: exp.Expr) -> ColumnRef | None:
        """The column that a name means; None for a function such as `user`."""
        if isinstance(column.this, exp.Star):
            return ColumnRef(relations_of(self.item(column))[0], "*")
        name = name_of(column.this)
        if column.args.get("table"):
            item = self.item(column)
            found = matches(item, name) or _guesses([item], name)
        else:
            found = self._unqualified(column, name)
            if not found and name in _BARE_FUNCTIONS:
                return None
        if len(found) == 1:
            return found[0]
        problem = f'column "{name}" is ambiguous; qualify it' if found else f'no column "{name}"'
        raise QueryError(problem, start_of(column))

    def has_column(self, name: str) -> bool:
        return any(matches(item, name) for item in self.items)

    def _unqualified(self, column: exp.Expr, name: str) -> list[ColumnRef]:
        scopes = []
        scope: Scope | None = self
        while scope:
            if found := [ref for item in scope.items for ref in matches(item, name)]:
                return found
            scopes.append(scope)
            scope = scope.parent
        for scope in scopes:
            if isinstance(whole := scope.aliases.get(name), Relation):
                whole.mentions.append(column)
                return [ColumnRef(whole, "*")]
        return _guesses([item for scope in scopes for item in scope.items], name)


def matches(item: FromItem, name: str) -> list[ColumnRef]:
    """The columns of a FROM entry that go by a name. USING merges its pair into one."""
    if isinstance(item, Relation):
        own = item.columns.get(name)
        return [] if own is None else [ColumnRef(item, own)]
    if name in item.using:
        return matches(item.right if item.kind == "right" else item.left, name)
    return matches(item.left, name) + matches(item.right, name)


def star_columns(item: FromItem) -> list[tuple[str, ColumnRef]]:
    """What `*` stands for, in order."""
    if not isinstance(item, JoinedTables):
        return [(name, ColumnRef(item, own)) for name, own in item.columns.items()]
    merged = [(name, ref) for name in item.using for ref in matches(item, name)]
    sides = star_columns(item.left) + star_columns(item.right)
    return merged + [(name, ref) for name, ref in sides if name not in item.using]


def _guesses(items: list[FromItem], name: str) -> list[ColumnRef]:
    """Columns that no list names: a table's system columns, and whatever a function returns."""
    for relation in (relation for item in items for relation in relations_of(item)):
        if relation.opaque or (relation.kind == "table" and name in _SYSTEM_COLUMNS):
            return [ColumnRef(relation, name)]
    return []
