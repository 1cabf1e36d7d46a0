"""Map each operator of a query to the plan node that carries it out.

Only aliases and the shape of the tree are used, never the text of conditions: PostgreSQL derives
joins that the query does not spell, and removes some that it does.
"""

from collections.abc import Iterable
from typing import NamedTuple

from plancast.plans.node_types import GATHERS, JOINS
from plancast.plans.operators import Operator
from plancast.plans.tree import PlanNode
from plancast.sql.errors import QueryError
from plancast.sql.query import Query, has_parts
from plancast.sql.tree import (
    Block,
    Column,
    CteRef,
    FunctionScan,
    Range,
    Relation,
    Select,
    SetOp,
    Values,
)
from plancast.sql.walk import is_aggregated, parts_in, relations_of, terms_of, windows_in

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

    def __init__(self, query: Query, plan: PlanNode) -> None:
        _check_partitions_differ(query)
        self.query, self.plan = query, plan
        self.nodes = list(plan.postorder())
        self.relation: dict[PlanNode, Range] = {}  # what a scan node reads
        self.holds: dict[PlanNode, set[Range]] = {}  # what is read at or below a node
        self._rows_from: dict[PlanNode, set[Range]] = {}  # the same, but for subplans
        self._scans: dict[Range, list[PlanNode]] = {}
        self._parent: dict[PlanNode, PlanNode] = {}
        self._upper: dict[Block, dict[str, Placement]] = {}
        self._claimed: set[PlanNode] = set()
        aliases = {alias: each for each, alias in query.aliases.items()}
        for node in self.nodes:
            own = set()
            if node.alias is not None and (relation := relation_read(node, aliases, query)):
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

    def _scan(self, relation: Range) -> Placement:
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

    def _readers(self, columns: Iterable[Column]) -> set[Range]:
        """The scanned relations that supply some columns, looking through inlined subqueries."""
        found: set[Range] = set()
        pending = set(columns)
        while pending:
            current, pending = pending, set()
            for column in current:
                inner = None if column.range in self._scans else self.query.expression(column)
                if inner and (read := parts_in(Column, inner)):
                    pending.update(read)
                elif relation := self.query.relations.get(column.range):
                    found |= self._scanned(relation)
        return found

    def _scanned(self, relation: Relation) -> set[Range]:
        if relation.range in self._scans:
            return {relation.range}
        return self._inputs(source) if (source := self.query.source(relation)) else set()

    def _inputs(self, block: Block) -> set[Range]:
        if isinstance(block, SetOp):
            return self._inputs(block.left) | self._inputs(block.right)
        return set().union(*map(self._scanned, _relations(block)))

    def _relations_under(self, block: Block) -> set[Range]:
        blocks = list(self.query.blocks(block))
        found = [each for inner in blocks for each in _relations(inner)]
        ctes = {self.query.source(each) for each in found if isinstance(each, CteRef)}
        outside = (self._relations_under(cte) for cte in ctes if cte and cte not in blocks)
        return {each.range for each in found}.union(*outside)

    def _upper_placements(self, block: Block) -> dict[str, Placement]:
        if block not in self._upper and not isinstance(block, Values):
            # Blocks that share their relations share a chain of nodes, the inner one lowest.
            branches = (block.left, block.right) if isinstance(block, SetOp) else ()
            for inner in filter(None, [*branches, *map(self.query.source, _relations(block))]):
                self._upper_placements(inner)
            self._upper[block] = self._claim(block, self._chain(block))
        return self._upper.get(block, {})

    def _chain(self, block: Block) -> list[PlanNode]:
        """The nodes from a block's last join up to where it meets the rest of the query."""
        inputs = self._inputs(block)
        inside = self._relations_under(block)
        lowest = (node for node in self.nodes if inputs <= self._rows_from[node])
        node = next(lowest, None) if inputs else None
        chain = []
        while node and self._rows_from[node] <= inside:
            chain.append(node)
            node = self._parent.get(node)
        return chain

    def _claim(self, block: Select | SetOp, chain: list[PlanNode]) -> dict[str, Placement]:
        placements: dict[str, Placement] = {}
        if isinstance(block, SetOp) and (found := self._set_operation(block, chain)).node:
            placements[block.kind] = found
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

        if isinstance(block, Select):
            if is_aggregated(block) and (node := take("Aggregate", "Group")):
                placements["aggregate"] = Placement(node, f"{_strategy(node)}_aggregate")
            if windows_in(*terms_of(block)):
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

    def _set_operation(self, block: SetOp, chain: list[PlanNode]) -> Placement:
        outer = block
        # Nested unions share one Append, which is then found above the outer one's branches.
        while not any(node.type in _SET_NODES for node in chain):
            operations = (each for each in self.query.blocks() if isinstance(each, SetOp))
            if not (parent := next((o for o in operations if outer in (o.left, o.right)), None)):
                return _NOWHERE
            outer, chain = parent, self._chain(parent)
        start = next(i for i, node in enumerate(chain) if node.type in _SET_NODES)
        if chain[start].type == "Recursive Union":
            return Placement(chain[start], "recursive_union")
        if block.kind == "union" and block.keeps_duplicates:
            return Placement(chain[start], "append")
        types = ("Aggregate", "Unique") if block.kind == "union" else ("SetOp",)
        node = next((node for node in chain[start:] if node.type in types), None)
        return Placement(node, f"{_strategy(node)}_setop") if node else _NOWHERE


def relation_read(node: PlanNode, aliases: dict[str, Range], query: Query) -> Range | None:
    """The relation that a scan node reads. `aliases` is the inverse of `query.aliases`."""
    alias = node.alias or ""
    stem, _, number = alias.rpartition("_")
    # A partition, or a second reading of one table, gets its relation's alias with a number.
    for each in (aliases.get(alias), aliases.get(stem) if number.isdigit() else None):
        if each and node.table in _table_names(each):
            return each
    if node.table is None:
        return None  # The planner's own, such as "*SELECT* 1".
    # Aliases inside views cannot be made unique, so EXPLAIN may have numbered them otherwise.
    for each in aliases.values():
        if each.name in (alias, stem) and node.table in _table_names(each):
            return each
    for each, relation in query.relations.items():
        if isinstance(relation, FunctionScan) or (each.table and each.table.row_security):
            return None  # A table from an inlined function or a security policy.
    raise QueryError(f'the plan reads "{node.table}", which the query does not name')


def _table_names(of: Range) -> tuple[str | None, ...]:
    """What EXPLAIN may give as the "Relation Name" of a relation's scan."""
    return (of.table.name, *of.table.children) if of.table and not of.table.definition else (None,)


def _check_partitions_differ(query: Query) -> None:
    if any(has_parts(each) and query.aliases[each] != each.name for each in query.hidden):
        raise QueryError(
            "its views read a partitioned table twice, which EXPLAIN cannot tell apart"
        )


def _relations(block: Block) -> list[Relation]:
    return relations_of(*block.from_items) if isinstance(block, Select) else []


def _strategy(node: PlanNode) -> str:
    return (node.strategy or "Sorted").lower()


def _order_source(node: PlanNode) -> Placement:
    """The node that put the rows of `node` in order."""
    while node.inputs and (node.type in _KEEPS_ORDER or node.strategy == "Sorted"):
        node = node.inputs[0]
    if node.type in _SORTS:
        return Placement(node, _SORTS[node.type])
    return Placement(node, "index_order") if node.index else _NOWHERE
