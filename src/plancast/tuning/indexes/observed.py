"""What a query's observed plan says of each table: the time spent on it, and misjudged rows."""

from collections import defaultdict
from typing import Any

from plancast.plans.profile import Profile, ProfiledNode
from plancast.sql.catalog import Table

_MISJUDGED_BY, _FEWEST_ROWS = 5, 50


class ObservedPlan:
    def __init__(self, plan: dict[str, Any] | None) -> None:
        profile = Profile(plan) if plan else None
        self.is_known = bool(profile and profile.evidence != "estimated")
        self._shares: dict[str, float] = defaultdict(float)
        self._misjudged: set[str] = set()
        for node in profile.nodes if profile and self.is_known else ():
            if name := _charged_table(node):
                self._shares[name] += node.share
            if _is_misjudged(node):
                self._misjudged.add(node.fields["Relation Name"])

    def share(self, table: Table) -> float:
        """Of the query's time."""
        return sum(self._shares[name] for name in (table.name, *table.children))

    def is_misjudged(self, table: Table) -> bool:
        return not self._misjudged.isdisjoint((table.name, *table.children))


def _charged_table(node: ProfiledNode) -> str | None:
    """A table answers for its scan, and for a loop that reads it again for each outer row."""
    if node.type == "Nested Loop" and "Join Filter" in node.fields:
        node = node.inputs[1]
    while node.type in ("Materialize", "Memoize", "Gather", "Hash") and node.inputs:
        node = node.inputs[0]
    while node.parent and node.type.startswith("Bitmap") and "Relation Name" not in node.fields:
        node = node.parent
    return node.fields.get("Relation Name")


def _is_misjudged(node: ProfiledNode) -> bool:
    if "Relation Name" not in node.fields or node.runs != 1:
        return False
    least, most = sorted((node.fields["Plan Rows"], node.fields["Actual Rows"]))
    is_cut_short = any(each.type == "Limit" for each in node.ancestors())
    is_more = node.fields["Actual Rows"] == most
    return most >= max(_MISJUDGED_BY * least, _FEWEST_ROWS) and (is_more or not is_cut_short)
