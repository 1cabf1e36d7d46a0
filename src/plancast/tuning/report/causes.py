"""One sentence on why a query is slow. It states only what its plan shows, and says how surely."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from plancast.plans.node_types import GATHERS
from plancast.plans.profile import Profile, ProfiledNode
from plancast.tuning.report.contexts import context_of
from plancast.tuning.report.suspects import suspect_in
from plancast.tuning.report.words import amount, counted, duration, percent
from plancast.tuning.report.work import kind_of, work_of

_CLEAR_SHARE, _SECOND_SHARE = 0.5, 0.15  # Below the first, a second step is named too.
_LEADING_SHARE = 0.25
_UNEXPLAINED = 10  # times what a plan's row counts suggest
_JIT_MS = 30  # as long as one function may take to compile
_HINTS = {
    "planning": "run it as a prepared statement, whose plan the server may then keep.",
    "JIT": "SET LOCAL jit = off, or raise jit_above_cost.",
    "OFFSET": "have the application page by the last row's sort key, in WHERE, and not by OFFSET.",
    "repeated subquery": "write it as a join or as EXISTS, and test that with plancast compare.",
    "index walk": "an index on the filter's columns, followed by those of ORDER BY.",
}

Nodes = tuple[ProfiledNode, ...]


class Cause(NamedTuple):
    kind: str  # a word or two, to filter by
    sentence: str
    nodes: Nodes = ()  # those that it blames first
    second: Nodes = ()


def cause_of(profile: Profile, cut_off_ms: float | None = None) -> Cause:
    """Why a query is slow. `cut_off_ms` is where it was stopped, if it never finished."""
    if profile.evidence == "estimated":
        kind, suspect, nodes = suspect_in(profile)
        why = (
            f"It was stopped after {duration(cut_off_ms)}"
            if cut_off_ms
            else "Its steps were not timed"
        )
        return Cause(kind, f"{why}, so only its estimated plan is known: {suspect}.", nodes)
    first, second = [*_alike(profile), ()][:2]
    if cause := _outside_execution(profile, _share(first)) or _likely_jit(profile):
        return cause
    if _share(second) < _SECOND_SHARE or profile.evidence == "counted":
        second = ()
    elif _waits_for(first[0], second[0]):
        first, second = second, first
    elif _share(first) >= _CLEAR_SHARE:
        second = ()
    kind, context = context_of(first[0], profile) or (kind_of(first[0]), "")
    if profile.evidence == "counted":
        words = f"judged by row counts alone, most work goes to {work_of(first)}"
    else:
        words = f"{percent(_share(first))} of the time goes to {work_of(first)}"
        words += f", and {percent(_share(second))} to {work_of(second)}" if second else ""
        if max(_share(first), _share(second)) < _LEADING_SHARE:
            context = context or "No step stands out"
    sentence = f"{context}: {words}." if context else f"{words[0].upper()}{words[1:]}."
    return Cause(kind, sentence, first, second)


def hints(cause: Cause) -> Iterator[str]:
    """What a user may do about a cause where no plan of the same query helps."""
    if hint := _HINTS.get(cause.kind):
        yield hint
    if any(node.spill_kb for node in (*cause.nodes, *cause.second)):
        yield "--max-work-mem lets advice give it more work_mem, so that it need not spill."


def _waits_for(node: ProfiledNode, work: ProfiledNode) -> bool:
    """Whether a Gather waits less than its processes work. Short of cores, they take turns."""
    if node.type not in GATHERS or node not in work.ancestors():
        return False
    return node.ms < sum(each.ms * each.processes for each in node.subtree()[1:])


def _alike(profile: Profile) -> list[Nodes]:
    """The nodes by share, with scans of one table, CTE or set of partitions taken together."""
    groups: dict[object, list[ProfiledNode]] = defaultdict(list)
    for node in profile.hottest():
        is_part = node.parent and node.parent.type in ("Append", "Merge Append")
        where = node.parent if is_part else (node.source, node.fields.get("Index Name"))
        groups[(node.type, where) if node.source else node].append(node)
    return sorted(map(tuple, groups.values()), key=_share, reverse=True)


def _share(nodes: Nodes) -> float:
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
        return Cause("planning", f"It is bound by planning, which {takes}{why}.")
    why = (
        f"the planner's cost of {amount(profile.root.cost)} has it compile"
        f" {counted(phases.jit_functions, 'function')}"
    )
    return Cause("JIT", f"It is bound by JIT compilation, which {takes}: {why}.")


def _likely_jit(profile: Profile) -> Cause | None:
    """Where JIT was not timed, and the rows that were counted are too few to explain the time."""
    phases = profile.phases
    if not (phases and phases.jit_ms is None and phases.execution_ms):
        return None
    guessed = sum(node.ms for node in profile.nodes)
    if not _UNEXPLAINED * guessed < phases.execution_ms < _JIT_MS * phases.jit_functions:
        return None
    compiled = counted(phases.jit_functions, "function")
    return Cause("JIT", f"The likely cause is JIT: it compiles {compiled}, and handles few rows.")
