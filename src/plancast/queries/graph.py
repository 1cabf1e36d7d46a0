"""The query graph: blocks of relations, and the predicates that filter and link them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sqlglot import exp
from sqlglot.tokens import Token

from plancast.queries.catalog import Catalog, Column, Table

RelationKind = Literal["table", "view", "subquery", "cte", "worktable", "function", "values"]
JoinKind = Literal["inner", "left", "right", "full"]


@dataclass(eq=False, slots=True, repr=False)
class Relation:
    """One entry of a FROM clause."""

    kind: RelationKind
    name: str  # a table's or view's name, with its schema if the search path does not find it
    written_alias: str
    node: exp.Expr
    block: Block
    # Visible name -> own name; they differ under a column list, as in `t(a, b)`.
    columns: dict[str, str]
    table: Table | None = None
    source: Block | None = None  # what a view, subquery or CTE stands for
    opaque: bool = False  # a function whose columns are not known
    alias: str = ""  # unique in the statement
    mentions: list[exp.Expr] = field(default_factory=list)  # the columns that spell its alias
    used: set[str] = field(default_factory=set)  # own names of the columns that the query reads

    def __repr__(self) -> str:
        return f"<{self.name} {self.alias}>"


class ColumnRef(NamedTuple):
    relation: Relation
    name: str  # "*" is the whole row

    @property
    def column(self) -> Column | None:
        table = self.relation.table
        return table.column.get(self.name) if table else None

    @property
    def term(self) -> Term | None:
        """The select-list entry behind a column of a view, subquery or CTE."""
        source = self.relation.source
        if source is None or source.set_operation:
            return None
        return source.output_named.get(self.name)

    @property
    def origin(self) -> ColumnRef:
        """The column that this one merely passes on, through any number of subqueries."""
        term = self.term
        return term.column.origin if term and term.column else self


@dataclass(eq=False, slots=True)
class Term:
    """An expression with its names resolved: an output, a key or a predicate."""

    expression: exp.Expr | None  # None where the text spells none, as for `*` and USING
    columns: list[ColumnRef]  # those outside its subqueries
    subqueries: list[Block] = field(default_factory=list)
    column: ColumnRef | None = None  # if it is nothing but a column
    equality: tuple[ColumnRef, ColumnRef] | None = None  # if it is `column = column`
    name: str = ""
    aggregates: list[exp.Expr] = field(default_factory=list)
    windows: list[exp.Window] = field(default_factory=list)


class SortKey(NamedTuple):
    term: Term
    descending: bool
    nulls_first: bool


@dataclass(eq=False, slots=True)
class JoinedTables:
    """A JOIN as written."""

    kind: JoinKind
    left: FromItem
    right: FromItem
    node: exp.Join
    using: list[str] = field(default_factory=list)  # from USING or NATURAL
    predicates: list[Term] = field(default_factory=list)


FromItem = Relation | JoinedTables


@dataclass(eq=False, slots=True, repr=False)
class Block:
    """One SELECT, or one set operation over two `branches`."""

    node: exp.Expr
    parent: Block | None
    role: Literal["root", "from", "cte", "branch", "exists", "any", "all", "scalar"]
    children: list[Block] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    from_items: list[FromItem] = field(default_factory=list)
    joins: list[JoinedTables] = field(default_factory=list)
    where: list[Term] = field(default_factory=list)  # its conjuncts
    outputs: list[Term] = field(default_factory=list)
    output_named: dict[str, Term] = field(default_factory=dict)
    group: list[Term] = field(default_factory=list)
    having: list[Term] = field(default_factory=list)
    aggregated: bool = False
    distinct: list[Term] | None = None  # the keys of DISTINCT or DISTINCT ON
    order: list[SortKey] = field(default_factory=list)
    limit: exp.Expr | None = None
    offset: exp.Expr | None = None
    set_operation: Literal["union", "intersect", "except"] | None = None
    keeps_duplicates: bool = False
    branches: list[Block] = field(default_factory=list)
    outer_columns: list[ColumnRef] = field(default_factory=list)  # what makes it correlated
    tested: list[ColumnRef] = field(default_factory=list)  # the `x` of `x IN (this block)`
    references: int = 0  # how often a CTE is read
    materialized: bool | None = None  # what a CTE's definition asks for

    @property
    def predicates(self) -> list[Term]:
        return [term for join in self.joins for term in join.predicates] + self.where

    @property
    def terms(self) -> list[Term]:
        """What the block computes after its joins."""
        ordering = [key.term for key in self.order]
        every = [*self.outputs, *self.group, *self.having, *(self.distinct or ()), *ordering]
        return list(dict.fromkeys(every))

    def walk(self) -> Iterator[Block]:
        """This block, then those inside it."""
        pending = [self]
        while pending:
            block = pending.pop()
            yield block
            pending.extend(reversed(block.children))


@dataclass(eq=False, slots=True, repr=False)
class QueryGraph:
    sql: str
    tokens: list[Token]
    catalog: Catalog
    root: Block
    relations: list[Relation]
    resolved: dict[int, ColumnRef]  # by id() of the syntax tree's column

    def column(self, node: exp.Expr) -> ColumnRef | None:
        """The column that an expression is, if it is one."""
        return self.resolved.get(id(node.unnest()))

    @property
    def text(self) -> str:
        """The statement without the semicolon or comment that may end it."""
        return self.sql[: self.tokens[-1].end + 1]

    @property
    def roots(self) -> list[exp.Expr]:
        """The syntax trees of the statement and of the views that it reads."""
        views = [relation.source for relation in self.relations if relation.kind == "view"]
        return [block.node.root() for block in (self.root, *views) if block]

    @property
    def nested(self) -> bool:
        return bool(self.root.children)


def relations_of(item: FromItem) -> list[Relation]:
    if isinstance(item, Relation):
        return [item]
    return relations_of(item.left) + relations_of(item.right)


def selects_of(block: Block) -> list[Block]:
    """The block, or the innermost branches of its set operation."""
    return [select for branch in block.branches for select in selects_of(branch)] or [block]
