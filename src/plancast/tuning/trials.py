"""One target's candidates on the server: their real plans, and their times."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from plancast.advice.grouping import Grouping
from plancast.advice.stored import Values
from plancast.plans.tree import explained_nodes, read_plan
from plancast.postgres.timing import Explained, Run, Stopwatch, TimedOut
from plancast.queries.aliases import with_unique_aliases
from plancast.queries.build import build_graph
from plancast.queries.catalog import Catalog
from plancast.queries.errors import QueryError
from plancast.tuning.journal import Journal, Trial
from plancast.tuning.rows import KnownRows
from plancast.tuning.targets import Target, written_out

# What tells plans apart. Estimates do not, nor the spelling of conditions.
_TELLING = (
    *("Node Type", "Join Type", "Strategy", "Partial Mode", "Parallel Aware", "Workers Planned"),
    *("Alias", "Index Name", "Scan Direction"),
)
_SHOWN = (*_TELLING, "Relation Name", "Parent Relationship", "Total Cost", "Plan Rows")
_COUNTED = ("Actual Rows", "Actual Loops")
_VALUES_EXAMINED, _VALUES_USED = 40, 6
_PLANNING_LIMIT_MS = 10_000
# Noise only ever adds time, so a quick plan that comes close to the best runs a second time.
_RERUN_BELOW_MS = 200


class Candidate(NamedTuple):
    sql: str
    settings: dict[str, str]


class Planned(NamedTuple):
    candidate: Candidate
    signature: str
    plan: dict[str, Any]  # for the first set of values


@dataclass
class Bench:
    """What all the targets of a run share."""

    stopwatch: Stopwatch
    catalog: Catalog
    journal: Journal


class Trials:
    """Raises QueryError for a target that PostgreSQL cannot plan."""

    def __init__(self, bench: Bench, target: Target) -> None:
        self.target, self._bench = target, bench
        # With one alias for each relation, a plan's nodes can be told apart, and hinted.
        sql = with_unique_aliases(build_graph(target.sql, bench.catalog))
        self.graph = build_graph(sql, bench.catalog)
        self.values: list[Values] = self._spread_of_values() if target.uses else [()]
        self.searched = self.values[::2]  # The others are held out for the proof.
        self.example = self.graph
        if target.uses:
            self.example = build_graph(written_out(sql, self.values[0]), bench.catalog)
        self.default = self.planned(Candidate(self.graph.text, {}))
        self.earlier: Candidate | None = None  # the target's, if this run may use its settings
        self.rows = KnownRows()
        self.by_signature: dict[str, Trial] = {}
        self.finished: list[tuple[Trial, Grouping]] = []  # fastest first
        self.key = hashlib.sha256(repr((sql, self.searched)).encode()).hexdigest()[:16]

    @property
    def best_ms(self) -> float:
        return self.finished[0][0].ms if self.finished else math.inf

    @property
    def default_trial(self) -> Trial | None:
        return self.by_signature.get(self.default.signature)

    def planned(self, candidate: Candidate) -> Planned:
        explained = [self._explain(Run(*candidate, values)) for values in self.searched]
        # Pinning changes the time to plan, even where it changes no plan.
        is_pinned = "join_collapse_limit" in candidate.settings
        parts = [is_pinned, candidate.settings.get("work_mem"), *map(outline, explained)]
        signature = hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
        return Planned(candidate, signature, explained[0]["Plan"])

    def is_new(self, planned: Planned, cutoff_ms: float) -> bool:
        earlier = self.by_signature.get(planned.signature)
        return not earlier or (not earlier.finished and 1.5 * earlier.ms < cutoff_ms)

    def run(self, planned: Planned, cutoff_ms: float) -> Trial:
        """Time a plan. Raises QueryError only if the default fails."""
        ms, plan, is_default = cutoff_ms, None, planned.signature == self.default.signature
        try:
            ms, plan = self._time(planned.candidate, cutoff_ms)
            if ms < _RERUN_BELOW_MS * (5 if is_default else 1) and ms < 1.3 * self.best_ms:
                ms = min(ms, self._time(planned.candidate, cutoff_ms)[0])
        except TimedOut:
            pass
        except QueryError:
            if is_default:
                raise
        trial = Trial(self.key, *planned.candidate, planned.signature, round(ms, 3), bool(plan))
        if plan and (is_default or ms < 1.05 * self.best_ms):
            trial.plan = compact(plan)
        self._bench.journal.add(trial)
        self.note(trial, plan)
        return trial

    def note(self, trial: Trial, plan: dict[str, Any] | None) -> None:
        self.by_signature[trial.signature] = trial
        if plan:
            grouping = self.grouping(plan)
            self.rows.learn(grouping)
            self.finished = sorted([*self.finished, (trial, grouping)], key=lambda f: f[0].ms)[:8]

    def grouping(self, plan: dict[str, Any]) -> Grouping:
        return Grouping(self.graph, read_plan(plan))

    def _time(self, candidate: Candidate, cutoff_ms: float) -> tuple[float, dict[str, Any]]:
        total, plans = 0.0, []
        for values in self.searched:
            ms, explained = self._bench.stopwatch.analyze(
                Run(*candidate, values), cutoff_ms - total
            )
            total += ms
            plans.append(explained["Plan"])
        return total, plans[0]

    def _explain(self, run: Run) -> Explained:
        try:
            return self._bench.stopwatch.explain(run, _PLANNING_LIMIT_MS)
        except TimedOut:
            raise QueryError("planning it timed out") from None

    def _spread_of_values(self) -> list[Values]:
        """Logged often and seldom, and matching many rows and few. The most frequent is first."""
        uses = self.target.uses
        ranked = sorted(uses, key=lambda values: -uses[values])
        costs = {}
        for values in _spread(ranked, _VALUES_EXAMINED):
            try:
                costs[values] = self._explain(Run(self.graph.sql, {}, values))["Plan"]["Total Cost"]
            except QueryError as error:
                problem = error  # Logs also hold the statements that failed.
        if len(costs) < 2:
            raise problem
        frequent, *others = costs
        return [frequent, *_spread(sorted(others, key=costs.__getitem__), _VALUES_USED - 1)]


def outline(explained: Explained) -> list[Any]:
    """Equal for two plans that do the same work."""
    nodes = [
        (len(n.get("Plans", ())), *map(n.get, _TELLING)) for n in explained_nodes(explained["Plan"])
    ]
    probes = ["Index Cond" in node for node in explained_nodes(explained["Plan"])]
    return [explained.get("JIT", {}).get("Options"), nodes, probes]


def compact(plan: dict[str, Any]) -> dict[str, Any]:
    """Without the conditions, which can be as long as the query."""
    kept = {key: plan[key] for key in (*_SHOWN, *_COUNTED) if key in plan}
    return kept | ({"Plans": list(map(compact, plan["Plans"]))} if "Plans" in plan else {})


def _spread(items: list[Values], count: int) -> list[Values]:
    """Evenly from the first to the last."""
    places = {round(i * (len(items) - 1) / (count - 1)) for i in range(count)}
    return [items[i] for i in sorted(places)]
