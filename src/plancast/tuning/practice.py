"""Time the alternatives that `predict` chooses among, to teach the run-time model.

The search cuts a run off as soon as it has lost, and so never shows how much harm a plan can do.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from random import Random
from typing import TYPE_CHECKING

from msgspec import structs

from plancast.advice.alternatives import MOST_ALTERNATIVES, Alternative, alternatives
from plancast.advice.recipes import FIXED_CHOICES, Planners
from plancast.advice.safety import Hazard, why_unsafe
from plancast.models.run_time.timings import Timing
from plancast.postgres.timing import Interrupted
from plancast.sql.errors import QueryError
from plancast.tuning.candidate import Candidate
from plancast.tuning.journal import Trial
from plancast.tuning.measuring import generated_like
from plancast.tuning.scheduler import Tuner
from plancast.tuning.targets import Target, written_out
from plancast.tuning.trials import Trials, compact
from plancast.workloads.identity import template_id

if TYPE_CHECKING:
    import pandas as pd

_CUT_OFF_AT = 2.5  # times the default
_SHARE_FOR_ONE, _SHARE_FOR_GENERATED, _SHORTEST_LIMIT_MS = 1 / 40, 1 / 200, 100
_QUICK_MS = 3  # `predict` seeks no alternative to such a query.
_FROM_THE_SEARCH = 8  # of one query's runs
_MOST_TIMINGS = 4000  # More add little, and make learning slow.


def practise(tuner: Tuner, queries: "pd.DataFrame", seed: int) -> list[Timing]:
    """The search's first runs and its best, and more for as long as the share of the budget lasts.

    The workload's own queries go first, and then generated ones over the same tables.
    """
    practice = _Practice(tuner)
    with tuner.session.limited_to(practice.left_ms):
        # If time runs out, the model must still have met both quick queries and slow ones.
        for trials in Random(seed).sample(tuner.trials, len(tuner.trials)):
            practice.recall(trials)
            with suppress(QueryError, Interrupted):
                if practice.has_time and trials.target.uses:
                    trials = tuner.prepared(Target(trials.example_sql(trials.default.candidate), 1))
                practice.time(trials, generated=False)
        if tuner.trials and practice.has_time:
            examples = queries[queries["problem"].isna()]
            for row in generated_like(tuner.session.catalog, examples, seed):
                if not practice.has_time or len(practice.timings) >= _MOST_TIMINGS:
                    break
                with suppress(QueryError, Interrupted):
                    practice.time(tuner.prepared(Target(row.sql, 1)), generated=True)
    return list(practice.timings.values())


class _Practice:
    def __init__(self, tuner: Tuner) -> None:
        self._tuner, self._planners = tuner, Planners(tuner.session.catalog)
        self._allowed_ms = 1000 * tuner.settings.practice_share * tuner.settings.budget
        self._spared_ms = max(tuner.left_ms() - self._allowed_ms, 0)
        self.timings: dict[object, Timing] = {}

    @property
    def has_time(self) -> bool:
        return self.left_ms() > _SHORTEST_LIMIT_MS

    def recall(self, trials: Trials) -> None:
        """Keep some of the search's runs, unless each is a sum over several sets of values."""
        if len(trials.searched) == 1:
            first = islice(trials.by_signature.values(), _FROM_THE_SEARCH)
            for trial in (*first, *(each.trial for each in trials.finished[:1])):
                self._keep(trials, trial, generated=False)

    def time(self, trials: Trials, generated: bool) -> None:
        share = _SHARE_FOR_GENERATED if generated else _SHARE_FOR_ONE
        limit_ms = max(share * self._allowed_ms, _SHORTEST_LIMIT_MS)
        if not self.has_time:
            return
        default = self._run(trials, trials.default.candidate, limit_ms)
        self._keep(trials, default, generated)
        if default.ms < _QUICK_MS:
            return
        limit_ms = min(_CUT_OFF_AT * default.ms + 1, limit_ms)
        times = {(written := Alternative(trials.query, self._planners)): default.ms}
        offers = alternatives(written, lambda: min(times, key=times.__getitem__))
        others = (("", each) for each in islice(offers, MOST_ALTERNATIVES))
        for name, each in chain(_fixed_choices(written), others):
            if not self.has_time:
                return
            with suppress(QueryError):
                candidate = Candidate(each.query, each.advice().sql, each.settings, each.steps)
                trial = self._run(trials, candidate, limit_ms)
                self._keep(trials, trial, generated, name, default.ms if name else 0)
                if trial.finished:
                    times[each] = trial.ms

    def _run(self, trials: Trials, candidate: Candidate, limit_ms: float) -> Trial:
        planned = trials.planned(candidate)
        limit_ms = max(min(limit_ms, self.left_ms(), self._tuner.prover.timeout_ms), 1)
        if trials.is_new(planned, limit_ms):
            trials.run(planned, limit_ms)
        trial = trials.by_signature[planned.signature]
        if (trial.sql, trial.settings) != (candidate.sql, candidate.settings):  # but the same plan
            plan = compact(planned.plan)
            trial = structs.replace(
                trial, sql=candidate.sql, settings=candidate.settings, plan=plan
            )
        return trial

    def _keep(
        self, trials: Trials, trial: Trial, generated: bool, fixed: str = "", default_ms: float = 0
    ) -> None:
        sql = written_out(trial.sql, trials.values[0]) if trials.target.uses else trial.sql
        known = self.timings.get(key := (sql, frozenset(trial.settings.items())))
        if trial.plan and not (known and known.fixed_choice):
            run = trial.settings, trial.plan, trial.ms, trial.finished
            template = template_id(trials.target.sql)
            self.timings[key] = Timing(template, sql, *run, generated, fixed, default_ms)

    def left_ms(self) -> float:
        return self._tuner.left_ms() - self._spared_ms


def _fixed_choices(written: Alternative) -> Iterator[tuple[str, Alternative]]:
    """None for a query that `predict` would leave alone."""
    if not why_unsafe(written.query, [Hazard.TIES]):
        for name, recipe in FIXED_CHOICES.items():
            with suppress(QueryError):
                yield name, written.following(recipe)
