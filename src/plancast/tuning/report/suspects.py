"""The likely cause in a plan that was never seen to its end."""

from plancast.plans.profile import Profile, ProfiledNode
from plancast.tuning.report.words import counted
from plancast.tuning.report.work import kind_of

_GUESSED_RUNS = 100  # What the planner expects to run less often may still run this often.
_LOOKUP_COST = 20  # at most, for a few rows through an index


def suspect_in(profile: Profile) -> tuple[str, str, tuple[ProfiledNode, ...]]:
    """What an estimated plan repeats at most cost, and else its dearest step."""
    feared = {node: _repeated_cost(node, profile) for node in profile.nodes}
    part = max(feared, key=lambda node: feared[node])
    # A node's cost includes what it repeats.
    dearest = max(
        (node for node in profile.nodes if not any(map(feared.get, node.children))), key=_own_cost
    )
    if feared[part] <= _own_cost(dearest) or not part.parent:
        return kind_of(dearest), f"the planner charges most for its {dearest.title}", (dearest,)
    scan = max((n for n in part.subtree() if n.source), key=lambda n: n.cost, default=None)
    source, nodes = scan.source if scan else "its inner side", (*part.subtree(), part.parent)
    if part.role != "SubPlan":
        expected = counted(part.parent.inputs[0].fields.get("Plan Rows", 0), "outer row")
        words = f"a nested loop that goes through {source} for each outer row"
        return "nested loop", f"the likely cause is {words}; the planner expects {expected}", nodes
    how = "is not hashed, but searched" if part.type == "Materialize" else "runs"
    words = f"a subquery{f' on {source}' * bool(scan)} that {how} once for each outer row"
    return "repeated subquery", f"the likely cause is {words}", nodes


def _repeated_cost(node: ProfiledNode, profile: Profile) -> float:
    """What a subquery or a nested loop's inner side may cost, if it runs more than is expected."""
    is_subplan = node.role == "SubPlan" and not _is_hashed(node)
    if not (node.parent and (is_subplan or node.is_inner_side)):
        return 0
    outer = node.parent.inputs[0] if node.parent.inputs else node.parent
    once = node.fields.get("Plan Rows", 0) / 100 if node.type == "Materialize" else node.cost
    # A CTE's rows are hard to estimate, and so what it costs to make stands for its size.
    read = {f"CTE {each.fields.get('CTE Name')}" for each in node.subtree()}
    once += sum(n.cost for n in profile.nodes if n.fields.get("Subplan Name") in read) / 10
    if not is_subplan and once < _LOOKUP_COST:
        return 0
    return float(once * max(outer.fields.get("Plan Rows", 0), _GUESSED_RUNS))


def _own_cost(node: ProfiledNode) -> float:
    return node.cost - sum(each.cost for each in node.children)


def _is_hashed(plan: ProfiledNode) -> bool:
    assert plan.parent
    own = [value for key, value in plan.parent.fields.items() if key != "Plans"]
    return f"hashed {plan.fields.get('Subplan Name')})" in str(own)
