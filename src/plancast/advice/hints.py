"""A plan as a comment for the pg_hint_plan extension."""

from collections import Counter
from collections.abc import Mapping

from plancast.advice.grouping import Grouping
from plancast.plans.tree import PlanNode
from plancast.queries.graph import Relation
from plancast.queries.names import quoted

# The extension steers PostgreSQL's exhaustive search and does not shorten it. Past this many
# tables that search takes seconds, so the hints rely on the nested text instead.
MOST_SEARCHED = 11

_JOINS = {"Nested Loop": "NestLoop", "Hash Join": "HashJoin", "Merge Join": "MergeJoin"}
_SCANS = {
    "Seq Scan": "SeqScan",
    "Index Scan": "IndexScan",
    "Index Only Scan": "IndexOnlyScan",
    "Bitmap Heap Scan": "BitmapScan",
}
_PASSES_ROWS = {
    *("Hash", "Materialize", "Memoize", "Sort", "Incremental Sort", "Gather", "Gather Merge"),
    "Result",
}

_Tree = tuple[str, list[str]]  # as Leading spells it, and its names


def hint_comment(
    grouping: Grouping, settings: Mapping[str, str], is_predicted: bool = False
) -> str:
    """`settings` are those of the advice. A table whose name cannot be written gets no hint."""
    tables = len(grouping.bit)
    # A hint that the server cannot follow inflates the cost, which would switch compilation on.
    settings = {**settings, "jit": "off"} if is_predicted else settings
    if tables <= MOST_SEARCHED:
        limits = dict.fromkeys(("join_collapse_limit", "from_collapse_limit"), str(max(tables, 8)))
        settings = {**settings, **limits, "geqo": "off"}
    return comment(_Hints(grouping).lines, settings)


def comment(hints: list[str], settings: Mapping[str, str]) -> str:
    lines = hints + [f"Set({name} {_word(value)})" for name, value in settings.items()]
    return "/*+ " + "\n    ".join(lines) + " */"


class _Hints:
    def __init__(self, grouping: Grouping) -> None:
        self.grouping = grouping
        counts = Counter([relation.written_alias for relation in grouping.bit])
        self.names = {
            relation: word
            for relation in grouping.bit
            if counts[relation.written_alias] == 1 and (word := _word(relation.written_alias))
        }
        self.lines: list[str] = []
        self._scanned: set[Relation] = set()
        self._finish(self._tree(grouping.plan))

    def _finish(self, tree: _Tree | None) -> None:
        if tree and len(tree[1]) > 1:
            self.lines.insert(0, f"Leading({tree[0]})")

    def _tree(self, node: PlanNode) -> _Tree | None:
        for subplan in node.subplans:
            self._finish(self._tree(subplan))
        trees = [self._tree(child) for child in node.inputs]
        if method := _JOINS.get(node.type):
            outer, inner = trees
            if outer and inner and set(outer[1]).isdisjoint(inner[1]):
                names = outer[1] + inner[1]
                self.lines.append(f"{method}({' '.join(names)})")
                return f"({outer[0]} {inner[0]})", names
        elif len(trees) == 1 and node.type in _PASSES_ROWS:
            return trees[0]
        relation = self.grouping.relation.get(node)
        if relation and relation not in self._scanned:
            self._scan(node, relation)
        if not relation and not method and trees:
            if len(trees) == 1 and self._is_semi_join_input(node):
                return trees[0]
            relation = self._stands_for(node)
        for tree in trees:
            self._finish(tree)
        name = self.names.get(relation) if relation else None
        return (name, [name]) if name else None

    def _scan(self, node: PlanNode, relation: Relation) -> None:
        self._scanned.add(relation)
        if (method := _SCANS.get(node.type)) and (name := self.names.get(relation)):
            words = [name]
            if relation.table and not relation.table.children:  # A partition's index is its own.
                scans = node.postorder() if node.inputs else (node,)
                words += [word for each in scans if each.index and (word := _word(each.index))]
            self.lines.append(f"{method}({' '.join(dict.fromkeys(words))})")

    def _is_semi_join_input(self, node: PlanNode) -> bool:
        """Whether the node only drops the duplicates of an IN subquery that was merged."""
        mask = self.grouping.rows_from[node]
        blocks = {relation.block for relation, bit in self.grouping.bit.items() if bit & mask}
        merged = all(
            b.role in ("any", "exists") and not (b.aggregated or b.distinct) for b in blocks
        )
        return merged and node.type in ("Aggregate", "Unique")

    def _stands_for(self, node: PlanNode) -> Relation | None:
        """The partitioned table or subquery whose rows a node gives, where no scan names it."""
        grouping = self.grouping
        mask = grouping.rows_from[node]
        for relation, bit in grouping.bit.items():
            if mask == bit and node.type in ("Append", "Merge Append"):
                return relation
            if relation.source and mask and not mask & ~grouping.under(relation):
                return relation
        return None


def _word(name: str) -> str | None:
    """None for a name that would end the comment, or open another."""
    if name.isascii() and name.replace("_", "a").replace(".", "a").isalnum():
        return name
    return None if "*/" in name or "/*" in name or not name.isprintable() else quoted(name)
