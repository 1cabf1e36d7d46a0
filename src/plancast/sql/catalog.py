"""A snapshot of what the planner knows about a database: tables, statistics and settings."""

from functools import cache, cached_property
from itertools import starmap, zip_longest
from pathlib import Path
from typing import Literal

from msgspec import Struct, json, structs

from plancast.sql.signatures import Resolver, Signature, Type

_BYTEWISE_CLASSES = ("text_pattern_ops", "varchar_pattern_ops", "bpchar_pattern_ops")


class Statistics(Struct, frozen=True, dict=True):
    """One row of pg_stats, with values in PostgreSQL's text form (ISO dates, UTC)."""

    null_fraction: float
    width: int
    distinct: float  # negative: that share of the rows
    common_values: tuple[str, ...] = ()
    common_frequencies: tuple[float, ...] = ()
    histogram: tuple[str, ...] = ()
    correlation: float = 0.0

    def distinct_among(self, rows: float) -> float:
        """0 if it is not known."""
        return self.distinct if self.distinct >= 0 else -self.distinct * rows


class Attribute(Struct, frozen=True):
    name: str
    type: str  # pg_type.typname, of the base type for a domain: int4, text, timestamptz
    not_null: bool = False
    statistics: Statistics | None = None
    # False where equal values can differ in their bytes, as under a case-insensitive collation.
    deterministic: bool = True
    collation: str = ""  # unless it is the database's
    modifier: int = -1  # atttypmod: a numeric's digits or a char's length; -1 if none is known
    virtual: bool | None = None  # generated as it is read; None if the catalog does not say


class IndexKey(Struct, frozen=True, omit_defaults=True):
    """How an index holds one of its key columns."""

    expression: str = ""  # unless it is a plain column
    descending: bool = False
    nulls_first: bool = False
    operator_class: str = ""  # unless it is the default for the column's type
    collation: str = ""  # unless it is the column's


class Index(Struct, frozen=True):
    """A valid index."""

    name: str
    columns: tuple[str | None, ...]  # key columns; None stands for an expression
    unique: bool = False  # and enforced at once, not deferrable
    primary: bool = False
    method: str = "btree"
    pages: int = 1
    included: tuple[str, ...] = ()
    partial: bool = False
    keys: tuple[IndexKey, ...] = ()  # one for each of `columns`, if the catalog says
    predicate: str = ""  # a partial index's WHERE, if the catalog says


class ForeignKey(Struct, frozen=True):
    columns: tuple[str, ...]
    schema: str
    table: str
    referenced: tuple[str, ...]
    # Whether a query is sure to find each referenced row. The planner trusts any foreign key.
    proved: bool = False


class Partition(Struct, frozen=True):
    schema: str
    name: str
    # A range's ends in the first key, with None for no end; a list's values; or a hash's modulus
    # and remainder. The default partition has none.
    values: tuple[str | None, ...]


class Partitioning(Struct, frozen=True):
    strategy: Literal["range", "list", "hash"]
    keys: tuple[str | None, ...]  # None stands for an expression
    partitions: tuple[Partition, ...]  # each may be partitioned in turn


class Table(Struct, frozen=True, dict=True):
    """A relation that a query can name. A partitioned table's sizes add up its partitions."""

    schema: str
    name: str
    columns: tuple[Attribute, ...]
    kind: Literal["table", "partitioned", "view", "materialized", "foreign"] = "table"
    rows: float = -1.0  # scaled to the present size, as the planner does; -1 if never analyzed
    pages: int = 0
    visible_fraction: float = 0.0
    indexes: tuple[Index, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    definition: str | None = None  # a view's SELECT
    children: tuple[str, ...] = ()  # names of its leaf partitions, or the tables that inherit it
    partitioning: Partitioning | None = None
    row_security: bool = False  # whether policies apply to the role that took the snapshot
    readable: bool = True  # whether the role that took the snapshot may SELECT from it

    @cached_property
    def column(self) -> dict[str, Attribute]:
        return {column.name: column for column in self.columns}

    @cached_property
    def keys(self) -> tuple[tuple[str, ...], ...]:
        """The lists of columns in which no two rows are equal, by those columns' own equality."""

        def is_plain(name: str | None, key: IndexKey | None) -> bool:
            if name is None or name not in self.column:
                return False
            by_bytes = key is None or key.operator_class in ("", *_BYTEWISE_CLASSES)
            is_own = key is not None and not (key.operator_class or key.collation)
            return is_own or (by_bytes and self.column[name].deterministic)

        return tuple(
            tuple(filter(None, index.columns))
            for index in self.indexes
            if index.unique and not index.partial
            if all(starmap(is_plain, zip_longest(index.columns, index.keys)))
        )

    @cached_property
    def names(self) -> dict[str, str]:
        """Each column's name under itself, as a query with no column list sees them."""
        return {column.name: column.name for column in self.columns}


class Function(Struct, frozen=True, array_like=True):
    """What holds for any overload of a function's name."""

    volatile: bool = False
    aggregate: bool = False
    returns_set: bool = False
    user_defined: bool = False  # not PostgreSQL's own


class Catalog(Struct, frozen=True, dict=True):
    """All of a workload's tables on one server.

    A workload's *database* is a search path on that server: CoSQL has one for each of its SQLite
    files, and a user's own database has one in all.
    """

    tables: tuple[Table, ...]
    databases: dict[str, tuple[str, ...]]
    server_version: int = 0  # server_version_num
    settings: dict[str, str] = {}  # pg_settings.setting of the planner's parameters
    functions: dict[str, Function] = {}
    # Of all else that steers the planner, so that plans are not reused once that has changed.
    digest: str = ""
    signatures: dict[str, tuple[Signature, ...]] = {}  # of the functions
    operators: dict[str, tuple[Signature, ...]] = {}  # with the casts
    types: dict[str, Type] = {}

    @cached_property
    def resolver(self) -> Resolver:
        """What finds the overload behind a call.

        A catalog of the first release has no signatures. Those of PostgreSQL's common functions
        stand in, and of any other function only what holds for its name is known.
        """
        if self.signatures:
            return Resolver(self.signatures, self.operators, self.types, self.search_path)
        common = json.decode(Path(__file__).with_name("builtins.json").read_bytes(), type=Catalog)
        signatures, unknown = dict(common.signatures), cache(_any_overload)
        for name, each in self.functions.items():
            # citext adds a min and a max, which behave.
            if name not in signatures or (each.user_defined and name not in ("min", "max")):
                signatures[name] = unknown(each)
        return Resolver(signatures, common.operators, common.types, self.search_path)

    @cached_property
    def search_path(self) -> tuple[str, ...]:
        """The search path of a catalog of one database. See `of`."""
        (path,) = self.databases.values()
        return path

    def of(self, database: str) -> "Catalog":
        """The catalog as the queries of one database see it."""
        return self._by_database[database]

    def overview(self) -> list[dict[str, object]]:
        """Each table's size as the planner sees it, for a preview. It holds no column's value."""
        return [
            {"table": each.name, "rows": round(each.rows), "pages": each.pages}
            | {"columns": len(each.columns), "indexes": len(each.indexes), "schema": each.schema}
            for each in self.tables
        ]

    def find(self, name: str, schema: str | None = None) -> Table | None:
        for candidate in self.search_path if schema is None else (schema,):
            if table := self._by_name.get((candidate, name)):
                return table
        return None

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], Table]:
        return {(table.schema, table.name): table for table in self.tables}

    @cached_property
    def _by_database(self) -> dict[str, "Catalog"]:
        if len(self.databases) == 1:
            return dict.fromkeys(self.databases, self)
        return {
            database: structs.replace(
                self,
                tables=tuple(table for table in self.tables if table.schema in path),
                databases={database: path},
            )
            for database, path in self.databases.items()
        }


def _any_overload(function: Function) -> tuple[Signature]:
    return (
        Signature(
            ("any",),
            volatility="v" if function.volatile else "s",
            strict=False,
            kind="aggregate" if function.aggregate else "function",
            returns_set=function.returns_set,
            variadic=True,
            defaults=1,
            schema="pg_catalog" * function.user_defined,
        ),
    )
