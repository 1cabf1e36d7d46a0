"""The indexes and statistics that might serve one scan."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from msgspec.structs import replace

from plancast.planner.distribution import column_width
from plancast.sql.catalog import Table
from plancast.sql.type_names import MOMENTS, NUMBERS
from plancast.sql.walk import columns_of
from plancast.tuning.indexes.access import Access
from plancast.tuning.indexes.definition import Definition, Key, Place

_MOST_KEYS, _MOST_EQUAL, _MOST_INCLUDED, _MOST_IN_STATISTICS = 4, 3, 12, 6
# Past these, a covering index is nearly a copy of its table.
_WIDEST_INCLUDED_BYTES, _MOST_OF_A_ROW, _ROW_HEADER_BYTES = 40, 0.6, 28
_FIXED_TYPES = (*NUMBERS, *MOMENTS, "bool", "uuid", "time", "interval", "inet")
_FEWEST_PAGES = 8  # A smaller table is read whole as quickly.
_MOST_MERGED = 14  # with one first key, since their pairs multiply
_MOST_KEPT = 0.6  # of the rows, by a partial index that is worth its condition


def indexes_for(access: Access) -> list[Definition]:
    """Of the B-trees, those that serve most of the scan come first."""
    table = access.table
    if table.pages < _FEWEST_PAGES:
        return []
    place = table.schema, table.name
    plain = [Definition(*place, "btree", keys) for keys in _key_lists(access)]
    plain += [*_partial(access, plain)]
    covering = filter(None, (_covering(access, each) for each in plain))
    special = [Definition(*place, kind, (key,)) for kind, key, _ in access.lookups]
    every = dict.fromkeys([*special, *plain, *covering])
    return [each for each in every if not _begins_with_key(each, table)]


def statistics_for(access: Access) -> list[Definition]:
    """For a scan whose rows were misjudged: on its filters' columns together, or its expression."""
    keys = sorted({*access.equal, *access.ranged})[:_MOST_IN_STATISTICS]
    if len(keys) > 1 or (keys and keys[0].column is None):
        return [Definition(access.table.schema, access.table.name, "statistics", tuple(keys))]
    return []


def merged(definitions: Iterable[Definition], tables: dict[Place, Table]) -> list[Definition]:
    """Indexes that would each stand in for two or more that begin alike. The best come first."""
    families: dict[tuple[Place, Key, object], list[Definition]] = defaultdict(list)
    for each in definitions:
        family = families[each.place, each.keys[0], each.where]
        if each.kind == "btree" and len(family) < _MOST_MERGED:
            family.append(each)
    found = []
    for (place, _, _), family in families.items():
        # Each pair, and then as many as fit together.
        groups = [*combinations(family, 2), *([each, *family] for each in family)]
        for first, *others in groups:
            for other in others:
                longer = first if first.extends(other) else other if other.extends(first) else None
                if longer:
                    first = _holding(longer, first.columns | other.columns, tables[place]) or first
            found += [first] * (first not in family)
    return [*dict.fromkeys(found)]


def _key_lists(access: Access) -> Iterator[tuple[Key, ...]]:
    equal = sorted(access.equal, key=lambda key: -_distinct(access.table, key))[:_MOST_EQUAL]
    joined = [*dict.fromkeys(key for key, _ in access.joined)]
    # A rewrite may bound a column and keep its expression's test, which then says the same.
    tested = (access.expressions[key.text].expr for key in equal if not key.column)
    implied = {column.name for each in tested for column in columns_of(each)}
    ranged = [key for key in access.ranged if key.column not in implied]
    endings: list[Sequence[Key]] = [*access.orders, *([key] for key in ranged), []]
    beginnings = [equal, *([key] for key in (*equal, *joined))]
    for partner in dict.fromkeys(other for _, other in access.joined):
        keys = [key for key, other in access.joined if other == partner]
        beginnings += [keys, [*keys, *equal]]
    lists = [[*first, *_after(first, last)] for first in beginnings for last in endings]
    lists += [[*equal, key] for key in joined]
    lists += [[*equal, *_after(equal, each)] for each in access.groups]
    lists += [[key, *order] for key in access.ranged[:1] for order in access.orders]
    lists += [[*each] for each in endings] + [[key] for key in (*access.ranged, *access.either)]
    for keys in lists:
        firsts = {key.text: key for key in reversed(keys)}
        if distinct := tuple(firsts[text] for text in dict.fromkeys(key.text for key in keys)):
            yield distinct[:_MOST_KEYS]


def _after(fixed: Sequence[Key], order: Sequence[Key]) -> list[Key]:
    """What is left of an order where some keys have one value, made to begin ascending."""
    rest = [key for key in order if all(key.text != each.text for each in fixed)]
    return [key.reversed() for key in rest] if rest and rest[0].descending else rest


def _partial(access: Access, whole: Sequence[Definition]) -> Iterator[Definition]:
    conditions = tuple(sorted(access.conditions))
    if conditions and math.prod(each.share for each in conditions) <= _MOST_KEPT:
        settled = {each.column for each in conditions if not each.text.endswith(" IS NOT NULL")}
        for each in whole:
            if keys := tuple(key for key in each.keys if key.column not in settled):
                yield replace(each, keys=keys, where=conditions)


def _covering(access: Access, index: Definition) -> Definition | None:
    """The index with all that the scan reads, so that the table is not read at all."""
    if any(key.column is None for key in index.keys):
        return None
    settled = {each.column for each in index.where if each.is_equality}
    return _holding(index, access.columns - settled, access.table)


def _holding(index: Definition, columns: set[str], table: Table) -> Definition | None:
    extra = columns - {key.column for key in index.keys}
    if len(extra) > _MOST_INCLUDED or not columns <= table.column.keys():
        return None
    widths = {each.name: column_width(each) for each in table.columns}
    is_bounded = all(_is_short(table, name) for name in extra)
    is_narrow = sum(widths[name] for name in columns) <= _MOST_OF_A_ROW * (
        sum(widths.values()) + _ROW_HEADER_BYTES
    )
    included = tuple(name for name in widths if name in extra)
    return replace(index, included=included) if is_bounded and is_narrow else None


def _is_short(table: Table, name: str) -> bool:
    """Whether no value can outgrow an index's row, which would make its write fail."""
    column = table.column[name]
    is_text = column.type in ("varchar", "bpchar") and 0 < column.modifier <= 260
    is_short = is_text or column.type in _FIXED_TYPES
    return is_short and not column.virtual and column_width(column) <= _WIDEST_INCLUDED_BYTES


def _begins_with_key(index: Definition, table: Table) -> bool:
    """Whether a unique index already finds the same single rows."""
    names = [key.column for key in index.keys if not key.operator_class]
    return index.kind == "btree" and any({*key} == {*names[: len(key)]} for key in table.keys)


def _distinct(table: Table, key: Key) -> float:
    statistics = table.column[key.column].statistics if key.column else None
    return statistics.distinct_among(table.rows) if statistics else table.rows
