"""Which of a target's plans is proven next, and the advice that the proofs leave."""

import math
from contextlib import suppress
from statistics import median

from msgspec import structs

from plancast.advice.assumptions import assumptions_of
from plancast.advice.hints import hint_comment
from plancast.advice.pinning import Advice
from plancast.advice.planner_settings import NO_JIT, off
from plancast.advice.safety import left_open
from plancast.advice.stored import Entry
from plancast.plans.join_tree import JoinTree
from plancast.plans.tree import read_plan
from plancast.postgres.timing import STATEMENT_FAILURES, Interrupted, Run, TimedOut
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.tuning.earlier import HELD_WORTH, worth
from plancast.tuning.holding import bound, gains
from plancast.tuning.journal import Journal, Trial, Verdict
from plancast.tuning.minimize import minimized, tolerated_ms
from plancast.tuning.outcomes import Outcome
from plancast.tuning.proof import ATTEMPTS, Prover
from plancast.tuning.races import expected_ms
from plancast.tuning.report.words import duration
from plancast.tuning.same_rows import Reference
from plancast.tuning.search import UNFINISHED_TAKES
from plancast.tuning.trials import Trials, compact
from plancast.tuning.values.reach import keep_to_reach

LARGE_GAIN = 3.0  # It is proven as soon as it is found.
ANY_GAIN = 1.0  # The others are proven at the end.

_FINALISTS, _FINAL_ROUNDS, _FINAL_BELOW_MS = 4, 5, 50
# A default that has a reference is waited for until it shows the first gain, or time allows more.
_LEAST_SHOWN_GAIN, _SHOWN_GAIN = 3, 10
_LUCKY = 1.25  # A plan that is this much slower in its proof was timed by luck in the search.
_RIVAL_ABOVE_MS = 400
_LEAST_TO_MINIMIZE_MS = 300
_MOST_SETBACKS = 3  # of each kind: plans that fail, and plans that serve some values only
# Plans that give other rows among ties: at least so many, and more while the default's runs fit.
_FEWEST_TIED, _MOST_TIED, _TIED_MS = 4, 40, 3000
_MOST_VALUES = 200
_EARLIER = "earlier"  # in place of a signature, for the advice that the folder held before


class Finalists:
    """One target's proofs. None of them takes away what another has secured."""

    def __init__(self, trials: Trials, prover: Prover, journal: Journal) -> None:
        self.trials, self._prover, self._journal = trials, prover, journal
        self._terms = repr((trials.values, prover.settings, prover.ties))
        for each in self._tied:
            trials.disqualify(each.signature)

    @property
    def proven(self) -> Verdict | None:
        """The best advice so far. Of two verdicts on one plan, the later counts."""
        latest: dict[str, Verdict] = {}
        for each in self._verdicts:
            if each.finding == "proven":
                latest[each.signature] = each
            elif each.is_lost and not each.default_ms:  # It failed, or gave other rows.
                latest.pop(each.signature, None)
        return max(latest.values(), key=worth, default=None)

    @property
    def saving_ms(self) -> float:
        """What the search suggests for one run; 0 if that is not worth a proof."""
        best = self.trials.best_ms
        return (self._default_ms - best) / len(self.trials.searched) if self._is_clear(best) else 0

    @property
    def unproven_ms(self) -> float:
        """What one more proof would save the workload. It is 0 if that proof may never end."""
        if not self.saving_ms or self.is_open_ended:
            return 0.0
        trials, proven = self.trials, self.proven
        secured = proven and proven.advised_ms
        saving = secured - trials.best_ms / len(trials.searched) if secured else self.saving_ms
        return trials.target.weight * max(saving, 0)

    @property
    def has_proof_to_make(self) -> bool:
        is_in_doubt = self._earlier_stands and self.trials.earlier and self._is_open(_EARLIER)
        return bool(self.waiting() or is_in_doubt)

    @property
    def may_try_another(self) -> bool:
        """Whether plans that gave other rows among ties have left time to compare one more."""
        count = len(self._tied)
        return count < _FEWEST_TIED or (count < _MOST_TIED and count * self._default_ms < _TIED_MS)

    @property
    def is_open_ended(self) -> bool:
        """Whether the next proof has to wait for a default that has never been seen to finish."""
        default = self.trials.default_trial
        if self.proven or (default and default.finished):
            return False
        # A proof that has a reference still waits, if it meets ties that only the default settles.
        return not self._reference or any(not each.compared for each in self._verdicts)

    @property
    def outlasted_ms(self) -> float:
        """Where the search cut the default off; 0 if it finished."""
        default = self.trials.default_trial
        return default.ms if default and not default.finished else 0

    def waiting(self, gain: float = ANY_GAIN) -> list[Trial]:
        """The plans that may be `gain` times as fast as any that a proof has timed, best first."""
        verdicts, ran = self._verdicts, self.trials.by_signature
        failed = [v for v in verdicts if v.finding == "refuted" and not v.default_ms]
        if len(failed) >= _MOST_SETBACKS or any(v.finding == "unmeasured" for v in verdicts):
            return []
        if not self.may_try_another:
            return []
        timed = [v for v in verdicts if v.is_final and v.default_ms and v.signature in ran]
        if len(lucky := [*filter(self._was_lucky, timed)]) < _MOST_SETBACKS:
            timed = [v for v in timed if v not in lucky]
        held = [ran[v.signature].ms for v in timed if v.only_for]
        bar = min([self._bar_ms(v) for v in timed if not v.only_for], default=math.inf) / gain
        if held and gain < LARGE_GAIN and len(held) < _MOST_SETBACKS:
            # A plan that is a little slower is the better one, if it serves all values.
            bar = min(bar, self._default_ms - HELD_WORTH * (self._default_ms - min(held)))
        elif gain == LARGE_GAIN or held:
            bar = min(bar, min([*held, self._default_ms]) / LARGE_GAIN)
        return [
            trial
            for trial, _, _ in self.trials.finished
            if trial.ms <= bar and self._may_be_proven(trial)
        ]

    def proof_ms(self, gain: float = ANY_GAIN) -> float:
        """How long the next proof should take; 0 if no plan is waiting."""
        if not (waiting := self.waiting(gain)):
            return 0.0
        trials, rival, ms = self.trials, self._rival, waiting[0].ms
        baseline = (rival and rival.advised_ms) or self._default_ms
        if not rival and (reference := self._reference):
            baseline = self._wait_ms(0) + 2 * reference.ms
        race = len(_closest(waiting)) * _FINAL_ROUNDS * (ms + 1) * (gain < LARGE_GAIN)
        sets, searched = len(trials.values) * (2 if trials.target.uses else 1), len(trials.searched)
        return 50 + race + sets * expected_ms(baseline / searched, ms / searched)

    def urgency(self) -> tuple[bool, bool, float]:
        """Proofs go by saving for each millisecond, and later each time that noise left one open.

        A wait for a default comes late, since it may be in vain, and the cheapest plan's first.
        """
        trials, waiting = self.trials, self.waiting()
        attempts = self._attempt(waiting[0].signature if waiting else _EARLIER)
        rate = self.unproven_ms / (self.proof_ms() + 1)
        if self.is_open_ended:
            rate = trials.target.weight / (trials.cost + 1)
        return not self.is_open_ended, not trials.earlier, rate / attempts**2

    def seek_reference(self, most_ms: float) -> None:
        """Give hash joins time to finish the text as written, if a faster rewrite cut them off."""
        trials, default = self.trials, self.trials.default_trial
        if not default or default.finished or self._reference or self._rival:
            return
        cutoff = min(2 * default.ms, most_ms, self._prover.timeout_ms)
        with suppress(QueryError, Interrupted):
            planned = trials.planned(trials.default.candidate.under(NO_JIT | off("nestloop")))
            is_other = planned.signature != default.signature and "subplan" not in planned.symptoms
            if is_other and trials.is_new(planned, cutoff):
                trials.run(planned, cutoff)

    def prove(
        self, gain: float = ANY_GAIN, allowed_ms: float = math.inf, fair_ms: float = 0
    ) -> None:
        """Prove the best plan that is waiting, or else the earlier advice.

        A default that has a reference is waited for during `fair_ms`, or until the gain is plain.
        """
        trials, rival = self.trials, self._rival
        prover = self._prover.sparing(self._prover.left_ms() - allowed_ms)
        if waiting := self.waiting(gain):
            winner = self._winner(waiting) if gain < LARGE_GAIN else waiting[0]
            spare_ms = max(ms := self.proof_ms(gain), _LEAST_TO_MINIMIZE_MS)
            spare_ms = min(spare_ms, prover.left_ms() - 2 * ms)
            candidate, trial = minimized(trials, winner, self._may_be_proven, spare_ms)
            signature, advised = trial.signature, candidate.run(())
            baseline = Run(rival.sql, rival.settings) if rival else Run(trials.target.sql, {})
            attempt = self._attempt(signature)
            reference = None
            if not rival and (stand_in := self._reference):
                spare_ms = min(max(fair_ms, _SHOWN_GAIN * trials.best_ms), prover.left_ms() / 3)
                reference = Reference(stand_in.settings, self._wait_ms(spare_ms))
            are_drawn = bool(trials.target.origin.drawn)
            verdict = prover.prove(
                trials.query, baseline, advised, trials.values, attempt, (), reference, are_drawn
            )
            if are_drawn:  # The costly part is done, so this may go past the proof's allowance.
                keep_to_reach(self._prover, trials.query, verdict, len(trials.values))
            verdict.steps = candidate.steps
            if rival and verdict.default_ms:
                verdict.default_ms, verdict.reference = rival.default_ms, rival.reference
        else:
            assert trials.target.earlier
            signature, attempt = _EARLIER, self._attempt(_EARLIER)
            verdict = prover.prove_again(trials.query, trials.target.earlier, attempt)
        verdict.target, verdict.terms, verdict.signature = trials.key, self._terms, signature
        self._journal.add(verdict)
        if verdict.finding == "tied":
            trials.disqualify(signature)

    def widen(self) -> None:
        """Try advice that is for some values only on the log's other values, commonest first."""
        proven, target = self.proven, self.trials.target
        if not (proven and proven.only_for) or target.origin.drawn:
            return
        only_for, advised = list(proven.only_for), Run(proven.sql, proven.settings)
        with suppress(TimedOut, Interrupted):
            for values in sorted(target.uses, key=lambda each: -target.uses[each])[:_MOST_VALUES]:
                if (own := bound(values, only_for[0])) not in only_for:
                    usual_ms = proven.default_ms or 0
                    try:
                        if gains(self._prover, self.trials.query, advised, values, usual_ms):
                            only_for.append(own)
                    except QueryError as error:
                        problem = f"a run failed: {error}"
                        lost = structs.replace(proven, finding="refuted", default_ms=None)
                        self._journal.add(structs.replace(lost, problem=problem))
                        return
        if only_for != proven.only_for:
            self._journal.add(structs.replace(proven, only_for=only_for))

    def outcome(self) -> Outcome:
        trials, proven = self.trials, self.proven
        target, default, sets = trials.target, trials.default_trial, len(trials.searched)
        entry = Entry(target.sql, weight=target.weight)
        entry.plan = entry.default_plan = (default and default.plan) or compact(trials.default.plan)
        outcome = Outcome(entry, plans_run=len(trials.by_signature))
        if default and default.finished:
            entry.default_ms = round(default.ms / sets, 3)
        elif default:
            outcome.cut_off_ms = default.ms / sets
        last = proven or next(reversed(self._verdicts), None)
        if last and last.default_ms:
            entry.default_ms, outcome.cut_off_ms = last.default_ms, None
            entry.at_least, entry.reference = bool(last.reference), last.reference
        if proven:
            self._advise(entry, proven)
        elif last:
            entry.note = last.problem
        elif default is None:
            entry.note = "the budget ran out before it was run"
        elif target.origin.write:
            entry.note = "it is a write, which only an index can help"
        elif self.saving_ms:
            entry.note = "the time ran out before the gain was proven; raise --budget"
        else:
            entry.note = f"no clearly faster plan was found (plans run: {outcome.plans_run:,})"
        if self.saving_ms and not (last and (last.compared or last.finding == "refuted")):
            self._note_unverified(outcome, trials.finished[0].trial)
        if tied := [trials.by_signature[v.signature] for v in self._tied]:
            self._note_ties(outcome, min(tied, key=lambda each: each.ms))
        outcome.refutation, outcome.supersedes = self._refutation, not self._earlier_stands
        return outcome

    @property
    def _verdicts(self) -> list[Verdict]:
        every = self._journal.verdicts.get(self.trials.key, ())
        return [each for each in every if each.terms == self._terms]

    @property
    def _tied(self) -> list[Verdict]:
        ran = self.trials.by_signature
        return [each for each in self._verdicts if each.finding == "tied" and each.signature in ran]

    @property
    def _default_ms(self) -> float:
        default = self.trials.default_trial
        return default.ms * (1 if default.finished else UNFINISHED_TAKES) if default else 0.0

    @property
    def _rival(self) -> Verdict | None:
        """Proven advice that stands in for a slow default, since it gives the same result."""
        proven = self.proven
        is_slow = (
            proven and (proven.default_ms or 0) > _RIVAL_ABOVE_MS and not self.trials.target.uses
        )
        return proven if is_slow else None

    @property
    def _refutation(self) -> str | None:
        return next((v.problem for v in self._about(_EARLIER) if v.is_lost), None)

    @property
    def _earlier_stands(self) -> bool:
        """Whether there is earlier advice that is neither refuted, proven again, nor bettered."""
        earlier, proven = self.trials.target.earlier, self.proven
        if not (earlier and earlier.advice):
            return False
        if any(each.finding == "proven" or each.is_lost for each in self._about(_EARLIER)):
            return False
        if not proven:
            return True
        is_same = (earlier.advice.sql, earlier.advice.settings) == (proven.sql, proven.settings)
        return not is_same and worth(earlier) > worth(proven)

    def _about(self, signature: str) -> list[Verdict]:
        return [each for each in self._verdicts if each.signature == signature]

    def _attempt(self, signature: str) -> int:
        """One more than the proofs that timed a plan in full, and that noise left open."""
        return 1 + sum(v.finding == "open" and bool(v.default_ms) for v in self._about(signature))

    def _is_open(self, signature: str) -> bool:
        own = self._about(signature)
        return len(own) < ATTEMPTS and not any(each.is_final for each in own)

    def _may_be_proven(self, trial: Trial) -> bool:
        return self._is_clear(trial.ms) and self._is_open(trial.signature)

    def _bar_ms(self, verdict: Verdict) -> float:
        """What a plan must beat, for a proof to be worth making after this one."""
        ms = self.trials.by_signature[verdict.signature].ms
        # Minimizing would trade a closer one for this again, and against a rival it must be clear.
        least = ms - ms / self._prover.settings.min_speedup if self._rival else 0
        return ms - max(tolerated_ms(verdict.settings, ms), least)

    def _was_lucky(self, verdict: Verdict) -> bool:
        ms = self.trials.by_signature[verdict.signature].ms / len(self.trials.searched)
        return verdict.finding == "refuted" and (verdict.advised_ms or 0) > _LUCKY * ms + 1

    def _wait_ms(self, spare_ms: float) -> float:
        """How long a default that has a reference is given to finish."""
        return max(self.outlasted_ms, _LEAST_SHOWN_GAIN * self.trials.best_ms, spare_ms)

    @property
    def _reference(self) -> Trial | None:
        """The fastest run of the text as written, if the default has never finished."""
        trials, default = self.trials, self.trials.default_trial
        if not default or default.finished:
            return None
        same = [t for t in trials.by_signature.values() if t.finished and not t.steps]
        same = [t for t in same if t.sql == trials.default.candidate.sql]
        return min(same, key=lambda each: each.ms, default=None)

    def _is_clear(self, ms: float) -> bool:
        return self._prover.is_gain(self._default_ms, ms)

    def _note_unverified(self, outcome: Outcome, trial: Trial) -> None:
        outcome.unverified_ms = trial.ms / len(self.trials.searched)
        outcome.unverified_sql, outcome.unverified_settings = trial.sql, trial.settings

    def _note_ties(self, outcome: Outcome, trial: Trial) -> None:
        """Report a plan that only ties keep from being the advice."""
        entry, ms = outcome.entry, trial.ms / len(self.trials.searched)
        if entry.advised_ms and not self._prover.is_gain(entry.advised_ms, ms):
            return
        default_ms = entry.default_ms or outcome.cut_off_ms or 0
        before = "over " * (not entry.default_ms) + duration(default_ms)
        entry.note = f"a plan took {duration(ms)} against {before}, but {self._tied[0].problem}"
        outcome.is_tied = True
        self._note_unverified(outcome, trial)

    def _advise(self, entry: Entry, verdict: Verdict) -> None:
        trials, (sql, settings, plan) = self.trials, (verdict.sql, verdict.settings, verdict.plan)
        ran = trials.by_signature.get(verdict.signature)
        entry.plan = (ran and ran.plan) or plan
        entry.advised_ms, entry.only_for = verdict.advised_ms, verdict.only_for
        entry.steps = verdict.steps
        entry.values = verdict.values if trials.target.uses else []
        entry.assumes = assumptions_of(trials.query, with_foreign_keys=True)
        entry.rests_on = left_open(trials.query)
        entry.ties = self._prover.ties if "ties" in entry.rests_on else "same"
        tree = JoinTree(bind(sql, trials.query.catalog), read_plan(plan or {}))
        entry.advice = Advice(sql, settings, hint_comment(tree, settings))

    def _winner(self, waiting: list[Trial]) -> Trial:
        """The best of hundreds of quick runs is partly luck, so the closest few race again."""
        best, analyze = waiting[0].ms, self._prover.stopwatch.analyze
        finalists = _closest(waiting)
        times: list[list[float]] = [[] for _ in finalists]
        if finalists and not self._about(waiting[0].signature):
            with suppress(*STATEMENT_FAILURES):
                for _ in range(_FINAL_ROUNDS):
                    for trial, own in zip(finalists, times, strict=True):
                        runs = [Run(trial.sql, trial.settings, v) for v in self.trials.searched]
                        own.append(sum(analyze(run, 20 * best + 50)[0] for run in runs))
                return min(zip(finalists, times, strict=True), key=lambda each: median(each[1]))[0]
        return waiting[0]


def _closest(waiting: list[Trial]) -> list[Trial]:
    """The quick plans that are too close for one run to tell apart; none, if one stands out."""
    close = [each for each in waiting[:_FINALISTS] if each.ms < 1.3 * waiting[0].ms]
    return close if close[1:] and waiting[0].ms < _FINAL_BELOW_MS else []
