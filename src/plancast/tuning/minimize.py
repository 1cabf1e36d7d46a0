"""A winner without the steps and settings that add nothing to it."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from plancast.postgres.timing import Interrupted
from plancast.rewrites.rules import RULES
from plancast.sql.errors import QueryError
from plancast.tuning.candidate import Candidate
from plancast.tuning.journal import Trial
from plancast.tuning.moves.rules import replayed, without_layout
from plancast.tuning.trials import Trials

# What a text that needs no settings may lose. Any other simpler one may lose half of that.
_TOLERATED, _TOLERATED_MS = 0.1, 0.2
_PLAN_CACHE = "plan_cache_mode"


class Minimal(NamedTuple):
    candidate: Candidate
    trial: Trial  # of its plan, which another candidate may have been first to have


def minimized(
    trials: Trials, winner: Trial, may_be_proven: Callable[[Trial], bool], allowed_ms: float
) -> Minimal:
    """The simplest candidate that is as fast. Past `allowed_ms`, no new plan is run for it."""
    stop = time.monotonic() + allowed_ms / 1000

    def slowest_ms(candidate: Candidate) -> float:
        return winner.ms + tolerated_ms(candidate.settings, winner.ms)

    def is_as_good(candidate: Candidate, trial: Trial) -> bool:
        return trial.finished and trial.ms <= slowest_ms(candidate) and may_be_proven(trial)

    def attempt(candidate: Candidate) -> Minimal | None:
        with suppress(QueryError, Interrupted):
            planned, cutoff = trials.planned(candidate), slowest_ms(candidate) + 1
            if trials.is_new(planned, cutoff) and time.monotonic() + winner.ms / 1000 < stop:
                trials.run(planned, cutoff)
            trial = trials.by_signature.get(planned.signature)
            if trial and is_as_good(candidate, trial):
                return Minimal(candidate, trial)
        return None

    best = Minimal(trials.candidate(winner), winner)
    for trial, candidate, _ in trials.finished:
        if _burden(candidate) < _burden(best.candidate) and is_as_good(candidate, trial):
            best = Minimal(candidate, trial)
    while simpler := next(filter(None, map(attempt, _simpler(trials, best.candidate))), None):
        best = simpler
    return best._replace(candidate=_for_any_values(trials, best))


def tolerated_ms(settings: dict[str, str], ms: float) -> float:
    """What a simpler candidate with these settings may lose against a plan that takes `ms`."""
    loss = _TOLERATED * ms + _TOLERATED_MS
    return loss / 2 if settings.keys() - {"jit"} else loss


def _burden(candidate: Candidate) -> tuple[int, int]:
    return len(candidate.settings.keys() - {"jit"}), len(candidate.steps)


def _simpler(trials: Trials, candidate: Candidate) -> Iterator[Candidate]:
    """With no settings; with no layout, or else without one step; and without one setting."""
    steps, settings = candidate.steps, candidate.settings
    if settings:
        yield candidate.under({})
    own = without_layout(steps)
    fewer = [own] if len(own) < len(steps) else [own[:i] + own[i + 1 :] for i in range(len(own))]
    for kept in fewer:
        yield replayed(trials.default.candidate, kept, RULES).under(settings)
    for name in sorted(settings, key=lambda each: (each == "jit", each)):
        # For other values, a disabled method's cost could still switch compilation on.
        if not (
            name == "jit" and trials.target.uses and "off" in _without(settings, name).values()
        ):
            yield candidate.under(_without(settings, name))


def _without(settings: dict[str, str], name: str) -> dict[str, str]:
    return {own: value for own, value in settings.items() if own != name}


def _for_any_values(trials: Trials, minimal: Minimal) -> Candidate:
    """A template's candidate, kept from a cached generic plan unless that is the same plan.

    A generic plan would also ignore the settings, and one made under them would outlive them.
    """
    candidate = minimal.candidate
    if not trials.target.uses:
        return candidate
    with suppress(QueryError, Interrupted):
        generic = candidate.under({_PLAN_CACHE: "force_generic_plan"})
        if not candidate.settings and trials.planned(generic).signature == minimal.trial.signature:
            return candidate
    return candidate.under(candidate.settings | {_PLAN_CACHE: "force_custom_plan"})
