"""Values that are equal and yet differ, such as `1 mon` and `30 days`.

Which of them a GROUP BY, a DISTINCT or a `max` keeps depends on the plan.
"""

from collections.abc import Hashable
from functools import cache, cached_property

from plancast.sql.query import Query, declared
from plancast.sql.signatures import UNTYPED
from plancast.sql.tree import (
    Call,
    Cast,
    Collate,
    Column,
    Const,
    CteRef,
    Expr,
    Form,
    Op,
    Opaque,
    Sublink,
)
from plancast.sql.type_names import FLOATS, INTEGERS, MOMENTS, NUMBERS
from plancast.sql.types import COMPARISONS, Types
from plancast.sql.walk import children, columns_of, walk

RANGES = tuple(f"{of}range" for of in ("int4", "int8", "date", "ts", "tstz"))

_COLLATABLE = ("text", "varchar", "bpchar", "name", "citext", UNTYPED)
# Equal values of these types are the same value, under a deterministic collation.
_IDENTICAL = {
    *(*INTEGERS, "text", "varchar", "bool", "bytea", "uuid", "oid", "name", "char", "money", "tid"),
    *(*MOMENTS, "time", "timetz", "inet", "cidr", "macaddr", "macaddr8", "bit", "varbit", "pg_lsn"),
    *(*RANGES, *(each.replace("range", "multirange") for each in RANGES), UNTYPED),
}
_BYTEWISE_COLLATIONS = ("C", "POSIX", "default", "ucs_basic")
_KEEP_SCALE = ("+", "-", "*", "abs", "sum", "min", "max")
_SET_SCALE = ("round", "floor", "ceil", "ceiling")
# These give equal results for equal numbers.
_BY_VALUE = {
    *(*COMPARISONS, *_KEEP_SCALE, *_SET_SCALE, "avg", "count", "trunc", "sign"),
    *("stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp"),
    *("range_agg", "range_intersect_agg"),
}


class Lookalikes:
    def __init__(self, query: Query, types: Types) -> None:
        self._query, self._types = query, types
        self.ignores_bytes, self._width = cache(self._ignores_bytes), cache(self._width_of)

    def are_absent(self, expr: Expr) -> bool:
        """Whether the query can tell no two equal values of an expression apart.

        Equal numbers, such as 1.0 and 1.00 or 0 and -0, count as the same unless the query turns
        some into text or the like.
        """
        of = self._types.type_of(expr)
        if self.ignores_bytes(expr):
            return False
        if self.are_absent_from(of) or (
            of in ("numeric", "bpchar") and self._width(expr) is not None
        ):
            return True
        return of in NUMBERS and not self._spells_out_numbers

    def are_absent_from(self, of: str | None) -> bool:
        """Whether a type's equal values are identical. An array's are if its elements' are."""
        element = of and of.removeprefix("_")
        return element in _IDENTICAL or self._types.resolver.category(element) == "E"

    def has_own_collation(self, expr: Expr) -> bool:
        """Whether an expression may compare under another collation than the database's."""
        of = (self._types.type_of(expr) or "").removeprefix("_")
        if of in ("", "name") or isinstance(expr, Collate):
            return True
        if of not in _COLLATABLE:
            return False
        if not isinstance(expr, Column):
            parts = self._types.columns(expr.query) if isinstance(expr, Sublink) else children(expr)
            return any(self.has_own_collation(each) for each in parts if isinstance(each, Expr))
        if own := declared(expr):
            return bool(own.collation)
        _, source = self._types.sources.get(expr.range, ((), None))
        behind = source.args if isinstance(source, Call) else self._types.behind(expr)
        return any(map(self.has_own_collation, behind))

    def _ignores_bytes(self, expr: Expr) -> bool:
        """Whether an expression may compare under a nondeterministic collation, or as citext."""
        if (of := self._types.type_of(expr)) and of.removeprefix("_") not in _COLLATABLE:
            return False
        return any(map(self._brings_collation, walk(expr)))

    def _brings_collation(self, node: object) -> bool:
        if isinstance(node, Collate):
            return node.collation[-1] not in _BYTEWISE_COLLATIONS
        if isinstance(node, Cast):
            return "citext" in node.type or self._types.type_of(node) is None
        if not isinstance(node, Column):
            return False
        if own := declared(node):
            return not own.deterministic
        _, source = self._types.sources.get(node.range, ((), None))
        behind = source.args if isinstance(source, Call) else self._types.behind(node)
        return self._types.type_of(node) is None or any(map(self.ignores_bytes, behind))

    def _width_of(self, expr: Expr) -> Hashable:
        """What stands for the scale or length to which all values are padded, or else None."""
        if self._types.type_of(expr) in INTEGERS:
            return 0
        match expr:
            case Column() if (own := declared(expr)) and own.modifier >= 0:
                return own.modifier
            case Column():
                relation = self._query.relations.get(expr.range)
                widths = set(map(self._width, self._types.behind(expr)))
                is_growing = isinstance(relation, CteRef) and relation.is_worktable
                return widths.pop() if len(widths) == 1 and not is_growing else None
            case Op(name, args) | Call(name, args) if name in _KEEP_SCALE:
                is_fixed = all(self._width(each) is not None for each in args)
            case Call(name, args) if name in _SET_SCALE or name == "extract":
                is_fixed = name == "extract" or all(isinstance(each, Const) for each in args[1:])
            case _:
                is_fixed = isinstance(expr, Const) or (isinstance(expr, Cast) and "(" in expr.text)
        return expr if is_fixed and self._types.is_built_in(expr) else None

    @cached_property
    def _spells_out_numbers(self) -> bool:
        """Whether anything in the query could give other results for two equal numbers."""
        type_of = self._types.type_of
        for node in walk(self._query.root):
            match node:
                case Op(name) | Call(name) if name in _BY_VALUE and self._types.is_built_in(node):
                    continue
                case Cast(arg) if type_of(node) not in NUMBERS:
                    args: tuple[Expr, ...] = (arg,)
                case Op(_, args) | Call(_, args) | Opaque(_, _, args) | Form("array" | "row", args):
                    pass
                case Sublink("array", query):
                    args = self._types.columns(query)
                case _:
                    continue
            for each in filter(columns_of, args):
                of = type_of(each)
                if of in (None, *FLOATS) or (of == "numeric" and self._width(each) is None):
                    return True
        return False
