"""A plan as a comment for the pg_hint_plan extension."""

from collections import Counter
from collections.abc import Mapping

from plancast.plans.join_tree import JoinTree, ranges_under
from plancast.plans.tree import PlanNode
from plancast.sql.names import quoted
from plancast.sql.query import Query
from plancast.sql.tree import Range, Sublink
from plancast.sql.walk import is_aggregated, walk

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
    tree: JoinTree,
    settings: Mapping[str, str],
    is_predicted: bool = False,
    text_of: Query | None = None,
) -> str:
    """A plan and its settings as hints, for the plan's own query or for `text_of`, a rewrite of it.

    A table whose name cannot be written gets no hint.
    """
    tables = len(tree.query.relations)
    # A hint that the server cannot follow inflates the cost, which would switch compilation on.
    settings = {**settings, "jit": "off"} if is_predicted else settings
    if tables <= MOST_SEARCHED:
        limits = dict.fromkeys(("join_collapse_limit", "from_collapse_limit"), str(max(tables, 8)))
        settings = {**settings, **limits, "geqo": "off"}
    return comment(_Hints(tree, text_of or tree.query).lines, settings)


def comment(hints: list[str], settings: Mapping[str, str]) -> str:
    lines = hints + [f"Set({name} {_word(value)})" for name, value in settings.items()]
    return "/*+ " + "\n    ".join(lines) + " */"


class _Hints:
    def __init__(self, tree: JoinTree, text_of: Query) -> None:
        self.tree = tree
        names = {
            r: r.name if r in text_of.hidden else alias for r, alias in text_of.aliases.items()
        }
        counts = Counter(names.values())  # No alias inside a view can be made unique.
        self.names = {r: word for r, n in names.items() if counts[n] == 1 and (word := _word(n))}
        self.lines: list[str] = []
        self._scanned: set[Range] = set()
        self._finish(self._tree(tree.plan))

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
        relation = self.tree.relation.get(node)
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

    def _scan(self, node: PlanNode, relation: Range) -> None:
        self._scanned.add(relation)
        if (method := _SCANS.get(node.type)) and (name := self.names.get(relation)):
            words = [name]
            if relation.table and not relation.table.children:  # A partition's index is its own.
                scans = node.postorder() if node.inputs else (node,)
                words += [word for each in scans if each.index and (word := _word(each.index))]
            self.lines.append(f"{method}({' '.join(dict.fromkeys(words))})")

    def _is_semi_join_input(self, node: PlanNode) -> bool:
        """Whether the node only drops the duplicates of an IN subquery that was merged."""
        if node.type not in ("Aggregate", "Unique"):
            return False
        query = self.tree.query
        sublinks = (each for each in walk(query.root) if isinstance(each, Sublink))
        tested = [each.query for each in sublinks if each.kind in ("any", "exists")]
        selects = {query.select_of[each] for each in self.tree.rows_from[node]}
        return all(s in tested and s.distinct is None and not is_aggregated(s) for s in selects)

    def _stands_for(self, node: PlanNode) -> Range | None:
        """The partitioned table or subquery whose rows a node gives, where no scan names it."""
        query, ranges = self.tree.query, self.tree.rows_from[node]
        for own, relation in query.relations.items():
            if ranges == {own} and node.type in ("Append", "Merge Append"):
                return own
            if ranges and query.source(relation) and ranges <= ranges_under(relation, query):
                return own
        return None


def _word(name: str) -> str | None:
    """A name as a hint spells it; None if it would end the comment, or open another."""
    if name.isascii() and name.replace("_", "a").replace(".", "a").isalnum():
        return name
    return None if "*/" in name or "/*" in name or not name.isprintable() else quoted(name)
