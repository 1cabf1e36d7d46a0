"""A partitioned table as the partitions that a query reads, each with its own estimates."""

import math
from collections.abc import Callable
from copy import copy

from msgspec.structs import replace

from plancast.planner.distribution import Distribution, whole_rows
from plancast.planner.problem import Base, Clause, ColumnTest, Problem, combined
from plancast.planner.pruning import remaining_leaves
from plancast.planner.tables import TableProfile
from plancast.sql.catalog import Catalog, Table
from plancast.sql.tree import Range, Scan


def expand_partitions(
    problem: Problem,
    base: Base,
    scan: Scan,
    catalog: Catalog,
    profile_of: Callable[[Table], TableProfile],
) -> None:
    """Give a base that has all its filters its partitions: `expand_partitioned_rtentry`."""
    whole = profile_of(scan.table)
    leaves = [] if scan.only else list(remaining_leaves(catalog, whole.table, base.filters))
    base.parts = []
    for number, leaf in enumerate(leaves, start=1):
        own, profile = Range(scan.range.name, leaf), profile_of(leaf)
        part = Base(own, base.bit, profile.rows, profile, vars=base.vars, is_partition=True)
        # As in EXPLAIN. A partition that is read alone has no Append, and keeps the alias.
        part.alias = f"{base.alias}_{number}" if len(leaves) > 1 else base.alias
        part.filters = [in_partition(clause, part, whole) for clause in base.filters]
        part.rows = whole_rows(part.tuples * combined(part.filters))
        base.parts.append(part)
    profiles = [part.profile for part in base.parts if part.profile]
    # An index that only the partitions have can be probed too.
    base.profile = copy(whole)
    base.profile.indexes = list({i.columns: i for each in profiles for i in each.indexes}.values())
    problem.pages += sum(each.pages for each in profiles) - whole.pages
    problem.contradictory |= not leaves and all(each.kind == "Semi" for each in problem.specials)
    base.rows = whole_rows(sum(part.rows for part in base.parts))
    counts_all = problem.costs.version >= 18
    base.tuples = sum(part.tuples for part in base.parts) if counts_all else base.rows
    for name, var in base.vars.items():
        column = whole.table.column.get(name)
        var.values = Distribution(column, base.tuples, unique={name} in base.unique_keys)


def in_partition(clause: Clause, part: Base, whole: TableProfile) -> Clause:
    """The clause with the share of one partition's rows that it keeps."""
    if clause.arms:
        arms = [[in_partition(each, part, whole) for each in arm] for arm in clause.arms]
        share = 1 - math.prod(1 - combined(arm) for arm in arms)
        return replace(clause, selectivity=share, arms=arms)
    if not (clause.var and clause.comparison and part.profile):
        return clause
    values = part.profile.distribution(clause.var.name)
    if not values.known and not part.profile.table.readable:
        values = whole.distribution(clause.var.name)  # Hidden from us, but not from the planner.
    return replace(clause, selectivity=_share(clause.comparison, values))


def _share(comparison: ColumnTest, values: Distribution) -> float:
    operator, constants = comparison
    if operator in ("=", "<>"):
        equal = values.one_of(constants)
        return equal if operator == "=" else max(1 - equal - values.nulls, 0.0)
    if operator.endswith("null"):
        return values.is_null() if operator == "null" else 1 - values.is_null()
    if operator.endswith("like"):
        return values.like(str(constants[0]), fold_case=operator == "ilike")
    return values.compare(constants[0], ">" in operator, "=" in operator)
