"""From a target's search to its advice, or to the reason why there is none."""

from contextlib import suppress
from statistics import median

from plancast.advice.grouping import Grouping
from plancast.advice.hints import hint_comment
from plancast.advice.pinning import Advice
from plancast.advice.stored import Entry
from plancast.plans.tree import read_plan
from plancast.postgres.timing import Run, TimedOut
from plancast.queries.build import build_graph
from plancast.queries.errors import QueryError
from plancast.tuning.journal import Journal, Trial
from plancast.tuning.outcomes import Outcome
from plancast.tuning.proof import Prover, expected_ms
from plancast.tuning.trials import Candidate, Trials, compact

# A cached generic plan would ignore the settings, and one made under them would outlive them.
_CUSTOM_PLAN = {"plan_cache_mode": "force_custom_plan"}
_FINALISTS, _FINAL_ROUNDS, _FINAL_BELOW_MS = 4, 5, 50
_UNFINISHED_TAKES = 4  # times its cut-off, as a guess


def saving_ms(trials: Trials, prover: Prover) -> float:
    """What the search suggests for one run; 0 if that is not worth a proof."""
    default, best = _default_ms(trials), trials.best_ms
    is_worth = default >= max(
        prover.settings.min_speedup * best, best + prover.settings.min_saving_ms
    )
    return (default - best) / len(trials.searched) if is_worth else 0.0


def conclusion_ms(trials: Trials, prover: Prover) -> float:
    if not saving_ms(trials, prover):
        return 0.0
    default, best = (ms / len(trials.searched) for ms in (_default_ms(trials), trials.best_ms))
    final = _FINALISTS * _FINAL_ROUNDS * (trials.best_ms + 1) * (trials.best_ms < _FINAL_BELOW_MS)
    sets = len(trials.values) * (1.5 if trials.target.uses else 1)
    return 50 + final + sets * expected_ms(default, best)


def urgency(trials: Trials, prover: Prover) -> tuple[bool, float]:
    """By the saving secured for each millisecond of proof.

    A default that has never finished comes last, since its proof may take all that is left.
    """
    saving = trials.target.weight * saving_ms(trials, prover)
    has_finished = bool(trials.default_trial and trials.default_trial.finished)
    return has_finished, saving / (conclusion_ms(trials, prover) + 1)


def conclude(trials: Trials, prover: Prover, journal: Journal) -> Outcome:
    target, default, sets = trials.target, trials.default_trial, len(trials.searched)
    entry = Entry(target.sql, weight=target.weight, values=trials.values if target.uses else [])
    entry.plan = entry.default_plan = (default and default.plan) or compact(trials.default.plan)
    outcome = Outcome(entry, plans_run=len(trials.by_signature))
    if default is None:
        entry.note = "the budget ran out before it was run"
        return outcome
    if default.finished:
        entry.default_ms = round(default.ms / sets, 3)
    else:
        outcome.cut_off_ms = default.ms / sets
    if not saving_ms(trials, prover):
        entry.note = f"no clearly faster plan was found (plans run: {outcome.plans_run:,})"
        return outcome
    verdict, terms = journal.verdicts.get(trials.key), repr((trials.values, prover.settings))
    if not verdict or verdict.terms != terms:
        sql, settings = _simplified(trials, _winner(trials, prover))
        advised = Candidate(sql, settings | (_CUSTOM_PLAN if target.uses else {}))
        verdict = prover.prove(trials.graph, target.sql, advised, trials.values)
        verdict.target, verdict.terms = trials.key, terms
        journal.add(verdict)
    if verdict.default_ms:
        entry.default_ms, outcome.cut_off_ms = verdict.default_ms, None
    entry.note = verdict.problem
    if not verdict.compared:
        outcome.unverified_ms = trials.best_ms / sets
    if not verdict.problem:
        planned = trials.planned(Candidate(verdict.sql, verdict.settings))
        ran = trials.by_signature.get(planned.signature)
        entry.plan = (ran and ran.plan) or compact(planned.plan)
        entry.advised_ms = verdict.advised_ms
        advised_graph = build_graph(verdict.sql, trials.graph.catalog)
        hints = hint_comment(Grouping(advised_graph, read_plan(planned.plan)), verdict.settings)
        entry.advice = Advice(verdict.sql, verdict.settings, hints)
    return outcome


def _default_ms(trials: Trials) -> float:
    default = trials.default_trial
    return default.ms * (1 if default.finished else _UNFINISHED_TAKES) if default else 0.0


def _winner(trials: Trials, prover: Prover) -> Trial:
    """The best of hundreds of quick runs is partly luck, so the closest few race again."""
    best = trials.best_ms
    finalists = [trial for trial, _ in trials.finished[:_FINALISTS] if trial.ms < 1.3 * best]
    times: list[list[float]] = [[] for _ in finalists]
    if best < _FINAL_BELOW_MS and len(finalists) > 1 and prover.left_ms() > 0:
        with suppress(TimedOut, QueryError):
            for _ in range(_FINAL_ROUNDS):
                for trial, own in zip(finalists, times, strict=True):
                    runs = [Run(trial.sql, trial.settings, values) for values in trials.searched]
                    own.append(
                        sum(prover.stopwatch.analyze(run, 20 * best + 50)[0] for run in runs)
                    )
            return min(zip(finalists, times, strict=True), key=lambda each: median(each[1]))[0]
    return finalists[0]


def _simplified(trials: Trials, trial: Trial) -> Candidate:
    """Without the settings that make no difference to the plan."""
    candidate = Candidate(trial.sql, trial.settings)
    for name in sorted(trial.settings.keys() - {"jit"}):
        fewer = Candidate(trial.sql, {n: v for n, v in candidate.settings.items() if n != name})
        with suppress(QueryError):
            if trials.planned(fewer).signature == trial.signature:
                candidate = fewer
    return candidate
