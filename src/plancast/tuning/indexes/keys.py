"""Which expressions of a query an index may hold, and how it would spell them."""

from typing import NamedTuple

from plancast.planner.distribution import column_width
from plancast.sql.errors import QueryError
from plancast.sql.expression_text import ExpressionPrinter
from plancast.sql.properties import Facts
from plancast.sql.query import Query, declared
from plancast.sql.quoting import sql_name
from plancast.sql.tree import (
    Block,
    Call,
    Cast,
    Collate,
    Column,
    Const,
    Expr,
    Form,
    Op,
    Opaque,
    Range,
    Scan,
    Select,
)
from plancast.sql.type_names import NUMBERS
from plancast.sql.walk import columns_of, substituted, walk
from plancast.tuning.indexes.definition import Key

UNPADDED_TEXTS = ("text", "varchar")
_SORTABLE_CATEGORIES, _SORTABLE_TYPES = (*"BDEINSTV",), ("uuid", "bytea")
# A B-tree refuses a row of over 2,704 bytes, so that a long value could no longer be written.
_WIDEST_BYTES = 100
# Casts that no setting affects. Those from timestamptz, or from a date to text, depend on some.
_IMMUTABLE_CASTS = {
    *((source, target) for source in NUMBERS for target in (*NUMBERS, *UNPADDED_TEXTS)),
    *(
        (a, b)
        for a in (*UNPADDED_TEXTS, "bpchar", "citext", "uuid", "bool", "jsonb")
        for b in UNPADDED_TEXTS
    ),
    *((a, b) for a in ("date", "timestamp") for b in ("date", "timestamp")),
}
_PLAIN_FORMS = ("coalesce", "nullif", "greatest", "least", "case", "case of")
_DEEPEST = 20  # subqueries that a column is followed through


class Keyed(NamedTuple):
    """An expression over one scan's row."""

    range: Range
    key: Key
    expr: Expr
    type: str
    is_sortable: bool  # by a B-tree
    is_wide: bool


class _BarePrinter(ExpressionPrinter):
    def nested(self, block: Block) -> str:
        raise QueryError("an index holds no subquery")

    def column(self, column: Column, is_qualified: bool = False) -> str:
        return sql_name(column.name)


class KeyFinder:
    def __init__(self, query: Query) -> None:
        self.query, self.facts = query, Facts(query)
        self.text = _BarePrinter(Query(Select(), query.catalog)).expr

    def keyed(self, expr: Expr) -> list[Keyed]:
        """An expression as a key of each table that it comes from: several, through a UNION."""
        return [*filter(None, map(self._keyed, self._resolved(expr, _DEEPEST)))]

    def _resolved(self, expr: Expr, depth: int) -> list[Expr]:
        """The expression in terms of the tables' own columns."""
        if isinstance(expr, Column):
            if isinstance(self.query.relations.get(expr.range), Scan):
                return [expr]
            behind = self.facts.behind(expr) if depth else ()
            return [found for each in behind for found in self._resolved(each, depth - 1)]
        sources = {each: self._resolved(each, depth) for each in columns_of(expr, False)}
        if any(len(each) != 1 for each in sources.values()):
            return []
        return [substituted(expr, {column: each[0] for column, each in sources.items()})]

    def _keyed(self, expr: Expr) -> Keyed | None:
        type_of = self.facts.type_of
        while (
            isinstance(expr, Cast)
            and expr.text in UNPADDED_TEXTS
            and type_of(expr.arg) in UNPADDED_TEXTS
        ):
            expr = expr.arg
        columns = columns_of(expr)
        attributes = [*filter(None, map(declared, columns))]
        if len({each.range for each in columns}) != 1 or len(attributes) < len(columns):
            return None
        if any(each.virtual for each in attributes) or not (own := type_of(expr)):
            return None
        if isinstance(expr, Column):
            key, is_wide = Key.of(expr.name), column_width(attributes[0]) > _WIDEST_BYTES
        elif self._may_be_indexed(expr):
            texts = (each for each in attributes if each.type in UNPADDED_TEXTS)
            is_wide = own in UNPADDED_TEXTS and sum(map(column_width, texts)) > _WIDEST_BYTES
            key = Key(f"({self.text(expr)})")
        else:
            return None
        category = self.facts.resolver.category(own)
        is_sortable = category in _SORTABLE_CATEGORIES or own in _SORTABLE_TYPES
        return Keyed(columns[0].range, key, expr, own, is_sortable, is_wide)

    def _may_be_indexed(self, expr: Expr) -> bool:
        """Whether it is immutable and never fails, since a failure would refuse a write."""
        match expr:
            case Call("to_tsvector", (Const() | Cast(Const()), document)):
                return self._may_be_indexed(document)
        return all(map(self._is_immutable, walk(expr))) and not self.facts.can_fail(expr)

    def _is_immutable(self, node: object) -> bool:
        facts = self.facts
        match node:
            case Column() | Const() | Collate() | Cast(Const()) | Opaque("subscript"):
                return True
            case Cast(arg, target):
                return (facts.type_of(arg), target) in _IMMUTABLE_CASTS
            case Form(kind, args):
                types = {*map(facts.type_of, args)}
                # A lone coalesce(x) is there to keep an index from being used.
                is_plain = kind in _PLAIN_FORMS and len(args) > 1
                return is_plain and ("timestamptz" not in types or len(types) == 1)
            case Op() | Call(is_aggregate=False, over=None):
                routines = facts.routines(node)
                return bool(routines) and all(each.volatility == "i" for each in routines)
        return False
