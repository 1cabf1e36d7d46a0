"""Moves that apply one more rule to a candidate."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from plancast.rewrites.early_aggregation import early_aggregation
from plancast.rewrites.join_order import join_order
from plancast.rewrites.rewrite import Rule, changes_by
from plancast.sql.errors import QueryError
from plancast.sql.properties import Facts
from plancast.tuning.candidate import Candidate

_MOST_FROM_ONE_RULE, _MOST_STEPS = 8, 6


def rewritten(base: Candidate, facts: Facts, rules: Sequence[Rule]) -> list[list[Candidate]]:
    """For each rule that applies, what it makes of a candidate, likeliest first.

    The two that make up a layout have moves of their own, which start from a real plan.
    """

    def made_by(rule: Rule) -> Iterator[Candidate]:
        for change in islice(changes_by(rule, facts), _MOST_FROM_ONE_RULE):
            with suppress(QueryError):
                yield base.after([change])

    others = [rule for rule in rules if rule not in (join_order, early_aggregation)]
    return [made for rule in others if len(base.steps) < _MOST_STEPS and (made := [*made_by(rule)])]
