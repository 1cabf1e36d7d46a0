"""Nested loop, hash and merge joins of one outer and one inner input, with their costs."""

import math

from msgspec import Struct

from plancast.planner.costs import PAGE_BYTES, parallel_divisor, row_bytes
from plancast.planner.distribution import whole_rows
from plancast.planner.join_rows import JoinClauses, inner_share, matched_share
from plancast.planner.paths import FUZZ, Order, Path, over
from plancast.planner.problem import Var, bits, distinct_groups, shared_length
from plancast.planner.rels import Rel

# A path this much dearer than the best can be neither the plan nor a likely alternative.
SLACK = 1.3
_LEFT_DRIVEN = ("Inner", "Left", "Semi", "Anti")
_KEEPS_OUTER, _KEEPS_INNER = ("Left", "Anti", "Full"), ("Right", "Right Anti", "Full")
_REWINDS = ("Sort", "Materialize", "Index Scan", "Index Only Scan")
_STORES = ("Sort", "Materialize", "CTE Scan", "Function Scan")

Pairs = list[tuple[Var, Var]]
_Probe = tuple[Path, list[Var], int]


class _Inner(Struct, gc=False):
    """The inner side of a nested loop."""

    path: Path
    unserved: int | None = None  # for an index probe: the equalities left to the join
    rescan: tuple[float, float] | None = None  # for a cache: start-up and run cost of a repeat


class _MergeKey(Struct, gc=False):
    """An equality, with the sort key that each side needs for it."""

    outer: int
    inner: int
    share: float  # the selectivity of the equality
    outer_span: tuple[float, float]  # the shares of a side that are skipped, and read by the end
    inner_span: tuple[float, float]


class JoinPaths:
    """Adds to `rel` the paths that have `outer` and `inner` on those sides."""

    def __init__(
        self,
        rel: Rel,
        outer: Rel,
        inner: Rel,
        link: JoinClauses,
        pairs: Pairs,
        kind: str,
        quick: bool,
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
        if self.kind != "Right Semi":
            keys = [self._merge_key(*pair) for pair in self.pairs] if keyed else []
            # Sorting both sides pays mostly where keys repeat: a quick search tries it only there.
            if keys and (
                not self.quick or self.rel.rows > 4 * max(self.outer.rows, self.inner.rows)
            ):
                self._sorted_merges(keys)
            self._ordered_joins({key.outer: key for key in keys})
        if keyed:
            reading = self.outer.floor + self.inner.floor
            if not self.rel.kept or reading <= self.rel.best.total * SLACK:
                self._hash_joins()
        elif not self.rel.kept:
            self._nested_loop(self.outer.best, _Inner(self.inner.best), ())

    def _add(
        self, name: str, startup: float, total: float, outer: Path, inner: Path, order: Order
    ) -> Path | None:
        workers = outer.workers
        if self._is_outpriced(startup, total, order, workers):
            return None
        rows = self.rel.share(workers)[0] if workers else self.rel.rows
        path = Path(name, startup, total, rows, (outer, inner), order, workers, self.kind)
        path.subplans = self.subplans
        self.rel.add(path)
        return path

    def _is_outpriced(self, startup: float, total: float, order: Order, workers: int) -> bool:
        """Whether a path, and so any dearer one, is too dear to matter: `add_path_precheck`."""
        rel = self.rel
        rivals = rel.partial if workers else rel.kept
        if not rivals:
            return False
        best = rivals[0]
        excess = total / SLACK - best.total
        if excess < 0:
            return False
        dear = excess > (rel.share(workers)[1] if order else 0)
        if dear and (workers or startup >= best.startup or not self._streams(order)):
            return True
        for old in rivals if len(rivals) > 2 else ():
            if old.order == order and old.total * SLACK < total and old.startup <= startup:
                return True
        return False

    def _streams(self, order: Order) -> bool:
        """Whether rows in this order could reach a LIMIT without all being read first."""
        wanted = self.problem.wanted_order
        return self.rel.quick_start and (not wanted or order[:1] == wanted[:1])

    def _ordered_joins(self, keys: dict[int, _MergeKey]) -> None:
        """The joins that pass on their outer input's order: `match_unsorted_outer`."""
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
                if len(inners) > 1 and path is not paths[-1]:
                    # The outer paths have the same rows, so an inner one that lost will again.
                    ceiling = min(totals) * FUZZ**2
                    start = inners[totals.index(min(totals))].path.startup * self.rel.quick_start
                    inners = [
                        inner
                        for inner, total in zip(inners, totals, strict=True)
                        if total <= ceiling or inner.path.startup * FUZZ < start
                    ]
                if path.order and path.order[0] in keys and whole:
                    self._presorted_merges(path, whole, keys, order)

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
            if self.unique and (
                len(served) < len(self.pairs) or self.link.others or self.link.later
            ):
                caches = False
            keys = [ours for ours, _ in served] if caches else []
            found += [(probe, keys, unserved) for probe in self.inner.probes(source, served)]
        return found

    def _nested_loop(self, outer: Path, looped: _Inner, order: Order) -> float:
        """Add a nested loop, and return its cost: `final_cost_nestloop`."""
        inner, unserved, rescan = looped.path, looped.unserved, looped.rescan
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
        """A probe behind a cache, if its keys repeat: `cost_memoize_rescan`."""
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
        """Add a hash join: `initial_cost_hashjoin` and `final_cost_hashjoin`."""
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

    def _merge_key(self, ours: Var, theirs: Var) -> _MergeKey:
        known = self.problem.merge_cache
        if (found := known.get((ours, theirs, self.kind))) is None:
            key, a, b = self.problem.key, ours.values, theirs.values
            sign = -1 if -key(ours) in self.problem.wanted_order else 1
            outer = (0.0, 1.0) if self.kind in _KEEPS_OUTER else a.merge_span(b)
            inner = (0.0, 1.0) if self.kind in _KEEPS_INNER else b.merge_span(a)
            found = _MergeKey(sign * key(ours), sign * key(theirs), a.join(b), outer, inner)
            known[ours, theirs, self.kind] = found
        return found

    def _sorted_merges(self, keys: list[_MergeKey]) -> None:
        """Merges of the cheapest inputs, sorted with each key first: `sort_inner_and_outer`."""
        outer, inner = self.outer, self.inner
        if len(keys) > 1:
            later, rest = self.problem.merge_keys, ~self.rel.mask
            keys = sorted(keys, key=lambda key: -(later.get(abs(key.outer), 0) & rest).bit_count())
        inputs = [(outer.best, inner.best)]
        if self.shares and (whole := inner.serial()):
            inputs.append((outer.partial[0], whole))
        for i in range(1 if self.quick else len(keys)):
            turn = [keys[i], *keys[:i], *keys[i + 1 :]]
            ours, theirs = zip(*[(key.outer, key.inner) for key in turn], strict=True)
            for one, other in inputs:
                one = outer.in_order(one, ours)
                self._merge(one, inner.in_order(other, theirs), turn, self._result_order(one.order))

    def _presorted_merges(
        self, outer: Path, whole: Path, by_outer: dict[int, _MergeKey], order: Order
    ) -> None:
        """Merge joins that use the order of their outer input: `generate_mergejoin_paths`."""
        keys = []
        for number in outer.order:
            if number not in by_outer:
                break
            keys.append(by_outer[number])
        theirs = tuple([key.inner for key in keys])
        ordered = self.inner.in_order(whole, theirs)
        self._merge(outer, ordered, keys, order)
        for path in self.inner.kept:
            if not path.order or path.order[0] != theirs[0] or path is ordered:
                continue
            if path.relation or path.total <= ordered.total * SLACK or self._streams(outer.order):
                self._merge(outer, path, keys[: shared_length(path.order, theirs)], order)

    def _merge(self, outer: Path, inner: Path, keys: list[_MergeKey], order: Order) -> None:
        """Add a merge join of two ordered inputs: `final_cost_mergejoin`."""
        (outer_start, outer_end), (inner_start, inner_end) = keys[0].outer_span, keys[0].inner_span
        # Most merges are ruled out by what it costs to read their inputs.
        least = outer.startup + inner.startup
        reading = (outer.total - outer.startup) * (outer_end - 1 / outer.rows)
        reading += (inner.total - inner.startup) * (inner_end - 1 / inner.rows)
        if self._is_outpriced(least, least + reading, order, outer.workers):
            return
        costs = self.costs
        outer_rows, outer_skipped = (
            round(outer.rows * outer_end) or 1,
            round(outer.rows * outer_start),
        )
        inner_rows, inner_skipped = (
            round(inner.rows * inner_end) or 1,
            round(inner.rows * inner_start),
        )
        outer_step = (outer.total - outer.startup) / outer.rows
        inner_step = (inner.total - inner.startup) / inner.rows
        share = self.key_share
        if unmerged := len(self.pairs) - len(keys):
            share = math.prod([key.share for key in keys])
        passed = whole_rows(share * outer.rows * inner.rows)
        once = self.stops_early and not unmerged and not self.link.others
        rereads = 1.0 if once else 1 + max(passed - inner.rows, 0) / inner_rows
        run = inner_step * (inner_rows - inner_skipped)
        bare, stored = run * rereads, run + costs.operator * inner_rows * rereads
        spills = inner.type == "Sort" and costs.spill(inner.rows, self.inner.width)
        store = not once and (stored < bare or inner.type not in _REWINDS or spills)
        comparing = costs.operator * len(keys)
        startup = outer.startup + inner.startup + outer_step * outer_skipped
        startup += inner_step * inner_skipped + comparing * (
            outer_skipped + inner_skipped * rereads
        )
        total = startup + (outer_step + comparing) * (outer_rows - outer_skipped)
        total += (stored if store else bare) + comparing * (inner_rows - inner_skipped) * rereads
        total += (self.row_cost + unmerged * costs.operator) * passed + costs.no_merge_join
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


def _bucket_share(var: Var) -> float:
    """The share of a hash table's rows that a probe meets: `estimate_hash_bucket_stats`."""
    values, base = var.values, var.base
    if values.guessed:
        return max(0.1, values.top_frequency)
    distinct = (
        whole_rows(values.distinct * base.rows / base.tuples) if base.tuples else values.distinct
    )
    skew = values.top_frequency * values.distinct / (1 - values.nulls) if values.nulls < 1 else 1
    return min(max(max(skew, 1) / distinct, 1e-6), 1.0)
