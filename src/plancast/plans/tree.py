"""A plan tree, read from and written to EXPLAIN's JSON."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from plancast.errors import PlancastError

_KEYS = {
    "join_type": "Join Type",
    "strategy": "Strategy",
    "partial_mode": "Partial Mode",
    "table": "Relation Name",
    "alias": "Alias",
    "index": "Index Name",
    "subplan_kind": "Parent Relationship",
}
_SUBPLAN_KINDS = ("InitPlan", "SubPlan")


@dataclass(eq=False, slots=True)
class PlanNode:
    type: str
    inputs: list[PlanNode] = field(default_factory=list)  # outer before inner
    subplans: list[PlanNode] = field(default_factory=list)
    subplan_kind: str | None = None  # InitPlan or SubPlan, on the root of one
    join_type: str | None = None
    strategy: str | None = None
    partial_mode: str | None = None  # Partial or Finalize
    parallel: bool = False
    table: str | None = None
    alias: str | None = None
    index: str | None = None
    rows: float = 0.0
    cost: float = 0.0
    actual_rows: float | None = None  # per loop, from EXPLAIN ANALYZE
    loops: float | None = None
    startup_cost: float = 0.0

    @property
    def children(self) -> list[PlanNode]:
        return self.inputs + self.subplans if self.subplans else self.inputs

    def postorder(self) -> Iterator[PlanNode]:
        """Children before their parent, in EXPLAIN's order: InitPlans, inputs, SubPlans."""
        nodes, pending = [], [self]
        while pending:
            node = pending.pop()
            nodes.append(node)
            if node.subplans:
                pending += (each for each in node.subplans if each.subplan_kind == "InitPlan")
                pending += node.inputs
                pending += (each for each in node.subplans if each.subplan_kind != "InitPlan")
            else:
                pending += node.inputs
        return reversed(nodes)

    def to_dict(self) -> dict[str, Any]:
        """With EXPLAIN's keys, so that `read_plan` and other tools for plans can read it."""
        result: dict[str, Any] = {"Node Type": self.type, "Parallel Aware": self.parallel}
        for name, key in _KEYS.items():
            if (value := getattr(self, name)) is not None:
                result[key] = value
        result["Plan Rows"] = round(self.rows)
        result["Total Cost"] = round(self.cost, 2)
        if children := self.children:
            result["Plans"] = [child.to_dict() for child in children]
        return result


def read_plan(explained: str | dict[str, Any] | list[Any]) -> PlanNode:
    """Read the output of EXPLAIN (FORMAT JSON), an auto_explain entry, or a bare root node.

    >>> read_plan('[{"Plan": {"Node Type": "Result"}}]').type
    'Result'
    """
    try:
        document: Any = msgspec.json.decode(explained) if isinstance(explained, str) else explained
        if isinstance(document, list):
            document = document[0]
        return _node(document.get("Plan", document))
    except (msgspec.DecodeError, AttributeError, LookupError, TypeError):
        raise PlancastError("not a plan: give the output of EXPLAIN (FORMAT JSON)") from None


def explained_nodes(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each node as EXPLAIN wrote it, before its children: for the keys that PlanNode leaves out."""
    yield plan
    for child in plan.get("Plans", ()):
        yield from explained_nodes(child)


def _node(fields: dict[str, Any]) -> PlanNode:
    node = PlanNode(
        fields["Node Type"],
        parallel=fields.get("Parallel Aware", False),
        rows=fields.get("Plan Rows", 0.0),
        cost=fields.get("Total Cost", 0.0),
        startup_cost=fields.get("Startup Cost", 0.0),
        actual_rows=fields.get("Actual Rows"),
        loops=fields.get("Actual Loops"),
    )
    for name, key in _KEYS.items():
        setattr(node, name, fields.get(key))
    if node.partial_mode == "Simple":
        node.partial_mode = None
    if node.subplan_kind not in _SUBPLAN_KINDS:
        node.subplan_kind = None
    for child in map(_node, fields.get("Plans", ())):
        (node.subplans if child.subplan_kind else node.inputs).append(child)
    return node
