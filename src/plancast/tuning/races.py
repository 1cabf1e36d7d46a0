"""Time two ways to run a query against each other, in fresh, warm, alternating runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Self

from plancast.advice.safety import TiePolicy
from plancast.advice.stored import Values
from plancast.postgres.timing import Interrupted, Run, Stopwatch, TimedOut
from plancast.sql.errors import QueryError
from plancast.tuning.journal import Finding
from plancast.tuning.settings import ProofSettings

SLOW_MS = 1000  # Such runs vary so little that those which compare the rows count as a round.
# A default this slow, and this many times slower, is timed in full once and after that cut off.
_CUT_OFF_ABOVE_MS, FAR_SLOWER = 150, 2.0

_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 11
_ROUNDS_MS = 400  # Quick queries get more rounds, as far as they fit in this.
_FAR_APART = 1.2  # on top of the gain that is asked for
_TOLERATED_LOSS, _TOLERATED_LOSS_MS = 0.1, 0.5  # on any one set of a template's values
SHORTEST_RACE_MS = 200

Times = tuple[list[float], list[float]]  # the baseline's and the advice's, round by round


class Unproven(Exception):
    def __init__(self, finding: Finding, reason: str) -> None:
        super().__init__(reason)
        self.finding = finding


@dataclass
class Racer:
    stopwatch: Stopwatch
    settings: ProofSettings
    left_ms: Callable[[], float]
    ties: TiePolicy = "same"
    leniency: float = 1  # divides the gain that is asked for, and multiplies the loss that is borne

    @property
    def timeout_ms(self) -> float:
        """The limit for any one statement: the user's, or the role's own if that is less."""
        return min(1000 * self.settings.timeout, self.stopwatch.limits.statement_ms())

    def timeout_name(self) -> str:
        """What a user has to raise for a longer `timeout_ms`."""
        is_ours = self.timeout_ms >= 1000 * self.settings.timeout
        return "--timeout" if is_ours else "the role's statement_timeout or transaction_timeout"

    def sparing(self, spared_ms: float) -> Self:
        """A racer whose time ends `spared_ms` earlier, and never later."""
        return replace(self, left_ms=lambda: self.left_ms() - max(spared_ms, 0))

    def is_gain(self, old_ms: float, new_ms: float) -> bool:
        least = max((self.settings.min_speedup - 1) * new_ms, self.settings.min_saving_ms)
        return old_ms - new_ms >= least / self.leniency

    def limit_ms(self) -> float:
        if (left := self.left_ms()) <= 0:
            raise TimedOut
        return min(left, self.timeout_ms)

    def failure(
        self, baseline: Run, values: Sequence[Values], error: QueryError
    ) -> tuple[Finding, str]:
        """An error refutes advice only if the query as written is free of it."""
        try:
            for each in values:
                self.stopwatch.analyze(
                    baseline._replace(values=each), min(self.limit_ms(), SLOW_MS)
                )
        except QueryError as own:
            return "unmeasured", f"the query as written fails: {own}"
        except (TimedOut, Interrupted):
            pass
        return "refuted", f"a run failed: {error}"

    def alternate(
        self,
        baseline: Run,
        advised: Run,
        values: Values,
        default_ms: float,
        advised_ms: float,
        is_small: bool,
        attempt: int,
    ) -> Times:
        # A prepared statement that has long been in use may have a generic plan, and no planning.
        defaults = [
            Run(baseline.sql, baseline.settings, values, old)
            for old in (False, True)[: 1 + bool(values)]
        ]
        runs = [advised._replace(values=values), *defaults]
        is_far = default_ms > max(_CUT_OFF_ABOVE_MS, FAR_SLOWER * advised_ms)
        count = int(min(max(_ROUNDS_MS / (default_ms + advised_ms), _FEWEST_ROUNDS), _MOST_ROUNDS))
        count = 1 if _is_plain(default_ms, advised_ms) else count
        is_slow = default_ms > SLOW_MS and is_small and not (is_far or values)
        times = [[advised_ms], [default_ms]] if is_slow else [[] for _ in runs]
        try:
            for turn in range(is_slow, attempt * count):
                for i in range(len(runs))[:: -1 if turn % 2 else 1]:
                    # The cut follows the advice's worst time, and so rises with the server's load.
                    cut = FAR_SLOWER * max(times[0]) if is_far and i else math.inf
                    ms = self.timed(runs[i], cut, is_small)
                    times[i].append(default_ms if ms == math.inf and i else ms)
                if turn + 1 >= attempt * _FEWEST_ROUNDS and self._are_far_apart(times):
                    break
        except TimedOut:
            # So wide a gap needs no more than one round, and a clear one in slow runs two.
            is_clear = is_slow and min(map(len, times)) > 1
            is_clear = is_clear and self.is_gain(min(times[1]), max(times[0]))
            if not (is_clear or (is_far and all(times))):
                raise
        return min(times[1:], key=median), times[0]

    def _are_far_apart(self, times: list[list[float]]) -> bool:
        """Whether the advice's worst run is so far below the others' best that no more are due."""
        best_other = min(map(min, times[1:]))
        return self.is_gain(best_other, _FAR_APART * max(times[0]))

    def timed(self, run: Run, cut_ms: float, is_small: bool = False) -> float:
        """A run's time, or infinity if it reaches the cut. The budget's end raises TimedOut."""
        limit = min(cut_ms, self.limit_ms())
        try:
            if is_small:
                return self.stopwatch.fetch(run, limit)
            return self.stopwatch.analyze(run, limit)[0]
        except TimedOut:
            if limit < cut_ms:
                raise
            return math.inf

    def is_slower(self, times: Times) -> bool:
        """Noise only ever adds time, so a loss must show in the best runs too."""
        olds, news = times
        pairs = (median(olds), median(news)), (min(olds), min(news))
        return all(
            new - old > self.leniency * max(_TOLERATED_LOSS * old, _TOLERATED_LOSS_MS)
            for old, new in pairs
        )

    def race(self, default: Run, advised: Run, usual_ms: float) -> tuple[float, float]:
        """The best times of a few rounds. The slower is cut off, and is then infinite."""
        old = new = math.inf
        for turn in range(_FEWEST_ROUNDS):
            longest = min(max(2 * usual_ms, SHORTEST_RACE_MS) * 4**turn, self.timeout_ms)
            new = min(new, self.timed(advised, min(longest, 1.5 * min(old, new) + 2)))
            old = min(old, self.timed(default, min(longest, 1.5 * min(old, new) + 2)))
        return old, new


def _is_plain(default_ms: float, advised_ms: float) -> bool:
    """Whether both first runs were so long, and so far apart, that one round confirms them."""
    return advised_ms > _CUT_OFF_ABOVE_MS and default_ms > max(SLOW_MS, FAR_SLOWER * advised_ms)


def expected_ms(default_ms: float, advised_ms: float) -> float:
    """How long the proof for one set of values takes."""
    is_far = default_ms > max(_CUT_OFF_ABOVE_MS, FAR_SLOWER * advised_ms)
    pair = advised_ms + (FAR_SLOWER * advised_ms if is_far else default_ms)
    most = _FEWEST_ROUNDS if default_ms > FAR_SLOWER * advised_ms else _MOST_ROUNDS
    rounds = max(_FEWEST_ROUNDS * pair, min(most * (pair + 2), _ROUNDS_MS))
    rounds = pair if _is_plain(default_ms, advised_ms) else rounds
    return rounds if default_ms > SLOW_MS and not is_far else default_ms + advised_ms + rounds
