"""Time the alternatives that `predict` chooses among, to teach the run-time model.

The search cuts a run off as soon as it has lost, and so never shows how much harm a plan can do.
"""

import math
from contextlib import suppress
from itertools import islice
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from plancast.advice.alternatives import MOST_ALTERNATIVES, Alternative, alternatives
from plancast.advice.planners import Planners
from plancast.advice.recipes import FIXED_CHOICES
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

    The fixed choices go first, on all of the workload's queries. Then come other alternatives,
    for the slowest query first, and last generated queries over the same tables.
    """
    practice, drills = _Practice(tuner), []
    with tuner.session.limited_to(practice.left_ms):
        # If time runs out, the model must still have met both quick queries and slow ones.
        for trials in Random(seed).sample(tuner.trials, len(tuner.trials)):
            practice.recall(trials)
            with suppress(QueryError, Interrupted):
                if practice.has_time and trials.target.uses:
                    trials = tuner.prepared(Target(trials.example_sql(trials.default.candidate), 1))
                if drill := practice.begin(trials, generated=False):
                    drills.append(drill)
        for drill in sorted(drills, key=lambda each: -min(each.times.values())):
            with suppress(QueryError, Interrupted):
                practice.finish(drill)
        if tuner.trials and practice.has_time:
            examples = queries[queries["problem"].isna()]
            for row in generated_like(tuner.session.catalog, examples, seed):
                if not practice.has_time or len(practice.timings) >= _MOST_TIMINGS:
                    break
                with suppress(QueryError, Interrupted):
                    if drill := practice.begin(tuner.prepared(Target(row.sql, 1)), generated=True):
                        practice.finish(drill)
    return list(practice.timings.values())


class _Drill(NamedTuple):
    """One query in practice."""

    trials: Trials
    generated: bool
    limit_ms: float
    written: Alternative
    times: dict[Alternative, float]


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

    def begin(self, trials: Trials, generated: bool) -> _Drill | None:
        """Time a query as written and under each fixed choice, unless it is too quick for more."""
        if not self.has_time:
            return None
        share = _SHARE_FOR_GENERATED if generated else _SHARE_FOR_ONE
        limit_ms = max(share * self._allowed_ms, _SHORTEST_LIMIT_MS)
        default = self._run(trials, trials.default.candidate, limit_ms)
        self._keep(trials, default, generated)
        if default.ms < _QUICK_MS:
            return None
        written = Alternative(trials.query, self._planners)
        limit_ms = min(_CUT_OFF_AT * default.ms + 1, limit_ms)
        drill = _Drill(trials, generated, limit_ms, written, {written: default.ms})
        # `predict` leaves an unsafe query alone, so what a choice saves on it must not count.
        if not why_unsafe(trials.query, [Hazard.TIES]):
            for name, recipe in FIXED_CHOICES.items():
                with suppress(QueryError):
                    self._time(drill, written.following(recipe), name)
        return drill

    def finish(self, drill: _Drill) -> None:
        times = drill.times
        offers = alternatives(drill.written, lambda: min(times, key=times.__getitem__))
        while self.has_time and len(times) <= MOST_ALTERNATIVES and (each := next(offers, None)):
            with suppress(QueryError):
                self._time(drill, each)

    def _time(self, drill: _Drill, each: Alternative, fixed: str = "") -> None:
        if self.has_time:
            candidate = Candidate(each.query, each.advice().sql, each.settings, each.steps)
            trial = self._run(drill.trials, candidate, drill.limit_ms)
            default_ms = drill.times[drill.written] if fixed else 0
            self._keep(drill.trials, trial, drill.generated, fixed, default_ms)
            drill.times[each] = trial.ms if trial.finished else math.inf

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
