"""What a query asks of each table that it scans: its filters, joins, orders and columns."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from plancast.planner.constants import constant
from plancast.planner.distribution import Distribution, like_prefix
from plancast.sql.catalog import Attribute, Table
from plancast.sql.errors import QueryError
from plancast.sql.query import Query, declared
from plancast.sql.tree import (
    Call,
    Cast,
    Column,
    Const,
    Expr,
    Form,
    Op,
    Range,
    Scan,
    Select,
    SortKey,
    Sublink,
)
from plancast.sql.walk import (
    aggregates_in,
    grouping_keys,
    is_aggregated,
    operands,
    parts_in,
    predicates_of,
    ranges_read,
    terms_of,
    windows_in,
)
from plancast.tuning.indexes.definition import Condition, Key, Kind
from plancast.tuning.indexes.keys import UNPADDED_TEXTS, Keyed, KeyFinder

T = TypeVar("T")

_RANGES = ("<", "<=", ">", ">=")
_PATTERNS = ("~~", "~~*", "~", "~*")
_GIN_OPERATORS = {
    "jsonb": ("@>", "?", "?|", "?&", "@?", "@@"),
    "tsvector": ("@@",),
    "array": ("@>", "<@", "&&"),
}
_FEW_VALUES = 12  # A constant for a column of so few is likely a state or a kind, and to stay.


class Lookup(NamedTuple):
    """A condition that a plain B-tree cannot serve."""

    kind: Kind
    key: Key
    predicate: Expr


@dataclass(eq=False)
class Access:
    """Each list of keys is in the query's order, without repeats."""

    range: Range
    table: Table
    columns: set[str]  # those that are read
    equal: list[Key] = field(default_factory=list)  # to one value
    ranged: list[Key] = field(default_factory=list)  # to a range or a list of values
    joined: list[tuple[Key, frozenset[Range]]] = field(default_factory=list)  # and to what
    either: list[Key] = field(default_factory=list)  # filtered in one arm of an OR
    orders: list[tuple[Key, ...]] = field(default_factory=list)  # of which the first rows count
    groups: list[tuple[Key, ...]] = field(default_factory=list)  # orders that would spare a sort
    lookups: list[Lookup] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)  # that a partial index could have
    expressions: dict[str, Keyed] = field(default_factory=dict)  # by their keys' texts


def accesses_of(query: Query, trigrams: str | None) -> list[Access]:
    """How a query reads each table. `trigrams` is pg_trgm's operator class, if it is available."""
    reader = _AccessFinder(query, trigrams)
    with suppress(QueryError, RecursionError):
        for block in query.blocks():
            if isinstance(block, Select):
                reader.read(block)
    return [*reader.accesses.values()]


def is_indexable(table: Table) -> bool:
    """An index on a parent by inheritance would hold none of its children's rows."""
    is_stored = table.kind in ("table", "materialized") and not table.children
    return is_stored or table.kind == "partitioned"


class _AccessFinder(KeyFinder):
    def __init__(self, query: Query, trigrams: str | None) -> None:
        super().__init__(query)
        self._trigrams = trigrams
        self.accesses = {
            own: Access(own, scan.table, set(query.used[own]))
            for own, scan in query.relations.items()
            if isinstance(scan, Scan) and is_indexable(scan.table) and not scan.sample
        }

    def read(self, select: Select) -> None:
        for predicate in (*predicates_of(select), *select.having):
            self._predicate(predicate, is_required=True)
        terms = terms_of(select)
        for sublink in parts_in(Sublink, *predicates_of(select), *terms):
            if sublink.tested is not None and sublink.operator == "=":
                self._membership(sublink)
        is_cut = bool(select.limit or select.distinct) and not is_aggregated(select)
        self._order(select.order, is_cut)
        self._order([SortKey(each) for each in grouping_keys(*select.group)], is_cut=False)
        if select.distinct == ():
            self._order([SortKey(each.expr) for each in select.outputs], is_cut=False)
        for window in filter(None, (call.over for call in windows_in(*terms))):
            self._order([*map(SortKey, window.partition), *window.order])
        for call in aggregates_in(*terms):
            if isinstance(call, Call) and call.name in ("min", "max"):
                self._order([*map(SortKey, call.args)])

    def _found(self, expr: Expr) -> Iterable[tuple[Access, Keyed]]:
        for keyed in self.keyed(expr):
            if access := self.accesses.get(keyed.range):
                if keyed.key.column is None:
                    access.expressions.setdefault(keyed.key.text, keyed)
                yield access, keyed

    def _predicate(self, predicate: Expr, is_required: bool) -> None:
        def compared(tested: Expr, is_equal: bool, *others: Expr) -> None:
            self._compared(tested, is_equal, others, predicate, is_required)

        match predicate:
            case Op(name, (Form("row", lefts), Form("row", rights)), "") if name in _RANGES:
                compared(lefts[0], False, *rights)
                self._order([*map(SortKey, lefts)])
            case Op(name, (left, right), "") if name == "=" or name in _RANGES:
                compared(left, name == "=", right)
                compared(right, name == "=", left)
            case Op("=", (tested, array), "any"):
                compared(tested, False, array)
            case Op(name, (tested, other), ""):
                self._lookup(name, tested, other, predicate)
            case Form("in" | "between", (tested, *others)):
                compared(tested, len(others) == 1, *others)
            case Form("is null", (tested,)) | Form("not", (Column() as tested,)):
                compared(tested, True)
            case Column():
                compared(predicate, True)
            case Form("or", arms):
                for each in operands("and", *arms):
                    self._predicate(each, is_required=False)
        if is_required:
            self._condition(predicate)

    def _compared(
        self, tested: Expr, is_equal: bool, others: Sequence[Expr], whole: Expr, is_required: bool
    ) -> None:
        theirs = frozenset(each for other in others for each in ranges_read(other))
        if not theirs.isdisjoint(ranges_read(tested)):
            return
        for access, (_, key, _, _, is_sortable, is_wide) in self._found(tested):
            if not is_sortable:
                continue
            if is_wide:
                access.lookups += [Lookup("hash", key, whole)] * (is_equal and bool(others))
            elif not is_required:
                _add(access.either, key)
            elif is_equal and theirs:
                _add(access.joined, (key, theirs))
            else:
                _add(access.equal if is_equal else access.ranged, key)

    def _membership(self, sublink: Sublink) -> None:
        """IN (subquery) joins each tested expression to one of the subquery's columns."""
        assert sublink.tested is not None
        tested = sublink.tested
        lefts = tested.args if isinstance(tested, Form) and tested.kind == "row" else (tested,)
        for left, right in zip(lefts, self.facts.columns(sublink.query), strict=False):
            self._compared(left, True, [right], sublink, True)
            self._compared(right, True, [left], sublink, True)

    def _lookup(self, operator: str, tested: Expr, other: Expr, predicate: Expr) -> None:
        for access, keyed in self._found(tested):
            key, own = keyed.key, "array" if keyed.type.startswith("_") else keyed.type
            found: list[tuple[Kind, str]] = []
            if operator in _GIN_OPERATORS.get(own, ()):
                is_containment = own == "jsonb" and not operator.startswith("?")
                found += (("gin", name) for name in ["jsonb_path_ops"] * is_containment + [""])
            elif own.endswith("range") and operator in _GIN_OPERATORS["array"]:
                found.append(("gist", ""))
            elif own in UNPADDED_TEXTS and operator in (*_PATTERNS, "%", "^@"):
                if not keyed.is_wide and (operator == "^@" or _has_prefix(operator, other)):
                    found.append(("btree", "text_pattern_ops"))
                elif self._trigrams and operator != "^@":
                    found.append(("gin", self._trigrams))
            for kind, name in found:
                access.lookups.append(Lookup(kind, key._replace(operator_class=name), predicate))

    def _condition(self, predicate: Expr) -> None:
        match predicate:
            case Form("is null" | "is not null", (Column() as column,)):
                is_equality, has_value = False, False
            case (
                (Column() as column)
                | Form("not" | "is true" | "is false", (Column() as column,))
                | Op("=", (Column() as column, Const("boolean")), "")
            ):
                is_equality, has_value = True, False
            case Op("=", (Column() as column, Const("string" | "integer")), ""):
                is_equality, has_value = True, True
            case _:
                return
        if (access := self.accesses.get(column.range)) and (own := declared(column)):
            distinct = own.statistics.distinct if own.statistics else 0
            is_dated = self.facts.resolver.category(own.type) == "D"
            if not has_value or (0 < distinct <= _FEW_VALUES and not is_dated):
                facts = column.name, is_equality, has_value, _share(predicate, own, access.table)
                _add(access.conditions, Condition(self.text(predicate), *facts))

    def _order(self, order: Sequence[SortKey], is_cut: bool = True) -> None:
        """Note as much of an order as one table decides. An index is read in both directions."""
        orders: dict[Access, list[Key]] = {}
        for position, each in enumerate(order):
            for access, keyed in self._found(each.expr) if not each.using else ():
                keys = orders.setdefault(access, [])
                if len(keys) == position and keyed.is_sortable and not keyed.is_wide:
                    is_back = order[0].descending
                    direction = each.descending != is_back, each.nulls_first != is_back
                    keys.append(Key(*keyed.key[:2], *direction))
        for access, keys in orders.items():
            if keys:
                _add(access.orders if is_cut else access.groups, tuple(keys))


def _share(condition: Expr, column: Attribute, table: Table) -> float:
    values = Distribution(column, table.rows)
    match condition:
        case Form("is null" | "is not null" as kind):
            return values.nulls if kind == "is null" else 1 - values.nulls
        case Op(_, (_, value)):
            return values.equal(constant(value, column.type))
    is_false = isinstance(condition, Form) and condition.kind != "is true"
    return values.equal(constant(Const("boolean", str(not is_false).lower()), column.type))


def _has_prefix(operator: str, pattern: Expr) -> bool:
    pattern = pattern.arg if isinstance(pattern, Cast) else pattern
    return operator == "~~" and isinstance(pattern, Const) and bool(like_prefix(pattern.value))


def _add(items: list[T], item: T) -> None:
    if item not in items:
        items.append(item)
