"""One target's candidates on the server: their real plans, and their times."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from plancast.advice.stored import Values
from plancast.plans.tree import explained_nodes, read_plan
from plancast.postgres.timing import Explained, Interrupted, Run, Stopwatch, TimedOut
from plancast.rewrites.join_order import PINNED
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.query import Query
from plancast.tuning.candidate import Candidate
from plancast.tuning.journal import Journal, Trial
from plancast.tuning.moves.rules import without_layout
from plancast.tuning.rows import KeyedTree, KnownRows
from plancast.tuning.symptoms import Symptom, symptoms_of
from plancast.tuning.targets import Target, written_out

# What tells plans apart. Estimates do not, nor the spelling of conditions.
_TELLING = (
    *("Node Type", "Join Type", "Strategy", "Partial Mode", "Parallel Aware", "Workers Planned"),
    *("Alias", "Index Name", "Scan Direction"),
)
_SHOWN = (*_TELLING, "Relation Name", "Parent Relationship", "Total Cost", "Plan Rows")
_COUNTED = ("Actual Rows", "Actual Loops")
_VALUES_EXAMINED, _VALUES_USED = 40, 6
_SHORTEST_PLANNING_MS, _PLANNING_LIMIT_MS = 300, 10_000
_FASTEST_KEPT = 8
# Noise only ever adds time, so a quick plan that comes close to the best runs a second time.
_RERUN_BELOW_MS = 100
_PLANS_REMEMBERED = 16  # A candidate is explained to be ranked, and wanted again to be run.


class Planned(NamedTuple):
    candidate: Candidate
    signature: str
    plan: dict[str, Any]  # for the first set of values
    symptoms: tuple[Symptom, ...]  # as far as EXPLAIN shows them
    ms: float  # that EXPLAIN took


class Measurement(NamedTuple):
    """A candidate that ran to its end."""

    trial: Trial
    candidate: Candidate
    tree: KeyedTree


@dataclass
class ServerSession:
    """The connection, catalog and journal that all the targets on one server share."""

    stopwatch: Stopwatch
    catalog: Catalog
    journal: Journal
    left_ms: Callable[[], float] = lambda: math.inf  # for any candidate's plan or run

    @contextmanager
    def limited_to(self, left_ms: Callable[[], float]) -> Iterator[None]:
        before, self.left_ms = self.left_ms, left_ms
        try:
            yield
        finally:
            self.left_ms = before


class OutOfTime(Interrupted):
    """The budget ended before a candidate was planned or run."""


class Trials:
    """The runs of one target. Raises QueryError for a target that PostgreSQL cannot plan."""

    def __init__(self, session: ServerSession, target: Target, query: Query) -> None:
        self.target, self._session, self.query = target, session, query
        self.planned = lru_cache(_PLANS_REMEMBERED)(self._planned)
        written = Candidate.written(query)
        self.values: list[Values] = self._spread_of_values(written) if target.uses else [()]
        self.searched = self.values[::2]  # The others are held out for the proof.
        self.default = self.planned(written)
        self.earlier: Candidate | None = None  # the target's, if this run may use its settings
        self.counted: Explained | None = None  # the default in full, if this run saw it finish
        self.rows = KnownRows()
        self.by_signature: dict[str, Trial] = {}
        self.finished: list[Measurement] = []  # the few fastest, in order
        self.disqualified: set[str] = set()  # the signatures of plans that gave other rows
        self.key = hashlib.sha256(repr((target.sql, self.searched)).encode()).hexdigest()[:16]

    @property
    def best_ms(self) -> float:
        return self.finished[0].trial.ms if self.finished else math.inf

    @property
    def cost(self) -> float:
        """The cost of the default's dearest node, as a LIMIT above it only hopes to stop early."""
        return float(max(node["Total Cost"] for node in explained_nodes(self.default.plan)))

    @property
    def default_trial(self) -> Trial | None:
        return self.by_signature.get(self.default.signature)

    def _planned(self, candidate: Candidate) -> Planned:
        # Planning counts in a run's time, so a text that takes too long to plan cannot win.
        limit_ms = max(2 * self.best_ms, _SHORTEST_PLANNING_MS) if candidate.steps else math.inf
        started = time.perf_counter()
        explained = [self._explain(candidate.run(values), limit_ms) for values in self.searched]
        ms = 1000 * (time.perf_counter() - started)
        # Pinning changes the time to plan, even where it changes no plan.
        is_pinned = PINNED.items() <= candidate.settings.items()
        parts: list[object] = [
            is_pinned,
            candidate.settings.get("work_mem"),
            *map(outline, explained),
        ]
        # A rule may only add a filter, which leaves the plan's outline as it was.
        if without_layout(candidate.steps):
            size = _size_of_filters(explained[0]["Plan"])
            parts += [size] * (size != _size_of_filters(self.default.plan))
        signature = hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
        return Planned(candidate, signature, explained[0]["Plan"], symptoms_of(explained[0]), ms)

    def is_new(self, planned: Planned, cutoff_ms: float) -> bool:
        earlier = self.by_signature.get(planned.signature)
        return not earlier or (not earlier.finished and 1.5 * earlier.ms < cutoff_ms)

    def run(self, planned: Planned, cutoff_ms: float) -> Trial:
        """Time a plan. Raises QueryError only if the default fails."""
        cutoff_ms = self._within_budget(cutoff_ms)
        ms, seen, is_default = cutoff_ms, None, planned.signature == self.default.signature
        try:
            ms, seen = self._time(planned.candidate, cutoff_ms)
            if ms < _RERUN_BELOW_MS * (2 if is_default else 1) and ms < 1.3 * self.best_ms:
                again_ms = min(cutoff_ms, self._session.left_ms())
                ms = min(ms, self._time(planned.candidate, again_ms)[0])
        except TimedOut:
            pass
        except QueryError:
            if is_default:
                raise
        if is_default and seen:
            self.counted = seen
        candidate = planned.candidate
        trial = Trial(
            *(self.key, candidate.sql, candidate.settings, planned.signature, round(ms, 3)),
            *(bool(seen), compact(seen["Plan"] if seen else planned.plan), candidate.steps),
            symptoms=tuple(dict.fromkeys(symptoms_of(seen) if seen else planned.symptoms)),
        )
        self._session.journal.add(trial)
        self.note(trial, candidate)
        return trial

    def note(self, trial: Trial, candidate: Candidate | None = None) -> None:
        """Learn from a trial of this run, or from one in the journal."""
        self.by_signature[trial.signature] = trial
        if trial.finished and trial.plan and trial.signature not in self.disqualified:
            candidate = candidate or self.candidate(trial)
            self.rows.learn(tree := KeyedTree(candidate.query, read_plan(trial.plan)))
            every = [*self.finished, Measurement(trial, candidate, tree)]
            self.finished = sorted(every, key=lambda each: each.trial.ms)[:_FASTEST_KEPT]

    def disqualify(self, signature: str) -> None:
        """Stop counting a plan among the fastest, so that slower ones are run to their end."""
        self.disqualified.add(signature)
        self.finished = [each for each in self.finished if each.trial.signature != signature]
        known = self.disqualified | {each.trial.signature for each in self.finished}
        others = [t for t in self.by_signature.values() if t.finished and t.signature not in known]
        if others:
            self.note(min(others, key=lambda each: each.ms))

    def candidate(self, trial: Trial) -> Candidate:
        """A trial's candidate. One that has to be read back from its text has lost its base."""
        if known := next((each for each in self.finished if each.trial is trial), None):
            return known.candidate
        is_written = trial.sql == self.default.candidate.sql
        query = self.query if is_written else bind(trial.sql, self._session.catalog)
        return Candidate(query, trial.sql, trial.settings, trial.steps)

    def tree(self, planned: Planned) -> KeyedTree:
        return KeyedTree(planned.candidate.query, read_plan(planned.plan))

    def example(self, candidate: Candidate) -> Query:
        """A candidate's query with the commonest values written out, for the planner."""
        is_template = bool(self.target.uses)
        return (
            bind(self.example_sql(candidate), self.query.catalog)
            if is_template
            else candidate.query
        )

    def example_sql(self, candidate: Candidate) -> str:
        return written_out(candidate.sql, self.values[0])

    def _time(self, candidate: Candidate, cutoff_ms: float) -> tuple[float, Explained]:
        total, plans = 0.0, []
        for values in self.searched:
            ms, explained = self._session.stopwatch.analyze(
                candidate.run(values), cutoff_ms - total
            )
            total += ms
            plans.append(explained)
        return total, plans[0]

    def _explain(self, run: Run, limit_ms: float = math.inf) -> Explained:
        limit_ms = self._within_budget(min(limit_ms, _PLANNING_LIMIT_MS))
        try:
            return self._session.stopwatch.explain(run, limit_ms)
        except TimedOut:
            self._within_budget(0)
            raise QueryError("planning it timed out") from None

    def _within_budget(self, limit_ms: float) -> float:
        if (left_ms := self._session.left_ms()) <= 0:
            raise OutOfTime("the budget ran out")
        return min(limit_ms, left_ms)

    def _spread_of_values(self, written: Candidate) -> list[Values]:
        """Values logged often and seldom, that match many rows and few. The commonest is first."""
        uses = self.target.uses
        ranked = sorted(uses, key=lambda values: -uses[values])
        costs = {}
        for values in _spread(ranked, _VALUES_EXAMINED):
            try:
                costs[values] = self._explain(written.run(values))["Plan"]["Total Cost"]
            except QueryError as error:
                problem = error  # Logs also hold the statements that failed.
        if not costs:
            raise problem
        frequent, *others = costs
        return [frequent, *_spread(sorted(others, key=costs.__getitem__), _VALUES_USED - 1)]


def outline(explained: Explained) -> list[Any]:
    """A summary that is equal for two plans that do the same work."""
    nodes = [
        (len(n.get("Plans", ())), *map(n.get, _TELLING)) for n in explained_nodes(explained["Plan"])
    ]
    probes = ["Index Cond" in node for node in explained_nodes(explained["Plan"])]
    return [explained.get("JIT", {}).get("Options"), nodes, probes]


def _size_of_filters(plan: dict[str, Any]) -> int:
    nodes = explained_nodes(plan)
    return sum(n.get(key, "").count("(") for n in nodes for key in ("Filter", "Index Cond"))


def compact(plan: dict[str, Any]) -> dict[str, Any]:
    """A plan without its conditions, which can be as long as the query."""
    kept = {key: plan[key] for key in (*_SHOWN, *_COUNTED) if key in plan}
    return kept | ({"Plans": list(map(compact, plan["Plans"]))} if "Plans" in plan else {})


def _spread(items: list[Values], count: int) -> list[Values]:
    """Some of the items, spread evenly from the first to the last."""
    if not items:
        return []
    places = {round(i * (len(items) - 1) / (count - 1)) for i in range(count)}
    return [items[i] for i in sorted(places)]
