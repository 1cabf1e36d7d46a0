"""Foreign keys that a schema does not declare, from its names, types, indexes and statistics."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from plancast.sql.catalog import Attribute, Table
from plancast.workloads.generator.columns import (
    distinct_count,
    family,
    is_comparable,
    leads_index,
    row_count,
    unique_keys,
)

Reference = tuple[Table, tuple[str, ...], Table, tuple[str, ...]]

_KEY_ENDINGS = ("uuid", "number", "code", "key", "num", "id", "sk", "fk", "pk", "no", "nr")
_GENERIC_NAMES = ("", "name", "title", "description", "label", "slug", "value", "type", "status")
_SHORTEST_PART = 4  # of a name, to be taken for the whole


@dataclass(eq=False)
class _Field:
    """A column with its name taken apart: `ss_sold_date_sk` has stem `solddate`, ending `sk`."""

    table: Table
    column: Attribute
    stem: str
    ending: str

    @cached_property
    def distinct(self) -> float:
        return distinct_count(self.table, (self.column.name,))

    @cached_property
    def bounds(self) -> tuple[float, float] | None:
        statistics = self.column.statistics
        if not statistics or family(self.column) != "number":
            return None
        values = [float(v) for v in (*statistics.common_values, *statistics.histogram)]
        return (min(values), max(values)) if values else None

    @cached_property
    def subject(self) -> str:
        """What it identifies."""
        return self.stem or _singular(_letters(self.table.name))

    @property
    def is_named_after_table(self) -> bool:
        return self.subject == _singular(_letters(self.table.name))

    @property
    def names_its_table(self) -> bool:
        """Loosely: `custkey` names `customer`."""
        words = _words(self.table.name)
        return self.subject in _singular("".join(words)) or any(
            word.startswith(self.stem) for word in words
        )


def infer_references(tables: list[Table]) -> Iterator[Reference]:
    """References from the tables that declare none. Each column is looked up, never compared."""
    fields = [_fields(table) for table in tables]
    keys = _Keys(fields)
    taken: set[_Field] = set()
    for own, key in _composite_references(fields):
        taken.update(own)
        yield _reference(own, key)
    unmatched: dict[tuple[str, ...], list[_Field]] = defaultdict(list)
    for field in (field for own in fields for field in own if not field.table.foreign_keys):
        if target := keys.named_by(field):
            yield _reference([field], [target])
        elif field.stem and field.ending and field not in taken and _looks_joined(field):
            name = (field.table.schema, field.stem, field.ending, family(field.column))
            unmatched[name].append(field)
    for group in unmatched.values():
        # Namesakes such as `movie_id`, where no table is called `movie`.
        widest = max(group, key=lambda field: field.distinct)
        target = keys.spanned_by(group) or widest
        yield from (_reference([field], [target]) for field in group if field is not target)


class _Keys:
    """The single-column keys of a schema, under each name that other tables may give them."""

    def __init__(self, fields: list[list[_Field]]) -> None:
        self._whole: dict[tuple[str, ...], _Field] = {}
        self._short: dict[tuple[str, ...], _Field] = {}
        self._first: dict[int, _Field] = {}
        keys = [key for own in fields for key in _single_keys(own)]
        self._all = set(keys)
        self._stems = {id(own[0].table): {f.stem for f in own if f.ending} for own in fields if own}
        for key in keys:
            self._first.setdefault(id(key.table), key)
        for key in sorted(keys, key=_precedence):
            self._add(key)
        self._by_top = sorted(
            ((key.bounds[1], key) for key in keys if key.bounds and key.ending),
            key=lambda entry: entry[0],
        )

    def _add(self, key: _Field) -> None:
        table = _letters(key.table.name)
        names = [key.stem]
        if self._first[id(key.table)] is key or not key.stem:
            names += [_singular(table), table, table.removesuffix("s")]
        for name in filter(None, names):
            for entry in _entries(key, name):
                self._whole.setdefault(entry, key)
        if not key.ending:
            return
        words = _words(key.table.name)
        # `addr` for address, `cdemo` for customer_demographics, `kind` for kind_type,
        # `user` for auth_user.
        short = [key.subject[:size] for size in range(_SHORTEST_PART, len(key.subject))]
        short += [table[:1] + key.subject, _singular(words[-1]) if words else table]
        for name in short:
            # movie_info holds a movie_id itself, so it is not the table of movies.
            if name not in self._stems[id(key.table)]:
                for entry in _entries(key, name):
                    self._short.setdefault(entry, key)

    def named_by(self, field: _Field) -> _Field | None:
        stem = field.stem
        if stem in _GENERIC_NAMES and not (stem and field.ending):
            return None
        if stem == "parent" and (own := self._first.get(id(field.table))):
            return own if own is not field and _fits(field, own) else None
        own_key = field in self._all and field.names_its_table
        # A role may come first, as in `owneruserid`. The longest match wins.
        for start in range(max(len(stem) - 2, 1)) if field.ending and not own_key else (0,):
            for key in self._called(stem[start:], field):
                if key is field and not start:
                    break
                if _fits(field, key) and _is_plausible(field, key):
                    return key if key.is_named_after_table or not own_key else None
        return None

    def _called(self, name: str, field: _Field) -> Iterator[_Field]:
        entries = list(_entries(field, name))
        yield from filter(None, map(self._whole.get, entries))
        if len(name) >= _SHORTEST_PART:
            shortened = filter(None, map(self._short.get, entries))
            yield from (key for key in shortened if key.ending == field.ending)

    def spanned_by(self, group: list[_Field]) -> _Field | None:
        """The one key whose numbers end where those of the group do."""
        top = max((field.bounds[1] for field in group if field.bounds), default=0)
        if top < 100 or any(field in self._all for field in group):
            return None
        start = bisect_left(self._by_top, top * 0.995, key=lambda entry: entry[0])
        near = [key for end, key in self._by_top[start : start + 2] if end <= top * 1.005]
        alone = len(near) == 1 and all(_fits(field, near[0]) for field in group)
        return near[0] if alone and group[0].stem not in self._stems[id(near[0].table)] else None


def _entries(field: _Field, name: str) -> Iterator[tuple[str, ...]]:
    """From the closest match to the loosest: the same schema and ending come first."""
    for schema in (field.table.schema, ""):
        for ending in (field.ending, "any"):
            yield schema, name, ending, family(field.column)


def _precedence(key: _Field) -> tuple[bool, bool, float, int]:
    """Of two keys with one name, the first is the one that the other refers to."""
    return (
        not key.is_named_after_table,
        not key.names_its_table,
        -key.table.rows,
        len(key.table.name),
    )


def _single_keys(fields: list[_Field]) -> list[_Field]:
    if not fields:
        return []
    table, first = fields[0].table, fields[0]
    named = {field.column.name: field for field in fields}
    keys = [named[key[0]] for key in unique_keys(table) if len(key) == 1 and key[0] in named]
    for field in fields:
        if field in keys or not field.ending:
            continue
        leading = field is first and field.names_its_table and not unique_keys(table)
        if statistics := field.column.statistics:
            # In a small table, any column may be unique by chance.
            unique = statistics.distinct <= -0.95 and (field.names_its_table or table.rows >= 100)
        else:
            unique = leading
        if unique:
            keys.append(field)
    return keys


def _composite_references(
    fields: list[list[_Field]],
) -> Iterator[tuple[list[_Field], list[_Field]]]:
    """Tables that hold all the columns of another's composite key."""

    def label(field: _Field) -> tuple[str, ...]:
        return field.table.schema, field.subject, field.ending, family(field.column)

    holders: dict[tuple[str, ...], dict[int, _Field]] = defaultdict(dict)
    keys: dict[frozenset[tuple[str, ...]], list[_Field]] = {}
    for own in sorted(filter(None, fields), key=lambda own: -own[0].table.rows):
        named = {field.column.name: field for field in own}
        for field in own:
            holders[label(field)][id(field.table)] = field
        for names in unique_keys(own[0].table):
            if len(names) > 1 and set(names) <= set(named):
                key = [named[name] for name in names]
                keys.setdefault(frozenset(map(label, key)), key)
    for key in keys.values():
        parts = [holders[label(field)] for field in key]
        for table in min(parts, key=len):
            own = [part[table] for part in parts if table in part]
            if len(own) == len(key) and own != key and not own[0].table.foreign_keys:
                yield own, key


def _fits(field: _Field, key: _Field) -> bool:
    """Whether the types and statistics leave room for a reference."""
    if family(field.column) != family(key.column):
        return False
    if field.bounds and key.bounds:
        (low, high), (key_low, key_high) = field.bounds, key.bounds
        if low > key_high or high < key_low:
            return False
    analyzed = field.column.statistics and key.column.statistics
    return not analyzed or field.distinct <= 2 * key.distinct + 10


def _is_plausible(field: _Field, key: _Field) -> bool:
    """A bare name such as `customer` or `views` needs more evidence than `customer_id`."""
    if field.table is key.table and field.subject == key.subject:
        return False
    if field.ending or not key.ending:
        return True
    return leads_index(field.table, field.column.name)


def _looks_joined(field: _Field) -> bool:
    """Indexed, or with few rows for each value: a join on it stays small."""
    if leads_index(field.table, field.column.name):
        return True
    if not field.column.statistics:
        whole = field.column.type.startswith("int") or family(field.column) != "number"
        return whole and field.ending in ("id", "key", "sk") and len(field.stem) >= _SHORTEST_PART
    return field.distinct >= max(row_count(field.table) / 10, 100)


def _reference(own: list[_Field], key: list[_Field]) -> Reference:
    names, key_names = (tuple(field.column.name for field in side) for side in (own, key))
    return own[0].table, names, key[0].table, key_names


def _fields(table: Table) -> list[_Field]:
    split = [_words(column.name) for column in table.columns]
    # The `l_` of TPC-H's lineitem says nothing about what a column refers to.
    prefixed = len(split) > 1 and all(len(w) > 1 and w[0] == split[0][0] for w in split)
    prefixed = prefixed and len(split[0][0]) < _SHORTEST_PART
    return [
        _Field(table, column, *_stem_and_ending(words[1:] if prefixed else words))
        for column, words in zip(table.columns, split, strict=True)
        if is_comparable(column) and family(column) != "bool"
    ]


def _stem_and_ending(words: list[str]) -> tuple[str, str]:
    if len(words) > 1 and words[0] in ("id", "fk"):
        return "".join(words[1:]).removesuffix("id"), "id"
    name = "".join(words)
    ending = next((ending for ending in _KEY_ENDINGS if name.endswith(ending)), "")
    return name.removesuffix(ending), ending


def _words(name: str) -> list[str]:
    return "".join(c if c.isalnum() else " " for c in name.lower()).split()


def _letters(name: str) -> str:
    return "".join(_words(name))


def _singular(name: str) -> str:
    if name.endswith("ies"):
        return name[:-3] + "y"
    if name.endswith(("sses", "uses", "xes", "ches", "shes")):
        return name[:-2]
    return name if name.endswith(("ss", "us")) else name.removesuffix("s")
