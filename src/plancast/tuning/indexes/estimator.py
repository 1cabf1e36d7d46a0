"""Propose indexes for each query, and estimate what they would gain. The database is only read."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from statistics import median

from plancast.advice.recipes import Planners
from plancast.planner.candidates import candidates
from plancast.planner.costs import DISABLED
from plancast.planner.observed import Observed
from plancast.plans.tree import explained_nodes
from plancast.postgres.activity import Activity
from plancast.postgres.indexing import read_extensions, statistics_columns
from plancast.sql.catalog import Table
from plancast.sql.errors import QueryError
from plancast.sql.query import Query
from plancast.tuning.candidate import Candidate
from plancast.tuning.indexes.access import Access, accesses_of
from plancast.tuning.indexes.cases import NOTHING, Case, Form, Option, Sketch, Wider, is_gain
from plancast.tuning.indexes.choice import Allowance, Chooser, wider_among
from plancast.tuning.indexes.definition import TRIGRAMS, Definition, Design, Place
from plancast.tuning.indexes.existing import ExistingIndexes
from plancast.tuning.indexes.forms import other_texts
from plancast.tuning.indexes.found import Method
from plancast.tuning.indexes.hypothetical import Hypothetical
from plancast.tuning.indexes.modelled import Modelled
from plancast.tuning.indexes.observed import ObservedPlan
from plancast.tuning.indexes.prices import Prices
from plancast.tuning.indexes.proposals import indexes_for, merged, statistics_for
from plancast.tuning.indexes.samples import Samples
from plancast.tuning.indexes.sizes import estimated_bytes
from plancast.tuning.trials import ServerSession

_MS_FOR_A_COST = 0.01  # until the workload's own plans say
_LEAST_MS, _NOTHING_TO_GAIN_MS = 0.1, 1.0
_UNTIMED_DOUBT = 2  # times the estimate, for a text that was never seen to run
_REWRITES_KEPT, _MOST_SINGLES, _ROUNDS = 2, 5, 4
_FOR_CHOOSING = 0.25  # of the time


class Estimator:
    def __init__(
        self,
        session: ServerSession,
        cases: Sequence[Case],
        allowance: Allowance,
        activity: tuple[Activity, Activity],
        left_ms: Callable[[], float],
    ) -> None:
        catalog, watch = session.catalog, session.stopwatch
        self.cases, self.allowance, self._left_ms = cases, allowance, left_ms
        self.extensions = read_extensions(watch, catalog.search_path)
        self.existing, self._statistics = ExistingIndexes(catalog), statistics_columns(watch)
        ranges = (each for case in cases for each in case.trials.query.relations)
        self.tables: dict[Place, Table] = {
            (each.table.schema, each.table.name): each.table for each in ranges if each.table
        }
        self.sizes: dict[Definition, int] = {}  # estimated, until one is built
        self.wider: Wider = {}
        self.unexplored: set[Case] = set(cases)
        self.texts: dict[Case, list[Candidate]] = {}
        self.prices = Prices(self.tables.values(), self.size, *activity)
        self._samples, self._planners = Samples(watch, left_ms), Planners(catalog)
        self._accesses, self._today = cache(self._accesses_of), cache(self._sketch_today)
        self.proposals, self.observed = cache(self._proposals), cache(_observed)
        self._present: dict[Form, set[Definition]] = {}  # those that exist, and the model lacks
        model = Modelled(catalog, self._accesses, self._samples, self.size)
        schema = self.extensions.hypopg
        self._planner = Hypothetical(watch, schema, catalog, model) if schema else model
        self.method: Method = "hypopg" if schema else "model"

    def size(self, definition: Definition) -> int:
        if definition not in self.sizes:
            table = self.tables[definition.place]
            self.sizes[definition] = estimated_bytes(definition, table, self._samples)
        return self.sizes[definition]

    def chooser(self) -> Chooser:
        return Chooser(self.cases, self.wider, self.size, cache(self.prices), self.allowance)

    def pool(self) -> Design:
        """All that some plan uses, and the indexes that would stand in for several of those."""
        options = (each for case in self.cases for form in case.forms for each in form.options)
        return NOTHING.union(*(each.uses for each in options), *self.wider.values())

    def estimate(self) -> tuple[Design, dict[Case, dict[Form, Option]]]:
        """The best design, and each query's plans under it."""
        spared_ms = _FOR_CHOOSING * self._left_ms()
        timed = [each for each in self.cases if _NOTHING_TO_GAIN_MS < each.written.ms < math.inf]
        self.unexplored = set(timed)
        for case in sorted(timed, key=lambda each: -each.entry.weight * each.written.ms):
            if self._left_ms() > spared_ms:
                self.unexplored.remove(case)
                for form in case.standing:
                    self._explore(case, form)
        for case in sorted(timed, key=lambda each: -each.entry.weight * each.before_ms):
            if self._left_ms() > spared_ms and case.before_ms > _NOTHING_TO_GAIN_MS:
                self._explore_rewrites(case)
        used = sorted(self.pool(), key=lambda each: each.name)
        wide = [each for each in merged(used, self.tables) if not self.existing.covering(each)]
        self.wider = wider_among({*used, *wide})
        design, seen = self.chooser().best(), set()
        while design not in seen and len(seen) < _ROUNDS and self._left_ms() > 0:
            seen.add(design)
            for case in (each for each in timed if each not in self.unexplored):
                for form in case.forms if self._left_ms() > 0 else ():
                    self._try(case, form, _indexes(case.within(design)))
            design = self.chooser().best(start=design)
        plans = {c: {form: form.option(design, self.wider) for form in c.forms} for c in timed}
        return design, plans

    def other_texts(self, case: Case) -> list[Candidate]:
        if case not in self.texts:
            self.texts[case] = other_texts(case, self.proposals(case, case.written))
        return self.texts[case]

    def _accesses_of(self, query: Query) -> list[Access]:
        schema = self.extensions.trigrams
        return accesses_of(query, schema and f"{schema}.{TRIGRAMS}")

    def _proposals(self, case: Case, form: Form) -> list[Definition]:
        found, present = [], self._present.setdefault(form, set())
        nodes = explained_nodes(form.observed or case.trials.default.plan)
        in_use = {node.get("Index Name", "") for node in nodes}
        for access in self._accesses(form.candidate.query):
            if (access.table.schema, access.table.name) not in self.tables:
                continue
            for each in indexes_for(access):
                if not (index := self.existing.covering(each, in_use)):
                    found += [each] * (self.size(each) <= 2 * self.allowance.bytes)
                elif (
                    index.partial
                    or index.method != "btree"
                    or each.needs_analyze
                    or each.keys[0].operator_class
                ):
                    present.add(each)
            if self.observed(form).is_misjudged(access.table):
                found += [each for each in statistics_for(access) if not self._has_statistics(each)]
        return [*dict.fromkeys(found)]

    def _has_statistics(self, proposal: Definition) -> bool:
        ours = {key.column for key in proposal.keys}
        return any(place == proposal.place and ours <= own for place, own in self._statistics)

    def _explore(self, case: Case, form: Form) -> None:
        """Plan with all that is proposed, with the plainest of it, and with each alone."""
        proposed = frozenset(self.proposals(case, form))
        if form.ms <= _NOTHING_TO_GAIN_MS:
            return
        for each in proposed - (indexes := _indexes(proposed)):
            self._try_statistics(case, form, each)
        if not (best := self._try(case, form, indexes)):
            return
        plain = frozenset(each for each in indexes if not (each.included or each.where))
        used = {best, self._try(case, form, plain) if best - plain else best}
        used.add(
            self._try(case, form, frozenset(e for e in plain if len(e.keys) == 1 and e not in best))
        )
        singles = sorted(NOTHING.union(*used), key=lambda each: (-self.size(each), each.name))
        for each in singles[:_MOST_SINGLES]:
            if (alone := frozenset([each])) not in used:
                self._try(case, form, alone)

    def _explore_rewrites(self, case: Case) -> None:
        """Keep the few texts that an index would make fastest."""
        hopes = {}
        for text in self.other_texts(case):
            form = Form(text)
            if self._left_ms() > 0 and self._try(case, form, _indexes(self.proposals(case, form))):
                hopes[form] = form.options[-1].ms
        for form in sorted(hopes, key=hopes.__getitem__)[:_REWRITES_KEPT]:
            if is_gain(case.before_ms, hopes[form]):
                case.forms.append(form)
                self._explore(case, form)

    def _try(self, case: Case, form: Form, design: Design) -> Design:
        """Plan a form under a design, and return what the plan uses."""
        if not (design and (sketch := self._sketch(case, form, design))):
            return NOTHING
        option = form.today
        if sketch.uses and (today := self._today(case, form)):
            cost = (sketch.cost + 1) / (today.cost + 1)
            option = Option(sketch.uses, cost, self._expected_ms(case, form, sketch, cost))
        return form.learn(design, option, self.wider).uses

    def _try_statistics(self, case: Case, form: Form, statistics: Definition) -> None:
        """If the planner knew the rows that were seen, would it join otherwise?"""
        query, planner = (
            case.trials.example(form.candidate),
            self._planners.under(form.candidate.settings),
        )
        table = self.tables[statistics.place]
        aliases = {frozenset([alias]) for own, alias in query.aliases.items() if own.table is table}
        known = case.trials.rows.by_aliases(form.candidate.query)
        observed: Observed = {each: known[each] for each in aliases & known.keys()}
        with suppress(QueryError):
            paths = [planner.search(query, observed=each).cheapest for each in ({}, observed)]
            old, new = ([n.type for n in candidates(p, 1)[0].plan().postorder()] for p in paths)
            if old.count("Nested Loop") > new.count("Nested Loop"):
                ms = max(
                    self._ms_for_a_cost * (paths[1].total % DISABLED),
                    case.before_ms * (form is not case.standing[-1]),
                )
                form.options.append(Option(frozenset([statistics]), 0.99, min(ms, form.ms)))

    def _sketch(self, case: Case, form: Form, design: Design) -> Sketch | None:
        present = frozenset(self._present.get(form, ()) if self.method == "model" else ())
        sketch = self._planner.sketch(case, form, design | present)
        return sketch and Sketch(sketch.cost % DISABLED, sketch.uses & design)

    def _sketch_today(self, case: Case, form: Form) -> Sketch | None:
        return self._sketch(case, form, NOTHING)

    def _expected_ms(self, case: Case, form: Form, sketch: Sketch, cost: float) -> float:
        """By the fall in cost, or by the time that the observed plan spent on the indexed tables.

        The second sees what the first cannot: a plan that the planner wrongly takes to be cheap.
        """
        phases = case.entry.default_phases
        least = _LEAST_MS + (min(phases.planning_ms, case.before_ms) if phases else 0)
        by_cost = self._ms_for_a_cost * sketch.cost
        if math.isinf(form.ms):
            return least + _UNTIMED_DOUBT * by_cost if cost < 0.5 else math.inf
        places = {each.place for each in sketch.uses}
        share = min(sum(self.observed(form).share(self.tables[each]) for each in places), 1)
        return min(least + min(form.ms * cost, form.ms * (1 - share) + by_cost), form.ms)

    @cached_property
    def _ms_for_a_cost(self) -> float:
        plans = [(case.written.ms, case.trials.default.plan) for case in self.cases]
        rates = [
            ms / plan["Total Cost"]
            for ms, plan in plans
            if ms < math.inf and plan["Total Cost"] > 1000
        ]
        return min(median(rates), 2 * _MS_FOR_A_COST) if rates else _MS_FOR_A_COST


def _observed(form: Form) -> ObservedPlan:
    return ObservedPlan(form.observed)


def _indexes(definitions: Iterable[Definition]) -> Design:
    return frozenset(each for each in definitions if each.kind != "statistics")
