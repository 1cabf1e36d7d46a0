"""Whether handing PostgreSQL a join order is worth it."""

from typing import Literal

from plancast.advice.from_clause import CannotPin
from plancast.advice.pinning import Advice, pin
from plancast.advice.safety import why_unsafe
from plancast.models.graph.model import Ranking
from plancast.plans.tree import PlanNode
from plancast.search.candidates import Candidate
from plancast.search.planner import Planner

Advise = Literal["auto", "always"]

# Predicting and pinning cost about a third of this much server effort for each table.
_EFFORT_PER_TABLE = 200
# The model underrates itself: most orders that it gives even odds turn out competitive.
_CONFIDENT = 0.5
# A JOIN chain's order is changed only for a plan this much cheaper, by ratio and in cost units.
_BETTER_RATIO, _BETTER_COST = 2.0, 5000.0


def advice_for(
    planner: Planner, ranking: Ranking, plan: PlanNode, advise: Advise
) -> tuple[Advice | None, str | None]:
    """The advice, or else why there is none."""
    graph, search = ranking.graph, ranking.search
    expects_gain = not search.limited
    if search.limited and plan.cost > _BETTER_COST:
        free = planner.search(graph, any_order=True).cheapest
        expects_gain = plan.cost > max(_BETTER_RATIO * free.total, free.total + _BETTER_COST)
        if expects_gain:
            plan = Candidate(free, {}).plan()
    if advise == "auto":
        if not expects_gain:
            return None, "PostgreSQL plans this JOIN chain quickly, and no order is much better"
        if not search.limited and search.effort <= _EFFORT_PER_TABLE * len(graph.relations):
            return None, "PostgreSQL plans this query quickly by itself"
        if ranking.competitive < _CONFIDENT:
            return None, "not confident that the predicted plan is as good as PostgreSQL's"
    if reason := why_unsafe(graph):
        return None, reason
    try:
        return pin(graph, plan, exact=advise == "auto"), None
    except CannotPin as error:
        return None, str(error)
