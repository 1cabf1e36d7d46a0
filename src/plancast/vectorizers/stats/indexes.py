"""What a table's indexes offer: to its filters, to a join's keys, and to a wanted order."""

import math
from typing import NamedTuple

from plancast.planner.distribution import whole_rows
from plancast.planner.problem import Base, Clause, Problem, combined
from plancast.sql.catalog import Index


class IndexUse(NamedTuple):
    """One index under some clauses. Counts are logarithms, and all is 0 where there is none."""

    exists: float = 0.0
    entries: float = 0.0  # that the clauses on its leading columns leave
    matches: float = 0.0  # rows that pass the clauses on all of its columns
    searches: float = 0.0  # more than one for an IN list
    clauses: float = 0.0
    pages: float = 0.0
    table_pages: float = 0.0
    table_rows: float = 0.0
    correlation: float = 0.0  # squared, of its order with the table's
    columns: float = 0.0
    covers: float = 0.0  # whether it holds all the columns that the query reads


NO_INDEX = IndexUse()


def indexes_of(base: Base) -> list[Index]:
    return base.profile.indexes if base.profile else []


def index_use(base: Base, index: Index, clauses: list[Clause]) -> IndexUse:
    assert base.profile
    used: list[Clause] = []
    bounds, bounded = 0, True
    for name in index.columns:
        own = [each for each in clauses if each.test and each.var and each.var.name == name]
        used += own
        if bounded:
            bounds, bounded = len(used), any(each.test in ("equal", "in") for each in own)
    return IndexUse(
        1.0,
        math.log(whole_rows(base.tuples * combined(used[:bounds]))),
        math.log(whole_rows(base.tuples * combined(used))),
        sum(math.log(each.searches) for each in used),
        len(used),
        math.log1p(index.pages),
        math.log1p(base.profile.pages),
        math.log1p(base.tuples),
        base.profile.distribution(index.columns[0] or "").correlation ** 2,
        len(index.columns),
        base.vars.keys() <= {*index.columns, *index.included},
    )


def narrowest(
    base: Base, clauses: list[Clause], beside: list[Clause]
) -> tuple[IndexUse, tuple[str | None, ...]]:
    """Of the indexes that serve one of `clauses`, the one with the fewest hits, and its columns."""
    tested = {each.var.name for each in clauses if each.test and each.var}
    uses = (
        (index_use(base, index, clauses + beside), index.columns)
        for index in indexes_of(base)
        if not tested.isdisjoint(index.columns)
    )
    return min(uses, key=_hits, default=(NO_INDEX, ()))


def _hits(option: tuple[IndexUse, object]) -> tuple[float, ...]:
    use, _ = option
    return use.entries + use.matches, -use.covers, use.pages


def covering(base: Base) -> IndexUse:
    """The smallest index that makes the table needless."""
    names = base.vars.keys()
    whole = [index for index in indexes_of(base) if names <= {*index.columns, *index.included}]
    uses = (index_use(base, index, base.filters) for index in whole)
    return min(uses, key=lambda use: (use.entries, use.pages), default=NO_INDEX)


def either(base: Base) -> IndexUse:
    """The indexes of an OR whose every arm has one, taken together."""
    for clause in base.filters:
        uses = [narrowest(base, arm, base.filters)[0] for arm in clause.arms or ()]
        if uses and NO_INDEX not in uses:
            return max(uses)._replace(
                entries=math.log(sum(math.exp(use.entries) for use in uses)),
                matches=math.log(sum(math.exp(use.matches) for use in uses)),
                searches=math.log(len(uses)),
            )
    return NO_INDEX


def index_orders(problem: Problem, base: Base) -> list[tuple[tuple[int, ...], IndexUse]]:
    """The sort keys in whose order each B-tree gives the rows."""
    found = []
    for index in indexes_of(base):
        keys = []
        for name in index.columns if index.method == "btree" else ():
            if not (var := base.vars.get(name or "")):
                break
            if key := problem.key(var):
                keys.append(key)
        if keys:
            found.append((tuple(keys), index_use(base, index, base.filters)))
    return found
