"""Tune a workload within a budget: rank its queries, search, and prove."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from plancast.advice.safety import Hazard, why_unsafe
from plancast.advice.stored import TOLERATED, Entry
from plancast.postgres.timing import Interrupted
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.tuning.candidate import Candidate
from plancast.tuning.finalists import LARGE_GAIN, Finalists
from plancast.tuning.moves.settings import SettingMoves
from plancast.tuning.outcomes import Outcome
from plancast.tuning.proof import Prover
from plancast.tuning.search import Proposals, TargetSearch
from plancast.tuning.settings import TuneSettings
from plancast.tuning.targets import Target
from plancast.tuning.trials import ServerSession, Trials

_RANKING_SHARE, _FIRST_RUNS_SHARE, _MOST_FOR_PROOFS = 0.15, 1 / 3, 0.6
# Long proofs wait until each query has had a few plans run, or else for this share of the budget.
_FEW_PLANS, _LONG_PROOFS_AFTER = 5, 0.35
_MOST_LONG_PROOFS = 3  # of one query during the search; just one if its default outlasts it
_PROOF_MARGIN = 1.4
_EVEN_SHARE = 0.25  # of the search goes to all queries alike, so that none starves
_SETTLED = 0.1  # what is left of a query's time, beside what has been saved
_SHORTEST_FIRST_LIMIT_MS = 1000
_STILL_GAINING, _FAR_LONGER = 10, 5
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
    ) -> None:
        self.session, self.proposals, self.settings = session, proposals, settings
        self.prover = Prover(session.stopwatch, settings.proof, self.left_ms, settings.ties)
        self.trials: list[Trials] = []
        self.reserved = 0.0  # seconds at the budget's end, for work that follows the proofs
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
        pending = finalists
        while pending:  # A winner that gives other rows among ties makes way for the next best.
            self._search(pending, spared)
            before = [len(each.trials.disqualified) for each in pending]
            self._prove(pending)
            lost = (
                f for f, n in zip(pending, before, strict=True) if len(f.trials.disqualified) > n
            )
            pending = [each for each in lost if each.may_try_another]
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
        journal, settings = self.session.journal, self.settings
        stop = journal.seconds + max(_RANKING_SHARE * settings.budget, 2)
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
        found.sort(
            key=lambda t: (-t.target.logged_ms, -t.target.weight * t.default.plan["Total Cost"])
        )
        for each in found[: settings.max_queries]:
            del self._notes[each.target]
        return found[: settings.max_queries]

    def _search(self, finalists: list[Finalists], spared: float) -> None:
        """Search each target for a share of the time that follows what it still costs."""
        journal, budget, timeout = (
            self.session.journal,
            1000 * self.settings.budget,
            self.prover.timeout_ms,
        )
        first = max(budget * _FIRST_RUNS_SHARE / len(finalists), _SHORTEST_FIRST_LIMIT_MS)
        limit = min(first, timeout)
        searches = {
            each: TargetSearch(each.trials, self.proposals, limit, timeout) for each in finalists
        }
        reserved = {each: each.proof_ms() for each in finalists}
        most, unspent = budget * _MOST_FOR_PROOFS, budget * spared
        due, long_proofs, latest = set[Finalists](), Counter[Finalists](), dict(searches)

        @contextmanager
        def proving(own: Finalists) -> Iterator[None]:
            disqualified = len(own.trials.disqualified)
            yield
            reserved[own] = own.proof_ms()
            if len(own.trials.disqualified) > disqualified:
                searches.pop(own, None)
                if own.may_try_another:  # What was cut off beside that plan gets another run.
                    searches[own] = TargetSearch(own.trials, self.proposals, limit, timeout)
                    searches[own].seconds, latest[own] = latest[own].seconds, searches[own]

        while searches:
            # Proofs that overrun take from what was spared.
            margin = max(_PROOF_MARGIN * sum(reserved.values()), sum(reserved.values()) + unspent)
            if (left := self.left_ms() - min(margin, max(most, unspent))) <= 0:
                break
            own = _next_in_turn(searches)
            search, started = searches[own], journal.seconds
            is_settled = own.trials.best_ms / len(own.trials.searched) < _SETTLED * own.saving_ms
            # Where proofs are short of time, they have more to gain from it.
            if (margin > most and is_settled and search.fruitless > 1) or not self._step(
                search, left
            ):
                del searches[own]
            search.seconds += journal.seconds - started
            others = sum(
                each in searches or ms > 0 for each, ms in reserved.items() if each is not own
            )
            with proving(own):
                if not self._secure(own, others) and long_proofs[own] < _MOST_LONG_PROOFS:
                    due.add(own)
            # A large gain saves about what its proof costs, which no further search does.
            while due and self._has_opened(searches):
                due.remove(own := max(due, key=Finalists.urgency))
                if own.waiting(LARGE_GAIN):
                    with proving(own):
                        own.prove(LARGE_GAIN, self.left_ms() / 2)
                    long_proofs[own] += _MOST_LONG_PROOFS if own.is_open_ended else 1

    def _has_opened(self, searches: Collection[Finalists]) -> bool:
        is_late = self.session.journal.seconds > _LONG_PROOFS_AFTER * self.settings.budget
        return is_late or all(len(each.trials.by_signature) >= _FEW_PLANS for each in searches)

    def _step(self, search: TargetSearch, left_ms: float) -> bool:
        """Run one more plan, and return whether the search should go on."""
        target, settings = search.trials.target, self.settings
        try:
            search.step(left_ms)
        except Interrupted as error:
            return self._may_retry(target, error)
        except QueryError as error:
            self._notes[target] = f"it fails: {error}"
            self._failed.add(target)
            return False
        del self._interruptions[target]
        is_trivial = search.trials.best_ms < settings.proof.min_saving_ms
        return not (search.exhausted or is_trivial or search.fruitless >= settings.patience)

    def _secure(self, own: Finalists, others: int) -> bool:
        """Prove a large gain now. False if that may take more than a fair share of what is left."""
        share = self.left_ms() / (1 + others)
        if (ms := own.proof_ms(LARGE_GAIN)) and share > 0:
            if others and (ms > share or own.is_open_ended):
                return False
            own.prove(LARGE_GAIN, max(share, self.left_ms() / 4), share)
        return True

    def _prove(self, finalists: list[Finalists]) -> None:
        """Make each proof that is still waiting, and those left open again, while time lasts."""
        urgency = {each: each.urgency() for each in finalists if each.has_proof_to_make}
        while urgency and self.left_ms() > 0:
            own = max(urgency, key=urgency.__getitem__)
            own.prove(fair_ms=self.left_ms() / len(urgency))
            urgency[own] = own.urgency()
            if not own.has_proof_to_make:
                del urgency[own]
        for each in finalists:
            each.widen()

    def _may_retry(self, target: Target, error: Interrupted) -> bool:
        self._notes[target] = f"it was interrupted: {error}"
        self._interruptions[target] += 1
        return self._interruptions[target] < _MOST_INTERRUPTIONS


def _next_in_turn(searches: dict[Finalists, TargetSearch]) -> Finalists:
    stakes = {each: search.stake_ms for each, search in searches.items()}
    even = _EVEN_SHARE / (1 - _EVEN_SHARE) * sum(stakes.values()) / len(stakes)
    due = min(searches, key=lambda each: searches[each].seconds / (stakes[each] + even))
    # A search that is gaining need not wait for a run that is many times as long as its own.
    gaining = [
        own
        for own, search in searches.items()
        if own.saving_ms
        and search.fruitless < _STILL_GAINING
        and _FAR_LONGER * search.cutoff_ms < searches[due].cutoff_ms
    ]
    return max(gaining, key=stakes.__getitem__, default=due)
