"""Whether handing PostgreSQL a join order is worth it."""

from typing import Literal

from plancast.advice.pinning import Advice, CannotPin, hinted, pin
from plancast.advice.safety import Hazard, TiePolicy, why_unsafe
from plancast.advice.ties import how_to_settle
from plancast.models.graph.model import Ranking
from plancast.planner.candidates import CandidatePlan
from plancast.planner.planner import Planner
from plancast.plans.tree import PlanNode
from plancast.prediction.risk import rows_at_risk
from plancast.sql.query import Query

Advise = Literal["auto", "always"]

NOTHING_TO_PIN = "pinning the join order would save no planning time"
NOT_SURE = "not confident that any advice would make it faster"
NO_BETTER_ORDER = "no other order of this JOIN chain is estimated to be much better"
WIDE = 4  # relations, from which pinning an order is quicker than searching for PostgreSQL's own

# Predicting and pinning cost about a third of this much server effort for each table.
_EFFORT_PER_TABLE = 200
# The model underrates itself: most orders that it gives even odds turn out competitive.
_CONFIDENT = 0.5
# A JOIN chain's order is changed only for a plan this much cheaper, by ratio and in cost units.
_BETTER_RATIO, _BETTER_COST = 2.0, 5000.0
# A unit of server effort takes about 10 microseconds, as do a unit of cost and 20 joined rows.
# Half of the time saved may be put at risk.
_COST_PER_EFFORT, _ROWS_PER_EFFORT = 1.0, 10.0
_ROWS_FOR_A_BETTER_ORDER = 100_000


def advice_for(
    planner: Planner, ranking: Ranking, plan: PlanNode, advise: Advise, ties: TiePolicy
) -> tuple[Advice | None, str | None]:
    """The advice, and why there is none or it falls short."""
    query, search = ranking.query, ranking.search
    expects_gain = not search.limited
    if search.limited and plan.cost > _BETTER_COST:
        free = planner.search(query, any_order=True).cheapest
        expects_gain = plan.cost > max(_BETTER_RATIO * free.total, free.total + _BETTER_COST)
        if expects_gain:
            plan = CandidatePlan(free, {}).plan()
    if advise == "auto":
        if not expects_gain:
            return None, NO_BETTER_ORDER
        if not search.limited and search.effort <= _EFFORT_PER_TABLE * len(query.relations):
            return None, NOTHING_TO_PIN
        if ranking.competitive < _CONFIDENT:
            return None, "not confident that the predicted plan is as good as PostgreSQL's"
    if reason := why_no_advice(query, ties):
        return None, reason
    if advise == "auto" and _is_too_risky(ranking, plan):
        return None, "a wrong estimate could cost more time than pinning the order would save"
    try:
        return pin(query, plan), None
    except CannotPin as error:
        if advise == "always" and (advice := hinted(query, plan)):
            return advice, f"only the hints hold the plan; the text cannot pin it, since {error}"
        return None, f"the text cannot pin the plan, since {error}"


def why_no_advice(query: Query, ties: TiePolicy) -> str | None:
    """Why advice that nothing has measured could change a query's result, if it could."""
    if not why_unsafe(query):
        return None
    if (reason := why_unsafe(query, [Hazard.TIES])) or ties == "any":
        return reason
    return f"{how_to_settle(query)}. --ties any accepts any of the tied rows"


def _is_too_risky(ranking: Ranking, plan: PlanNode) -> bool:
    """Whether running the plan could take longer than what the advice saves."""
    search = ranking.search
    if not search.limited and plan.cost > _COST_PER_EFFORT * search.effort:
        return True
    bearable = _ROWS_FOR_A_BETTER_ORDER if search.limited else _ROWS_PER_EFFORT * search.effort
    return rows_at_risk(ranking.query, plan, search.scanned) > bearable
