"""Which relations a plan joins first."""

from plancast.plans.alignment import relation_read
from plancast.plans.node_types import AGGREGATES, JOINS
from plancast.plans.tree import PlanNode
from plancast.sql.query import Query
from plancast.sql.tree import CteRef, Node, Range, Relation, Scan
from plancast.sql.walk import walk

Ranges = frozenset[Range]
Joins = list[tuple[Ranges, Ranges]]  # the outer and inner side of each, lower joins first


class JoinTree:
    """A plan, read against the query that it was made for."""

    def __init__(self, query: Query, plan: PlanNode) -> None:
        self.query, self.plan = query, plan
        self.relation: dict[PlanNode, Range] = {}  # what a scan reads
        self.rows_from: dict[PlanNode, Ranges] = {}
        self.joins: Joins = []
        self.aggregated: set[Ranges] = set()  # what it aggregates, or makes distinct
        aliases = {alias: each for each, alias in query.aliases.items()}
        for node in plan.postorder():
            inputs = [self.rows_from[child] for child in node.inputs]
            ranges = frozenset[Range]().union(*inputs)
            if node.type in JOINS:
                self.joins.append((inputs[0], inputs[1]))
            elif node.type in AGGREGATES:
                self.aggregated.add(ranges)
            elif node.alias is not None and (read := relation_read(node, aliases, query)):
                self.relation[node] = read
                ranges |= {read}
            self.rows_from[node] = ranges


def ranges_under(node: Node, query: Query) -> Ranges:
    """The relations in a part of a query, with those of each CTE that nothing else reads."""
    if isinstance(node, Scan):
        return frozenset([node.range])
    found: set[Range] = set()
    for each in walk(node):
        if isinstance(each, Relation):
            found.add(each.range)
        if isinstance(each, CteRef) and query.references[each.cte] == 1 and not each.is_worktable:
            found |= ranges_under(query.ctes[each.cte].query, query)
    return frozenset(found)
