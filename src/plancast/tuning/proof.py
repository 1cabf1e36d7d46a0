"""Whether advice holds: the same result, and a clear gain in fresh, warm, alternating runs."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import mean, median
from typing import NamedTuple

from plancast.advice.safety import TiePolicy, left_open, ordered_columns
from plancast.advice.stored import Bound, Entry, Values
from plancast.advice.ties import how_to_settle
from plancast.postgres.timing import Interrupted, Run, Stopwatch, TimedOut
from plancast.sql.errors import QueryError
from plancast.sql.printer import explainable
from plancast.sql.query import Query
from plancast.tuning.compare import Result, tolerances
from plancast.tuning.draws import draw_values
from plancast.tuning.journal import Finding, Verdict
from plancast.tuning.settings import ProofSettings
from plancast.tuning.targets import written_out
from plancast.tuning.ties import meets_no_tie, only_ties_differ
from plancast.tuning.trials import compact, outline

# A proof that noise or an interruption left open is made again, each time with more rounds.
ATTEMPTS = 4
SLOW_MS = 1000
# A default this slow, and this many times slower, is timed in full once and after that cut off.
_CUT_OFF_ABOVE_MS, _FAR_SLOWER = 150, 2.0

_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 11
_ROUNDS_MS = 400  # Quick queries get more rounds, as far as they fit in this.
_TOLERATED_LOSS, _TOLERATED_LOSS_MS = 0.1, 0.5  # on any one set of a template's values
_SHORTEST_RACE_MS = 200

Times = tuple[list[float], list[float]]  # the baseline's and the advice's, round by round


class _Unproven(Exception):
    def __init__(self, finding: Finding, reason: str) -> None:
        super().__init__(reason)
        self.finding = finding


class _DefaultCutOff(_Unproven):
    """The advice ran to its end, and the default did not."""


class Reference(NamedTuple):
    """Settings under which the query as written finishes, for when the default does not."""

    settings: dict[str, str]
    after_ms: float  # how long to wait for the default


@dataclass
class Prover:
    stopwatch: Stopwatch
    settings: ProofSettings
    left_ms: Callable[[], float]
    ties: TiePolicy = "same"
    leniency: float = 1  # divides the gain that is asked for, and multiplies the loss that is borne

    @property
    def timeout_ms(self) -> float:
        """The limit for any one statement: the user's, or the role's own if that is less."""
        return min(1000 * self.settings.timeout, self.stopwatch.limits.statement_ms())

    def is_gain(self, old_ms: float, new_ms: float) -> bool:
        least = max((self.settings.min_speedup - 1) * new_ms, self.settings.min_saving_ms)
        return old_ms - new_ms >= least / self.leniency

    def prove(
        self,
        query: Query,
        baseline: Run,
        advised: Run,
        values: Sequence[Values],
        attempt: int = 1,
        held: Collection[int] = (),
        reference: Reference | None = None,
    ) -> Verdict:
        """Measure `advised` against the query as written, or against advice that is proven.

        The times are means over the sets of `values` that the advice is for. A template's advice
        is held to those values in each placeholder that it may harm others in, and in `held`.
        """
        verdict = Verdict(sql=advised.sql, settings=dict(advised.settings), compared=False)
        try:
            explained = self.stopwatch.explain(advised._replace(values=values[0]), self._limit_ms())
            verdict.plan = compact(explained["Plan"])
            firsts = [
                self._first_runs(query, baseline, advised, each, reference, verdict)
                for each in values
            ]
            verdict.compared = True
            times = {
                each: self._alternate(baseline, advised, each, *first, attempt)
                for each, first in zip(values, firsts, strict=True)
            }
            held = set(held)
            if len(times) > 1 and any(map(self._is_slower, times.values())):
                held.update(range(1, len(values[0]) + 1))
                times = {v: t for v, t in times.items() if self.is_gain(*map(median, t))} or times
            verdict.default_ms, verdict.advised_ms = (
                round(mean(median(each[side]) for each in times.values()), 3) for side in (0, 1)
            )
            self._judge(times.values(), verdict.default_ms, verdict.advised_ms)
            verdict.values = list(times)
            if values[0]:
                self._hold(query, baseline, advised, verdict, held)
            verdict.finding = "proven"
        except _Unproven as reason:
            verdict.finding, verdict.problem = reason.finding, str(reason)
            if verdict.values:  # It lost on a drawn value, and so its times set no bar.
                verdict.default_ms = verdict.advised_ms = None
        except Interrupted as error:
            verdict.finding, verdict.problem = "open", f"it was interrupted: {error}"
        except TimedOut:
            verdict.finding, verdict.problem = "open", "the time ran out before the gain was proven"
        except QueryError as error:
            verdict.finding, verdict.problem = self._failure(baseline, values, error)
        return verdict

    def prove_again(self, query: Query, entry: Entry, attempt: int) -> Verdict:
        """Measure stored advice. Half the gain that earned it keeps it, to allow for noise."""
        assert entry.advice
        lenient = replace(self, leniency=2)
        baseline = Run(entry.query, {})
        advised = Run(entry.advice.sql, entry.advice.settings)
        held = entry.only_for[0].keys() if entry.only_for else set()
        reference = Reference(entry.reference, entry.default_ms or 0) if entry.reference else None
        values = entry.values or [()]
        verdict = lenient.prove(query, baseline, advised, values, attempt, held, reference)
        verdict.steps = entry.steps
        if (
            verdict.values == entry.values
            and verdict.only_for
            and verdict.only_for[0].keys() == held
        ):
            verdict.only_for = entry.only_for  # It may have been widened to more values.
        return verdict

    def gains(self, query: Query, advised: Run, values: Values, usual_ms: float) -> bool:
        """Whether proven advice holds, and is clearly faster, for one more set of values.

        Raises QueryError if it fails where the query as written does not.
        """
        default, advised = Run(explainable(query), {}, values), advised._replace(values=values)
        try:
            old, new = self._race(default, advised, usual_ms)
            is_faster = new < math.inf and self.is_gain(old, new)
            return is_faster and bool(self._agree(query, default, advised, math.inf))
        except QueryError as error:
            if self._failure(default, [values], error)[0] == "refuted":
                raise
            return False

    def _limit_ms(self) -> float:
        if (left := self.left_ms()) <= 0:
            raise TimedOut
        return min(left, self.timeout_ms)

    def _failure(
        self, baseline: Run, values: Sequence[Values], error: QueryError
    ) -> tuple[Finding, str]:
        """An error refutes advice only if the query as written is free of it."""
        try:
            for each in values:
                self.stopwatch.analyze(
                    baseline._replace(values=each), min(self._limit_ms(), SLOW_MS)
                )
        except QueryError as own:
            return "unmeasured", f"the query as written fails: {own}"
        except (TimedOut, Interrupted):
            pass
        return "refuted", f"a run failed: {error}"

    def _first_runs(
        self,
        query: Query,
        baseline: Run,
        advised: Run,
        values: Values,
        reference: Reference | None,
        verdict: Verdict,
    ) -> tuple[float, float, bool]:
        """Compare with the default's rows, or with the reference's if it is cut off."""
        if not reference:
            return self._compare(query, baseline, advised, values)
        limit = min(reference.after_ms, self._limit_ms())
        if limit < self.timeout_ms and self.ties == "same" and "ties" in left_open(query):
            run = Run(written_out(baseline.sql, values), reference.settings)
            is_settled = meets_no_tie(run, query.catalog, self.stopwatch, self._limit_ms())
            # Otherwise only the default shows how it breaks them, so it gets all the time there is.
            if not is_settled and (limit := self._limit_ms()) < self.timeout_ms:
                return self._compare(query, baseline, advised, values)
        try:
            return replace(self, left_ms=lambda: limit)._compare(query, baseline, advised, values)
        except _DefaultCutOff:
            verdict.reference = reference.settings
        _, ms, is_small = self._compare(
            query, Run(baseline.sql, reference.settings), advised, values
        )
        return limit, ms, is_small

    def _compare(
        self, query: Query, baseline: Run, advised: Run, values: Values
    ) -> tuple[float, float, bool]:
        """Compare the results, and return both times and whether the result is small."""
        ordered, limit = ordered_columns(query), self._limit_ms()
        runs = [Run(written_out(each.sql, values), each.settings) for each in (advised, baseline)]
        try:
            new, old = self.stopwatch.stream(runs, lambda: Result(ordered), limit)
        except TimedOut as late:
            raise self._too_late(runs[1], late, limit) from None
        allowed = tolerances(query, new.columns, self.settings.float_tolerance)
        same = new.columns == old.columns and new.reader.equals(old.reader, allowed)
        if same is False and new.columns == old.columns and "ties" in left_open(query):
            if self.ties == "same":
                remedy = f"{how_to_settle(query)}. --ties any accepts any of the tied rows"
                raise _Unproven("tied", f"it gave other rows, and {remedy}")
            same = only_ties_differ(
                query, runs, (new.reader, old.reader), allowed, self.stopwatch, self._limit_ms()
            )
            if not same:
                raise _Unproven("tied", "it gave other rows, and they are not shown to be ties")
        if same is None:
            reason = "the result has too many rows to compare its floats with a tolerance"
            raise _Unproven("unmeasured", reason)
        if not same:
            raise _Unproven("refuted", "the faster plan gave another result")
        return old.ms, new.ms, old.reader.rows is not None

    def _agree(self, query: Query, default: Run, advised: Run, most_ms: float) -> bool | None:
        """Whether ties leave the result as it must be. None if that takes too long to tell."""
        brief = replace(self, left_ms=lambda: min(self.left_ms(), most_ms))
        try:
            if "ties" in left_open(query):
                brief._compare(query, default, advised, tuple(default.values))
        except _Unproven as reason:
            return False if reason.finding in ("tied", "refuted") else None
        except (TimedOut, QueryError):  # Written out, a value may not fit where a bound one does.
            return None
        return True

    def _too_late(self, baseline: Run, late: TimedOut, limit_ms: float) -> _Unproven:
        reason = "the results could not be compared in the time allowed; raise "
        kind = _DefaultCutOff if late.finished else _Unproven
        if limit_ms < self.timeout_ms:
            return kind("open", reason + "--budget")
        if not late.finished and self._timed(baseline, limit_ms / _FAR_SLOWER) < math.inf:
            return _Unproven("refuted", "the advice timed out, and the default did not")
        is_ours = limit_ms >= 1000 * self.settings.timeout
        limit = "--timeout" if is_ours else "the role's statement_timeout or transaction_timeout"
        return kind("unmeasured", reason + limit)

    def _alternate(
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
        is_far = default_ms > max(_CUT_OFF_ABOVE_MS, _FAR_SLOWER * advised_ms)
        count = int(min(max(_ROUNDS_MS / (default_ms + advised_ms), _FEWEST_ROUNDS), _MOST_ROUNDS))
        times: list[list[float]] = [[] for _ in runs]
        try:
            for turn in range(attempt * count):
                for i in range(len(runs))[:: -1 if turn % 2 else 1]:
                    # The cut follows the advice's worst time, and so rises with the server's load.
                    cut = _FAR_SLOWER * max(times[0]) if is_far and i else math.inf
                    ms = self._timed(runs[i], cut, is_small)
                    times[i].append(default_ms if ms == math.inf and i else ms)
        except TimedOut:
            if not (is_far and all(times)):  # So wide a gap needs no more than one round.
                raise
        return min(times[1:], key=median), times[0]

    def _timed(self, run: Run, cut_ms: float, is_small: bool = False) -> float:
        """A run's time, or infinity if it reaches the cut. The budget's end raises TimedOut."""
        limit = min(cut_ms, self._limit_ms())
        try:
            if is_small:
                return self.stopwatch.fetch(run, limit)
            return self.stopwatch.analyze(run, limit)[0]
        except TimedOut:
            if limit < cut_ms:
                raise
            return math.inf

    def _is_slower(self, times: Times) -> bool:
        """Noise only ever adds time, so a loss must show in the best runs too."""
        olds, news = times
        pairs = (median(olds), median(news)), (min(olds), min(news))
        return all(
            new - old > self.leniency * max(_TOLERATED_LOSS * old, _TOLERATED_LOSS_MS)
            for old, new in pairs
        )

    def _judge(self, times: Iterable[Times], default_ms: float, advised_ms: float) -> None:
        # Round by round over all the values, so that one lucky run decides nothing.
        olds, news = ([*map(mean, zip(*side, strict=False))] for side in zip(*times, strict=True))
        wins = [new < old for old, new in zip(olds, news, strict=False)]
        is_clear = self.is_gain(default_ms, advised_ms)
        if is_clear and mean(wins) >= (0.8 if len(wins) < 20 else 0.7):
            return
        is_noise = is_clear or self.is_gain(min(olds), min(news))
        reason = f"no clear gain in fresh runs: {advised_ms:,.1f} ms against {default_ms:,.1f}"
        raise _Unproven("open" if is_noise else "refuted", reason)

    def _hold(
        self,
        query: Query,
        baseline: Run,
        advised: Run,
        verdict: Verdict,
        held: set[int],
    ) -> None:
        """Try the advice on values that the log lacks, and say in `verdict` which it is for."""
        tried: set[int] = set()
        choosing = frozenset(range(1, len(verdict.values[0]) + 1))
        try:
            sets, choosing = draw_values(query, verdict.values[0], self.stopwatch)
            for values, varied in sets:
                if held.isdisjoint(varied):
                    runs = baseline._replace(values=values), advised._replace(values=values)
                    if harms := self._harms(query, *runs, verdict):
                        held.update(varied)
                    if harms is not None and any(values[n - 1] is not None for n in varied):
                        tried.update(varied)
        except (TimedOut, Interrupted):  # The gain stands for the values that it was proven on.
            tried, verdict.problem = set(), "there was no time to try other values"
        if held := held | (choosing - tried):
            own = [bound(values, held) for values in verdict.values]
            verdict.only_for = [each for i, each in enumerate(own) if each not in own[:i]]

    def _harms(self, query: Query, default: Run, advised: Run, verdict: Verdict) -> bool | None:
        """Whether advice is slower or gives other rows. None if the query fails as written."""
        try:
            plan = outline(self.stopwatch.explain(default, self._limit_ms()))
        except QueryError:
            return None
        try:
            if plan == outline(self.stopwatch.explain(advised, self._limit_ms())):
                return False
            # A loss has to show twice, so that a moment of load does not narrow the advice.
            races = (self._race(default, advised, verdict.default_ms or 0) for _ in range(2))
            if all(new == math.inf or self._is_slower(([old], [new])) for old, new in races):
                return True
            return self._agree(query, default, advised, _SHORTEST_RACE_MS) is False
        except QueryError as error:
            finding, problem = self._failure(default, [tuple(default.values)], error)
            if finding == "refuted":
                raise _Unproven(finding, problem) from None
            return None

    def _race(self, default: Run, advised: Run, usual_ms: float) -> tuple[float, float]:
        """The best times of a few rounds. The slower is cut off, and is then infinite."""
        old = new = math.inf
        for turn in range(_FEWEST_ROUNDS):
            longest = min(max(2 * usual_ms, _SHORTEST_RACE_MS) * 4**turn, self.timeout_ms)
            new = min(new, self._timed(advised, min(longest, 1.5 * min(old, new) + 2)))
            old = min(old, self._timed(default, min(longest, 1.5 * min(old, new) + 2)))
        return old, new


def bound(values: Values, numbers: Iterable[int]) -> Bound:
    return {number: values[number - 1] for number in sorted(numbers)}


def expected_ms(default_ms: float, advised_ms: float) -> float:
    """How long the proof for one set of values takes."""
    is_far = default_ms > max(_CUT_OFF_ABOVE_MS, _FAR_SLOWER * advised_ms)
    pair = advised_ms + (_FAR_SLOWER * advised_ms if is_far else default_ms)
    rounds = max(_FEWEST_ROUNDS * pair, min(_MOST_ROUNDS * (pair + 2), _ROUNDS_MS))
    return default_ms + advised_ms + rounds
