"""The query tree: frozen, hashable, and with every name resolved.

A column belongs to a `Range`, which is an id. Only the printer gives ranges their final names, so a
rule may move or nest any part without regard to scope. `Select` is one whole SELECT, as in
PostgreSQL's own `Query`, since where a SELECT begins decides how the server plans it.
"""

from __future__ import annotations

from functools import cached_property
from typing import Literal

from msgspec import Struct

from plancast.sql.catalog import Table

WHOLE_ROW, STAR = "", "*"  # the names of the columns `t` and `t.*`


class Range:
    """The identity of one FROM entry, CTE or set operation's result. Equal only to itself."""

    __slots__ = ("name", "table")

    def __init__(self, name: str, table: Table | None = None) -> None:
        self.name = name  # the alias that it would like
        self.table = table  # for a table or a view

    def __repr__(self) -> str:
        return f"<{self.name}>"


class Node(Struct, frozen=True):
    """Any part of the tree."""


class Column(Node, frozen=True):
    range: Range
    name: str  # one of its relation's `columns`, a system column, WHOLE_ROW or STAR
    is_guess: bool = False  # A function's unknown columns are in scope, so it is left unqualified.


class Const(Node, frozen=True):
    kind: Literal["integer", "numeric", "string", "boolean", "null", "bits"]
    value: str  # without quotes; "true" or "false"; bits begin with b or x


class Param(Node, frozen=True):
    number: int


class Op(Node, frozen=True):
    """An operator by PostgreSQL's name for it: LIKE is `~~`, and `!=` is `<>`."""

    name: str
    args: tuple[Expr, ...]  # one for a prefix operator
    quantifier: Literal["", "any", "all"] = ""  # over the array on its right
    schema: str = ""


class Form(Node, frozen=True):
    """A construct of the grammar, named by its keywords in lower case.

    and, or, not; is [not] null, true, false or unknown; is [not] distinct from; [not] in, with the
    list after its subject; [not] between [symmetric]; coalesce, nullif, greatest, least; row;
    array; grouping; rollup, cube, grouping sets, and a set inside those; case, with conditions and
    results in turn and then its ELSE; and "case of", which begins with its subject.
    `current_date` and its like have no args.
    """

    kind: str
    args: tuple[Expr, ...] = ()


class Cast(Node, frozen=True):
    arg: Expr
    type: str  # as pg_type.typname: int4, or _text for text[]; with its schema if one is written
    text: str  # as it is printed, with its modifiers


class Collate(Node, frozen=True):
    arg: Expr
    collation: tuple[str, ...]


class SortKey(Node, frozen=True):
    expr: Expr
    descending: bool = False
    nulls_first: bool = False
    using: str = ""  # the operator of ORDER BY ... USING, as it is printed


class Window(Node, frozen=True):
    partition: tuple[Expr, ...] = ()
    order: tuple[SortKey, ...] = ()
    frame: str = ""  # as in "ROWS BETWEEN {} PRECEDING AND CURRENT ROW"; empty for the default
    offsets: tuple[Expr, ...] = ()


class Call(Node, frozen=True):
    """A call of a function, an aggregate or a window function. `count(*)` has no args."""

    name: str
    args: tuple[Expr, ...] = ()
    schema: str = ""
    is_aggregate: bool = False  # of its SELECT's groups, and so never with `over`
    star: bool = False
    distinct: bool = False
    order: tuple[SortKey, ...] = ()
    within_group: bool = False
    filter: Expr | None = None
    over: Window | None = None
    variadic: bool = False
    arg_names: tuple[str, ...] = ()  # of the last arguments


class Sublink(Node, frozen=True):
    """A subquery in an expression. IN is `any` with `=`, and NOT IN is `not` around that."""

    kind: Literal["exists", "any", "all", "scalar", "array"]
    query: Block
    tested: Expr | None = None  # a `row` for several columns
    operator: str = ""  # as it is printed


class Opaque(Node, frozen=True):
    """Syntax that no rule reads: subscripts, fields, and the XML and JSON constructors."""

    kind: str  # the parser's name for it, or "field" or "subscript"
    texts: tuple[str, ...]  # around and between its args
    args: tuple[Expr, ...] = ()
    is_aggregate: bool = False


Expr = Column | Const | Param | Op | Form | Cast | Collate | Call | Sublink | Opaque


class Scan(Node, frozen=True):
    range: Range
    qualified: bool = False  # whether its schema is written
    only: bool = False
    sample: Opaque | None = None

    @property
    def table(self) -> Table:
        assert self.range.table
        return self.range.table

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.table.column)


class Subquery(Node, frozen=True):
    """A query in FROM. If its range has a table it is that view, and only its name is printed."""

    range: Range
    query: Block
    columns: tuple[str, ...]  # one for each output; a repeated name gets NUL and its position
    lateral: bool = False
    qualified: bool = False


class CteRef(Node, frozen=True):
    range: Range
    cte: Range
    columns: tuple[str, ...]  # by position
    is_worktable: bool = False  # a recursive CTE's mention of itself


class FunctionScan(Node, frozen=True):
    """Functions in FROM, XMLTABLE or JSON_TABLE. It may read the entries before it."""

    range: Range
    call: Call | Opaque
    columns: tuple[str, ...]  # as far as they are known
    is_complete: bool = False  # whether those are all
    ordinality: bool = False
    column_list: str = ""  # as it is printed after the alias


Relation = Scan | Subquery | CteRef | FunctionScan


class Join(Node, frozen=True):
    """A JOIN. USING and NATURAL are spelled out, and an inner one with no condition is CROSS."""

    kind: Literal["inner", "left", "right", "full"]
    left: FromItem
    right: FromItem
    on: tuple[Expr, ...] = ()  # its conjuncts


FromItem = Relation | Join


class Cte(Node, frozen=True):
    range: Range
    query: Block
    columns: tuple[str, ...]
    materialized: bool | None = None
    recursive: bool = False  # whether its WITH is
    suffix: Opaque | None = None  # SEARCH and CYCLE


class Output(Node, frozen=True):
    expr: Expr
    name: str
    starred: bool = False  # It came from a `*`, and is printed as one while its run is whole.


class Select(Node, frozen=True, dict=True, cache_hash=True):
    """One SELECT. A key that names or numbers an output holds that output's expression."""

    ctes: tuple[Cte, ...] = ()
    from_items: tuple[FromItem, ...] = ()
    where: tuple[Expr, ...] = ()  # its conjuncts
    outputs: tuple[Output, ...] = ()
    group: tuple[Expr, ...] = ()
    having: tuple[Expr, ...] = ()
    distinct: tuple[Expr, ...] | None = None  # the keys of DISTINCT ON; empty for plain DISTINCT
    order: tuple[SortKey, ...] = ()
    limit: Expr | None = None
    offset: Expr | None = None
    with_ties: bool = False
    group_distinct: bool = False
    locks: tuple[Lock, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple([each.name for each in self.outputs])


class Lock(Node, frozen=True):
    strength: str  # as in "FOR UPDATE"
    ranges: tuple[Range, ...] = ()
    policy: str = ""  # NOWAIT or SKIP LOCKED


class SetOp(Node, frozen=True, cache_hash=True):
    """UNION, INTERSECT or EXCEPT. Its ORDER BY reads the columns of `range`."""

    ctes: tuple[Cte, ...]
    kind: Literal["union", "intersect", "except"]
    keeps_duplicates: bool
    left: Block
    right: Block
    range: Range
    order: tuple[SortKey, ...] = ()
    limit: Expr | None = None
    offset: Expr | None = None
    with_ties: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.left.names


class Values(Node, frozen=True):
    rows: tuple[tuple[Expr, ...], ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple([f"column{i}" for i in range(1, len(self.rows[0]) + 1)])


Block = Select | SetOp | Values

TRUE, NULL = Const("boolean", "true"), Const("null", "")


def column_keys(names: tuple[str, ...]) -> tuple[str, ...]:
    r"""Distinct names for a subquery's columns. A repeated one can be read only through `*`.

    >>> column_keys(("a", "b", "a"))
    ('a', 'b', 'a\x002')
    """
    if len(set(names)) == len(names):
        return names
    return tuple(f"{n}\0{i}" if n in names[:i] else n for i, n in enumerate(names))


def visible(key: str) -> str:
    return key.partition("\0")[0]
