"""A query and its plan as one example of a task."""

from typing import NamedTuple

from plancast.plans.alignment import Alignment
from plancast.plans.encodings import implementation_text, order_text, plan_text, raw_plan_text
from plancast.plans.operators import Operator, input_text, is_nested, operator_set_key, operators_of
from plancast.plans.tree import PlanNode, read_plan
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.query import Query

TARGETS = {
    "operator_impl": implementation_text,
    "operator_order": order_text,
    "full_plan": plan_text,
}


class EncodedExample(NamedTuple):
    input: str
    target: str
    kinds: str
    complexity: int
    nested: bool
    key: str


def encode_example(
    sql: str, plan_json: str, catalog: Catalog, task: str, all_operators: bool
) -> EncodedExample | None:
    """A query and its plan as a task's example, or None if the task does not take the query.

    Raises QueryError if it cannot be encoded.
    """
    query = bind(sql, catalog)
    operators = task_operators(query, task, all_operators)
    source, kinds = encode_input(sql, operators, task)
    if task == "operator_order" and len(operators) < 2:
        return None
    if task == "raw_plan":
        target = raw_plan_text(plan_json)
    else:
        target = target_text(query, operators, read_plan(plan_json), task)
    return EncodedExample(
        source, target, kinds, len(operators), is_nested(query), operator_set_key(operators)
    )


def encode_input(sql: str, operators: list[Operator], task: str) -> tuple[str, str]:
    """An example's `input` and `kinds`, which need no plan."""
    if not operators:
        raise QueryError("the query has no join or scan to encode")
    numbered = task == "operator_order"
    source = sql_tokens(sql) if task == "raw_plan" else input_text(operators, numbered)
    return source, " ".join(operator.kind for operator in operators)


def sql_tokens(sql: str) -> str:
    """A query's tokens with spaces between them, and without its comments.

    >>> sql_tokens("SELECT a,'--x' -- why\\nFROM t /* all */ WHERE t.c<=1.5")
    "SELECT a , '--x' FROM t WHERE t . c <= 1.5"
    """
    from sqlparse.lexer import tokenize

    # sqlparse takes PostgreSQL's operator `#` for a comment. Cleansing drops it anyway.
    texts = (text.strip() for _, text in tokenize(sql.replace("#", " ")))
    return " ".join(text for text in texts if text and not text.startswith(("--", "/*")))


def task_operators(query: Query, task: str, all_operators: bool) -> list[Operator]:
    """A whole plan depends on every operator, so those tasks always get them all."""
    return operators_of(query, all_operators or task in ("full_plan", "raw_plan"))


def target_text(query: Query, operators: list[Operator], plan: PlanNode, task: str) -> str:
    return TARGETS[task](operators, Alignment(query, plan))
