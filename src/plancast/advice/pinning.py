"""A plan as advice that makes PostgreSQL follow it."""

from msgspec import Struct

from plancast.advice.grouping import Grouping
from plancast.advice.hints import MOST_SEARCHED, hint_comment
from plancast.advice.nesting import nest_joins
from plancast.plans.tree import PlanNode
from plancast.queries.graph import QueryGraph

PINNED = {"join_collapse_limit": "1"}


class Advice(Struct, frozen=True):
    """To apply it, begin a transaction, SET LOCAL each setting and run `sql`."""

    sql: str
    settings: dict[str, str]
    hints: str  # for pg_hint_plan, in place of the settings: it goes in front of `sql`

    def transaction(self) -> str:
        """
        >>> print(Advice("SELECT 1", {"jit": "off"}, "").transaction())
        BEGIN;
        SET LOCAL jit = 'off';
        SELECT 1;
        COMMIT;
        """
        values = {name: value.replace("'", "''") for name, value in self.settings.items()}
        settings = [f"SET LOCAL {name} = '{value}';" for name, value in values.items()]
        return "\n".join(["BEGIN;", *settings, f"{self.sql};", "COMMIT;"])


def pin(graph: QueryGraph, plan: PlanNode, exact: bool = True) -> Advice:
    """Advice for a query that `why_unsafe` has passed.

    If the text cannot express the plan's grouping, this raises CannotPin, or, unless `exact`,
    comes as near as it can.
    """
    grouping = Grouping(graph, plan)
    sql = nest_joins(grouping, grouping.joins, exact)
    return Advice(sql, dict(PINNED), hint_comment(grouping, PINNED, is_predicted=True))


def hinted(graph: QueryGraph, plan: PlanNode) -> Advice | None:
    """The query as written, with the plan as hints. None if it is too wide for hints alone."""
    if len(graph.relations) > MOST_SEARCHED:
        return None
    return Advice(graph.text, {}, hint_comment(Grouping(graph, plan), {}, is_predicted=True))
