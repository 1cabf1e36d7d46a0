"""Nested loop, hash and merge joins of one outer and one inner input, with their costs."""

import math
from typing import NamedTuple

from plancast.search.costs import PAGE_BYTES, parallel_divisor, row_bytes
from plancast.search.distribution import whole_rows
from plancast.search.links import Link, inner_share, matched_share
from plancast.search.paths import FUZZ, Order, Path, over
from plancast.search.problem import Var, bits, distinct_groups
from plancast.search.rels import Rel

# A path this much dearer than the best can be neither the plan nor a likely alternative.
SLACK = 1.3
_LEFT_DRIVEN = ("Inner", "Left", "Semi", "Anti")
_REWINDS = ("Sort", "Materialize", "Index Scan", "Index Only Scan")
_STORES = ("Sort", "Materialize", "CTE Scan", "Function Scan")

Pairs = list[tuple[Var, Var]]
_Probe = tuple[Path, list[Var], int]


class _Inner(NamedTuple):
    """The inner side of a nested loop."""

    path: Path
    unserved: int | None = None  # for an index probe: the equalities left to the join
    rescan: tuple[float, float] | None = None  # for a cache: start-up and run cost of a repeat


class Join:
    """Adds to `rel` the paths that have `outer` and `inner` on those sides."""

    def __init__(
        self, rel: Rel, outer: Rel, inner: Rel, link: Link, pairs: Pairs, kind: str, quick: bool
    ) -> None:
        self.rel, self.outer, self.inner, self.link = rel, outer, inner, link
        self.pairs, self.kind, self.quick = pairs, kind, quick
        self.problem = rel.problem
        self.costs = rel.problem.costs
        self.row_cost = self.costs.tuple
        self.subplans: tuple[tuple[str, Path], ...] = ()
        for clause in link.others + link.later:
            self.row_cost += clause.cost
            self.subplans += clause.subplans
        self.key_share = 1.0
        for ours, theirs in pairs:
            self.key_share *= ours.values.join(theirs.values)
        self.shares = bool(outer.partial) and kind in _LEFT_DRIVEN
        existence = link.special is not None and link.special.kind in ("Semi", "Anti")
        self.unique = kind not in ("Semi", "Anti") and self._inner_is_unique()
        # Where one match is enough: the share of outer rows that find one, and how soon.
        self.stops_early = self.unique or kind in ("Semi", "Anti")
        if self.stops_early:
            share = inner_share(link)
            self.matched = matched_share(link, inner.rows) if existence else share
            matches = max(share * inner.rows / self.matched, 1) if self.matched else 1
            self.scanned = 2 / (matches + 1)

    def _inner_is_unique(self) -> bool:
        special, base = self.link.special, self.inner.base
        if special and special.kind == "Semi" and self.kind == "Inner":
            return self.link.complete and self.inner.mask == special.right
        if not (base and base.unique_keys and (self.pairs or self.link.others)):
            return False
        known = {var.name for _, var in self.pairs}
        known.update([each.var.name for each in base.filters if each.var and each.test == "equal"])
        return any([key <= known for key in base.unique_keys])

    def add_all(self) -> None:
        special = self.link.special
        keyed = self.pairs and not (special and special.lateral)
        # Sorting both sides pays mostly where keys repeat, so a quick search tries it only there.
        repeats = self.rel.rows > 4 * max(self.outer.rows, self.inner.rows)
        if keyed and self.kind != "Right Semi" and (repeats or not self.quick):
            self._sorted_merges()
        if self.kind != "Right Semi":
            self._ordered_joins(bool(keyed))
        if keyed:
            reading = self.outer.floor + self.inner.floor
            if not self.rel.kept or reading <= self.rel.best.total * SLACK:
                self._hash_joins()
        elif not self.rel.kept:
            self._nested_loop(self.outer.best, _Inner(self.inner.best), ())

    def _add(
        self, name: str, startup: float, total: float, outer: Path, inner: Path, order: Order
    ) -> Path | None:
        rel, workers = self.rel, outer.workers
        if workers:
            rivals, rows = rel.partial, whole_rows(rel.rows / parallel_divisor(workers))
        else:
            rivals, rows = rel.kept, rel.rows
        excess = total / SLACK - rivals[0].total if rivals else 0.0
        outpriced = excess > 0 and (not order or excess > self.costs.sort(rows, rel.width))
        if outpriced and (workers or not self._streams(order) or startup >= rivals[0].startup):
            return None
        for old in rivals if len(rivals) > 2 else ():
            if old.total * SLACK < total and old.startup <= startup and old.order == order:
                return None
        path = Path(name, startup, total, rows, (outer, inner), order, workers, self.kind)
        path.subplans = self.subplans
        rel.add(path)
        return path

    def _streams(self, order: Order) -> bool:
        """Whether rows in this order could reach a LIMIT without all being read first."""
        wanted = self.problem.wanted_order
        return self.rel.quick_start and (not wanted or order[:1] == wanted[:1])

    def _ordered_joins(self, keyed: bool) -> None:
        """The joins that pass on their outer input's order."""
        loops = self.kind in _LEFT_DRIVEN
        probes = self._probes() if loops else []
        for paths in (self.outer.kept, self.outer.partial if self.shares else []):
            if not paths:
                continue
            whole = self.inner.serial() if paths[0].workers else self.inner.best
            inners = self._loop_inners(paths[0], whole, probes) if loops else []
            for path in paths[:1] if self.quick else paths:
                order = self._result_order(path.order)
                totals = [self._nested_loop(path, inner, order) for inner in inners]
                if len(inners) > 1:
                    # The outer paths have the same rows, so an inner one that lost will again.
                    ceiling = min(totals) * FUZZ**2
                    start = inners[totals.index(min(totals))].path.startup * self.rel.quick_start
                    inners = [
                        inner
                        for inner, total in zip(inners, totals, strict=True)
                        if total <= ceiling or inner.path.startup * FUZZ < start
                    ]
                if keyed and path.order and whole:
                    self._presorted_merges(path, whole)

    def _loop_inners(self, outer: Path, whole: Path | None, probes: list[_Probe]) -> list[_Inner]:
        inners = [_Inner(whole)] if whole else []
        for probe, keys, unserved in probes:
            inners.append(_Inner(probe, unserved))
            if keys and (memoized := self._memoized(outer, probe, keys, unserved)):
                inners.append(memoized)
        lateral = self.link.special and self.link.special.lateral
        may_store = not (lateral or self.costs.no_material)
        if whole and whole.type not in _STORES and may_store and not outer.workers:
            inners.append(_Inner(self.inner.stored(whole)))
        return inners

    def _result_order(self, order: Order) -> Order:
        return self.rel.useful(order) if order and self.kind in _LEFT_DRIVEN else ()

    def _probes(self) -> list[_Probe]:
        """Each index probe, the keys to cache it by, and the equalities left to the join."""
        base, bases = self.inner.base, self.problem.bases
        if not (base and base.profile):
            return []
        suppliers = [_suppliers(ours, theirs) & self.outer.mask for ours, theirs in self.pairs]
        by_column: dict[str | None, int] = {}
        for (_, theirs), mask in zip(self.pairs, suppliers, strict=True):
            by_column[theirs.name] = by_column.get(theirs.name, 0) | mask
        sources: dict[int, None] = {}
        for index in base.profile.indexes:
            busiest = 0
            for mask in filter(None, map(by_column.get, index.columns)):
                if not mask & busiest:
                    busiest |= 1 << max(bits(mask), key=lambda i: bases[i].rows)
                if not self.quick:
                    sources.update({1 << position: None for position in bits(mask)})
            if busiest:
                sources[busiest] = None
        found = []
        for source in sources:
            served = [
                (_supplied(ours, source), theirs)
                for (ours, theirs), mask in zip(self.pairs, suppliers, strict=True)
                if mask & source
            ]
            unserved = sum([not ours.base.bit & source for ours, _ in self.pairs])
            caches = self.outer.rows >= 2 and self.kind in ("Inner", "Left")
            caches = caches and not self.costs.no_memoize
            if self.unique and (len(served) < len(self.pairs) or self.link.others):
                caches = False
            keys = [ours for ours, _ in served] if caches else []
            found += [(probe, keys, unserved) for probe in self.inner.probes(source, served)]
        return found

    def _nested_loop(self, outer: Path, looped: _Inner, order: Order) -> float:
        inner, unserved, rescan = looped
        costs, rows = self.costs, outer.rows
        run = inner.total - inner.startup
        if rescan:
            restart, rerun = rescan
        elif inner.type in _STORES:
            restart = 0.0
            rerun = costs.operator * inner.rows + costs.spill(inner.rows, self.inner.width)
        else:
            restart, rerun = 0.0 if inner.type == "Hash Join" else inner.startup, run
        total = outer.total + inner.startup + (rows - 1) * restart + costs.no_nested_loop
        if not self.stops_early:
            total += run + (rows - 1) * rerun
            tested = rows * inner.rows
        else:
            matched = round(rows * self.matched)
            unmatched, tested = rows - matched, matched * inner.rows * self.scanned
            if unserved == 0 and not self.link.others and not rescan:
                total += (run + max(matched - 1, 0) * rerun) * self.scanned
                total += unmatched * rerun / inner.rows
            else:
                tested += unmatched * inner.rows
                total += run + rerun * (matched * self.scanned + unmatched)
                total -= rerun if unmatched >= 1 else rerun * self.scanned
        tests = len(self.pairs) if unserved is None else unserved
        total += tested * (self.row_cost + tests * costs.operator)
        self._add("Nested Loop", outer.startup + inner.startup, total, outer, inner, order)
        return total

    def _memoized(self, outer: Path, probe: Path, keys: list[Var], unserved: int) -> _Inner | None:
        costs, calls = self.costs, max(outer.rows, 1)
        distinct = (
            calls if any([key.values.guessed for key in keys]) else distinct_groups(keys, calls)
        )
        if distinct >= calls:
            return None
        entries = costs.hash_bytes // (row_bytes(probe.rows, self.inner.width + 16) + 48)
        cached = min(entries, distinct) / distinct
        hits = (1 - distinct / calls) * cached if costs.version >= 16 else cached - distinct / calls
        misses = 1 - max(hits, 0)
        upkeep = costs.tuple + costs.operator * (1 + probe.rows)
        upkeep += (1 - cached) * (costs.tuple + costs.operator / 10 * probe.rows)
        restart = probe.startup * misses + costs.tuple
        startup, total = probe.startup + costs.tuple, probe.total + costs.tuple
        memoize = over(probe, "Memoize", startup, total, probe.rows, ())
        return _Inner(memoize, unserved, (restart, probe.total * misses + upkeep - restart))

    def _hash_joins(self) -> None:
        outer, inner = self.outer, self.inner
        if self.rel.quick_start:
            quickest = min(outer.kept, key=lambda path: path.startup)
            if quickest is not outer.best:
                self._hash_join(quickest, inner.best)
        self._hash_join(outer.best, inner.best)
        if self.shares or (outer.partial and self.costs.version >= 16):
            if inner.partial and self.kind != "Right Semi":
                self._hash_join(outer.partial[0], inner.partial[0])
            if self.shares and (whole := inner.serial()):
                self._hash_join(outer.partial[0], whole)

    def _hash_join(self, outer: Path, inner: Path) -> None:
        costs, rows = self.costs, outer.rows
        hashing = costs.operator * len(self.pairs)
        startup = outer.startup + inner.total + (hashing + costs.tuple) * inner.rows
        run = outer.total - outer.startup + hashing * rows + costs.no_hash_join
        held, memory = inner.rows, costs.hash_bytes
        if inner.workers:
            held, memory = held * parallel_divisor(inner.workers), memory * (inner.workers + 1)
        buckets = max(1 << math.ceil(math.log2(max(held, 1))), 1024)
        if row_bytes(held, self.inner.width + 8) + 8 * buckets > memory * 0.98:
            inner_pages = math.ceil(row_bytes(inner.rows, self.inner.width) / PAGE_BYTES)
            outer_pages = math.ceil(row_bytes(rows, self.outer.width) / PAGE_BYTES)
            startup += costs.seq_page * inner_pages
            run += costs.seq_page * (inner_pages + 2 * outer_pages)
        if inner.type in ("Aggregate", "Unique") and self.link.special:
            bucket_rows = inner.rows / buckets
        else:
            bucket_rows = inner.rows * min([_bucket_share(var) for _, var in self.pairs])
        if self.stops_early:
            matched = round(rows * self.matched)
            run += hashing * matched * whole_rows(bucket_rows * self.scanned) / 2
            run += hashing * (rows - matched) * whole_rows(inner.rows / buckets) / 20
            passed = rows - matched if self.kind == "Anti" else matched
        else:
            run += hashing * rows * whole_rows(bucket_rows) / 2
            passed = whole_rows(self.key_share * rows * inner.rows)
        total = startup + run + self.row_cost * passed
        if path := self._add("Hash Join", startup, total, outer, inner, ()):
            path.parallel = bool(inner.workers)

    def _keys(self, pairs: Pairs, side: int) -> Order:
        key, wanted = self.problem.key, self.problem.wanted_order
        return tuple(
            [-key(pair[side]) if -key(pair[0]) in wanted else key(pair[side]) for pair in pairs]
        )

    def _sorted_merges(self) -> None:
        """Merge joins that sort the cheapest inputs, with each key in turn leading."""
        outer, inner, pairs = self.outer, self.inner, self.pairs
        if len(pairs) > 1:
            later = self.problem.merge_keys
            pairs = sorted(
                pairs,
                key=lambda pair: (
                    -(later.get(self.problem.key(pair[0]), 0) & ~self.rel.mask).bit_count()
                ),
            )
        for i in range(1 if self.quick else len(pairs)):
            turn = [pairs[i], *pairs[:i], *pairs[i + 1 :]]
            ours, theirs = self._keys(turn, 0), self._keys(turn, 1)
            self._merge(outer.in_order(outer.best, ours), inner.in_order(inner.best, theirs), turn)
            if self.shares and (whole := inner.serial()):
                self._merge(
                    outer.in_order(outer.partial[0], ours), inner.in_order(whole, theirs), turn
                )

    def _presorted_merges(self, outer: Path, whole: Path) -> None:
        by_key = dict(zip(self._keys(self.pairs, 0), self.pairs, strict=True))
        pairs = []
        for key in outer.order:
            if key not in by_key:
                break
            pairs.append(by_key[key])
        if not pairs:
            return
        keys = self._keys(pairs, 1)
        ordered = self.inner.in_order(whole, keys)
        self._merge(outer, ordered, pairs)
        for path in self.inner.kept:
            length = len(keys)
            while length and path.order[:length] != keys[:length]:
                length -= 1
            dearer = path.total > ordered.total * SLACK and not self._streams(outer.order)
            if length and path is not ordered and (path.relation or not dearer):
                self._merge(outer, path, pairs[:length])

    def _merge(self, outer: Path, inner: Path, pairs: Pairs) -> None:
        costs, (ours, theirs) = self.costs, pairs[0]
        outer_rows, outer_skipped = _span(
            outer, ours, theirs, self.kind in ("Left", "Anti", "Full")
        )
        inner_rows, inner_skipped = _span(inner, theirs, ours, self.kind[:4] in ("Righ", "Full"))
        outer_step = (outer.total - outer.startup) / outer.rows
        inner_step = (inner.total - inner.startup) / inner.rows
        share = self.key_share
        if unmerged := len(self.pairs) - len(pairs):
            share = math.prod([a.values.join(b.values) for a, b in pairs])
        passed = whole_rows(share * outer.rows * inner.rows)
        once = self.stops_early and not unmerged and not self.link.others
        rereads = 1.0 if once else 1 + max(passed - inner.rows, 0) / inner_rows
        run = inner_step * (inner_rows - inner_skipped)
        bare, stored = run * rereads, run + costs.operator * inner_rows * rereads
        spills = inner.type == "Sort" and costs.spill(inner.rows, self.inner.width)
        store = not once and (stored < bare or inner.type not in _REWINDS or spills)
        comparing = costs.operator * len(pairs)
        startup = outer.startup + inner.startup + outer_step * outer_skipped
        startup += inner_step * inner_skipped + comparing * (
            outer_skipped + inner_skipped * rereads
        )
        total = startup + (outer_step + comparing) * (outer_rows - outer_skipped)
        total += (stored if store else bare) + comparing * (inner_rows - inner_skipped) * rereads
        total += (self.row_cost + unmerged * costs.operator) * passed + costs.no_merge_join
        order = self._result_order(outer.order)
        if (path := self._add("Merge Join", startup, total, outer, inner, order)) and store:
            path.inputs = (outer, self.inner.stored(inner))


def _suppliers(var: Var, probed: Var) -> int:
    """The relations from which a probe of one column can take the other's value."""
    return var.equals.mask if var.equals and probed.equals is var.equals else var.base.bit


def _supplied(var: Var, source: int) -> Var:
    """The column equal to `var` that the relations in `source` hold."""
    if var.base.bit & source or not var.equals:
        return var
    return next(member for member in var.equals.members if member.base.bit & source)


def _span(path: Path, var: Var, other: Var, keeps_all: bool) -> tuple[float, float]:
    start, end = (0.0, 1.0) if keeps_all else var.values.merge_span(other.values)
    return whole_rows(path.rows * end), round(path.rows * start)


def _bucket_share(var: Var) -> float:
    """The share of a hash table's rows in the bucket that a probe meets."""
    values, base = var.values, var.base
    if values.guessed:
        return max(0.1, values.top_frequency)
    distinct = (
        whole_rows(values.distinct * base.rows / base.tuples) if base.tuples else values.distinct
    )
    skew = values.top_frequency * values.distinct / (1 - values.nulls) if values.nulls < 1 else 1
    return min(max(max(skew, 1) / distinct, 1e-6), 1.0)
