"""Map each operator of a query to the plan node that carries it out.

Only aliases and the shape of the tree are used, never the text of conditions: PostgreSQL derives
joins that the query does not spell, and removes some that it does.
"""

from collections.abc import Iterable
from typing import NamedTuple

from plancast.plans.node_types import GATHERS, JOINS
from plancast.plans.tree import PlanNode
from plancast.queries.aliases import has_parts, inside_views
from plancast.queries.errors import QueryError
from plancast.queries.graph import Block, ColumnRef, QueryGraph, Relation
from plancast.queries.operators import Operator

NO_NODE = "removed"

_SORTS = {"Sort": "full_sort", "Incremental Sort": "incremental_sort"}
_SET_NODES = ("Append", "Merge Append", "Recursive Union", "SetOp")
_KEEPS_ORDER = {
    *("Nested Loop", "Merge Join", "Gather Merge", "Merge Append", "Append", "Materialize"),
    *("Limit", "Unique", "Group", "WindowAgg", "Subquery Scan", "Result", "LockRows"),
}


class Placement(NamedTuple):
    node: PlanNode | None
    label: str


_NOWHERE = Placement(None, NO_NODE)


class Alignment:
    """A plan seen through its query's relations."""

    def __init__(self, graph: QueryGraph, plan: PlanNode) -> None:
        _check_partitions_differ(graph)
        self.plan = plan
        self.nodes = list(plan.postorder())
        self.relation: dict[PlanNode, Relation] = {}  # what a scan node reads
        self.holds: dict[PlanNode, set[Relation]] = {}  # what is read at or below a node
        self._rows_from: dict[PlanNode, set[Relation]] = {}  # the same, but for subplans
        self._scans: dict[Relation, list[PlanNode]] = {}
        self._parent: dict[PlanNode, PlanNode] = {}
        self._upper: dict[Block, dict[str, Placement]] = {}
        self._claimed: set[PlanNode] = set()
        aliases = {relation.alias: relation for relation in graph.relations}
        for node in self.nodes:
            own = set()
            if node.alias is not None and (relation := relation_read(node, aliases)):
                own.add(relation)
                self.relation[node] = relation
                self._scans.setdefault(relation, []).append(node)
            self._rows_from[node] = own.union(*(self._rows_from[each] for each in node.inputs))
            self.holds[node] = own.union(*(self.holds[each] for each in node.children))
            self._parent.update(dict.fromkeys(node.inputs, node))

    def place(self, operator: Operator) -> Placement:
        if operator.kind == "scan":
            return self._scan(operator.relations[0])
        if operator.kind == "join":
            return self._join(operator)
        return self._upper_placements(operator.block).get(operator.kind, _NOWHERE)

    def _scan(self, relation: Relation) -> Placement:
        if not (scans := self._scans.get(relation)):
            return _NOWHERE
        # Partitions can be read in different ways; the costliest speaks for the table.
        node = max(scans, key=lambda scan: scan.cost)
        name = "Bitmap Scan" if node.type == "Bitmap Heap Scan" else node.type
        return Placement(node, name.lower().replace(" ", "_"))

    def _join(self, operator: Operator) -> Placement:
        left, right = (self._readers(side) for side in zip(*operator.columns, strict=True))
        for node in self.nodes:
            held = self.holds[node]
            if not (held.isdisjoint(left) or held.isdisjoint(right)):
                rows_from = self._rows_from[node]
                if rows_from.isdisjoint(left) or rows_from.isdisjoint(right):
                    return Placement(node, "subplan")
                return Placement(node, JOINS.get(node.type, "other_join"))
        return _NOWHERE

    def _readers(self, columns: Iterable[ColumnRef]) -> set[Relation]:
        """The scanned relations that supply some columns, looking through inlined subqueries."""
        found: set[Relation] = set()
        pending = set(columns)
        while pending:
            refs, pending = pending, set()
            for ref in refs:
                term = ref.term
                if ref.relation not in self._scans and term and term.columns:
                    pending.update(term.columns)
                else:
                    found |= self._scanned(ref.relation)
        return found

    def _scanned(self, relation: Relation) -> set[Relation]:
        if relation in self._scans:
            return {relation}
        return self._inputs(relation.source) if relation.source else set()

    def _inputs(self, block: Block) -> set[Relation]:
        return set().union(*map(self._scanned, block.relations), *map(self._inputs, block.branches))

    def _upper_placements(self, block: Block) -> dict[str, Placement]:
        if block not in self._upper:
            # Blocks that share their relations share a chain of nodes, the inner one lowest.
            for inner in [*block.branches, *(each.source for each in block.relations)]:
                if inner:
                    self._upper_placements(inner)
            self._upper[block] = self._claim(block, self._chain(block))
        return self._upper[block]

    def _chain(self, block: Block) -> list[PlanNode]:
        """The nodes from a block's last join up to where it meets the rest of the query."""
        inputs = self._inputs(block)
        inside = _relations_under(block)
        lowest = (node for node in self.nodes if inputs <= self._rows_from[node])
        node = next(lowest, None) if inputs else None
        chain = []
        while node and self._rows_from[node] <= inside:
            chain.append(node)
            node = self._parent.get(node)
        return chain

    def _claim(self, block: Block, chain: list[PlanNode]) -> dict[str, Placement]:
        placements: dict[str, Placement] = {}
        if block.set_operation and (found := self._set_operation(block, chain)).node:
            placements[block.set_operation] = found
            self._claimed.add(found.node)
        done = max((i + 1 for i, node in enumerate(chain) if node in self._claimed), default=0)

        def take(*types: str) -> PlanNode | None:
            nonlocal done
            for i in range(done, len(chain)):
                # Work done in parallel is finished by a like node above the Gather.
                later = [node.type for node in chain[i + 1 :]]
                gather = next((n for n, name in enumerate(later) if name in GATHERS), len(later))
                if chain[i].type in types and not any(name in types for name in later[gather:]):
                    done = i + 1
                    self._claimed.add(chain[i])
                    return chain[i]
            return None

        if block.aggregated and (node := take("Aggregate", "Group")):
            placements["aggregate"] = Placement(node, f"{_strategy(node)}_aggregate")
        if any(term.windows for term in block.terms):
            while take("WindowAgg"):
                pass
        if block.distinct is not None and (node := take("Aggregate", "Unique")):
            placements["distinct"] = Placement(node, f"{_strategy(node)}_distinct")
        below = done
        if (block.limit or block.offset) and (node := take("Limit")):
            placements["limit"] = Placement(node, "limit")
            chain = chain[:done]
        if block.order and chain:
            sorts = [node for node in chain[below:] if node.type in _SORTS]
            placements["sort"] = _order_source(sorts[0] if sorts else chain[max(below - 1, 0)])
            self._claimed.update(sorts[:1])
        return placements

    def _set_operation(self, block: Block, chain: list[PlanNode]) -> Placement:
        outer = block
        # Nested unions share one Append, which is then found above the outer one's branches.
        while not any(node.type in _SET_NODES for node in chain):
            if not outer.parent or outer.role != "branch":
                return _NOWHERE
            outer = outer.parent
            chain = self._chain(outer)
        start = next(i for i, node in enumerate(chain) if node.type in _SET_NODES)
        if chain[start].type == "Recursive Union":
            return Placement(chain[start], "recursive_union")
        if block.set_operation == "union" and block.keeps_duplicates:
            return Placement(chain[start], "append")
        types = ("Aggregate", "Unique") if block.set_operation == "union" else ("SetOp",)
        node = next((node for node in chain[start:] if node.type in types), None)
        return Placement(node, f"{_strategy(node)}_setop") if node else _NOWHERE


def relation_read(node: PlanNode, aliases: dict[str, Relation]) -> Relation | None:
    alias = node.alias or ""
    stem, _, number = alias.rpartition("_")
    # A partition, or a second reading of one table, gets its relation's alias with a number.
    for relation in (aliases.get(alias), aliases.get(stem) if number.isdigit() else None):
        if relation is None:
            continue
        table = relation.table if relation.kind == "table" else None
        if node.table is None if table is None else node.table in (table.name, *table.children):
            return relation
    if node.table is None:
        return None  # The planner's own, such as "*SELECT* 1".
    # Aliases inside views cannot be made unique, so EXPLAIN may have numbered them otherwise.
    for relation in aliases.values():
        named = relation.written_alias in (alias, stem)
        table = relation.table
        if named and table and node.table in (table.name, *table.children):
            return relation
    if any(each.opaque or (each.table and each.table.row_security) for each in aliases.values()):
        return None  # A table from an inlined function or a security policy.
    raise QueryError(f'the plan reads "{node.table}", which the query does not name')


def _check_partitions_differ(graph: QueryGraph) -> None:
    renamed = [r for r in graph.relations if r.alias != r.written_alias and has_parts(r)]
    if renamed and not inside_views(graph.relations).isdisjoint(each.block for each in renamed):
        raise QueryError(
            "its views read a partitioned table twice, which EXPLAIN cannot tell apart"
        )


def _relations_under(block: Block) -> set[Relation]:
    found = {relation for inner in block.walk() for relation in inner.relations}
    ctes = {relation.source for relation in found if relation.kind == "cte"} - set(block.walk())
    return found.union(*(_relations_under(cte) for cte in ctes if cte))


def _strategy(node: PlanNode) -> str:
    return (node.strategy or "Sorted").lower()


def _order_source(node: PlanNode) -> Placement:
    """The node that put the rows of `node` in order."""
    while node.inputs and (node.type in _KEEPS_ORDER or node.strategy == "Sorted"):
        node = node.inputs[0]
    if node.type in _SORTS:
        return Placement(node, _SORTS[node.type])
    return Placement(node, "index_order") if node.index else _NOWHERE
