"""Measure, after the proofs, where each query's time goes and what each part of advice gains."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from plancast.advice.stored import Entry, Part
from plancast.plans.profile import PARENT, Phases, phases_of, trimmed
from plancast.plans.tree import explained_nodes
from plancast.postgres.timing import STATEMENT_FAILURES, Run, Stopwatch
from plancast.rewrites.join_order import PINNED
from plancast.rewrites.rules import RULES
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.tuning.candidate import Candidate
from plancast.tuning.moves.rules import replayed, without_layout
from plancast.tuning.outcomes import Outcome
from plancast.tuning.proof import Prover
from plancast.tuning.targets import Target
from plancast.tuning.trials import Trials

# A slower query is not run again. It keeps the search's row counts, or else its estimated plan.
LONGEST_MS = 10_000
_CLOCK_OVERHEAD, _NOISE_MS = 3, 100  # Reading the clock for each row can double a query's time.
_MOST_OF_THE_REST = 1 / 3  # for any one run, which is stopped at twice that
_PLAIN_LOSS = 10  # A run without one part of the advice is stopped at this many times its time.
_PARTS_WAIT = 10  # Parts take several runs, and matter less than the advice's plan.
_PLAN_CACHE = "plan_cache_mode"

Profiled = tuple[dict[str, Any], Phases]


def reserved_seconds(budget: float) -> float:
    """The end of the budget that the search leaves for profiles: 6 s of 1 min, 38 s of 10."""
    return min(0.1 * budget, 20 + 0.03 * budget)


def profiled(stopwatch: Stopwatch, run: Run, usual_ms: float, most_ms: float) -> Profiled | None:
    """A run's plan with each node's time, if it is expected to end within `most_ms`."""
    if usual_ms < min(most_ms, LONGEST_MS):
        with suppress(*STATEMENT_FAILURES):
            limit = min(_CLOCK_OVERHEAD * usual_ms + _NOISE_MS, 2 * most_ms)
            return _stored(stopwatch.profile(run, limit))
    return None


def add_profiles(
    prover: Prover, every: Iterable[Trials], outcomes: Mapping[Target, Outcome]
) -> None:
    """Fill in the entries of the queries that were run, while time lasts.

    Every query's cause comes before any advice's plan, and the quickest of each kind first.
    """

    def most_ms() -> float:
        return min(_MOST_OF_THE_REST * prover.left_ms(), prover.timeout_ms / 2)

    jobs: list[tuple[int, float, Callable[[], None]]] = []
    ran = {each: outcomes[each.target].entry for each in every if outcomes[each.target].plans_run}
    for trials, entry in ran.items():
        if trials.target.uses and not entry.values:
            entry.values = [trials.values[0]]
        profiler = _Profiler(prover.stopwatch, trials, entry, most_ms)
        if trials.counted:
            entry.default_plan, entry.default_phases = _stored(trials.counted)
        if "Actual Loops" not in (entry.default_plan or {}):
            jobs.append((0, 0, profiler.estimate_default))
        if entry.default_ms and not entry.at_least:
            jobs.append((0, entry.default_ms, profiler.time_default))
        if entry.advice:
            jobs.append((1, entry.advised_ms or 0, profiler.time_advice))
            jobs.append((1, _PARTS_WAIT * profiler.telling_ms, profiler.time_parts))
    for *_, job in sorted(jobs, key=lambda job: job[:2]):
        if most_ms() > 0:
            with suppress(*STATEMENT_FAILURES):
                job()
    for trials, entry in ran.items():
        name_parents(entry.default_plan or {}, trials.query.catalog)


def name_parents(plan: dict[str, Any], catalog: Catalog) -> None:
    """Note at each scan of a partition the table that it is a part of."""
    partitioned = (each for each in catalog.tables if each.kind == "partitioned")
    roots_last = sorted(partitioned, key=lambda each: len(each.children))
    parents = {child: each.name for each in roots_last for child in each.children}
    for node in explained_nodes(plan):
        if parent := parents.get(node.get("Relation Name", "")):
            node[PARENT] = parent


@dataclass
class _Profiler:
    stopwatch: Stopwatch
    trials: Trials
    entry: Entry
    most_ms: Callable[[], float]

    @property
    def telling_ms(self) -> float:
        """How long the advice must run without one of its parts, to show what that is worth."""
        advised, default = self.entry.advised_ms or 0, self.entry.default_ms or 0
        return len(self.trials.searched) * min(_PLAIN_LOSS * advised + 20, 2 * default)

    @property
    def _default(self) -> Run:
        return self.trials.default.candidate.run((self.entry.values or self.trials.values)[0])

    def estimate_default(self) -> None:
        explained = self.stopwatch.profile(self._default, self.most_ms(), analyze=False)
        self.entry.default_plan, self.entry.default_phases = _stored(explained)

    def time_default(self) -> None:
        entry = self.entry
        if found := profiled(self.stopwatch, self._default, entry.default_ms or 0, self.most_ms()):
            entry.default_plan, entry.default_phases = found

    def time_advice(self) -> None:
        entry = self.entry
        assert entry.advice
        advised = Run(entry.advice.sql, entry.advice.settings, self._default.values)
        if found := profiled(self.stopwatch, advised, entry.advised_ms or 0, self.most_ms()):
            entry.plan, entry.phases = found

    def time_parts(self) -> None:
        self.entry.parts = tuple(self._parts())

    def _parts(self) -> Iterator[Part]:
        """The advice's time without each part: from the search, or else from one more run."""
        trials, entry, limit = self.trials, self.entry, self.telling_ms
        others = dict(_without_each(trials, entry))
        for names, candidate in others.items():
            planned = candidate and trials.planned(candidate)
            if len(others) == 1 or (planned and planned.signature == trials.default.signature):
                yield Part(names, entry.default_ms or 0, entry.at_least)
            elif planned:
                if limit < min(self.most_ms(), LONGEST_MS) and trials.is_new(planned, limit):
                    trials.run(planned, limit)
                if trial := trials.by_signature.get(planned.signature):
                    ms = round(trial.ms / len(trials.searched), 3)
                    yield Part(names, ms, not trial.finished)


def _stored(explained: dict[str, Any]) -> Profiled:
    return trimmed(explained["Plan"]), phases_of(explained)


def _without_each(
    trials: Trials, entry: Entry
) -> Iterator[tuple[tuple[str, ...], Candidate | None]]:
    """Each part's rules or settings, and the advice without it if such a text can be made."""
    assert entry.advice
    written, own = trials.default.candidate, without_layout(entry.steps)
    sql, settings = entry.advice.sql, entry.advice.settings
    layout = [*dict.fromkeys(step.rule for step in entry.steps if step not in own)]
    pinning = [name for name in PINNED if layout and name in settings]
    for rule in dict.fromkeys(step.rule for step in own):
        rest = [step for step in own if step.rule != rule]
        # A layout is made for one text, and cannot be put on another.
        yield (rule,), None if layout else replayed(written, rest, RULES).under(settings)
    if layout:
        free = {name: value for name, value in settings.items() if name not in pinning}
        yield (*layout, *pinning), replayed(written, own, RULES).under(free)
    advised = Candidate(bind(sql, trials.query.catalog), sql, settings, entry.steps)
    for name in (each for each in settings if each not in (*pinning, _PLAN_CACHE)):
        yield (name,), advised.under({n: v for n, v in settings.items() if n != name})
