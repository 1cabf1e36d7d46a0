"""Tune a workload within a budget: rank its queries, search, and prove."""

import heapq
from collections.abc import Callable

from plancast.advice.safety import Hazard, why_unsafe
from plancast.advice.stored import Entry
from plancast.queries.build import build_graph
from plancast.queries.errors import QueryError
from plancast.tuning.conclusion import conclude, conclusion_ms, saving_ms, urgency
from plancast.tuning.options import Options
from plancast.tuning.outcomes import Outcome
from plancast.tuning.proof import Prover
from plancast.tuning.search import Proposals, Search
from plancast.tuning.settings import TuneSettings
from plancast.tuning.targets import Target
from plancast.tuning.trials import Bench, Trials

# Floats are compared with a tolerance, and a view's query can still be given settings.
TOLERATED = (Hazard.ROUNDING, Hazard.VIEW)

_RANKING_SHARE, _FIRST_RUNS_SHARE, _MOST_FOR_PROOFS = 0.15, 1 / 3, 0.5
_PROOF_MARGIN = 1.4
_SETTLED = 0.1  # what is left of a query's time, beside what has been saved
_SHORTEST_FIRST_LIMIT_MS = 1000


class Tuner:
    def __init__(
        self,
        bench: Bench,
        proposals: Proposals,
        settings: TuneSettings,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self.bench, self.proposals, self.settings = bench, proposals, settings
        self.prover = Prover(bench.stopwatch, settings.proof, self.left_ms)
        self.trials: list[Trials] = []
        self._progress = progress
        self._notes: dict[Target, str] = {}

    def left_ms(self) -> float:
        spent, budget = self.bench.journal.seconds, self.settings.budget
        if self._progress:
            self._progress(int(min(spent, budget)), int(budget))
        return 1000 * (budget - spent)

    def tune(self, targets: list[Target], spared: float = 0.0) -> list[Outcome]:
        """One outcome for each target, in their order. A `spared` share of the budget is left."""
        self.trials = self.costliest(targets)
        if self.trials and not self.bench.journal.verdicts:
            self._search(spared)
        prover, outcomes = self.prover, {}

        for each in sorted(self.trials, key=lambda each: urgency(each, prover), reverse=True):
            if each.target not in self._notes:
                try:
                    outcomes[each.target] = conclude(each, prover, self.bench.journal)
                except QueryError as error:
                    self._notes[each.target] = f"its best plan could not be read: {error}"
        return [outcomes.get(each) or self.left_alone(each) for each in targets]

    def left_alone(self, target: Target) -> Outcome:
        """The outcome of a target that was not searched to a conclusion, with the reason."""
        return Outcome(Entry(target.sql, note=self._notes[target], weight=target.weight))

    def prepared(self, target: Target) -> Trials:
        """With what earlier runs measured. Raises QueryError for a query to leave alone."""
        catalog = self.bench.catalog
        if problem := target.problem or why_unsafe(build_graph(target.sql, catalog), TOLERATED):
            raise QueryError(problem)
        trials = Trials(self.bench, target)
        options = Options(catalog.settings, self.settings.max_work_mem)
        for trial in self.bench.journal.trials.get(trials.key, ()):
            if options.allows(trial.settings):
                trials.note(trial, trial.plan)
            else:
                self.bench.journal.verdicts.pop(trials.key, None)
        return trials

    def costliest(self, targets: list[Target]) -> list[Trials]:
        """By the time that the log gives, and else by frequency and the planner's cost."""
        journal, settings = self.bench.journal, self.settings
        stop = journal.seconds + max(_RANKING_SHARE * settings.budget, 2)
        found: list[Trials] = []
        for target in sorted(targets, key=lambda each: (-each.logged_ms, -each.weight)):
            self._notes[target] = f"it is not among the {settings.max_queries:,} costliest queries"
            if target.logged_ms and len(found) >= settings.max_queries:
                continue
            if journal.seconds > stop:
                self._notes[target] = target.problem or "the budget ran out before it was looked at"
                continue
            try:
                found.append(self.prepared(target))
            except QueryError as error:
                self._notes[target] = str(error)
        found.sort(
            key=lambda t: (-t.target.logged_ms, -t.target.weight * t.default.plan["Total Cost"])
        )
        for each in found[: settings.max_queries]:
            del self._notes[each.target]
        return found[: settings.max_queries]

    def _search(self, spared: float) -> None:
        """Each target's share of the time is its share of what the workload still costs."""
        settings, journal = self.settings, self.bench.journal
        timeout = 1000 * settings.proof.timeout
        first = max(
            1000 * settings.budget * _FIRST_RUNS_SHARE / len(self.trials), _SHORTEST_FIRST_LIMIT_MS
        )
        searches = [Search(t, self.proposals, min(first, timeout), timeout) for t in self.trials]
        reserved = [conclusion_ms(each, self.prover) for each in self.trials]
        most = 1000 * settings.budget * _MOST_FOR_PROOFS
        unspent = 1000 * settings.budget * spared
        waiting = [(0.0, i) for i in range(len(searches))]
        while waiting:
            # Proofs that overrun take from what was spared.
            margin = max(_PROOF_MARGIN * sum(reserved), sum(reserved) + unspent)
            if (left := self.left_ms() - min(margin, max(most, unspent))) <= 0:
                break
            _, i = heapq.heappop(waiting)
            search, started = searches[i], journal.seconds
            if margin > most and self._is_settled(search.trials):
                continue  # Proofs are short of time, and have more to gain from it.
            try:
                search.step(left)
            except QueryError as error:
                self._notes[search.trials.target] = f"it fails: {error}"
                continue
            search.seconds += journal.seconds - started
            reserved[i] = conclusion_ms(search.trials, self.prover)
            is_trivial = search.trials.best_ms < settings.proof.min_saving_ms
            if not (search.exhausted or is_trivial or search.fruitless >= settings.patience):
                heapq.heappush(waiting, (search.seconds / search.stake_ms, i))

    def _is_settled(self, trials: Trials) -> bool:
        return trials.best_ms / len(trials.searched) < _SETTLED * saving_ms(trials, self.prover)
