"""The ways to read one base relation: in sequence, through an index, or by bitmap."""

import math
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

from msgspec.structs import replace

from plancast.planner.costs import parallel_divisor
from plancast.planner.distribution import whole_rows
from plancast.planner.paths import Order, Path, Paths
from plancast.planner.problem import Base, Clause, Problem, combined
from plancast.sql.catalog import Index, IndexKey

# Combining bitmaps takes cubic time, so only this many of a table's filters take part in an OR's.
_BITMAP_CLAUSES = 40


class _IndexRead(NamedTuple):
    """The work inside an index, before the table is touched."""

    startup: float
    total: float
    selectivity: float
    pages: float
    clauses: list[Clause]


class _Bitmap(NamedTuple):
    path: Path
    selectivity: float
    clauses: list[Clause]


def add_scans(problem: Problem, base: Base, paths: Paths) -> None:
    if base.source:
        paths.add(_filtered(base.source, base))
        return
    scanner = Scanner(problem, base, [], 1.0)
    scanner.sequential(paths)
    if base.profile and base.profile.indexes:
        scanner.indexed(paths)


def _filtered(scan: Path, base: Base) -> Path:
    if scan.work == "nothing" and not all(var.needed_by for var in base.vars.values()):
        scan = replace(scan, work="projects")
    if scan.work and base.filters and base.keeps_filters:
        scan = replace(scan, work="filters")
    startup = sum(clause.startup for clause in base.filters)
    total = scan.total + startup + scan.rows * sum(clause.cost for clause in base.filters)
    subplans = scan.subplans + tuple(plan for clause in base.filters for plan in clause.subplans)
    return replace(
        scan, startup=scan.startup + startup, total=total, rows=base.rows, subplans=subplans
    )


class Scanner:
    """Scans of one table, repeated `loops` times with values from outside for `parameters`."""

    def __init__(
        self, problem: Problem, base: Base, parameters: list[Clause], loops: float
    ) -> None:
        assert base.profile
        self.problem, self.costs, self.base, self.profile = (
            problem,
            problem.costs,
            base,
            base.profile,
        )
        self.parameters, self.loops = parameters, loops
        self.clauses = parameters + base.filters
        self.rows = base.rows
        if parameters:
            self.rows = min(whole_rows(base.tuples * combined(self.clauses)), base.rows)
        self.startup, self.row_cost = 0.0, self.costs.tuple
        self.subplans: tuple[tuple[str, Path], ...] = ()
        for clause in self.clauses:
            self.startup += clause.startup
            self.row_cost += clause.cost
            self.subplans += clause.subplans
        self.may_share = problem.parallel and not parameters

    def sequential(self, paths: Paths) -> None:
        costs, pages = self.costs, self.profile.pages
        name = "Foreign Scan" if self.profile.table.kind == "foreign" else "Seq Scan"
        path = self._path(name, costs.no_seq_scan, pages * costs.seq_page)
        workers = self._workers(pages, costs.parallel_table_pages)
        self._add(paths, path, self.row_cost * self.base.tuples, workers)

    def indexed(self, paths: Paths) -> None:
        bitmaps = []
        for index, read in self._reads():
            if self.parameters and not any(each in self.parameters for each in read.clauses):
                if read.clauses:
                    bitmaps.append(self._bitmap(index, read))
                continue
            covering = self._covers(index)
            forward, backward = self._orders(index)
            if read.clauses or forward or covering:
                self._index_scan(paths, index, read, forward, covering)
            if backward:
                self._index_scan(paths, index, read, backward, covering)
            if read.clauses and (not forward or read.selectivity < 1):
                bitmaps.append(self._bitmap(index, read))
        for clause in self.clauses[:_BITMAP_CLAUSES]:
            if clause.arms and (either := self._bitmap_or(clause)):
                bitmaps.append(either)
        if bitmaps:
            bitmap = self._bitmap_and(bitmaps)
            if not self.parameters or any(each in self.parameters for each in bitmap.clauses):
                path, cpu, pages = self._heap_scan(bitmap)
                workers = self._workers(pages, self.costs.parallel_table_pages)
                self._add(paths, path, cpu, workers)

    def _reads(self) -> Iterator[tuple[Index, _IndexRead]]:
        tested = {each.var.name for each in self.clauses if each.test and each.var}
        for index in self.profile.indexes:
            if tested.isdisjoint(index.columns) and not self._is_worth_reading_whole(index):
                continue
            read = self._read(index, self.clauses)
            # An IN list on a later column multiplies the searches, and may do better as a filter.
            lists = [
                c
                for c in read.clauses
                if c.test == "in" and c.var and c.var.name != index.columns[0]
            ]
            if lists and self.costs.version < 17:
                yield index, self._read(index, [each for each in self.clauses if each not in lists])
            yield index, read

    def _is_worth_reading_whole(self, index: Index) -> bool:
        return not self.parameters and (self._covers(index) or any(self._orders(index)))

    def _covers(self, index: Index) -> bool:
        holds_all = self.base.vars.keys() <= {*index.columns, *index.included}
        return holds_all and index.method == "btree" and not self.costs.no_index_only

    def _workers(self, pages: float, threshold: float) -> int:
        """A partition gets one however small it is, since together they may be large."""
        return self.costs.workers(max(pages, threshold * self.base.is_partition), threshold)

    def _path(self, name: str, startup: float, run: float) -> Path:
        startup += self.startup
        path = Path(name, startup, startup + run, self.rows)
        path.relation, path.alias, path.subplans = (
            self.base.relation,
            self.base.alias,
            self.subplans,
        )
        return path

    def _add(self, paths: Paths, path: Path, cpu: float, workers: int) -> None:
        if workers and self.may_share:
            divisor = parallel_divisor(workers)
            rows, total = whole_rows(path.rows / divisor), path.total + cpu / divisor
            paths.add(replace(path, total=total, rows=rows, workers=workers, parallel=True))
        path.total += cpu
        paths.add(path)

    def _orders(self, index: Index) -> tuple[Order, Order]:
        """The useful orders of a forward and a backward scan."""
        problem = self.problem
        if self.parameters or index.method != "btree":
            return (), ()
        if not (problem.wanted_order or problem.merge_keys):
            return (), ()
        keys = []
        for name, how in zip(index.columns, index.keys or repeat(IndexKey()), strict=False):
            if not (var := self.base.vars.get(name or "")):
                break
            if key := problem.key(var):
                key = problem.key(("nulls", key)) if how.nulls_first != how.descending else key
                keys.append(-key if how.descending else key)
        backward = problem.useful(tuple(-key for key in keys), self.base.bit)
        return problem.useful(tuple(keys), self.base.bit), backward

    def _read(self, index: Index, available: list[Clause]) -> _IndexRead:
        """The work inside one index under some clauses: `btcostestimate`."""
        costs, tuples = self.costs, self.base.tuples
        used: list[Clause] = []
        bounds: list[Clause] = []
        bounded = True
        for name in index.columns:
            on_column = [
                each for each in available if each.test and each.var and each.var.name == name
            ]
            if index.method == "hash":
                on_column = [each for each in on_column if each.test in ("equal", "in")]
            used += on_column
            if bounded:
                bounds += on_column
                bounded = any(each.test in ("equal", "in") for each in on_column)
        selectivity = _index_selectivity(used)
        searches = math.prod([each.searches for each in used])
        if index.unique and bounded and searches == 1:
            entries = 1.0
        else:
            bound_share = selectivity if len(bounds) == len(used) else _index_selectivity(bounds)
            entries = max(min(round(bound_share * tuples / searches), tuples), 1.0)
        pages = math.ceil(entries * index.pages / tuples) if index.pages > 1 and tuples > 1 else 1
        reads: float = pages
        if (repeats := searches * self.loops) > 1:
            competing = self.problem.pages + index.pages
            reads = costs.pages_fetched(pages * repeats, index.pages, competing) / self.loops
        levels = 1 if index.pages <= 2 else 2 if index.pages <= 290 else 3
        descent = (math.ceil(math.log2(max(tuples, 1))) + 50 * levels) * costs.operator
        tests = sum([2 if each.test == "prefix" else 1 for each in used])
        per_search = descent + entries * (costs.index_tuple + costs.operator * tests)
        total = reads * costs.random_page + searches * per_search
        return _IndexRead(descent, total, selectivity, pages, used)

    def _index_scan(
        self, paths: Paths, index: Index, read: _IndexRead, order: Order, covering: bool
    ) -> None:
        """Add an index scan or an index-only scan: `cost_index`."""
        costs, loops, pages = self.costs, self.loops, self.profile.pages
        fetched = whole_rows(read.selectivity * self.base.tuples)
        competing = self.problem.pages + index.pages
        scattered = costs.pages_fetched(fetched * loops, pages, competing)
        clustered: float = math.ceil(read.selectivity * pages)
        if loops > 1:
            clustered = costs.pages_fetched(clustered * loops, pages, competing)
        if covering:
            hidden = 1 - self.profile.table.visible_fraction
            scattered, clustered = math.ceil(scattered * hidden), math.ceil(clustered * hidden)
        worst, best = scattered * costs.random_page / loops, clustered * costs.random_page / loops
        if loops <= 1 and clustered:
            best = costs.random_page + (clustered - 1) * costs.seq_page
        correlation = self.profile.distribution(index.columns[0] or "").correlation
        if len(index.columns) > 1:
            correlation *= 0.75
        run = read.total - read.startup + worst + correlation**2 * (best - worst)
        name = "Index Only Scan" if covering else "Index Scan"
        path = self._path(name, read.startup + costs.no_index_scan, run)
        path.index, path.order = index.name, order
        served = sum([each.cost for each in read.clauses if each.test != "prefix"])
        workers = 0
        if self.may_share:
            workers = self._workers(read.pages, costs.parallel_index_pages)
            if not covering:
                workers = min(workers, self._workers(scattered, costs.parallel_table_pages))
        self._add(paths, path, (self.row_cost - served) * fetched, workers)

    def _bitmap(self, index: Index, read: _IndexRead) -> _Bitmap:
        total = read.total + 0.1 * self.costs.operator * self.rows
        rows = whole_rows(read.selectivity * self.base.tuples)
        path = Path("Bitmap Index Scan", 0.0, total, rows, index=index.name)
        return _Bitmap(path, read.selectivity, read.clauses)

    def _merged(self, name: str, parts: list[_Bitmap], share: float, used: list[Clause]) -> _Bitmap:
        total = sum(part.path.total for part in parts)
        if name == "BitmapAnd":
            total += 100 * self.costs.operator * (len(parts) - 1)
        inputs = tuple(part.path for part in parts)
        return _Bitmap(
            Path(name, total, total, whole_rows(share * self.base.tuples), inputs), share, used
        )

    def _bitmap_or(self, clause: Clause) -> _Bitmap | None:
        parts, beside = [], self.clauses[:_BITMAP_CLAUSES]
        for arm in clause.arms or ():
            reads = ((index, self._read(index, arm + beside)) for index in self.profile.indexes)
            options = [
                self._bitmap(index, read)
                for index, read in reads
                if any(each in arm for each in read.clauses)
            ]
            if not options:
                return None
            parts.append(self._bitmap_and(options))
        return self._merged(
            "BitmapOr", parts, min(sum(p.selectivity for p in parts), 1.0), [clause]
        )

    def _bitmap_and(self, bitmaps: list[_Bitmap]) -> _Bitmap:
        """The cheapest intersection of some bitmaps: `choose_bitmap_and`."""
        if len(bitmaps) == 1:
            return bitmaps[0]

        def cost(bitmap: _Bitmap) -> float:
            path, cpu, _ = self._heap_scan(bitmap)
            return path.total + cpu

        bitmaps = sorted(bitmaps, key=lambda each: (each.path.total, each.selectivity))
        results = []
        for i, best in enumerate(bitmaps):
            parts = [best]
            for other in bitmaps[i + 1 :]:
                if not any(each in best.clauses for each in other.clauses):
                    share, used = best.selectivity * other.selectivity, best.clauses + other.clauses
                    both = self._merged("BitmapAnd", [*parts, other], share, used)
                    if cost(both) < cost(best):
                        best, parts = both, [*parts, other]
            results.append(best)
        return min(results, key=cost)

    def _heap_scan(self, bitmap: _Bitmap) -> tuple[Path, float, float]:
        """A bitmap scan without its CPU cost, that cost, and its pages: `cost_bitmap_heap_scan`."""
        costs, size = self.costs, self.profile.pages or 1.0
        fetched = whole_rows(bitmap.selectivity * self.base.tuples)
        pages = 2 * size * fetched / (2 * size + fetched)
        if self.loops > 1:
            pages = costs.pages_fetched(fetched * self.loops, size, self.problem.pages) / self.loops
        pages = min(math.ceil(pages), size)
        page_cost = costs.random_page
        if pages >= 2:
            page_cost -= (costs.random_page - costs.seq_page) * math.sqrt(pages / size)
        path = self._path(
            "Bitmap Heap Scan", bitmap.path.total + costs.no_bitmap, pages * page_cost
        )
        path.inputs = (bitmap.path,)
        return path, self.row_cost * fetched, pages


def _index_selectivity(clauses: list[Clause]) -> float:
    share = combined([each for each in clauses if each.index_selectivity is None])
    return share * math.prod([each.index_selectivity or 1.0 for each in clauses])
