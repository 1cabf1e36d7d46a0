"""Whether advice holds: the same result, and a clear gain in fresh, warm, alternating runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import mean, median

from plancast.advice.stored import Values
from plancast.postgres.timing import Run, Stopwatch, TimedOut
from plancast.queries.errors import QueryError
from plancast.queries.graph import QueryGraph
from plancast.tuning.journal import Verdict
from plancast.tuning.results import Result, ordered_columns
from plancast.tuning.settings import ProofSettings
from plancast.tuning.targets import written_out
from plancast.tuning.trials import Candidate

_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 11
_ROUNDS_MS = 400  # Quick queries get more rounds, as far as they fit in this.
_TOLERATED_LOSS = 1.1  # on any one set of a template's values
# A default this slow, and this many times slower, is timed in full once and after that cut off.
_SLOW_MS, _FAR_SLOWER = 1000, 2.0


class _Refuted(Exception):
    pass


class _NotCompared(Exception):
    pass


@dataclass
class Prover:
    stopwatch: Stopwatch
    settings: ProofSettings
    left_ms: Callable[[], float]

    def prove(
        self, graph: QueryGraph, sql: str, advised: Candidate, values: Sequence[Values]
    ) -> Verdict:
        """`sql` is the query as written, and the times are means over `values`."""
        verdict = Verdict(sql=advised.sql, settings=advised.settings)
        try:
            firsts = [self._compare(graph, sql, advised, each) for each in values]
            pairs = zip(values, firsts, strict=True)
            rounds = [self._alternate(sql, advised, each, *first) for each, first in pairs]
            verdict.default_ms, verdict.advised_ms = (
                round(mean(median(each[side]) for each in rounds), 3) for side in (0, 1)
            )
            self._judge(rounds, verdict.default_ms, verdict.advised_ms)
        except _NotCompared as reason:
            verdict.problem, verdict.compared = str(reason), False
        except TimedOut:
            verdict.problem = "the time ran out before the gain was proven"
        except QueryError as error:
            verdict.problem = f"a run failed: {error}"
        except _Refuted as reason:
            verdict.problem = str(reason)
        return verdict

    def _limit_ms(self) -> float:
        if (left := self.left_ms()) <= 0:
            raise TimedOut
        return min(left, 1000 * self.settings.timeout)

    def _compare(
        self, graph: QueryGraph, sql: str, advised: Candidate, values: Values
    ) -> tuple[float, float, bool]:
        """It also warms both plans. Returns their times, and whether the result is small."""
        ordered = ordered_columns(graph)
        new, old = Result(ordered), Result(ordered)
        runs = [
            (Run(written_out(advised.sql, values), advised.settings), new.add),
            (Run(written_out(sql, values), {}), old.add),
        ]
        try:
            (advised_ms, ours), (default_ms, theirs) = self.stopwatch.stream(runs, self._limit_ms())
        except TimedOut:
            raise _NotCompared(
                "the results could not be compared in the time allowed; raise --timeout or --budget"
            ) from None
        same = ours == theirs and new.equals(old, ours.floats, self.settings.float_tolerance)
        if same is None:
            raise _NotCompared(
                "the result has too many rows to compare its floats with a tolerance"
            )
        if not same:
            raise _Refuted("the faster plan gave another result")
        return default_ms, advised_ms, old.rows is not None

    def _alternate(
        self,
        sql: str,
        advised: Candidate,
        values: Values,
        default_ms: float,
        advised_ms: float,
        is_small: bool,
    ) -> tuple[list[float], list[float]]:
        # A prepared statement that has long been in use may have a generic plan, and no planning.
        defaults = [Run(sql, {}, values, settled) for settled in (False, True)[: 1 + bool(values)]]
        runs = [*defaults, Run(*advised, values)]
        is_far = is_small and default_ms > max(_SLOW_MS, _FAR_SLOWER * advised_ms)
        count = int(min(max(_ROUNDS_MS / (default_ms + advised_ms), _FEWEST_ROUNDS), _MOST_ROUNDS))
        times: list[list[float]] = [[] for _ in runs]
        for turn in range(count):
            for i in range(len(runs))[:: -1 if turn % 2 else 1]:
                limit = self._limit_ms()
                is_cut = is_far and i < len(defaults) and limit > _FAR_SLOWER * advised_ms
                try:
                    times[i].append(
                        self._time(runs[i], _FAR_SLOWER * advised_ms if is_cut else limit, is_small)
                    )
                except TimedOut:
                    if not is_cut:
                        raise
                    times[i].append(default_ms)
        if is_far and median(times[-1]) * self.settings.min_speedup > _FAR_SLOWER * advised_ms:
            raise _Refuted("the faster plan's time varied too much")
        return min(times[:-1], key=median), times[-1]

    def _time(self, run: Run, limit_ms: float, is_small: bool) -> float:
        if is_small:
            return self.stopwatch.fetch(run, limit_ms)
        return self.stopwatch.analyze(run, limit_ms)[0]

    def _judge(
        self, rounds: list[tuple[list[float], list[float]]], default_ms: float, advised_ms: float
    ) -> None:
        least = self.settings.min_saving_ms
        for old, new in rounds if len(rounds) > 1 else ():
            if median(new) > max(_TOLERATED_LOSS * median(old), median(old) + least):
                raise _Refuted(
                    f"the best plan found is slower for some values: {median(new):,.1f} ms "
                    f"against {median(old):,.1f}"
                )
        # Round by round over all the values, so that one lucky run decides nothing.
        olds, news = (map(sum, zip(*side, strict=False)) for side in zip(*rounds, strict=True))
        wins = [new < old for old, new in zip(olds, news, strict=True)]
        is_clear = default_ms >= max(self.settings.min_speedup * advised_ms, advised_ms + least)
        if not is_clear or mean(wins) < 0.8:
            raise _Refuted(
                f"no clear gain in fresh runs: {advised_ms:,.1f} ms against {default_ms:,.1f}"
            )


def expected_ms(default_ms: float, advised_ms: float) -> float:
    """How long the proof for one set of values takes."""
    is_far = default_ms > max(_SLOW_MS, _FAR_SLOWER * advised_ms)
    pair = advised_ms + (_FAR_SLOWER * advised_ms if is_far else default_ms)
    rounds = max(_FEWEST_ROUNDS * pair, min(_MOST_ROUNDS * (pair + 2), _ROUNDS_MS))
    return default_ms + advised_ms + rounds
