"""The values that an expression takes, from the statistics and from some rows of its table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from plancast.postgres.timing import STATEMENT_FAILURES, Stopwatch
from plancast.rewrites.building import ZERO
from plancast.sql.catalog import Statistics, Table
from plancast.sql.printer import sql_of
from plancast.sql.properties import Facts
from plancast.sql.query import declared
from plancast.sql.tree import (
    NULL,
    Call,
    Cast,
    Column,
    Const,
    Expr,
    Join,
    Op,
    Opaque,
    Output,
    Param,
    Range,
    Scan,
    Select,
    SortKey,
    Sublink,
    Subquery,
)
from plancast.sql.walk import (
    aggregates_in,
    columns_of,
    equality_of,
    is_aggregated,
    mapped,
    substituted,
    walk,
    windows_in,
)

_ROWS, _PAGES, _LIMIT_MS = 300, 200, 2000
_LONGEST = 2000  # characters of a value
_TYPICAL = ("min", "max", "avg", "first_value", "last_value", "lag", "lead")
_DEEPEST = 20

Row = tuple[str | None, ...]


class SampledValues(NamedTuple):
    """One expression's values. Those of one table's expressions come from the same rows."""

    table: Range | None = None
    rows: tuple[str | None, ...] = ()
    driver: Range | None = None  # The first rows are those joined to that table's own, in order.
    joined: int = 0  # how many
    common: tuple[str, ...] = ()  # the commonest first
    others: tuple[str, ...] = ()


class Sampler:
    def __init__(self, facts: Facts, stopwatch: Stopwatch) -> None:
        self._facts, self._stopwatch = facts, stopwatch
        self._read: dict[str, list[Row]] = {}
        pairs = filter(None, map(equality_of, walk(facts.query.root)))  # type: ignore[arg-type]
        sources = [tuple(map(self._source, pair)) for pair in pairs]
        self._joins = [
            (one, other)
            for pair in sources
            for one, other in (pair, pair[::-1])
            if isinstance(one, Column) and isinstance(other, Column)
            if declared(one) and declared(other)
        ]

    def samples(
        self, operands: Sequence[Expr], given: Mapping[int, str | None]
    ) -> list[SampledValues]:
        """One for each operand. `given` has the values of the placeholders inside those."""
        literals = {Param(n): NULL if v is None else Const("string", v) for n, v in given.items()}
        sources = [substituted(self._source(each), literals) for each in operands]
        tables: dict[Range, list[Expr]] = {}
        found: dict[Expr, SampledValues] = {}
        for each in dict.fromkeys(sources):
            if table := _table_of(each):
                tables.setdefault(table, []).append(each)
            elif isinstance(constant := getattr(each, "arg", each), Const):
                found[each] = SampledValues(others=(constant.value,))
        for table, own in tables.items():
            alone = self._rows(self._some(table, _texts(own)))
            driver, joined = self._referred_rows(table, own)
            for i, each in enumerate(own):
                values = tuple(row[i] for row in (*joined, *alone))
                found[each] = SampledValues(
                    *(table, values, driver if joined else table, len(joined or alone)),
                    *self._by_frequency(each, values),
                )
        return [found.get(each, SampledValues()) for each in sources]

    def _source(self, expr: Expr, depth: int = 0) -> Expr:
        """The expression in the columns of tables, or else of a view that hides or groups them."""
        match expr:
            case Column() if expr.range in self._facts.sources and depth < _DEEPEST:
                behind = self._facts.behind(expr)
                source = self._source(behind[0], depth + 1) if behind else expr
                block = self._facts.sources[expr.range][1]
                is_plain = isinstance(block, Select) and not is_aggregated(block)
                is_plain &= bool((table := _table_of(source)) and _own(table).readable)
                return source if is_plain or not expr.range.table else expr
            case Call(name, (inner, *_)) if name in _TYPICAL:
                return self._source(inner, depth)
            case Sublink():
                return expr
        return mapped(expr, lambda each: self._source(each, depth))

    def _by_frequency(self, expr: Expr, values: Row) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """A key's common values are those that the tables joined to it hold most often."""
        sampled = Counter(each for each in values if each is not None)
        own = _statistics(expr)
        partners = (_statistics(other) for one, other in self._joins if one == expr)
        lists = [each.common_values for each in (own, *partners) if each and each.common_values]
        repeated = tuple(value for value, count in sampled.most_common() if count > 2)
        common = lists[0] if lists else repeated
        others = dict.fromkeys((*(own.histogram if own else ()), *sorted(sampled)))
        return common, tuple(each for each in others if each not in set(common))

    def _referred_rows(self, table: Range, exprs: Sequence[Expr]) -> tuple[Range, list[Row]]:
        """Most of a calendar's days, or of a site's users, may have no row in a joined table."""
        links = [(key, other) for key, other in self._joins if key.range is table]
        links = [(key, other) for key, other in links if (key.name,) in _own(table).keys]
        key, other = max(links, key=lambda link: _own(link[1].range).rows, default=(None, None))
        if not key or not other or _own(other.range).rows <= _own(table).rows:
            return table, []
        some, rows = Range("some"), self._some(other.range, (Output(other, "v0"),))
        order = [Output(each.expr, "place") for each in rows.order]
        rows = structs.replace(rows, outputs=(*rows.outputs, *order))
        condition = Op("=", (key, Column(some, "v0")))
        join = Join("left", Subquery(some, rows, rows.names), Scan(table, True), (condition,))
        keys = tuple(SortKey(Column(some, each.name)) for each in order)
        return other.range, self._rows(Select((), (join,), (), _texts(exprs), order=keys))

    def _rows(self, select: Select) -> list[Row]:
        try:
            if (sql := sql_of(self._facts.query.with_root(select))) not in self._read:
                self._read[sql] = []
                rows = self._stopwatch.rows(sql, _LIMIT_MS)
                self._read[sql] = [tuple(map(_unless_long, row)) for row in rows]
        except STATEMENT_FAILURES:
            return []
        return self._read[sql]

    def _some(self, table: Range, outputs: tuple[Output, ...]) -> Select:
        """A large table is read in a few of its pages, and a view from its start."""
        own, order = _own(table), tuple[SortKey, ...]()
        source = self._facts.query.relations[table]
        if own.kind not in ("view", "foreign"):
            share = Const("numeric", f"{100 * _PAGES / max(own.pages, _PAGES):.8f}")
            texts = "TABLESAMPLE system (", ") REPEATABLE (", ")"
            source = Scan(table, True, sample=Opaque("sample", texts, (share, ZERO)))
            order = (SortKey(Call("md5", (_text(Column(table, "ctid")),), "pg_catalog")),)
        return Select((), (source,), (), outputs, order=order, limit=Const("integer", str(_ROWS)))


def _table_of(expr: Expr) -> Range | None:
    ranges = {each.range for each in columns_of(expr)}
    is_computed = any(isinstance(each, Sublink | Param) for each in walk(expr))
    if len(ranges) != 1 or is_computed or aggregates_in(expr) or windows_in(expr):
        return None
    return only if (only := ranges.pop()).table else None


def _statistics(expr: Expr) -> Statistics | None:
    column = declared(expr) if isinstance(expr, Column) else None
    return column.statistics if column else None


def _own(table: Range) -> Table:
    assert table.table
    return table.table


def _texts(exprs: Sequence[Expr]) -> tuple[Output, ...]:
    return tuple(Output(_text(each), f"v{i}") for i, each in enumerate(exprs))


def _text(expr: Expr) -> Expr:
    return Cast(expr, "text", "text")


def _unless_long(value: str | None) -> str | None:
    return None if value is None or len(value) > _LONGEST else value
