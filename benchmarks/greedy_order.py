"""The baseline for join orders: always make the join whose result is estimated smallest.

It is greedy operator ordering (Fegaras, 1998), on the estimates that plancast itself uses.
"""

from itertools import combinations

from plancast.planner.flatten import Flattener
from plancast.planner.join_rows import joined_rows, link
from plancast.planner.planner import Planner, StatementPlanner
from plancast.plans.tree import PlanNode
from plancast.sql.query import Query
from plancast.sql.walk import terms_of


def greedy_plan(planner: Planner, query: Query) -> PlanNode:
    """A join tree for a query of inner joins. Only its grouping means anything."""
    flat = Flattener(StatementPlanner(planner, query, False, {}), query.root)
    flat.finish(terms_of(query.root))
    problem = flat.problem
    trees = {
        base.bit: PlanNode(
            "Seq Scan", alias=base.alias, table=base.relation.table.name, rows=base.rows
        )
        for base in problem.bases
    }
    neighbours = {base.bit: base.neighbours for base in problem.bases}

    def size(left: int, right: int) -> float:
        joining = link(problem, left, right)
        return joined_rows(problem, joining, left, trees[left].rows, right, trees[right].rows)

    while len(trees) > 1:
        pairs = list(combinations(trees, 2))
        linked = [(left, right) for left, right in pairs if neighbours[left] & right]
        rows, left, right = min((size(*pair), *pair) for pair in linked or pairs)
        inputs = [trees.pop(left), trees.pop(right)]
        trees[left | right] = PlanNode("Hash Join", inputs, join_type="Inner", rows=rows)
        neighbours[left | right] = neighbours[left] | neighbours[right]
    return trees.popitem()[1]
