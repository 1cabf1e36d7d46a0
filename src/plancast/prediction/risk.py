"""How much work a join order may cause where the planner's estimates are too low.

The planner takes each join's keys to be independent of the rows joined so far. In real data the
same few keys are frequent in every table, and a chain of joins multiplies them.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plancast.plans.alignment import relation_read
from plancast.plans.node_types import AGGREGATES, JOINS
from plancast.plans.tree import PlanNode
from plancast.rewrites.join_graph import equal_columns
from plancast.sql.catalog import Statistics
from plancast.sql.query import Query, declared
from plancast.sql.tree import Range, Select
from plancast.sql.walk import predicates_of

Skew = NDArray[np.float64]  # the share of the rows that a key holds, by its rank

# The most frequent keys one by one, then ever wider bands of ranks.
_RANKS = np.concatenate([np.arange(100), 100 * 1.5 ** np.arange(50)])
_WIDTHS = np.diff(_RANKS, append=1.5 * _RANKS[-1])
# Any join may drop the frequent keys, so a late blow-up is less likely than an early one.
_SURE_TABLES, _SURVIVAL = 3, 0.1


class _Joined(NamedTuple):
    tables: int
    rows: float
    skews: dict[int, Skew]  # by class of equal columns


def rows_at_risk(query: Query, plan: PlanNode, scanned: dict[Range, float]) -> float:
    """The rows that the plan's joins yield if frequent keys coincide, weighted by that chance."""
    aliases = {alias: each for each, alias in query.aliases.items()}
    skews: dict[Range, dict[int, Skew]] = {}
    selects = (each for each in query.blocks() if isinstance(each, Select))
    predicates = [each for select in selects for each in predicates_of(select)]
    for number, members in enumerate(equal_columns(predicates)):
        for column in map(query.origin, members):
            if (table := column.range.table) and (own := declared(column)) and own.statistics:
                skews.setdefault(column.range, {})[number] = _skew(own.statistics, table.rows)
    done: dict[PlanNode, _Joined] = {}
    total = 0.0
    for node in plan.postorder():
        inputs = [done[child] for child in node.inputs]
        if node.type in JOINS:
            done[node] = joined = _join(node, *inputs)
            total += joined.rows * _SURVIVAL ** max(joined.tables - _SURE_TABLES, 0)
        elif node.alias and (relation := relation_read(node, aliases, query)):
            done[node] = _Joined(1, scanned.get(relation, node.rows), skews.get(relation, {}))
        elif len(inputs) == 1 and node.type not in AGGREGATES:
            done[node] = inputs[0]
        else:  # the partitions of a table, or a subquery's groups
            is_append = inputs and "Append" in node.type
            done[node] = inputs[0] if is_append else _Joined(1, node.rows, {})
    return total


def _join(node: PlanNode, outer: _Joined, inner: _Joined) -> _Joined:
    skews, shares = outer.skews | inner.skews, []
    for number in outer.skews.keys() & inner.skews.keys():
        both = outer.skews[number] * inner.skews[number]
        shares.append(share := float(both @ _WIDTHS))
        skews[number] = both / share if share else both
    # Several keys of one join are seldom independent, so each further one counts for less.
    share = math.prod(each ** (0.5**i) for i, each in enumerate(sorted(shares))) if shares else 0.0
    rows = outer.rows * inner.rows * share
    if node.join_type in ("Semi", "Anti"):
        rows = min(rows, outer.rows)
    return _Joined(outer.tables + inner.tables, min(max(rows, node.rows), 1e100), skews)


@lru_cache(maxsize=1024)
def _skew(statistics: Statistics, rows: float) -> Skew:
    common = sorted(statistics.common_frequencies, reverse=True)[:100]
    distinct = max(statistics.distinct_among(rows), 1)
    others = max(1 - statistics.null_fraction - sum(common), 0) / max(distinct - len(common), 1)
    skew: Skew = others * np.clip((distinct - _RANKS) / _WIDTHS, 0, 1)
    skew[: len(common)] = common
    return skew
