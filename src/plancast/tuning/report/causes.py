"""One sentence on why a query is slow. It states only what its plan shows, and says how surely."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from plancast.plans.node_types import GATHERS, JOINS
from plancast.plans.profile import Profile, ProfiledNode
from plancast.tuning.report.words import amount, counted, duration, percent, shortened, size

_FAR_OFF, _FEW_ROWS = 4, 100  # An estimate is wrong from this factor and this difference on.
_MANY_ROWS = 1000
_MULTIPLIED = 3  # Joins fan out if they return so many times the rows of their largest scan.
_CLEAR_SHARE, _SECOND_SHARE = 0.5, 0.15  # Below the first, a second step is named too.
_INDEX_SCANS = ("Index Scan", "Index Only Scan")
_READS_ALL = ("Sort", "Hash", "Aggregate", "SetOp")
_LONGEST_CONDITION = 90
_KINDS = {
    **dict.fromkeys(JOINS, "join"),
    **dict.fromkeys(GATHERS, "parallel workers"),
    **dict.fromkeys((*_INDEX_SCANS, "Bitmap Heap Scan", "Bitmap Index Scan"), "index scan"),
    **dict.fromkeys(("Aggregate", "Group", "Unique", "WindowAgg", "SetOp"), "aggregation"),
    **{"Seq Scan": "full scan", "Sort": "sort", "Incremental Sort": "sort", "Hash": "join"},
    "CTE Scan": "whole CTE",
}


class Cause(NamedTuple):
    kind: str  # a word or two, to filter by
    sentence: str
    nodes: tuple[ProfiledNode, ...] = ()  # those that it blames first
    share: float | None = None  # of the time, if that was measured


def cause_of(profile: Profile, cut_off_ms: float | None = None) -> Cause:
    """`cut_off_ms` is where the query was stopped, if it never finished."""
    if profile.evidence == "estimated":
        kind, suspect, nodes = _suspect(profile)
        why = (
            f"It was stopped after {duration(cut_off_ms)}" if cut_off_ms else "It was not profiled"
        )
        return Cause(kind, f"{why}, so only its estimated plan is known: {suspect}.", nodes)
    first, *others = _alike(profile)
    if cause := _outside_execution(profile, _share(first)):
        return cause
    kind, context = _context(first[0], profile) or (_KINDS.get(first[0].type, "other"), "")
    if profile.evidence == "counted":
        words = f"its busiest step, by rows and not by the clock, is {_doing(first)}"
    else:
        words = f"{percent(_share(first))} of the time goes to {_doing(first)}"
        if others and _share(first) < _CLEAR_SHARE and _share(others[0]) >= _SECOND_SHARE:
            words += f", and {percent(_share(others[0]))} to {_doing(others[0])}"
    sentence = f"{context}: {words}." if context else f"{words[0].upper()}{words[1:]}."
    return Cause(kind, sentence, first, _share(first) if profile.evidence == "timed" else None)


def misestimate(node: ProfiledNode) -> float | None:
    """Actual over estimated rows, if they are far apart. A node that may stop early has none."""
    expected, found = node.fields.get("Plan Rows", 0), node.fields.get("Actual Rows", 0)
    ratio = max(found, 1) / max(expected, 1)
    if not node.loops or abs(found - expected) * node.loops < _FEW_ROWS:
        return None
    is_far = ratio >= _FAR_OFF or (ratio <= 1 / _FAR_OFF and not _may_stop_early(node))
    # These return their rows again for each rescan, or none at all.
    return ratio if is_far and node.type not in ("Materialize", "BitmapAnd", "BitmapOr") else None


def _may_stop_early(node: ProfiledNode) -> bool:
    for each in node.ancestors():
        if each is not node and _reads_all(each):
            return False
        if each.role in ("InitPlan", "SubPlan") or (each.parent and _stops(each.parent, each)):
            return True
    return False


def _stops(parent: ProfiledNode, child: ProfiledNode) -> bool:
    is_probe = parent.type == "Nested Loop" and child.role == "Inner"
    return is_probe or parent.type in ("Limit", "Merge Join")


def _reads_all(node: ProfiledNode) -> bool:
    return node.type in _READS_ALL and node.fields.get("Strategy") != "Sorted"


def _alike(profile: Profile) -> list[tuple[ProfiledNode, ...]]:
    """The nodes by share, with scans of one table, CTE or set of partitions taken together."""
    groups = defaultdict(list)
    for node in profile.hottest():
        source = _source(node)
        is_part = source and node.parent and node.parent.type in ("Append", "Merge Append")
        where = (
            node.parent if is_part else source,
            node.fields.get("Index Name") if not is_part else 0,
        )
        groups[(node.type, where) if source else node].append(node)
    return sorted(map(tuple, groups.values()), key=_share, reverse=True)


def _share(nodes: tuple[ProfiledNode, ...]) -> float:
    return sum(node.share for node in nodes)


def _outside_execution(profile: Profile, hottest: float) -> Cause | None:
    """Planning or JIT, where it takes more than any step of the plan and a third of the whole."""
    phases = profile.phases
    if not (phases and phases.total_ms):
        return None
    ms = max(phases.planning_ms, phases.jit_ms or 0)
    share = ms / phases.total_ms
    if share < (max(hottest, 1 / 3) if profile.evidence == "timed" else _CLEAR_SHARE):
        return None
    takes = f"takes {percent(share)} of the time ({duration(ms)} of {duration(phases.total_ms)})"
    if ms == phases.planning_ms:
        scans = sum("Relation Name" in node.fields for node in profile.nodes)
        why = f", for a plan with {scans:,} table scans" if scans > 3 else ""
        return Cause("planning", f"It is bound by planning, which {takes}{why}.", (), share)
    why = (
        f"the planner's cost of {amount(profile.root.fields.get('Total Cost', 0))} has it compile"
        f" {counted(phases.jit_functions, 'function')}"
    )
    return Cause("JIT", f"It is bound by JIT compilation, which {takes}: {why}.", (), share)


def _context(node: ProfiledNode, profile: Profile) -> tuple[str, str] | None:
    """What makes a node do so much work: the first of these that its plan shows."""
    return next(_contexts(node, profile), None)


def _contexts(node: ProfiledNode, profile: Profile) -> Iterator[tuple[str, str]]:
    above = list(node.ancestors())
    # A scan that tests each row against a stored list spends much of that time itself.
    own = [each for each in node.children if each.rows > max(node.rows + node.discarded, 1) * 10]
    for each in (*above, *own):
        if each.role == "SubPlan" and each.parent and each.loops > each.parent.loops:
            times = amount(each.loops)
            yield (
                "repeated subquery",
                f"A subquery runs {times} times, once for each row that needs it",
            )
    if (limit := _limit_above(node)) and limit.inputs:
        read, returned = limit.inputs[0].rows, limit.rows
        if read > max(10 * returned, _MANY_ROWS):
            yield (
                "OFFSET",
                f"OFFSET throws {amount(read - returned)} rows away to return {amount(returned)}",
            )
        if node.type in _INDEX_SCANS and node.discarded > max(10 * node.rows, _MANY_ROWS):
            yield "index walk", "For LIMIT, an index is walked in order until enough rows match"
    for each in (*above, *profile.nodes):
        name = each.fields.get("Subplan Name", "")
        is_its = each in above or name == f"CTE {node.fields.get('CTE Name')}"
        if name.startswith("CTE ") and is_its and each.rows >= _MANY_ROWS:
            scans = [n for n in profile.nodes if n.fields.get("CTE Name") == name[4:]]
            if 10 * sum(scan.rows for scan in scans) < each.rows:
                yield "whole CTE", f"The {name} is computed whole, and only then filtered"
    for each in (*above, *(node.inputs[1:] if node.type == "Nested Loop" else ())):
        if (loop := each.parent) and loop.type == "Nested Loop" and each.role == "Inner":
            outer = loop.inputs[0]
            if (misestimate(outer) or 0) > 1:
                expected = amount(outer.fields["Plan Rows"] * outer.loops)
                runs = f"runs {amount(outer.rows)} times, where the planner expected {expected}"
                yield "nested loop", f"A nested loop's inner side {runs}"
    joins = [each for each in (*above, *node.outer_path()) if each.type in JOINS]
    for join in sorted(joins, key=lambda each: -each.rows)[:1]:
        scanned = max(
            (_distinct_rows(each) for each in join.subtree() if not each.inputs), default=0
        )
        is_busy = 2 * max(each.rows for each in (node, *node.inputs)) >= join.rows
        if is_busy and join.rows >= max(_MULTIPLIED * scanned, _MANY_ROWS):
            yield "fan-out", f"Joins multiply the rows to {amount(join.rows)}"
    for each in above:
        is_inner = each.parent and each.parent.type == "Nested Loop" and each.role == "Inner"
        if is_inner and node.runs > 1 and each.parent:
            yield "nested loop", f"A nested loop's inner side runs {amount(each.loops)} times"


def _distinct_rows(scan: ProfiledNode) -> float:
    """A scan's rows. If joins repeat it, they may be the same ones each time."""
    return scan.rows / max(scan.runs, 1)


def _limit_above(node: ProfiledNode) -> ProfiledNode | None:
    """The LIMIT that pulls a node's rows one by one, if there is one."""
    for each in node.ancestors():
        if each.type == "Limit":
            return each
        if _reads_all(each) or each.role in ("InitPlan", "SubPlan"):
            return None
    return None


def _source(node: ProfiledNode) -> str | None:
    return node.fields.get("Relation Name") or node.fields.get("CTE Name")


def _doing(nodes: tuple[ProfiledNode, ...]) -> str:
    spilled = sum(node.spill_kb for node in nodes)
    work = _scanning(nodes) if _source(nodes[0]) else _processing(nodes[0])
    return work + f", with {size(spilled)} spilled to disk" * bool(spilled)


def _scanning(nodes: tuple[ProfiledNode, ...]) -> str:
    first, kept = nodes[0], sum(node.rows for node in nodes)
    read, others = kept + sum(node.discarded for node in nodes), len({*map(_source, nodes)}) - 1
    source = str(_source(first)) + f" and {counted(others, 'other table')}" * bool(others)
    index = first.fields.get("Index Name")
    how = {"Seq Scan": " with no index", "Bitmap Heap Scan": " by a bitmap"}.get(first.type, "")
    how = f" through {index}" if index and not others else how
    if index and first.runs > _MANY_ROWS and read < 10 * first.runs:
        return f"{amount(sum(node.runs for node in nodes))} lookups in {source}{how}"
    words = f"reading {counted(read, 'row')} of {source}{how}"
    if read >= 2 * kept + 10:
        # Each loop's count is rounded, and so a few rows in all may show as none.
        few = "almost none" if first.loops > 1 and kept <= first.loops / 2 else amount(kept)
        words += f" to keep {'about ' * (first.loops > 1 and few[0].isdigit())}{few}"
        if len({node.fields.get("Filter") for node in nodes}) == 1 and "Filter" in first.fields:
            words += f", by the filter {shortened(first.fields['Filter'], _LONGEST_CONDITION)}"
    return words


def _processing(node: ProfiledNode) -> str:
    out, taken = counted(node.rows, "row"), counted(sum(each.rows for each in node.inputs), "row")
    if node.type in JOINS:
        if node.discarded > node.rows:
            return f"comparing {amount(node.rows + node.discarded)} pairs of rows in a {node.type}"
        return f"a {node.type} that turns {taken} into {amount(node.rows)}"
    if node.type in GATHERS:
        return f"starting parallel workers and collecting {out} from them"
    return {
        "Sort": f"sorting {taken}",
        "Incremental Sort": f"sorting {taken}",
        "Aggregate": f"aggregating {taken}"
        + f" into {amount(node.rows)}" * (node.rows > node.loops),
        "Unique": f"removing duplicates from {taken}",
        "WindowAgg": f"computing window functions over {taken}",
        "Hash": f"building a hash table of {taken}",
        "Materialize": f"reading {out} back from a stored result",
        "Memoize": f"{amount(node.loops)} lookups in a cache of rows",
        "Bitmap Index Scan": f"finding {out} in {node.fields.get('Index Name')}",
        "Limit": f"counting off {taken}",
    }.get(node.type, f"a step of {node.type} that returns {out}")


def _suspect(profile: Profile) -> tuple[str, str, tuple[ProfiledNode, ...]]:
    """The shapes that keep a query from finishing, and else its dearest step."""
    subplans = [n for n in profile.nodes if n.role == "SubPlan" and not _is_hashed(n)]
    if plan := max(subplans, key=_cost, default=None):
        scan = max((n for n in plan.subtree() if _source(n)), key=_cost, default=None)
        assert plan.parent
        if (
            _cost(plan) * max(n.fields.get("Plan Rows", 0) for n in plan.parent.subtree())
            > _cost(profile.root) / 2
        ):
            reads = f", and reads {_source(scan)}" if scan else ""
            words = f"the likely cause is a subquery that runs once for each row{reads}"
            return "repeated subquery", words, (plan,)
    for loop in (n for n in reversed(profile.nodes) if n.type == "Nested Loop" and n.inputs[1:]):
        outer, inner = loop.inputs
        scans = [n for n in inner.subtree() if n.type in ("Seq Scan", "CTE Scan")]
        if scans and "Join Filter" in loop.fields and inner.type != "Memoize":
            expected = counted(outer.fields.get("Plan Rows", 0), "row")
            words = (
                f"the likely cause is a nested loop that compares each outer row with all that it"
                f" takes from {_source(scans[0])}; the planner expects {expected} there"
            )
            return "nested loop", words, (loop,)
    node = max(profile.nodes, key=lambda n: _cost(n) - sum(map(_cost, n.children)))
    return _KINDS.get(node.type, "other"), f"the planner charges most for its {node.title}", (node,)


def _cost(node: ProfiledNode) -> float:
    return float(node.fields.get("Total Cost", 0))


def _is_hashed(plan: ProfiledNode) -> bool:
    assert plan.parent
    own = [value for key, value in plan.parent.fields.items() if key != "Plans"]
    return f"hashed {plan.fields.get('Subplan Name')})" in str(own)
