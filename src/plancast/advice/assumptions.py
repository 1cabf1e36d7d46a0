"""What a piece of advice assumes of the schema, and whether a schema still grants it."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, structs

from plancast.sql.catalog import Attribute, Catalog, ForeignKey, Table
from plancast.sql.signatures import Signature

if TYPE_CHECKING:
    from plancast.sql.query import Query

# "view": not by name, but through a view or as the type that a function returns.
# "session": through a search_path that the application sets, and not that of the snapshot.
Lookup = Literal["search_path", "session", "qualified", "view"]


class AssumedTable(Struct, frozen=True, omit_defaults=True):
    """A table or view as it was when the advice was proven."""

    schema: str
    name: str
    lookup: Lookup  # how the query reaches it
    kind: str
    columns: tuple[tuple[str, str], ...]  # name and type, in order
    not_null: tuple[str, ...] = ()
    keys: tuple[tuple[str, ...], ...] = ()
    definition: str | None = None  # a view's SELECT
    foreign_keys: tuple[ForeignKey, ...] = ()
    collations: tuple[tuple[str, str], ...] | None = None  # all but the database's, if they count

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"


class Assumptions(Struct, frozen=True, omit_defaults=True):
    relations: tuple[AssumedTable, ...] = ()
    functions: tuple[str, ...] = ()  # the user's own, which must not become volatile
    results: tuple[tuple[str, str], ...] = ()  # each one's name, and a type that it returns

    def lines(self) -> Iterator[str]:
        """Say it all in words, for a person who applies the advice by hand."""
        for each in self.relations:
            found = f"{each.name} is" if each.lookup in ("search_path", "session") else "there is"
            yield f"{found} the {each.kind} {each}, with exactly these columns:"
            collated = {name: f' COLLATE "{own}"' for name, own in each.collations or ()}
            for name, kind in each.columns:
                not_null = " NOT NULL" * (name in each.not_null)
                yield f"  {name} {kind}{collated.get(name, '')}{not_null}"
            yield from (f"  and the unique key ({', '.join(key)})" for key in each.keys)
            yield from (f"  and the foreign key {_spelled(key)}" for key in each.foreign_keys)
            if each.definition:
                yield f"  and the definition {' '.join(each.definition.split())}"
        yield from (f"{name}() is not volatile" for name in self.functions)
        yield from (f"{name}() returns {kind}" for name, kind in self.results)

    def broken_by(
        self,
        tables: list[Table | None],
        volatile: list[str],
        results: Collection[tuple[str, str]],
    ) -> str | None:
        """The first that does not hold, given what each relation's or function's name finds now."""
        pairs = zip(self.relations, tables, strict=True)
        changes = [change for then, now in pairs for change in _changes(then, now)]
        changes += [f"{name}() is volatile now" for name in volatile]
        changes += [
            f"{f}() no longer returns {t}" for f, t in self.results if (f, t) not in results
        ]
        return changes[0] if changes else None

    def broken_in(self, catalog: Catalog) -> str | None:
        tables = [
            catalog.find(each.name, None if each.lookup == "search_path" else each.schema)
            for each in self.relations
        ]
        known = catalog.functions
        volatile = [f for f in self.functions if f in known and known[f].volatile]
        results = {(f, _result(e)) for f in self.functions for e in catalog.signatures.get(f, ())}
        return self.broken_by(tables, volatile, results)


def assumptions_of(query: "Query", with_foreign_keys: bool = False) -> Assumptions:
    """All that the safety check and the rewrites may have read about a query's relations.

    Only tuning's rules read collations and foreign keys, those between the query's own tables.
    """
    # Imported here, since an application that only applies advice needs none of them.
    from plancast.sql.properties import Facts
    from plancast.sql.tree import Call, Scan, Subquery
    from plancast.sql.walk import walk

    relations = []
    tables = {(each.table.schema, each.table.name) for each in query.relations if each.table}
    for own, each in query.relations.items():
        if own.table and isinstance(each, Scan | Subquery):
            written: Lookup = "qualified" if each.qualified else "search_path"
            described = _described(own.table, "view" if own in query.hidden else written)
            keys = own.table.foreign_keys if with_foreign_keys else ()
            keys = tuple(key for key in keys if key.proved and (key.schema, key.table) in tables)
            collations = _collations(own.table) if with_foreign_keys else None
            relations.append(structs.replace(described, foreign_keys=keys, collations=collations))
    facts, calls = Facts(query), (each for each in walk(query.root) if isinstance(each, Call))
    called = [each for each in calls if not facts.is_built_in(each)]
    found = {(c.name, e) for c in called for e in facts.signatures(c) if e.schema and e.result}
    for row_type, schema in sorted({(e.result, e.schema) for _, e in found if e.columns}):
        if table := query.catalog.find(row_type, schema) or query.catalog.find(row_type):
            relations.append(_described(table, "view"))
    return Assumptions(
        tuple(dict.fromkeys(relations)),
        tuple(sorted({each.name for each in called})),
        tuple(sorted({(name, _result(each)) for name, each in found})),
    )


def _result(signature: Signature) -> str:
    columns = ", ".join(kind for _, kind in signature.columns if signature.result == "record")
    return "setof " * signature.returns_set + signature.result + f"({columns})" * bool(columns)


def _described(table: Table, lookup: Lookup) -> AssumedTable:
    columns = tuple((each.name, _type(each)) for each in table.columns)
    not_null = tuple(each.name for each in table.columns if each.not_null)
    keys = tuple(tuple(sorted(key)) for key in table.keys)
    kind = "view" if table.definition else "table"
    return AssumedTable(
        table.schema, table.name, lookup, kind, columns, not_null, keys, table.definition
    )


def _collations(table: Table) -> tuple[tuple[str, str], ...]:
    return tuple((each.name, each.collation) for each in table.columns if each.collation)


def _spelled(key: ForeignKey) -> str:
    return f"({', '.join(key.columns)}) to {key.schema}.{key.table} ({', '.join(key.referenced)})"


def _type(column: Attribute) -> str:
    """With a scale or a length where that makes equal values alike, or a rule casts to it."""
    kind = f"{'virtual ' * bool(column.virtual)}{'nondeterministic ' * (not column.deterministic)}"
    if (size := column.modifier - 4) < 0 or column.type not in ("numeric", "bpchar", "varchar"):
        return kind + column.type
    digits = f"{size >> 16}, {((size & 0x7FF) ^ 1024) - 1024}"  # as PostgreSQL packs them
    return f"{kind}{column.type}({digits if column.type == 'numeric' else size})"


def _changes(then: AssumedTable, table: Table | None) -> Iterator[str]:
    """A new key, NOT NULL or scale is no change, since it takes away nothing that was proved."""
    if table is None:
        yield f"{then} is not found"
        return
    now = _described(table, then.lookup)
    if now.schema != then.schema:
        yield f"{then.name} now means {now}, and not {then}"
    if now.definition != then.definition:
        yield f"the definition of {then} has changed"
    old, new = dict(then.columns), dict(now.columns)
    for name in {**old, **new}:
        if name not in old or name not in new:
            yield f"column {name} of {then} is {'new' if name in new else 'gone'}"
        elif old[name] not in (new[name], new[name].partition("(")[0]):
            yield f"column {name} of {then} was {old[name]}, and is now {new[name]}"
    if list(old) != list(new):
        yield f"the columns of {then} are in another order"
    if then.collations is not None:
        for name, _ in sorted({*then.collations} ^ {*_collations(table)}):
            yield f"column {name} of {then} has another collation"
    for name in then.not_null:
        if name not in now.not_null:
            yield f"column {name} of {then} may be null now"
    for key in then.keys:
        if not any(set(other) <= set(key) for other in now.keys):
            yield f"({', '.join(key)}) is no longer a key of {then}"
    for lost in (each for each in then.foreign_keys if each not in table.foreign_keys):
        yield f"the foreign key {_spelled(lost)} of {then} is no longer sure to hold"
