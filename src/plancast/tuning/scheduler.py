"""Tune a workload within a budget: rank its queries, search, and prove."""

from collections import Counter, deque
from collections.abc import Callable, Collection
from contextlib import suppress

from plancast.advice.safety import Hazard, why_unsafe
from plancast.advice.stored import TOLERATED, Entry
from plancast.models.run_time.model import RunTimeModel
from plancast.postgres.timing import Interrupted
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.tuning.candidate import Candidate
from plancast.tuning.finalists import Finalists
from plancast.tuning.forecast import Forecaster
from plancast.tuning.guided import GuidedSearch
from plancast.tuning.moves.settings import SettingMoves
from plancast.tuning.outcomes import Outcome
from plancast.tuning.proof import Prover
from plancast.tuning.search import Proposals, TargetSearch
from plancast.tuning.settings import TuneSettings
from plancast.tuning.targets import Target
from plancast.tuning.trials import OutOfTime, ServerSession, Trials
from plancast.tuning.turns import Turns
from plancast.tuning.values.missing import draw_missing

_RANKING_SHARE, _FIRST_RUNS_SHARE = 0.15, 1 / 3
_SHORTEST_RANKING, _SHORTEST_FIRST_LIMIT_MS = 2, 1000  # unless that is half of the budget
_MOST_INTERRUPTIONS = 10  # of one query in a row


class _LeftAlone(QueryError):
    """A query that is not to be run, which is an answer and no failure."""


class Tuner:
    tolerated: Collection[Hazard] = TOLERATED

    def __init__(
        self,
        session: ServerSession,
        proposals: Proposals,
        settings: TuneSettings,
        progress: Callable[[int, int], None] | None = None,
        run_time: RunTimeModel | None = None,
    ) -> None:
        self.session, self.proposals, self.settings = session, proposals, settings
        self.prover = Prover(session.stopwatch, settings.proof, self.left_ms, settings.ties)
        self.trials: list[Trials] = []
        self.reserved = 0.0  # seconds at the budget's end, for work that follows the proofs
        self._forecaster = Forecaster(run_time) if settings.forecast else None
        self._progress = progress
        self._notes: dict[Target, str] = {}
        self._failed: set[Target] = set()
        self._interruptions = Counter[Target]()  # since its last step that went through

    def left_ms(self) -> float:
        spent, budget = self.session.journal.seconds, self.settings.budget
        if self._progress:
            self._progress(int(min(spent, budget)), int(budget))
        return 1000 * (budget - self.reserved - spent)

    def tune(self, targets: list[Target], spared: float = 0.0) -> list[Outcome]:
        """One outcome for each target, in their order. A `spared` share of the budget is left."""
        self.trials = self.costliest(targets)
        finalists = [Finalists(each, self.prover, self.session.journal) for each in self.trials]
        budget_ms, journal = 1000 * self.settings.budget, self.session.journal
        clock = journal, self.left_ms, budget_ms, spared * budget_ms
        with self.session.limited_to(self.left_ms):
            turns = Turns(finalists, self._new_search, self._step, *clock)
            turns.take()
            # A gain with no proof is lost, and so may have half of the time for what follows.
            reserved, self.reserved = self.reserved, self.reserved / 2
            turns.prove_what_fits()
            self.reserved = reserved
        outcomes = {each.trials.target: each.outcome() for each in finalists}
        for target, outcome in outcomes.items():
            if target in self._notes and not (outcome.entry.advice or outcome.plans_run):
                outcomes[target] = self.left_alone(target)
        return [outcomes.get(each) or self.left_alone(each) for each in targets]

    def left_alone(self, target: Target) -> Outcome:
        """The outcome of a target that was never timed, with the reason."""
        entry = Entry(target.sql, note=self._notes[target], weight=target.weight)
        return Outcome(entry, has_failed=target in self._failed or target in self._interruptions)

    def prepared(self, target: Target) -> Trials:
        """A target's trials, with what earlier runs measured.

        Raises QueryError for a query to leave alone.
        """
        catalog, journal = self.session.catalog, self.session.journal
        if problem := target.problem or why_unsafe(
            query := bind(target.sql, catalog), self.tolerated
        ):
            raise _LeftAlone(problem)
        trials = Trials(self.session, target, query)
        options = SettingMoves(catalog.settings, self.settings.max_work_mem)
        for trial in journal.trials.get(trials.key, ()):
            if options.allows(trial.settings):
                trials.note(trial)
        verdicts = journal.verdicts[trials.key]
        verdicts[:] = [each for each in verdicts if options.allows(each.settings)]
        if (advice := target.earlier and target.earlier.advice) and options.allows(advice.settings):
            with suppress(QueryError):  # The schema may have changed under it.
                trials.earlier = Candidate(bind(advice.sql, catalog), advice.sql, advice.settings)
        return trials

    def costliest(self, targets: list[Target]) -> list[Trials]:
        """Rank by the time that the log gives, and else by frequency and the planner's cost."""
        journal, settings, budget = self.session.journal, self.settings, self.settings.budget
        self._failed.update(draw_missing(targets, self.session, settings))
        stop = journal.seconds + max(_RANKING_SHARE * budget, min(_SHORTEST_RANKING, budget / 2))
        beyond = f"it is not among the {settings.max_queries:,} costliest queries"
        found: list[Trials] = []
        queue = deque(sorted(targets, key=lambda each: (-each.logged_ms, -each.weight)))
        while queue:
            target = queue.popleft()
            if target.logged_ms and len(found) >= settings.max_queries:
                self._notes[target] = beyond
            elif journal.seconds > stop:
                late = target.problem or "the budget ran out before it was looked at"
                self._notes.setdefault(target, late)
            else:
                try:
                    found.append(self.prepared(target))
                    self._notes[target] = beyond
                    del self._interruptions[target]
                except Interrupted as error:
                    queue.extend([target] if self._may_retry(target, error) else [])
                except QueryError as error:
                    self._notes[target] = str(error)
                    self._failed.update([] if isinstance(error, _LeftAlone) else [target])
        found.sort(key=lambda t: (-t.target.logged_ms, -t.target.weight * t.cost))
        for each in found[: settings.max_queries]:
            del self._notes[each.target]
        return found[: settings.max_queries]

    def _new_search(self, trials: Trials) -> TargetSearch:
        budget_ms, timeout = 1000 * self.settings.budget, self.prover.timeout_ms
        shortest = min(_SHORTEST_FIRST_LIMIT_MS, budget_ms / 2)
        first = max(budget_ms * _FIRST_RUNS_SHARE / len(self.trials), shortest)
        terms = trials, self.proposals, min(first, timeout), timeout
        return GuidedSearch(*terms, self._forecaster) if self._forecaster else TargetSearch(*terms)

    def _step(self, search: TargetSearch, left_ms: float) -> bool:
        """Run one more plan, and return whether the search should go on."""
        target, settings = search.trials.target, self.settings
        try:
            search.step(left_ms)
        except OutOfTime:
            return False
        except Interrupted as error:
            return self._may_retry(target, error)
        except QueryError as error:
            self._notes[target] = f"it fails: {error}"
            self._failed.add(target)
            return False
        del self._interruptions[target]
        if target.origin.write:  # Its time is all that is wanted, for the index advice.
            return not search.trials.default_trial
        is_trivial = search.trials.best_ms < settings.proof.min_saving_ms
        return not (search.exhausted or is_trivial or search.fruitless >= settings.patience)

    def _may_retry(self, target: Target, error: Interrupted) -> bool:
        self._notes[target] = f"it was interrupted: {error}"
        self._interruptions[target] += 1
        return self._interruptions[target] < _MOST_INTERRUPTIONS
