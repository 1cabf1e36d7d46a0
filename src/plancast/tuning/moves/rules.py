"""Moves that apply one more rule to a candidate, or one fewer."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from plancast.rewrites.early_aggregation import early_aggregation
from plancast.rewrites.join_order import join_order
from plancast.rewrites.rewrite import Rule, Step, changes_by
from plancast.sql.errors import QueryError
from plancast.sql.properties import Facts
from plancast.tuning.candidate import Candidate

# These two have moves of their own, which start from a real plan.
LAYOUT = (join_order, early_aggregation)
_MOST_FROM_ONE_RULE, _MOST_STEPS, _MOST_PLACES = 6, 16, 12
_MOST_ADDED = 6  # relations, since the time to plan grows steeply with them


def rewritten(base: Candidate, facts: Facts, rules: Sequence[Rule]) -> list[list[Candidate]]:
    """For each rule that applies, what it makes of a candidate: at all its places, and at each."""
    found = []
    for rule in applicable(base, rules):
        if made := [*made_by(rule, base, facts)]:
            found.append(_everywhere(rule, made[0]) + made if made[1:] else made)
    return found


def applicable(base: Candidate, rules: Sequence[Rule]) -> list[Rule]:
    """The rules that may be asked for one more step."""
    return [each for each in rules if each not in LAYOUT and len(base.steps) < _MOST_STEPS]


def without_layout(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if all(step.rule != rule.__name__ for rule in LAYOUT)]


def replayed(written: Candidate, steps: Sequence[Step], rules: Sequence[Rule]) -> Candidate:
    """The query as written, after those of the steps that still apply to it."""
    candidate, named = written, {rule.__name__: rule for rule in rules}
    for step in (each for each in steps if each.rule in named):
        made = made_by(named[step.rule], candidate, Facts(candidate.query))
        candidate = next((each for each in made if each.steps[-1] == step), candidate)
    return candidate


def made_by(rule: Rule, base: Candidate, facts: Facts) -> Iterator[Candidate]:
    """A rule's first few rewrites of a candidate."""
    for change in islice(changes_by(rule, facts), _MOST_FROM_ONE_RULE):
        with suppress(QueryError):
            yield base.after([change])


def _everywhere(rule: Rule, first: Candidate) -> list[Candidate]:
    """A rule applied until it has no place left; nothing if it had one, or always finds another."""
    candidate = first
    for _ in range(_MOST_PLACES):
        if not (further := next(made_by(rule, candidate, Facts(candidate.query)), None)):
            return [] if candidate is first else [candidate]
        candidate = further
        if len(further.query.relations) > len(first.query.relations) + _MOST_ADDED:
            break
    return []
