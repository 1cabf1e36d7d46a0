"""What a column's type and statistics allow a query to do with it."""

from plancast.sql.catalog import Attribute, Catalog, Table

# Any two types of one family can be compared, sorted and grouped.
_TYPES = {
    "number": ("int2", "int4", "int8", "numeric", "float4", "float8"),
    "text": ("text", "varchar", "bpchar", "citext", "name"),
    "date": ("date", "timestamp", "timestamptz"),
    "time": ("time",),
    "interval": ("interval",),
    "bool": ("bool",),
    "uuid": ("uuid",),
    "bytea": ("bytea",),
}
_FAMILIES = {name: family for family, names in _TYPES.items() for name in names}
_UNANALYZED_ROWS = 1000.0
_UNANALYZED_DISTINCT = 200.0  # the planner's own guess


def family(column: Attribute) -> str:
    return _FAMILIES.get(column.type, column.type)


def has_extremes(column: Attribute) -> bool:
    """Whether min and max take it."""
    return family(column) in ("number", "text", "date", "time", "interval")


def is_comparable(column: Attribute) -> bool:
    """ANALYZE keeps a histogram or a correlation only for types with an order, such as enums."""
    if column.type in _FAMILIES:
        return True
    statistics = column.statistics
    if not statistics or not (statistics.histogram or statistics.correlation):
        return False
    # A literal cannot stand for a row type.
    values = statistics.common_values + statistics.histogram
    return not any(value.startswith("(") for value in values)


def row_count(table: Table) -> float:
    return max(table.rows, 1.0) if table.rows >= 0 else _UNANALYZED_ROWS


def unique_keys(table: Table) -> list[tuple[str, ...]]:
    """The columns of its unique indexes, the primary key first."""
    return [
        tuple(filter(None, index.columns))
        for index in sorted(table.indexes, key=lambda index: not index.primary)
        if index.unique and not index.partial and None not in index.columns
    ]


def leads_index(table: Table, name: str) -> bool:
    return any(index.columns[0] == name for index in table.indexes)


def distinct_count(table: Table, names: tuple[str, ...]) -> float:
    rows = row_count(table)
    if any(set(key) <= set(names) for key in unique_keys(table)):
        return rows
    count = 1.0
    for name in names:
        statistics = table.column[name].statistics
        distinct = statistics.distinct_among(rows) if statistics else 0
        count *= distinct or _UNANALYZED_DISTINCT
    return max(min(count, rows), 1.0)


def queryable_tables(catalog: Catalog) -> list[Table]:
    """Stored tables but for partitions; views only for a role that can read nothing else."""
    usable = [t for t in catalog.tables if t.readable and any(map(is_comparable, t.columns))]
    partitions = {
        (each.schema, each.name)
        for table in catalog.tables
        if table.partitioning
        for each in table.partitioning.partitions
    }
    stored = [
        table
        for table in usable
        if table.kind not in ("view", "foreign") and (table.schema, table.name) not in partitions
    ]
    return stored or [table for table in usable if table.kind == "view"]
