"""What the planner knows and the catalog does not show, so that a plan is only a guess."""

from collections.abc import Iterator

from plancast.sql.catalog import Catalog, Table
from plancast.sql.query import Query
from plancast.sql.tree import (
    Call,
    Cast,
    Column,
    Expr,
    Form,
    FunctionScan,
    Range,
    Scan,
    Select,
    Sublink,
)
from plancast.sql.walk import columns_of, parts_in, predicates_of, walk

_NAMES_SHOWN = 5


def blind_spot(query: Query) -> str | None:
    """Why the search cannot be trusted to find PostgreSQL's plan for a query, if it cannot."""
    catalog = query.catalog
    for own, relation in query.relations.items():
        if isinstance(relation, FunctionScan) and isinstance(call := relation.call, Call):
            if (function := catalog.functions.get(call.name)) and function.user_defined:
                return f"the function {call.name}() is not modelled"
        elif isinstance(relation, Scan):
            table, name, used = relation.table, relation.table.name, query.used[own]
            if relation.sample:
                return "TABLESAMPLE is not modelled"
            if "ctid" in used and any(Column(own, "ctid") in read for _, read in _filters(query)):
                return "a scan by ctid is not modelled"
            if table.row_security:
                return f'the row-level security of "{name}" is not modelled'
            if table.children and not table.partitioning:
                return f'the tables that inherit from "{name}" are not modelled'
            for part in _with_partitions(catalog, table):
                if part.kind == "foreign":
                    return f'the foreign table "{part.name}" is not modelled'
                if _is_hidden(part) and any(_lacks_statistics(part, n) for n in used):
                    return f'the statistics of "{part.name}" are hidden; grant SELECT on it'
                if part.partitioning and _prunes_unseen(query, own, part.partitioning.keys):
                    return f'which partitions of "{name}" are read cannot be told from the text'
    return None


def statistics_warnings(catalog: Catalog) -> Iterator[str]:
    """What a user should know of a database before learning or tuning its plans."""
    stored = [table for table in catalog.tables if table.kind not in ("view", "foreign")]
    usable = [table for table in stored if table.readable and table.pages]
    for tables, problem in (
        (
            [table for table in usable if _needs_analyze(table)],
            "Never analyzed, so PostgreSQL plans by guesswork: {}. Run ANALYZE on them;"
            " autovacuum never does on a partitioned table.",
        ),
        (
            [table for table in usable if table.row_security],
            "Row-level security applies to this role on: {}. Their predicted plans are guesses,"
            " and timings hold only for the rows that the role sees.",
        ),
        (
            [table for table in stored if not table.readable and table.pages],
            "This role lacks SELECT on: {}. If queries read them, even through a view or as"
            " partitions, grant it, with USAGE on their schemas.",
        ),
    ):
        if names := list(dict.fromkeys(f"{table.schema}.{table.name}" for table in tables)):
            more = len(names[_NAMES_SHOWN:])
            yield problem.format(
                ", ".join(names[:_NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)
            )


def _with_partitions(catalog: Catalog, table: Table) -> Iterator[Table]:
    yield table
    for partition in table.partitioning.partitions if table.partitioning else ():
        if child := catalog.find(partition.name, partition.schema):
            yield from _with_partitions(catalog, child)


def _filters(query: Query) -> Iterator[tuple[Expr, list[Column]]]:
    """Each predicate of a statement, with the origins of its columns."""
    for block in query.blocks():
        for each in predicates_of(block) if isinstance(block, Select) else ():
            yield each, list(map(query.origin, parts_in(Column, each)))


def _is_hidden(table: Table) -> bool:
    """pg_stats shows only the columns that the role may read."""
    return not table.readable and table.rows > 0


def _lacks_statistics(table: Table, name: str) -> bool:
    return name in table.column and not table.column[name].statistics


def _needs_analyze(table: Table) -> bool:
    bare = not any(column.statistics for column in table.columns)
    return bare and table.rows != 0 and bool(table.columns) and not table.row_security


def _prunes_unseen(query: Query, table: Range, keys: tuple[str | None, ...]) -> bool:
    """Whether a filter prunes in a way other than by constants on a first key that is a column."""
    for predicate, origins in _filters(query):
        if origins and all(each.range is table for each in origins):
            names = {each.name for each in origins}
            if names & set(keys[1:]) or (keys[0] in names and _has_late_value(predicate)):
                return True
            if None in keys and any(isinstance(each, Call | Cast) for each in walk(predicate)):
                return True
    return False


def _has_late_value(predicate: Expr) -> bool:
    """Whether a value comes from a function such as now(), which prunes as the query starts."""
    forms = (each for each in parts_in(Form, predicate) if not each.args)  # as in current_date
    calls = (*parts_in(Call, predicate), *forms)
    return not parts_in(Sublink, predicate) and not all(map(columns_of, calls))
