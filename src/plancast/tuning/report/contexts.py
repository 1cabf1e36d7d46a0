"""What makes a step of a plan do so much work, as far as the rows around it show."""

from collections.abc import Iterator
from itertools import chain, takewhile

from plancast.plans.node_types import JOINS
from plancast.plans.profile import Profile, ProfiledNode
from plancast.tuning.report.words import amount

_FAR_OFF, _FEW_ROWS = 4, 100  # An estimate is wrong from this factor and this difference on.
_MANY_ROWS = 1000
_MULTIPLIED = 3  # Joins fan out if they return so many times the rows of their largest scan.
_WASTEFUL = 10  # Work is wasted if so many times fewer rows come of it.
_INDEX_SCANS = ("Index Scan", "Index Only Scan")
_READS_ALL = ("Sort", "Hash", "Aggregate", "SetOp")
_MERGES_ROWS = ("Aggregate", "Group", "Unique", "SetOp")

Contexts = Iterator[tuple[str, str]]  # a kind, and a clause


def context_of(node: ProfiledNode, profile: Profile) -> tuple[str, str] | None:
    """The first pattern that a node is part of."""
    patterns = (_repeated_subquery, _long_way_to_limit, _whole_cte, _misjudged_loop)
    found = (pattern(node, profile) for pattern in (*patterns, _fan_out, _unused_groups, _loop))
    return next(chain.from_iterable(found), None)


def misestimate(node: ProfiledNode) -> float | None:
    """Actual over estimated rows, if they are far apart. A node that may stop early has none."""
    expected, found = node.fields.get("Plan Rows", 0), node.fields.get("Actual Rows", 0)
    ratio = max(found, 1) / max(expected, 1)
    if not node.loops or abs(found - expected) * node.loops < _FEW_ROWS:
        return None
    is_far = ratio >= _FAR_OFF or (ratio <= 1 / _FAR_OFF and not _may_stop_early(node))
    # These return their rows again for each rescan, or none at all.
    return ratio if is_far and node.type not in ("Materialize", "BitmapAnd", "BitmapOr") else None


def _repeated_subquery(node: ProfiledNode, _: Profile) -> Contexts:
    # A scan that tests each row against a stored list spends much of that time itself.
    handled = max(node.rows + node.discarded, 1)
    own = [each for each in node.children if each.rows > _WASTEFUL * handled]
    for each in (*node.ancestors(), *own):
        if each.role == "SubPlan" and each.parent and each.loops > each.parent.loops:
            is_stored = each.type == "Materialize"
            what = (
                "A subquery's rows are not hashed, but searched" if is_stored else "A subquery runs"
            )
            yield "repeated subquery", f"{what} {amount(each.loops)} times, once for each outer row"


def _long_way_to_limit(node: ProfiledNode, _: Profile) -> Contexts:
    if (limit := _limit_above(node)) and limit.inputs:
        read, returned = limit.inputs[0].rows, limit.rows
        if read > max(_WASTEFUL * returned, _MANY_ROWS):
            skipped = amount(read - returned)
            yield "OFFSET", f"OFFSET throws {skipped} rows away to return {amount(returned)}"
        if node.type in _INDEX_SCANS and node.discarded > max(_WASTEFUL * node.rows, _MANY_ROWS):
            yield "index walk", "For LIMIT, an index is walked in order until enough rows match"


def _whole_cte(node: ProfiledNode, profile: Profile) -> Contexts:
    above = set(node.ancestors())
    for each in profile.nodes:
        name = each.fields.get("Subplan Name", "")
        is_its = each in above or name == f"CTE {node.fields.get('CTE Name')}"
        if name.startswith("CTE ") and is_its and each.rows >= _MANY_ROWS:
            scans = [n for n in profile.nodes if n.fields.get("CTE Name") == name[4:]]
            if _WASTEFUL * sum(scan.rows for scan in scans) < each.rows:
                yield "whole CTE", f"The {name} is computed whole, and only then filtered"


def _misjudged_loop(node: ProfiledNode, _: Profile) -> Contexts:
    for each in (*node.ancestors(), *(node.inputs[1:] if node.type == "Nested Loop" else ())):
        if (loop := each.parent) and each.is_inner_side:
            outer = loop.inputs[0]
            if (misestimate(outer) or 0) > 1:
                expected = amount(outer.fields.get("Plan Rows", 0) * outer.loops)
                runs = f"runs {amount(each.loops)} times, where the planner expected {expected}"
                yield "nested loop", f"A nested loop's inner side {runs}"


def _fan_out(node: ProfiledNode, _: Profile) -> Contexts:
    joins = [each for each in (*node.ancestors(), *node.outer_path()) if each.type in JOINS]
    for join in sorted(joins, key=lambda each: -each.rows)[:1]:
        below = join.subtree()
        # Under several joins, a repeated scan may give the same rows each time.
        repeats = sum(each.type in JOINS for each in below) > 1
        scans = [n.rows / (max(n.runs, 1) if repeats else 1) for n in below if not n.inputs]
        is_busy = 2 * max(each.rows for each in (node, *node.inputs)) >= join.rows
        if is_busy and join.rows >= max(_MULTIPLIED * max(scans), _MANY_ROWS):
            yield "fan-out", f"Joins multiply the rows to {amount(join.rows)}"


def _unused_groups(node: ProfiledNode, _: Profile) -> Contexts:
    for each in node.ancestors():
        taken = sum(child.rows for child in each.inputs)
        if each.type == "Unique" and taken > max(_WASTEFUL * each.rows, _MANY_ROWS):
            yield "duplicates", f"Of {amount(taken)} rows, only {amount(each.rows)} are distinct"
        if each.type in ("Aggregate", "WindowAgg") and each.rows >= _MANY_ROWS and each.runs == 1:
            kept = each.rows
            for above in takewhile(lambda n: n.parent and _passes_rows(n), each.ancestors()):
                assert above.parent
                kept = min(kept, above.parent.rows)
            if _WASTEFUL * kept < each.rows:
                made = f"{amount(each.rows)} groups are computed"
                if each.type == "WindowAgg":
                    made = f"A window is computed over {amount(taken)} rows"
                yield "unused groups", f"{made} to keep {amount(kept)}"


def _loop(node: ProfiledNode, _: Profile) -> Contexts:
    for each in node.ancestors():
        if each.is_inner_side and node.runs > 1:
            yield "nested loop", f"A nested loop's inner side runs {amount(each.loops)} times"


def _passes_rows(node: ProfiledNode) -> bool:
    """Whether each row of its parent comes of one of its own."""
    assert node.parent
    is_probed = node.role == "Inner" and node.parent.fields.get("Join Type") in ("Semi", "Anti")
    return node in node.parent.inputs and node.parent.type not in _MERGES_ROWS and not is_probed


def _limit_above(node: ProfiledNode) -> ProfiledNode | None:
    """The LIMIT that pulls a node's rows one by one, if there is one."""
    for each in node.ancestors():
        if each.type == "Limit":
            return each
        if _reads_all(each) or each.role in ("InitPlan", "SubPlan"):
            return None
    return None


def _may_stop_early(node: ProfiledNode) -> bool:
    for each in node.ancestors():
        if each is not node and _reads_all(each):
            return False
        if each.role in ("InitPlan", "SubPlan") or (each.parent and _stops(each.parent, each)):
            return True
    return False


def _stops(parent: ProfiledNode, child: ProfiledNode) -> bool:
    return child.is_inner_side or parent.type in ("Limit", "Merge Join")


def _reads_all(node: ProfiledNode) -> bool:
    return node.type in _READS_ALL and node.fields.get("Strategy") != "Sorted"
