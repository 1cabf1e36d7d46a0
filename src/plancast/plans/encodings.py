"""The thesis's output encodings (3.2.2), and the raw plan's text."""

from collections import deque
from typing import Any

import msgspec

from plancast.plans.alignment import Alignment
from plancast.plans.node_types import INPUTS
from plancast.plans.operators import Operator, operator_names, relation_word
from plancast.plans.tree import PlanNode

# Estimates, which cleansing would reduce to bare keys, and flags that say nothing while false.
_ESTIMATES = {"Startup Cost", "Total Cost", "Plan Rows", "Plan Width"}
_COUNTS = {"Workers Planned", "Planned Partitions", "Subplans Removed"}
_FLAGS = {"Parallel Aware", "Async Capable", "Inner Unique", "Single Copy", "Disabled"}


def implementation_text(operators: list[Operator], alignment: Alignment) -> str:
    """The method of each operator, in input order: `hash_join seq_scan`."""
    return " ".join(alignment.place(operator).label for operator in operators)


def order_text(operators: list[Operator], alignment: Alignment) -> str:
    """The operators as a postorder walk of the plan meets them: `scan_1 join_1`."""
    rank: dict[PlanNode | None, int] = {node: i for i, node in enumerate(alignment.nodes)}
    ranks = [rank.get(alignment.place(operator).node, len(rank)) for operator in operators]
    names = operator_names(operators, numbered=True)
    return " ".join(names[i] for i in sorted(range(len(names)), key=ranks.__getitem__))


def plan_text(operators: list[Operator], alignment: Alignment) -> str:
    """Every node, breadth first. A `+` marks each child beyond the node's usual number."""
    joins: dict[PlanNode | None, list[str]] = {}
    filters = {}
    for operator in operators:
        if operator.kind == "join" and (placed := alignment.place(operator)).label != "subplan":
            joins.setdefault(placed.node, []).append(operator.argument_text)
        elif operator.kind == "scan" and operator.columns:
            filters[operator.relations[0]] = operator.argument_text
    texts = []
    pending = deque([alignment.plan])
    while pending:
        node = pending.popleft()
        text = node_name(node)
        if relation := alignment.relation.get(node):
            filtered, name = filters.get(relation), relation_word(alignment.query, relation)
            text += f", table scan {filtered}" if filtered else f" {name}"
        elif node in joins:
            text += " " + " ".join(joins[node])
        texts.append(text + " +" * (len(node.children) - INPUTS.get(node.type.lower(), 0)))
        pending.extend(node.children)
    return ", ".join(texts)


def node_name(node: PlanNode) -> str:
    """
    >>> node_name(PlanNode("Hash Join", join_type="Inner", parallel=True))
    'parallel inner hash join'
    """
    parallel = "parallel" if node.parallel else None
    words = (parallel, node.partial_mode, node.join_type, node.strategy, node.type)
    return " ".join(filter(None, words)).lower()


def raw_plan_text(plan_json: str) -> str:
    """The JSON plan as the thesis prints it (3.1): without estimates and idle flags."""

    def trimmed(node: dict[str, Any]) -> dict[str, Any]:
        return {
            key: [trimmed(child) for child in value] if key == "Plans" else value
            for key, value in node.items()
            if key not in _ESTIMATES and key not in _COUNTS and (value or key not in _FLAGS)
        }

    return msgspec.json.encode(trimmed(msgspec.json.decode(plan_json))).decode()
