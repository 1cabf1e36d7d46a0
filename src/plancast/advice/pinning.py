"""A plan as advice that makes PostgreSQL follow it."""

from msgspec import Struct

from plancast.advice.hints import MOST_SEARCHED, hint_comment
from plancast.errors import PlancastError
from plancast.plans.join_tree import JoinTree
from plancast.plans.tree import PlanNode
from plancast.rewrites.join_order import PINNED
from plancast.rewrites.layouts import Layout, Layouts
from plancast.rewrites.rewrite import changed
from plancast.sql.errors import QueryError
from plancast.sql.printer import explainable, sql_of
from plancast.sql.properties import Facts
from plancast.sql.query import Query


class CannotPin(PlancastError):
    """The plan cannot be written into the query's text."""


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


def pin(query: Query, plan: PlanNode, exact: bool = True) -> Advice:
    """Advice that holds a plan's join order, for a query that `why_unsafe` has passed.

    If the text cannot express that order, this raises CannotPin, or, unless `exact`, comes as near
    as it can.
    """
    if exact and query.doubt:
        raise CannotPin(query.doubt)
    tree = JoinTree(query, plan)
    pinned, sql = laid_out(Layouts(Facts(query)), Layout(tree.joins), exact)
    return Advice(sql, dict(PINNED), hint_comment(tree, PINNED, True, pinned))


def hinted(query: Query, plan: PlanNode) -> Advice | None:
    """The query as written, with the plan as hints. None if it is too wide for hints alone."""
    if len(query.relations) > MOST_SEARCHED:
        return None
    return Advice(explainable(query), {}, hint_comment(JoinTree(query, plan), {}, True))


def laid_out(layouts: Layouts, layout: Layout, exact: bool = False) -> tuple[Query, str]:
    """A query in a layout, and its text. Unless `exact`, what has no text is left out."""
    query = layouts.facts.query
    try:
        if changes := layouts.changes(layout, exact):
            return (new := changed(query, changes)), sql_of(new)
    except QueryError as error:
        if exact:
            raise CannotPin(str(error)) from None
        if layout.places:
            return laid_out(layouts, Layout(layout.joins))
    return query, explainable(query)
