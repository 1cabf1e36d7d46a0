"""Which relations a plan joins first. A set of relations is a bit mask."""

from collections.abc import Iterable

from plancast.plans.alignment import relation_read
from plancast.plans.node_types import AGGREGATES, JOINS
from plancast.plans.tree import PlanNode
from plancast.queries.graph import ColumnRef, FromItem, QueryGraph, Relation, Term

Joins = list[tuple[int, int]]  # the outer and inner side of each, lower joins first


class Masks:
    def __init__(self, graph: QueryGraph) -> None:
        self.graph = graph
        self.bit = {relation: 1 << i for i, relation in enumerate(graph.relations)}

    def under(self, item: FromItem) -> int:
        """A FROM entry's relations, and all that they stand for."""
        if not isinstance(item, Relation):
            return self.under(item.left) | self.under(item.right)
        mask = self.bit[item]
        for block in item.source.walk() if item.source else ():
            for relation in block.relations:
                mask |= self.under(relation) if relation.kind == "cte" else self.bit[relation]
        return mask


class Grouping(Masks):
    def __init__(self, graph: QueryGraph, plan: PlanNode) -> None:
        super().__init__(graph)
        self.plan = plan
        self.relation: dict[PlanNode, Relation] = {}  # what a scan reads
        self.rows_from: dict[PlanNode, int] = {}
        self.joins: Joins = []
        self.aggregated: set[int] = set()  # what it aggregates, or makes distinct
        aliases = {relation.alias: relation for relation in graph.relations}
        rows_from = self.rows_from
        for node in plan.postorder():
            mask = 0
            for child in node.inputs:
                mask |= rows_from[child]
            if node.type in JOINS:
                self.joins.append((rows_from[node.inputs[0]], rows_from[node.inputs[1]]))
            elif node.type in AGGREGATES:
                self.aggregated.add(mask)
            elif node.alias is not None and (relation := relation_read(node, aliases)):
                self.relation[node] = relation
                mask |= self.bit[relation]
            rows_from[node] = mask


def tree_over(leaves: list[int], joins: Joins) -> Joins:
    """A whole tree over one block's FROM entries, as near to `joins` as can be."""
    parts, tree = list(leaves), []
    for outer, inner in [*joins, (-1, -1)]:
        touched = [part for part in parts if part & (outer | inner)]
        first, *others = sorted(touched, key=lambda part: not part & outer) or [0]
        for other in others:
            tree.append((first, other))
            parts = [part for part in parts if part not in (first, other)] + [first | other]
            first |= other
    return tree


def equal_columns(predicates: Iterable[Term]) -> list[list[ColumnRef]]:
    """The classes of columns that some of the predicates make equal."""
    classes: list[list[ColumnRef]] = []
    for pair in filter(None, (term.equality for term in predicates)):
        touched = [each for each in classes if pair[0] in each or pair[1] in each]
        merged = dict.fromkeys(ref for each in [*touched, pair] for ref in each)
        classes = [each for each in classes if each not in touched] + [list(merged)]
    return classes
