"""What makes a plan slow: read from its row counts if it ran, and else suspected from its shape."""

from collections.abc import Iterator
from typing import Any, Literal

from plancast.plans.tree import explained_nodes
from plancast.postgres.timing import Explained

Symptom = Literal[
    "subplan", "long walk", "nested loop", "filter", "spill", "jit", "planning", "wide"
]
Node = dict[str, Any]

_MANY_LOOPS, _MANY_ROWS = 1000, 10_000
_COLLAPSE_LIMIT = 8  # PostgreSQL's default, past which it does not try every order
_PASS_ROWS_ON = ("Nested Loop", "Merge Join", "Result", "Unique", "Subquery Scan", "Gather Merge")


def symptoms_of(explained: Explained) -> tuple[Symptom, ...]:
    """A symptom for each place that shows one, so that a cure of one among several counts."""
    nodes = list(explained_nodes(explained["Plan"]))
    found = [symptom for node in nodes for symptom in _at(node)]
    whole: dict[Symptom, bool] = {
        "jit": "JIT" in explained,
        "planning": explained.get("Planning Time", 0) > explained.get("Execution Time", 0),
        "wide": sum("Relation Name" in node for node in nodes) > _COLLAPSE_LIMIT,
    }
    return (*found, *(symptom for symptom, is_shown in whole.items() if is_shown))


def _at(node: Node) -> Iterator[Symptom]:
    children, is_unseen = node.get("Plans", []), "Actual Loops" not in node
    for child in children:
        if child.get("Parent Relationship") == "SubPlan":
            is_hashed = f"hashed {child.get('Subplan Name')}" in node.get("Filter", "")
            if is_hashed or is_unseen or child["Actual Loops"] > 1:
                yield "subplan"
    if node["Node Type"] == "Limit" and (scan := _walked(node)):
        is_bounded = "Index Cond" in scan and "Filter" not in scan
        if not is_bounded if is_unseen else _rows_read(scan) >= _MANY_LOOPS:
            yield "long walk"
    if node["Node Type"] == "Nested Loop":
        loops = max(child.get("Actual Loops", 0) for child in children)
        if is_unseen or loops >= _MANY_LOOPS or _rows_read(node) >= _MANY_ROWS:
            yield "nested loop"
    if "Filter" in node and node["Node Type"].endswith("Scan"):
        is_wasteful = node.get("Rows Removed by Filter", 0) > node.get("Actual Rows", 0)
        if is_unseen or (is_wasteful and _rows_read(node) >= _MANY_ROWS):
            yield "filter"
    if (
        node.get("Sort Space Type") == "Disk"
        or max(node.get("Hash Batches", 1), node.get("HashAgg Batches", 1)) > 1
    ):
        yield "spill"


def _walked(limit: Node) -> Node | None:
    """The index scan that a LIMIT reads from until it has its rows, if there is one."""
    node = limit
    while node is limit or node["Node Type"] in (*_PASS_ROWS_ON, "Incremental Sort"):
        if not (
            outer := [n for n in node.get("Plans", ()) if n["Parent Relationship"] != "InitPlan"]
        ):
            return None
        node = outer[0]
    return node if node["Node Type"] in ("Index Scan", "Index Only Scan") else None


def _rows_read(node: Node) -> float:
    counts = ("Actual Rows", "Rows Removed by Filter", "Rows Removed by Join Filter")
    return float(sum(node.get(each, 0) for each in counts) * node.get("Actual Loops", 0))
