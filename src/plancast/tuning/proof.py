"""Whether advice holds: the same result, and a clear gain in fresh, warm, alternating runs."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from statistics import mean, median

from plancast.advice.stored import Entry, Values
from plancast.postgres.timing import Interrupted, Run, TimedOut
from plancast.sql.errors import QueryError
from plancast.sql.query import Query
from plancast.tuning.holding import hold
from plancast.tuning.journal import Verdict
from plancast.tuning.races import Racer, Times, Unproven
from plancast.tuning.report.words import duration
from plancast.tuning.same_rows import Reference, first_runs
from plancast.tuning.trials import compact
from plancast.tuning.values.reach import keep_to_reach

# A proof that noise or an interruption left open is made again, each time with more rounds.
ATTEMPTS = 4


class Prover(Racer):
    def prove(
        self,
        query: Query,
        baseline: Run,
        advised: Run,
        values: Sequence[Values],
        attempt: int = 1,
        held: Collection[int] = (),
        reference: Reference | None = None,
        are_drawn: bool = False,
    ) -> Verdict:
        """Measure `advised` against the query as written, or against advice that is proven.

        The times are means over the sets of `values` that the advice is for. A template's advice
        is held to those values in each placeholder that it may harm others in, and in `held`.
        If they `are_drawn`, that is left to `keep_to_reach`.
        """
        verdict = Verdict(sql=advised.sql, settings=dict(advised.settings), compared=False)
        try:
            explained = self.stopwatch.explain(advised._replace(values=values[0]), self.limit_ms())
            verdict.plan = compact(explained["Plan"])
            firsts = [
                first_runs(self, query, baseline, advised, each, reference, verdict)
                for each in values
            ]
            verdict.compared = True
            times = {
                each: self.alternate(baseline, advised, each, *first, attempt)
                for each, first in zip(values, firsts, strict=True)
            }
            held = set(held)
            if len(times) > 1 and any(map(self.is_slower, times.values())):
                held.update(range(1, len(values[0]) + 1))
                times = {v: t for v, t in times.items() if self.is_gain(*map(median, t))} or times
            verdict.default_ms, verdict.advised_ms = (
                round(mean(median(each[side]) for each in times.values()), 3) for side in (0, 1)
            )
            self._judge(times.values(), verdict.default_ms, verdict.advised_ms)
            verdict.values = list(times)
            if values[0] and not are_drawn:
                hold(self, query, baseline, advised, verdict, held)
            verdict.finding = "proven"
        except Unproven as reason:
            verdict.finding, verdict.problem = reason.finding, str(reason)
            if verdict.values:  # It lost on a drawn value, and so its times set no bar.
                verdict.default_ms = verdict.advised_ms = None
        except Interrupted as error:
            verdict.finding, verdict.problem = "open", f"it was interrupted: {error}"
        except TimedOut:
            verdict.finding = "open"
            verdict.problem = "the time ran out before the gain was proven; raise --budget"
        except QueryError as error:
            verdict.finding, verdict.problem = self.failure(baseline, values, error)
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
        are_drawn = bool(entry.drawn and entry.values)
        verdict = lenient.prove(
            query, baseline, advised, values, attempt, held, reference, are_drawn
        )
        verdict.steps = entry.steps
        if are_drawn:
            keep_to_reach(lenient, query, verdict, len(values), (entry.only_for or [{}])[0])
        elif (
            verdict.values == entry.values
            and verdict.only_for
            and verdict.only_for[0].keys() == held
        ):
            verdict.only_for = entry.only_for  # It may have been widened to more values.
        return verdict

    def _judge(self, times: Iterable[Times], default_ms: float, advised_ms: float) -> None:
        # Round by round over all the values, so that one lucky run decides nothing.
        olds, news = ([*map(mean, zip(*side, strict=False))] for side in zip(*times, strict=True))
        wins = [new < old for old, new in zip(olds, news, strict=False)]
        is_clear = self.is_gain(default_ms, advised_ms)
        if is_clear and mean(wins) >= (0.8 if len(wins) < 20 else 0.7):
            return
        is_noise = is_clear or self.is_gain(min(olds), min(news))
        reason = (
            f"no clear gain in fresh runs: {duration(advised_ms)} against {duration(default_ms)}"
        )
        raise Unproven("open" if is_noise else "refuted", reason)
