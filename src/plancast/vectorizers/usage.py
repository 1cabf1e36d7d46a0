"""What a query does with its columns, which takes time or misleads estimates, and no plan shows."""

from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple

from plancast.sql.query import Query, declared
from plancast.sql.tree import Call, Cast, Column, Expr, Form, Op, Range, Select, Sublink
from plancast.sql.type_names import TEXTS
from plancast.sql.walk import columns_of, predicates_of, walk

_PATTERNS = ("~~", "!~~", "~~*", "!~~*", "~", "!~", "~*", "!~*", "@@")
_TRAITS: tuple[str, ...] = (
    "aggregate",
    "distinct",
    "ordered",
    "window",
    "call",
    "pattern",
    "case",
    "cast",
)
_TRAITS += ("operator", "subquery", "list", "text key", "key", "numeric")
_RANGES = ("<", "<=", ">", ">=")

# Of a table: the columns read, their bytes, the last one's position, and how many are numeric;
# the bytes that go through patterns, through functions and into keys;
# its filters by equality, by range, and of other kinds; and its join columns, with their skew.
UNREAD = [0.0] * 12
_MATCHED, _CALLED, _KEYED, _EQUAL, _RANGED, _FILTERED, _JOINED, _SKEWED = range(4, 12)


class JoinColumn(NamedTuple):
    alias: str
    repeats: float  # the rows of an average value
    skew: float  # those of an average row's value, over that


class Usage(NamedTuple):
    counts: list[float]  # of the whole query
    scans: dict[Range, list[float]]  # each like UNREAD
    equal_columns: list[list[JoinColumn]]  # the sets that joins make equal


@lru_cache(8)  # The plans of one query come together.
def usage_of(query: Query) -> Usage:
    counts = Counter[str]()
    scans: dict[Range, list[float]] = defaultdict(UNREAD.copy)

    predicates: list[Expr] = []

    def add_bytes(place: int, expr: Expr) -> None:
        for column in map(query.origin, columns_of(expr, into_blocks=False)):
            scans[column.range][place] += _width(column)

    for node in walk(query.root):
        if type(node) is Column:
            continue
        if type(node) is Op:
            counts["operator"] += 1
            if node.name in _PATTERNS:
                counts["pattern"] += 1
                add_bytes(_MATCHED, node)
        elif type(node) is Call:
            counts["window" if node.over else "aggregate" if node.is_aggregate else "call"] += 1
            counts["distinct"] += node.distinct
            counts["ordered"] += bool(node.order)
            if not (node.over or node.is_aggregate) or node.distinct:
                add_bytes(_KEYED if node.distinct else _CALLED, node)
        elif type(node) is Form:
            counts["case"] += node.kind.startswith("case")
            counts["list"] += len(node.args) * node.kind.endswith("in")
        elif type(node) is Cast:
            counts["numeric" if node.type == "numeric" else "cast"] += 1
        elif type(node) is Sublink:
            counts["subquery"] += 1
        elif type(node) is Select:
            predicates += predicates_of(node)
            distinct = [each.expr for each in node.outputs] if node.distinct == () else []
            for key in (*node.group, *distinct, *(each.expr for each in node.order)):
                column = declared(query.origin(key)) if type(key) is Column else None
                counts["text key" if column and column.type in TEXTS else "key"] += 1
                add_bytes(_KEYED, key)
    for relation, names in query.used.items():
        if table := relation.table:
            read = [(i, c) for i, c in enumerate(table.columns, 1) if c.name in names]
            scans[relation][:4] = (
                len(read),
                sum([each.statistics.width if each.statistics else 8 for _, each in read]),
                read[-1][0] if read else 0,
                sum([each.type == "numeric" for _, each in read]),
            )
    totals = [
        sum([each[place] for each in scans.values()]) for place in (1, _MATCHED, _CALLED, _KEYED)
    ]
    equal_columns = _read_predicates(query, predicates, scans)
    return Usage([*[counts[name] for name in _TRAITS], *totals], scans, equal_columns)


def _read_predicates(
    query: Query, predicates: list[Expr], scans: dict[Range, list[float]]
) -> list[list[JoinColumn]]:
    """Count each table's filters and joins, and return the sets of equal columns."""
    equal: dict[Column, list[Column]] = {}
    for each in predicates:
        columns = list(map(query.origin, columns_of(each, into_blocks=False)))
        name = each.name if type(each) is Op and Column in map(type, each.args) else ""
        if len({column.range for column in columns}) == 1:
            place = _EQUAL if name == "=" else _RANGED if name in _RANGES else _FILTERED
            scans[columns[0].range][place] += 1
        elif name == "=" and len(columns) == 2:
            merged = list(dict.fromkeys(c for one in columns for c in equal.get(one, [one])))
            equal |= dict.fromkeys(merged, merged)
    keys = {column: _join_column(query, column) for column in equal}
    for column, key in keys.items():
        scan = scans[column.range]
        scan[_JOINED], scan[_SKEWED] = scan[_JOINED] + 1, max(scan[_SKEWED], key.skew)
    return [[keys[c] for c in columns] for first, columns in equal.items() if first == columns[0]]


def _join_column(query: Query, column: Column) -> JoinColumn:
    alias, table, found = query.aliases.get(column.range, ""), column.range.table, declared(column)
    if not (table and found and (statistics := found.statistics)):
        return JoinColumn(alias, 0, 0)
    distinct, common = max(statistics.distinct_among(table.rows), 1), statistics.common_frequencies
    filled = max(1 - statistics.null_fraction, 1e-9)
    rest = max(filled - sum(common), 0) ** 2 / max(distinct - len(common), 1)
    chance_equal = (sum([each * each for each in common]) + rest) / filled**2
    return JoinColumn(alias, max(table.rows, 0) * filled / distinct, chance_equal * distinct)


def _width(column: Column) -> int:
    found = declared(column)
    return found.statistics.width if found and found.statistics else 8
