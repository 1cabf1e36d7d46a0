"""The search for one target's fastest plan, one run at a time."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Protocol

from plancast.sql.errors import QueryError
from plancast.tuning.candidate import Candidate
from plancast.tuning.moves.settings import may_pay
from plancast.tuning.rows import KeyedTree
from plancast.tuning.trials import Planned, Trials

# Above this, a run costs so much more than an EXPLAIN that it pays to choose among many.
_SCREENED_ABOVE_MS = 15
_MS_FOR_EACH_PROPOSAL, _MOST_PROPOSALS, _POOL = 8, 60, 60
_DUPLICATES_IN_A_ROW = 300
_CUT_OFF_IN_A_ROW = 6
UNFINISHED_TAKES = 4  # times its cut-off, as a guess
_HALF_AS_HOPEFUL_AFTER = 12  # runs with no gain


class Proposals(Protocol):
    def openings(self, trials: Trials) -> Iterator[Candidate]: ...
    def variations(self, trials: Trials) -> Iterator[Candidate]: ...


class TargetSearch:
    def __init__(
        self, trials: Trials, proposals: Proposals, first_limit_ms: float, timeout_ms: float
    ) -> None:
        self.trials = trials
        self.seconds = 0.0  # spent on it
        self.fruitless = 0  # runs since the last clear gain
        self.exhausted = False
        self.promise: float | None = None  # what its next step should save, over what it takes
        self._limit_ms, self._timeout_ms = first_limit_ms, timeout_ms
        self._first_limit_ms, self._proposals = first_limit_ms, proposals
        self._openings = self._opening()
        self._interrupted: Planned | None = None
        self._variations = proposals.variations(trials)
        self._explained: set[object] = set()
        self._pool: dict[str, tuple[Planned, KeyedTree]] = {}

    @property
    def cutoff_ms(self) -> float:
        # The allowance is for noise, and for the timeout's whole milliseconds.
        return min(1.05 * self.trials.best_ms + 1, self._limit_ms)

    @property
    def stake_ms(self) -> float:
        """What the target still costs the workload, and less the longer nothing has helped."""
        trials = self.trials
        # One that may never finish must not win more of the budget with each longer wait.
        ms = self.cutoff_ms if trials.finished else UNFINISHED_TAKES * self._first_limit_ms
        hope = 1 / (1 + self.fruitless / _HALF_AS_HOPEFUL_AFTER)
        return hope * trials.target.weight * ms / len(trials.searched)

    def step(self, left_ms: float) -> None:
        trials = self.trials
        if not trials.finished and self.fruitless >= _CUT_OFF_IN_A_ROW:
            self._wait_longer()
        if not (planned := self._interrupted or self._next()):
            self.exhausted = bool(trials.finished) or not self._wait_longer()
            return
        before, self._interrupted = trials.best_ms, planned
        trials.run(planned, min(self.cutoff_ms, left_ms))
        self._interrupted = None
        self.fruitless = 0 if trials.best_ms < 0.97 * before else self.fruitless + 1

    def _opening(self) -> Iterator[Candidate]:
        return chain(filter(None, [self.trials.earlier]), self._proposals.openings(self.trials))

    def _wait_longer(self) -> bool:
        if self._limit_ms >= self._timeout_ms:
            return False
        self._limit_ms, self.fruitless = min(3 * self._limit_ms, self._timeout_ms), 0
        self._openings = self._opening()
        self._explained.clear()
        return True

    def _next(self) -> Planned | None:
        trials = self.trials
        if trials.is_new(trials.default, self.cutoff_ms):
            return trials.default
        if opening := next(self._new(self._openings), None):
            return opening
        wanted = (
            self.cutoff_ms / _MS_FOR_EACH_PROPOSAL if self.cutoff_ms > _SCREENED_ABOVE_MS else 0
        )
        tried = islice(self._variations, min(int(wanted), _MOST_PROPOSALS))
        found = list(self._new(tried))
        if not found and not self._pool:
            found += islice(self._new(islice(self._variations, _DUPLICATES_IN_A_ROW)), 1)
        self._pool |= {each.signature: (each, trials.tree(each)) for each in found}
        ranked = sorted(self._pool.values(), key=lambda each: trials.rows.effort(each[1]))
        self._pool = {each[0].signature: each for each in ranked[1:_POOL]}
        return ranked[0][0] if ranked else None

    def _may_pay(self, candidate: Candidate) -> bool:
        trials = self.trials
        return candidate is trials.earlier or may_pay(candidate.settings, trials.best_ms)

    def _new(self, candidates: Iterator[Candidate]) -> Iterator[Planned]:
        """The candidates whose real plans have not been run."""
        for candidate in candidates:
            key = hash((candidate.sql, frozenset(candidate.settings.items())))
            if key not in self._explained and self._may_pay(candidate):
                self._explained.add(key)
                with suppress(QueryError):
                    planned = self.trials.planned(candidate)
                    is_waiting = planned.signature in self._pool
                    if not is_waiting and self.trials.is_new(planned, self.cutoff_ms):
                        yield planned
