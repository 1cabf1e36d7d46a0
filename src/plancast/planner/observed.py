"""Row counts that were measured, in place of the estimates."""

from collections.abc import Mapping

from plancast.planner.distribution import whole_rows
from plancast.planner.problem import Problem

Observed = Mapping[frozenset[str], float]


def apply_observed(problem: Problem, observed: Observed) -> None:
    """A larger join is estimated from its parts, so a correction carries upwards."""
    by_alias = {base.alias: base for base in problem.bases if base.alias}
    for aliases, rows in observed.items():
        if aliases <= by_alias.keys():
            bases = [by_alias[alias] for alias in aliases]
            if len(bases) == 1:
                bases[0].rows = whole_rows(rows)
            else:
                problem.observed[sum(base.bit for base in bases)] = whole_rows(rows)
