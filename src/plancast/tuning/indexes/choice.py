"""The few indexes that serve a whole workload best, given the plans that are known.

A design is worth the product of the workload's total speed-up and its queries' mean speed-up, so
that neither one long query nor many short ones decide alone. Each index has a price to earn.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from plancast.tuning.indexes.cases import NOTHING, Case, Wider, is_gain
from plancast.tuning.indexes.definition import Definition, Design

# What the gain of the queries as they are written counts for, beside that under advice.
_AS_WRITTEN = 0.4
_SLOWER = 100.0  # for each query that gets slower: more than any design can gain
_QUICK_MS = 20  # A query this quick counts for half in the mean, and a quicker one for less.
_AROUND_A_QUERY_MS = 2  # The round trip and the application's own work hide a gain below this.
_MOST_BUNDLES, _ROUNDS = 300, 2

Sums = tuple[float, ...]  # times as written and at best, their logarithms, and the slower queries


class Allowance(NamedTuple):
    indexes: int
    bytes: float


class _State(NamedTuple):
    design: Design
    sums: Sums
    loss: float


class DesignChooser:
    def __init__(
        self,
        cases: Sequence[Case],
        wider: Wider,
        size: Callable[[Definition], float],
        price: Callable[[Definition], float],
        allowance: Allowance,
    ) -> None:
        """Prepare to choose among the cases' options as they are now."""
        self._wider, self._size, self._price, self._allowance = wider, size, price, allowance
        self._cases = [each for each in cases if math.isfinite(each.written.today.ms)]
        means = {
            c: c.entry.weight / (1 + _QUICK_MS / (c.written.today.ms + 1e-3)) for c in self._cases
        }
        self._shares = {case: weight / (sum(means.values()) or 1) for case, weight in means.items()}
        self._relevant: dict[Case, Design] = {}
        self._readers: dict[Definition, set[Case]] = defaultdict(set)
        for case in self._cases:
            used = NOTHING.union(*(each.uses for form in case.forms for each in form.options))
            self._relevant[case] = used.union(*(wider.get(each, NOTHING) for each in used))
            for each in self._relevant[case]:
                self._readers[each].add(case)
        self._parts: dict[tuple[Case, Design], Sums] = {}
        sums = _added((0.0,) * 5, *(self._part(case, NOTHING) for case in self._cases))
        self._empty = _State(NOTHING, sums, _loss(sums))

    def gain(self, design: Design) -> float:
        """What a design is worth beyond its price."""
        return self._empty.loss - self._moved(self._empty, design).loss

    def saving_ms(self, design: Design, one: Definition) -> tuple[float, float]:
        """What the workload would lose without a member: under its advice, and as written."""
        whole, rest = (self._moved(self._empty, each).sums for each in (design, design - {one}))
        return max(rest[1] - whole[1], 0.0), max(rest[0] - whole[0], 0.0)

    def best(
        self, among: Design | None = None, start: Design = NOTHING, most_ms: float = math.inf
    ) -> Design:
        """Greedy by count and by size; then, for `most_ms`, with each member given up in turn."""
        stop = time.monotonic() + most_ms / 1000
        bundles = self._bundles(among)
        mixes = (0.0, 0.5, 1.0) if math.isfinite(self._allowance.bytes) else (0.0,)
        states = [self._filled(self._empty, bundles, mix) for mix in mixes]
        if start and self.fits(start):
            states.append(self._filled(self._moved(self._empty, start), bundles, 0.0))
        best = min(states, key=lambda each: each.loss)
        for _ in range(_ROUNDS):
            before = best
            for member in sorted(before.design, key=lambda each: each.name):
                if time.monotonic() > stop:
                    break
                others = [each for each in bundles if member not in each]
                rest = self._moved(best, best.design - {member})
                if (
                    state := self._filled(rest, others, mixes[len(mixes) // 2])
                ).loss < best.loss - 1e-9:
                    best = state
            if best is before:
                break
        return best.design

    def _bundles(self, among: Design | None) -> list[Design]:
        """The sets of indexes that some plan needs together, and each wider index alone."""
        found = {frozenset([each]) for each in self._readers}
        for case in self._cases:
            for form in case.forms:
                bar = form.today.ms if form is case.written else case.before_ms
                found.update(each.uses for each in form.options if is_gain(bar, each.ms))
        allowed = [e for e in found if e and (among is None or e <= among) and self.fits(e)]
        allowed.sort(key=lambda bundle: (-self.gain(bundle), sorted(each.name for each in bundle)))
        return allowed[:_MOST_BUNDLES]

    def _filled(self, state: _State, bundles: Sequence[Design], by_size: float) -> _State:
        """Add what gains most for the room that it takes, for as long as anything gains."""
        while True:
            best, best_rate = None, 0.0
            for bundle in bundles:
                design = _joined(state.design, bundle)
                if design != state.design and self.fits(design):
                    moved = self._moved(state, design)
                    room = max(
                        self._room(design, by_size) - self._room(state.design, by_size), 0.01
                    )
                    if (rate := (state.loss - moved.loss - 1e-9) / room) > best_rate:
                        best, best_rate = moved, rate
            if not best:
                return state
            state = best

    def _room(self, design: Design, by_size: float) -> float:
        count, size = self._allowance
        return (1 - by_size) * _count(design) / count + by_size * sum(
            map(self._size, design)
        ) / size

    def fits(self, design: Design) -> bool:
        count, size = self._allowance
        return _count(design) <= count and sum(map(self._size, design)) <= size

    def _moved(self, state: _State, design: Design) -> _State:
        sums, added, gone = state.sums, design - state.design, state.design - design
        for case in set[Case]().union(*(self._readers.get(each, ()) for each in added | gone)):
            old, new = self._part(case, state.design), self._part(case, design)
            if old != new:
                sums = _added(sums, new, tuple(-each for each in old))
        return _State(design, sums, _loss(sums) + sum(map(self._price, design)))

    def _part(self, case: Case, design: Design) -> Sums:
        key = case, design & self._relevant[case]
        if (part := self._parts.get(key)) is None:
            written, best, is_slower = case.times(key[1], self._wider)
            weight, share = case.entry.weight, self._shares[case]
            logs = (share * math.log(ms + _AROUND_A_QUERY_MS) for ms in (written, best))
            part = self._parts[key] = (weight * written, weight * best, *logs, float(is_slower))
        return part


def wider_among(definitions: Iterable[Definition]) -> Mapping[Definition, Design]:
    families = defaultdict(list)
    for each in definitions:
        families[each.place, each.keys[0]].append(each)
    return {
        each: frozenset(other for other in family if other != each and other.covers(each))
        for family in families.values()
        for each in family
    }


def _joined(design: Design, bundle: Design) -> Design:
    """A design with more members, which take the place of any that would be redundant."""
    for new in sorted(bundle - design, key=lambda each: each.name):
        alike = [old for old in design if old.keys[0] == new.keys[0] and old.place == new.place]
        if not any(old.covers(new) for old in alike):
            design = design - {old for old in alike if new.extends(old) or old.extends(new)} | {new}
    return design


def _count(design: Design) -> int:
    return sum(each.kind != "statistics" for each in design)


def _added(*parts: Sums) -> Sums:
    return tuple(map(sum, zip(*parts, strict=True)))


def _loss(sums: Sums) -> float:
    written, best, written_log, best_log, slower = sums
    alone = math.log(max(written, 1e-6)) + written_log
    return _AS_WRITTEN * alone + math.log(max(best, 1e-6)) + best_log + _SLOWER * slower
