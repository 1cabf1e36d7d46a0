"""Estimate what each query would gain from its proposals. The database is only read."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from statistics import median

from plancast.advice.planners import Planners
from plancast.planner.candidates import candidates
from plancast.planner.costs import DISABLED
from plancast.postgres.activity import Activity
from plancast.sql.errors import QueryError
from plancast.tuning.indexes.cases import (
    NOTHING,
    Case,
    CostedPlan,
    Option,
    Plans,
    QueryForm,
    Wider,
    is_gain,
)
from plancast.tuning.indexes.choice import Allowance, DesignChooser, wider_among
from plancast.tuning.indexes.definition import Definition, Design
from plancast.tuning.indexes.found import Method
from plancast.tuning.indexes.hypothetical import Hypothetical
from plancast.tuning.indexes.modelled import Modelled
from plancast.tuning.indexes.offers import Offers
from plancast.tuning.indexes.prices import Prices
from plancast.tuning.indexes.proposals import merged
from plancast.tuning.trials import ServerSession

_MS_FOR_A_COST, _TELLING_COST = 0.01, 1000  # until the workload's dearer plans say otherwise
_LEAST_MS, _NOTHING_TO_GAIN_MS = 0.1, 0.6
_UNTIMED_DOUBT = 2  # times the estimate, for a text that was never seen to run
_REWRITES_KEPT, _MOST_SINGLES, _ROUNDS = 2, 5, 4
_AS_GOOD = 1.1  # of the cost, for an index with fewer keys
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
        self.cases, self._allowance, self._left_ms = cases, allowance, left_ms
        self.offers = offers = Offers(session, cases, left_ms)
        self.prices = Prices(offers.tables.values(), offers.size, *activity)
        self.wider: Wider = {}
        self.unexplored: list[Case] = []  # for want of time
        self._planners, self._today = Planners(session.catalog), cache(self._sketch_today)
        model, schema = Modelled(offers), offers.extensions.hypopg
        self._planner = Hypothetical(session, schema, model) if schema else model
        self.method: Method = "hypopg" if schema else "model"

    def chooser(self) -> DesignChooser:
        price = cache(self.prices)
        return DesignChooser(self.cases, self.wider, self.offers.size, price, self._allowance)

    def _best(self, start: Design = NOTHING) -> Design:
        return self.chooser().best(start=start, most_ms=self._left_ms() / 3)

    def pool(self) -> Design:
        """All that some plan uses, and the indexes that would stand in for several of those."""
        options = (each for case in self.cases for form in case.forms for each in form.options)
        return NOTHING.union(*(each.uses for each in options), *self.wider.values())

    def estimate(self) -> tuple[Design, Plans]:
        """The best design, and each query's plans under it."""
        spared_ms, explored = _FOR_CHOOSING * self._left_ms(), list[Case]()
        slow = [each for each in self.cases if _NOTHING_TO_GAIN_MS < each.written.ms < math.inf]
        for case in sorted(slow, key=lambda each: -each.entry.weight * each.written.ms):
            is_in_time = self._left_ms() > spared_ms
            (explored if is_in_time else self.unexplored).append(case)
            for form in case.standing if is_in_time else ():
                self._explore(case, form)
        for case in sorted(explored, key=lambda each: -each.entry.weight * each.before_ms):
            if self._left_ms() > spared_ms and case.before_ms > _NOTHING_TO_GAIN_MS:
                self._explore_rewrites(case)
        gain, offers = self.chooser().gain, self.offers
        used = sorted(self.pool(), key=lambda each: (-gain(frozenset([each])), each.name))
        wide = [each for each in merged(used, offers.tables) if not offers.existing.covering(each)]
        self.wider = wider_among({*used, *wide})
        design, seen = self._best(), set[Design]()
        while design not in seen and len(seen) < _ROUNDS and self._left_ms() > 0:
            seen.add(design)
            for case in explored:
                for form in case.forms if self._left_ms() > 0 else ():
                    self._try(case, form, _indexes(case.within(design)))
            design = self._best(start=design)
        return design, {c: {f: f.option(design, self.wider) for f in c.forms} for c in explored}

    def _explore(self, case: Case, form: QueryForm) -> None:
        """Plan with all that is proposed, with the plainest of it, and with each alone."""
        if form.ms <= _NOTHING_TO_GAIN_MS:
            return
        indexes = self._offered(case, form)
        for each in self.offers.to(case, form):
            if each.kind == "statistics":
                self._try_statistics(case, form, each)
        if not (best := self._simplest(case, form, indexes)):
            return
        plain = frozenset(each for each in indexes if not (each.included or each.where))
        narrow = frozenset(each for each in plain - best if len(each.keys) == 1)
        used = {best, self._simplest(case, form, plain) if best - plain else best}
        used.add(self._try(case, form, narrow).uses)
        singles = sorted(NOTHING.union(*used), key=lambda e: (-self.offers.size(e), e.name))
        for each in singles[:_MOST_SINGLES]:
            if (alone := frozenset([each])) not in used:
                self._try(case, form, alone)

    def _explore_rewrites(self, case: Case) -> None:
        """Keep the few texts that an index would make fastest."""
        hopes = {}
        for form in map(QueryForm, self.offers.texts(case)):
            if self._left_ms() > 0:
                hopes[form] = self._try(case, form, self._offered(case, form)).ms
        for form in sorted(hopes, key=hopes.__getitem__)[:_REWRITES_KEPT]:
            if is_gain(case.before_ms, hopes[form]):
                case.forms.append(form)
                self._explore(case, form)

    def _offered(self, case: Case, form: QueryForm) -> Design:
        room = 2 * self._allowance.bytes  # An estimated size can be that far out.
        return _indexes(e for e in self.offers.to(case, form) if self.offers.size(e) <= room)

    def _simplest(self, case: Case, form: QueryForm, design: Design) -> Design:
        """What the best plan uses, without later keys that add little and keep it from merging."""
        best, fewer = self._try(case, form, design), set()
        for each in best.uses:
            alike = (e for e in design if each.extends(e) and e.where == each.where)
            holding = (e for e in alike if not each.included or e.columns == each.columns)
            fewer.add(min(holding, key=lambda e: (len(e.keys), len(e.included), e.name)))
        if fewer != best.uses:
            cost, simpler = best.cost, self._try(case, form, frozenset(fewer))
            if simpler.uses and simpler.cost <= _AS_GOOD * cost:
                form.options.remove(best)
                return simpler.uses
        return best.uses

    def _try(self, case: Case, form: QueryForm, design: Design) -> Option:
        """Plan a form under a design."""
        if not (design and (sketch := self._sketch(case, form, design))):
            return form.today
        option = form.today
        if sketch.uses and (today := self._today(case, form)):
            cost = (sketch.cost + 1) / (today.cost + 1)
            option = Option(sketch.uses, cost, self._expected_ms(case, form, sketch, cost))
        return form.learn(design, option, self.wider)

    def _try_statistics(self, case: Case, form: QueryForm, statistics: Definition) -> None:
        """Try extended statistics: they promise a gain if true rows make the plan loop less."""
        query, table = case.trials.example(form.candidate), self.offers.tables[statistics.place]
        aliases = {frozenset([name]) for own, name in query.aliases.items() if own.table is table}
        known = case.trials.rows.by_aliases(form.candidate.query)
        rows = {each: known[each] for each in aliases & known.keys()}
        planner = self._planners.under(form.candidate.settings)
        with suppress(QueryError):
            paths = [planner.search(query, observed=each).cheapest for each in ({}, rows)]
            old, new = ([n.type for n in candidates(p, 1)[0].plan().postorder()] for p in paths)
            if old.count("Nested Loop") > new.count("Nested Loop"):
                ms = self._ms_for_a_cost * (paths[1].total % DISABLED)
                # They give no plan that the search's settings could not.
                ms = max(ms, case.before_ms) if case.entry.advice else ms
                form.options.append(Option(frozenset([statistics]), 0.99, min(ms, form.ms)))

    def _sketch(self, case: Case, form: QueryForm, design: Design) -> CostedPlan | None:
        present = self.offers.present(case, form) if self.method == "model" else NOTHING
        sketch = self._planner.sketch(case, form, design | present)
        return sketch and CostedPlan(sketch.cost % DISABLED, sketch.uses & design)

    def _sketch_today(self, case: Case, form: QueryForm) -> CostedPlan | None:
        return self._sketch(case, form, NOTHING)

    def _expected_ms(self, case: Case, form: QueryForm, sketch: CostedPlan, cost: float) -> float:
        """By the fall in cost, or by the time that the observed plan spent on the indexed tables.

        The second sees what the first cannot: a plan that the planner wrongly takes to be cheap.
        """
        phases = case.entry.default_phases
        least = _LEAST_MS + (min(phases.planning_ms, case.before_ms) if phases else 0)
        by_cost = self._ms_for_a_cost * sketch.cost
        if math.isinf(form.ms):
            return least + _UNTIMED_DOUBT * by_cost if cost < 0.5 else math.inf
        tables = (self.offers.tables[place] for place in {each.place for each in sketch.uses})
        share = min(sum(map(form.observed.share, tables)), 1)
        return min(least + min(form.ms * cost, form.ms * (1 - share) + by_cost), form.ms)

    @cached_property
    def _ms_for_a_cost(self) -> float:
        pairs = [(each.written.ms, each.trials.default.plan["Total Cost"]) for each in self.cases]
        rates = [ms / cost for ms, cost in pairs if ms < math.inf and cost > _TELLING_COST]
        return min(median(rates), 2 * _MS_FOR_A_COST) if rates else _MS_FOR_A_COST


def _indexes(definitions: Iterable[Definition]) -> Design:
    return frozenset(each for each in definitions if each.kind != "statistics")
