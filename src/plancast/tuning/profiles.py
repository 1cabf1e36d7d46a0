"""Measure, after the proofs, where each query's time goes and what each part of advice gains."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from plancast.advice.stored import Entry, Part
from plancast.plans.profile import Phases, phases_of, trimmed
from plancast.postgres.timing import Interrupted, Run, Stopwatch, TimedOut
from plancast.rewrites.join_order import PINNED
from plancast.rewrites.rules import RULES
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.tuning.candidate import Candidate
from plancast.tuning.moves.rules import replayed, without_layout
from plancast.tuning.outcomes import Outcome
from plancast.tuning.proof import Prover
from plancast.tuning.targets import Target
from plancast.tuning.trials import Trials

# A slower query is not run again. It keeps the search's row counts, or else its estimated plan.
LONGEST_MS = 10_000
_CLOCK_OVERHEAD, _NOISE_MS = 3, 100  # Reading the clock for each row can double a query's time.
_MOST_OF_THE_REST = 1 / 3  # for any one run, so that cheaper queries get their turn
_PLAIN_LOSS = 10  # A run without one part of the advice is stopped at this many times its time.
_PLAN_CACHE = "plan_cache_mode"
_FAILURES = (QueryError, TimedOut, Interrupted)

Profiled = tuple[dict[str, Any], Phases]


def reserved_seconds(budget: float) -> float:
    """The end of the budget that the search leaves for profiles: 6 s of 1 min, 38 s of 10."""
    return min(0.1 * budget, 20 + 0.03 * budget)


def profiled(stopwatch: Stopwatch, run: Run, usual_ms: float, most_ms: float) -> Profiled | None:
    """A run's plan with each node's time, if it is expected to end within `most_ms`."""
    if usual_ms < min(most_ms, LONGEST_MS):
        with suppress(*_FAILURES):
            limit = min(_CLOCK_OVERHEAD * usual_ms + _NOISE_MS, 2 * most_ms)
            return _stored(stopwatch.profile(run, limit))
    return None


def add_profiles(
    prover: Prover, every: Iterable[Trials], outcomes: Mapping[Target, Outcome]
) -> None:
    """Fill in the entries of the queries that were run, costliest first, while time lasts."""

    def stake(trials: Trials) -> float:
        own = outcomes[trials.target]
        return own.entry.weight * (own.entry.default_ms or own.cut_off_ms or 0)

    def most_ms() -> float:
        return min(_MOST_OF_THE_REST * prover.left_ms(), prover.timeout_ms / 2)

    ran = sorted((each for each in every if outcomes[each.target].plans_run), key=stake)
    entries = [(each, outcomes[each.target].entry) for each in reversed(ran)]
    for trials, entry in entries:
        _profile(prover.stopwatch, trials, entry, most_ms)
    for trials, entry in entries:
        if entry.advice and most_ms() > 0:
            with suppress(*_FAILURES):
                entry.parts = tuple(_parts(trials, entry, most_ms))


def _profile(
    stopwatch: Stopwatch, trials: Trials, entry: Entry, most_ms: Callable[[], float]
) -> None:
    values = (entry.values or trials.values)[0]
    default = trials.default.candidate.run(values)
    ms = entry.default_ms if entry.default_ms and not entry.at_least else math.inf
    found = profiled(stopwatch, default, ms, most_ms())
    if not found and trials.counted:
        found = _stored(trials.counted)
    if not found and most_ms() > 0 and "Actual Loops" not in (entry.default_plan or {}):
        with suppress(*_FAILURES):
            found = _stored(stopwatch.profile(default, most_ms(), analyze=False))
    if found:
        entry.default_plan, entry.default_phases = found
    if entry.advice:
        advised = Run(entry.advice.sql, entry.advice.settings, values)
        if found := profiled(stopwatch, advised, entry.advised_ms or 0, most_ms()):
            entry.plan, entry.phases = found


def _stored(explained: dict[str, Any]) -> Profiled:
    return trimmed(explained["Plan"]), phases_of(explained)


def _parts(trials: Trials, entry: Entry, most_ms: Callable[[], float]) -> Iterator[Part]:
    """The advice's time without each of its parts: from the search, or else from one more run."""
    sets, others = len(trials.searched), dict(_without_each(trials, entry))
    telling_ms = sets * min(_PLAIN_LOSS * (entry.advised_ms or 0) + 20, 2 * (entry.default_ms or 0))
    for names, candidate in others.items():
        planned = candidate and trials.planned(candidate)
        if len(others) == 1 or (planned and planned.signature == trials.default.signature):
            yield Part(names, entry.default_ms or 0, entry.at_least)
        elif planned:
            if telling_ms < min(most_ms(), LONGEST_MS) and trials.is_new(planned, telling_ms):
                trials.run(planned, telling_ms)
            if trial := trials.by_signature.get(planned.signature):
                yield Part(names, round(trial.ms / sets, 3), not trial.finished)


def _without_each(
    trials: Trials, entry: Entry
) -> Iterator[tuple[tuple[str, ...], Candidate | None]]:
    """Each part's rules or settings, and the advice without it if such a text can be made."""
    assert entry.advice
    written, own = trials.default.candidate, without_layout(entry.steps)
    sql, settings = entry.advice.sql, entry.advice.settings
    layout = [*dict.fromkeys(step.rule for step in entry.steps if step not in own)]
    pinning = [name for name in PINNED if layout and name in settings]
    for rule in dict.fromkeys(step.rule for step in own):
        rest = [step for step in own if step.rule != rule]
        # A layout is made for one text, and cannot be put on another.
        yield (rule,), None if layout else replayed(written, rest, RULES).under(settings)
    if layout:
        free = {name: value for name, value in settings.items() if name not in pinning}
        yield (*layout, *pinning), replayed(written, own, RULES).under(free)
    advised = Candidate(bind(sql, trials.query.catalog), sql, settings, entry.steps)
    for name in (each for each in settings if each not in (*pinning, _PLAN_CACHE)):
        yield (name,), advised.under({n: v for n, v in settings.items() if n != name})
