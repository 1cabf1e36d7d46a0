"""Plans and times with indexes that are really built, in a sandbox."""

import hashlib
import math

from plancast.planner.costs import DISABLED
from plancast.plans.tree import explained_nodes
from plancast.postgres.sandbox import Built, Sandbox
from plancast.postgres.timing import Interrupted, TimedOut
from plancast.sql.errors import QueryError
from plancast.tuning.indexes.cases import NOTHING, Case, CostedPlan, QueryForm
from plancast.tuning.indexes.definition import Definition, Design, qualified
from plancast.tuning.indexes.script import analysis
from plancast.tuning.journal import IndexTrial, Journal
from plancast.tuning.races import Racer
from plancast.tuning.trials import outline

_PLANNING_LIMIT_MS = 10_000
# A new index is read from disk at first, and noise only ever adds time.
_TWICE_BELOW_MS, _THRICE_BELOW_MS = 150, 10


class BuiltIndexes:
    def __init__(
        self,
        sandbox: Sandbox,
        journal: Journal,
        installation: str | None,
        racer: Racer,
    ) -> None:
        """`installation` is what a trigram index needs first."""
        self.sandbox, self._journal = sandbox, journal
        self._installation, self._racer = installation, racer
        self.built: dict[Definition, Built] = {}
        self.failed: dict[Definition, str] = {}
        self._shown = NOTHING
        self._sketches: dict[tuple[Case, QueryForm, Design], CostedPlan | None] = {}

    def build(self, definition: Definition) -> bool:
        """Whether it exists now."""
        if definition not in self.built and definition not in self.failed:
            self.sandbox.yield_to_writers()
            self._shown = frozenset(self.built)
            try:
                self._build(definition)
            except TimedOut:
                self.failed[definition] = (
                    "its build did not end in time; raise --budget and --timeout"
                )
            except (QueryError, Interrupted) as error:
                self.failed[definition] = f"its build failed: {error}"
        return definition not in self.failed

    def show(self, design: Design) -> None:
        if design != self._shown:
            hidden = [(e.kind == "statistics", _named(e)) for e in self.built if e not in design]
            self._shown = frozenset(self.built)
            self.sandbox.hide(*([name for kind, name in hidden if kind == own] for own in (0, 1)))
            self._shown = design

    def sketch(self, case: Case, form: QueryForm, design: Design) -> CostedPlan | None:
        """A form's plans for all its values, as one. None if it cannot be planned."""
        key = case, form, case.within(design)
        if key not in self._sketches:
            self.show(design)
            try:
                self._sketches[key] = self._explained(case, form, key[2])
            except (QueryError, TimedOut):
                self._sketches[key] = None
        return self._sketches[key]

    def time(self, case: Case, form: QueryForm, design: Design, cutoff_ms: float) -> float:
        """The mean over a query's values, or infinity. What the journal holds is not run again."""
        sketch = self.sketch(case, form, design)
        assert sketch
        known = self._journal.index_trials.get(sketch.signature)
        if not known or not (known.finished or 1.2 * known.ms >= cutoff_ms):
            ms = self.run(case, form, design, cutoff_ms)
            for below_ms in (_TWICE_BELOW_MS, _THRICE_BELOW_MS):
                if min(ms, cutoff_ms) < below_ms:
                    ms = min(ms, self.run(case, form, design, cutoff_ms))
            known = IndexTrial(sketch.signature, round(min(ms, cutoff_ms), 3), ms < math.inf)
            self._journal.add(known)
        return known.ms if known.finished else math.inf

    def run(self, case: Case, form: QueryForm, design: Design, cutoff_ms: float) -> float:
        self.show(design)
        total, allowed = 0.0, cutoff_ms * len(case.values)
        try:
            for values in case.values:
                if total >= allowed:
                    return math.inf
                cut_ms = min(allowed - total, self._racer.timeout_ms - 1)
                total += self._racer.timed(form.candidate.run(values), cut_ms)
        except QueryError:
            return math.inf
        return total / len(case.values)

    def _build(self, definition: Definition) -> None:
        needs_extension = self._installation and definition.keys[0].is_trigram
        statements = [self._installation] if self._installation and needs_extension else []
        self.sandbox.create(
            [*statements, definition.creation(), *analysis(definition)], self._racer.limit_ms()
        )
        is_index = definition.kind != "statistics"
        built = self.sandbox.described(_named(definition)) if is_index else Built((), 0, "", True)
        self.built[definition] = built
        self._shown |= {definition}
        if not built.is_usable:
            self.failed[definition] = "an older transaction kept it from being used; end that one"
        if definition.needs_analyze:  # A new sample of the table may change any plan.
            sketches = self._sketches.items()
            self._sketches = {k: v for k, v in sketches if definition.place not in k[0].places}

    def _explained(self, case: Case, form: QueryForm, design: Design) -> CostedPlan:
        candidate = form.candidate
        plans = [self.sandbox.explain(candidate.run(v), _PLANNING_LIMIT_MS) for v in case.values]
        names = {node.get("Index Name") for each in plans for node in explained_nodes(each["Plan"])}
        uses = frozenset(each for each in design if not names.isdisjoint(self.built[each].names))
        # Planning takes longer or shorter under these, even where the plan is the same.
        telling = [candidate.settings.get(each) for each in ("work_mem", "join_collapse_limit")]
        parts = candidate.sql, case.values, telling, [*map(outline, plans)]
        signature = hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
        cost = sum(each["Plan"]["Total Cost"] % DISABLED for each in plans)
        return CostedPlan(cost, uses, signature)


def _named(definition: Definition) -> str:
    return qualified(definition.schema, definition.name)
