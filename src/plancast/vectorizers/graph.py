"""A query's candidate plans as the arrays that the graph model reads.

Every number comes from the query tree and the catalog; EXPLAIN is never consulted.
"""

from collections.abc import Iterable, Sequence
from math import log1p
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plancast.planner.candidates import CandidatePlan, candidates
from plancast.planner.paths import FUZZ, Path
from plancast.planner.planner import Planner, Search
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.query import Query

CANDIDATES = 8
NODE_NUMBERS = 9
CANDIDATE_NUMBERS = 9

_WORDS = (
    "Seq Scan, Index Scan, Index Only Scan, Bitmap Heap Scan, Bitmap Index Scan, BitmapAnd, "
    "BitmapOr, Subquery Scan, CTE Scan, Nested Loop, Hash Join, Merge Join, Materialize, Memoize, "
    "Sort, Incremental Sort, Aggregate, Group, Unique, WindowAgg, Limit, Gather, Gather Merge, "
    "Append, SetOp, Result, Inner, Left, Right, Full, Semi, Anti, Plain, Hashed, Sorted"
)
_WORD_IDS: dict[str | None, int] = {word: i + 1 for i, word in enumerate(_WORDS.split(", "))}
WORD_COUNT = len(_WORD_IDS) + 1


class Slate(NamedTuple):
    """One query's candidates. They share most of their nodes, which are listed once."""

    search: Search
    candidates: list[CandidatePlan]
    numbers: list[tuple[float, ...]]  # per node: rows, costs, table size, parallelism, order
    links: list[tuple[int, int, int, int]]  # per node: type, variant, outer and inner input
    cheapest_nodes: int  # the first nodes are those of the cheapest plan, its root last
    swaps: list[list[int]]  # per candidate: up to two pairs of a node and its replacement
    margins: list[tuple[float, ...]]  # per candidate: how its cost differs


class Batch(NamedTuple):
    """Nodes are numbered from 1 across the batch; node 0 stands for none."""

    numbers: NDArray[np.float32]  # [node, NODE_NUMBERS]
    links: NDArray[np.int32]  # [node, 4]
    plans: NDArray[np.int32]  # [query, the nodes of its cheapest plan, root first]
    swaps: NDArray[np.int32]  # [query, CANDIDATES, 4]
    margins: NDArray[np.float32]  # [query, CANDIDATES, CANDIDATE_NUMBERS]; all 0 for padding


def vectorize(planner: Planner, query: Query, any_order: bool = False) -> Slate:
    search = planner.search(query, any_order)
    root, found = search.cheapest, candidates(search.cheapest, CANDIDATES)
    ids: dict[Path, int] = {}
    numbers: list[tuple[float, ...]] = []
    links: list[tuple[int, int, int, int]] = []

    def number(path: Path) -> int:
        if path not in ids:
            children = [number(child) for child in path.inputs]
            children += [number(child) for _, child in path.subplans]
            numbers.append(_describe(path, root))
            outer, inner = [*children, 0, 0][:2]
            links.append(
                (_WORD_IDS.get(path.type, 0), _WORD_IDS.get(path.variant, 0), outer, inner)
            )
            ids[path] = len(numbers)
        return ids[path]

    cheapest_nodes = number(root)
    swaps = [[number(path) for pair in each.swaps.items() for path in pair] for each in found]
    # Thousands of losing paths hang on these, and would burden the collector for a whole batch.
    for path in ids:
        path.rivals = None
    size = len(query.relations)
    margins = [_margins(each, rank, size) for rank, each in enumerate(found)]
    return Slate(search, found, numbers, links, cheapest_nodes, swaps, margins)


def vectorize_all(
    planner: Planner, queries: Iterable[tuple[str, Catalog]]
) -> list[tuple[Query, Slate] | QueryError]:
    """A query past a limit gets its error in place of a result, and does not stop the others."""
    results: list[tuple[Query, Slate] | QueryError] = []
    for sql, catalog in queries:
        try:
            query = bind(sql, catalog)
            results.append((query, vectorize(planner, query)))
        except QueryError as error:
            results.append(error)
    return results


def batch_of(choices: Sequence[Slate]) -> Batch:
    numbers: list[tuple[float, ...]] = [(0.0,) * NODE_NUMBERS]
    links = [(0, 0, 0, 0)]
    # Padding enters the network's maximum, so every plan gets some, whatever else is in the batch.
    plans = np.zeros((len(choices), 1 + max(each.cheapest_nodes for each in choices)), np.int32)
    swaps = np.zeros((len(choices), CANDIDATES, 4), np.int32)
    margins = np.zeros((len(choices), CANDIDATES, CANDIDATE_NUMBERS), np.float32)
    for row, choice in enumerate(choices):
        start = len(numbers) - 1
        numbers += choice.numbers
        links += [(t, v, a and a + start, b and b + start) for t, v, a, b in choice.links]
        plans[row, : choice.cheapest_nodes] = range(start + choice.cheapest_nodes, start, -1)
        nodes = [[n + start for n in swap] + [0] * (4 - len(swap)) for swap in choice.swaps]
        swaps[row, : len(nodes)] = nodes
        margins[row, : len(nodes)] = choice.margins
    return Batch(np.array(numbers, np.float32), np.array(links, np.int32), plans, swaps, margins)


def _describe(path: Path, root: Path) -> tuple[float, ...]:
    table = path.relation.table if path.relation else None
    return (
        log1p(path.rows) / 10,
        log1p(path.total) / 10,
        path.startup / (path.total + 0.01),
        min(path.total / (root.total + 0.01), 2.0),
        log1p(max(table.rows, 0)) / 10 if table else 0.0,
        log1p(table.pages) / 10 if table else 0.0,
        path.workers > 0,
        path.parallel,
        len(path.order) > 0,
    )


def _margins(candidate: CandidatePlan, rank: int, relations: int) -> tuple[float, ...]:
    extra = later = 0.0
    for old, new in candidate.swaps.items():
        extra += new.total - old.total
        later += (new.startup - old.startup) / (new.startup + old.startup + 0.01)
    return (
        1.0,
        rank == 0,
        log1p(100 * candidate.gap) / 2,
        log1p(100 * abs(extra) / (candidate.root.total + 0.01)) / 2,
        extra < 0,
        candidate.gap < FUZZ - 1,
        candidate.gap < 1e-9,
        later,
        log1p(relations),
    )
