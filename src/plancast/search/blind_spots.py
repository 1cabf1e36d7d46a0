"""What the planner knows and the catalog does not show, so that a plan is only a guess."""

from collections.abc import Iterator

from sqlglot import exp

from plancast.queries.catalog import Catalog, Table
from plancast.queries.graph import QueryGraph, Relation, Term

_NAMES_SHOWN = 5


def blind_spot(graph: QueryGraph) -> str | None:
    """Why the search cannot be trusted to find PostgreSQL's plan for a query, if it cannot."""
    catalog = graph.catalog
    for relation in graph.relations:
        table, name = relation.table, relation.name
        if relation.kind == "function":
            if (function := catalog.functions.get(name)) and function.user_defined:
                return f"the function {name}() is not modelled"
        elif table and relation.kind == "table":
            if relation.node.args.get("sample"):
                return "TABLESAMPLE is not modelled"
            if "ctid" in relation.used and _is_found_by_ctid(graph, relation):
                return "a scan by ctid is not modelled"
            if table.row_security:
                return f'the row-level security of "{name}" is not modelled'
            if table.children and not table.partitioning:
                return f'the tables that inherit from "{name}" are not modelled'
            for part in _with_partitions(catalog, table):
                if part.kind == "foreign":
                    return f'the foreign table "{part.name}" is not modelled'
                if _is_hidden(part) and any(_lacks_statistics(part, n) for n in relation.used):
                    return f'the statistics of "{part.name}" are hidden; grant SELECT on it'
                if part.partitioning and _prunes_unseen(graph, relation, part.partitioning.keys):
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


def _is_found_by_ctid(graph: QueryGraph, relation: Relation) -> bool:
    read = (ref for block in graph.root.walk() for term in block.predicates for ref in term.columns)
    return any(ref.origin == (relation, "ctid") for ref in read)


def _is_hidden(table: Table) -> bool:
    """pg_stats shows only the columns that the role may read."""
    return not table.readable and table.rows > 0


def _lacks_statistics(table: Table, name: str) -> bool:
    return name in table.column and not table.column[name].statistics


def _needs_analyze(table: Table) -> bool:
    bare = not any(column.statistics for column in table.columns)
    return bare and table.rows != 0 and bool(table.columns) and not table.row_security


def _prunes_unseen(graph: QueryGraph, relation: Relation, keys: tuple[str | None, ...]) -> bool:
    """Pruning is followed for constants on a first key that is a column."""
    filters = (term for block in graph.root.walk() for term in block.predicates)
    for term in filters:
        origins = [ref.origin for ref in term.columns]
        if origins and all(ref.relation is relation for ref in origins):
            names = {ref.name for ref in origins}
            if names & set(keys[1:]) or (keys[0] in names and _calls(term)):
                return True
            if None in keys and term.expression and term.expression.find(exp.Func):
                return True
    return False


def _calls(term: Term) -> bool:
    """Whether a value comes from a function such as now(), which prunes as the query starts."""
    calls = term.expression.find_all(exp.Func) if term.expression and not term.subqueries else ()
    plain = (exp.Cast, exp.Connector, exp.Array)
    return any(not isinstance(call, plain) and not call.find(exp.Column) for call in calls)
