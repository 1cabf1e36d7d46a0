"""Spend a sandbox's time: choose a design, measure it, and choose again with what was learnt."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from plancast.postgres.timing import Interrupted, TimedOut
from plancast.tuning.candidate import Candidate
from plancast.tuning.indexes.cases import NOTHING, Case, Form, Option, is_gain
from plancast.tuning.indexes.checker import Checker
from plancast.tuning.indexes.choice import wider_among
from plancast.tuning.indexes.definition import Definition, Design
from plancast.tuning.indexes.estimator import Estimator
from plancast.tuning.indexes.forms import variations
from plancast.tuning.journal import Verdict

Plans = dict[Case, dict[Form, Option]]

# The share of the time that is left when each stage ends.
_EXPLORING, _VARYING, _IMPROVING = 0.55, 0.35, 0.2
_LONGEST_RUN, _SHORTEST_WAIT_MS = 0.012, 500
_ATTEMPTS_IN_A_ROW = 12
_HOT_SHARE, _PROPOSALS_FOR_A_HOT_TABLE = 0.3, 3
_REWRITES_TIMED, _WORTH_VARYING_MS = 3, 1.2


class Experiments:
    def __init__(
        self, estimator: Estimator, checker: Checker, left_ms: Callable[[], float]
    ) -> None:
        self._estimator, self._checker, self._left_ms = estimator, checker, left_ms
        self._indexes, self._whole_ms = checker.indexes, left_ms()
        self._cases = sorted(estimator.cases, key=lambda each: each.written.ms)
        self._checked: list[Design] = []
        self._varied: set[tuple[Case, Design]] = set()
        self._forms: dict[tuple[Case, str, frozenset[tuple[str, str]]], Form] = {}
        checker.longest_ms = max(_LONGEST_RUN * self._whole_ms, _SHORTEST_WAIT_MS)

    def best(self, estimated: Design) -> tuple[Design, Plans] | None:
        """None if the time did not suffice to check any design on all its queries."""
        with suppress(TimedOut, Interrupted):
            design = self._explore(estimated)
            self._forget_estimates()
            self._improve(design)
        self._forget_estimates()
        return self._settled() if self._checked else None

    def _lasts(self, stage: float) -> bool:
        return self._left_ms() > stage * self._whole_ms

    def _explore(self, design: Design) -> Design:
        """Follow the estimates, and between two designs try what no design has held."""
        attempts = self._attempts()
        while self._lasts(_EXPLORING) or not self._checked:
            is_new = design not in self._checked
            if is_new:
                self._check(design)
            tried = 0
            for case, form, wanted in islice(attempts, _ATTEMPTS_IN_A_ROW):
                if self._lasts(_EXPLORING) and self._build(wanted):
                    self._checker.measured(case, form, wanted)
                tried += 1
            if not (is_new or tried):
                break
            design = self._chosen(self._estimator.pool(), design)
        return design

    def _improve(self, design: Design) -> None:
        """Among what is built, until a design is the best after its own check and its proofs."""
        while self._lasts(_IMPROVING):
            design = self._chosen(frozenset(self._indexes.built), design)
            is_new, plans = design not in self._checked, self._check(design)
            has_varied = self._vary(design, plans)
            if not (is_new or has_varied or self._prove(design, plans)):
                return

    def _settled(self) -> tuple[Design, Plans]:
        """The best design that was checked, less what its proofs and its slowest queries refute."""
        design = max(self._checked, key=self._estimator.chooser().gain)
        while True:
            plans = self._last_check(design)
            while self._prove(design, plans):
                plans = self._last_check(design)
            smaller = self._chosen(design, design)
            is_harmless = not any(case.is_slower(own) for case, own in plans.items())
            if is_harmless and (smaller == design or not self._lasts(0.02)):
                return design, plans
            if smaller == design:
                slowed = (e for own in plans.values() for e in own.values() if e.is_slower)
                smaller = design - NOTHING.union(*(each.uses for each in slowed))
            design = smaller

    def _chosen(self, among: Design, start: Design) -> Design:
        among = among.difference(self._indexes.failed)
        return self._estimator.chooser().best(among, start & among)

    def _build(self, design: Design) -> bool:
        estimator, indexes = self._estimator, self._indexes
        for each in sorted(design - indexes.built.keys(), key=lambda each: each.name):
            if self._left_ms() <= 0:
                raise TimedOut
            if indexes.build(each):
                estimator.sizes[each] = indexes.built[each].bytes
        if not design <= estimator.wider.keys():
            estimator.wider = wider_among({*estimator.wider, *design})
        return design.isdisjoint(indexes.failed)

    def _check(self, design: Design) -> Plans:
        if not self._build(design):
            design = design.difference(self._indexes.failed)
        self._indexes.sandbox.yield_to_writers()
        for shown in (NOTHING, design):  # To hide indexes takes longer than to plan a query.
            for case in (each for each in self._cases if each.within(design)):
                for form in case.standing:
                    self._indexes.sketch(case, form, shown)
        plans = {case: self._checker.plans(case, design) for case in self._cases}
        self._checked += [design] * (design not in self._checked)
        return plans

    def _last_check(self, design: Design) -> Plans:
        """A plan that there is no time left to run counts as a slower one."""
        plans: Plans = {}
        for case in self._cases:
            try:
                plans[case] = self._checker.plans(case, design, is_last=True)
            except (TimedOut, Interrupted):
                plans[case] = {f: self._checker.planned(case, f, design) for f in case.standing}
                for option in plans[case].values():
                    option.is_slower |= option.state == "estimated"
        return plans

    def _attempts(self) -> Iterator[tuple[Case, Form, Design]]:
        """The estimated plans by their worth; then what the estimates may have missed."""
        estimator, chooser = self._estimator, self._estimator.chooser()
        cases = sorted(self._cases, key=lambda each: -each.entry.weight * each.written.ms)
        hopes = []
        for case in cases:
            own = [
                (form, each)
                for form in case.forms
                for each in form.options
                if not each.signature
                and is_gain(
                    min(form.ms, case.written.ms if form is case.written else case.before_ms),
                    each.ms,
                )
            ]
            own.sort(key=lambda each: -chooser.gain(each[1].uses))
            # A query's second hope is mostly its first again.
            hopes += [(chooser.gain(e.uses) / 2**i, case, f, e) for i, (f, e) in enumerate(own)]
        hopes.sort(key=lambda each: -each[0])
        promising = [each for each in hopes if each[0] > 0]
        yield from (
            (c, form, e.uses)
            for _, c, form, e in promising
            if e in form.options and form in c.forms
        )
        for case in cases:
            for form in case.standing:
                yield from ((case, form, frozenset([e])) for e in self._suspects(case, form))
        for case in cases:
            for form in [*case.forms]:
                every = case.within(self._indexes.built.keys() - self._indexes.failed.keys())
                yield case, form, every
                for used in form.option(every, estimator.wider).uses:
                    yield case, form, frozenset([used])

    def _suspects(self, case: Case, form: Form) -> Iterator[Definition]:
        """Proposals for where the observed plan spent its time, if nothing has helped there yet."""
        estimator = self._estimator
        if not _WORTH_VARYING_MS < form.ms < math.inf:
            return
        proposed, observed = estimator.proposals(case, form), estimator.observed(form)
        yield from (each for each in proposed if each.kind == "statistics")
        for place in sorted(case.places):
            if observed.share(estimator.tables[place]) > _HOT_SHARE:
                own = [
                    each for each in proposed if each.place == place and each.kind != "statistics"
                ]
                for each in own[:_PROPOSALS_FOR_A_HOT_TABLE]:
                    if not any(e.signature and is_gain(form.ms, e.ms, 3) for e in form.options):
                        yield each

    def _forget_estimates(self) -> None:
        for case in self._cases:
            for form in case.forms:
                form.options = [each for each in form.options if each.state != "estimated"]

    def _vary(self, design: Design, plans: Plans) -> bool:
        """Try other texts and settings under a design. Returns whether any was faster."""
        has_gained = False
        bests = {case: min(each.ms for each in own.values()) for case, own in plans.items()}
        for case in sorted(plans, key=lambda each: -each.entry.weight * bests[each]):
            key = case, case.within(design)
            if key[1] and key not in self._varied and _WORTH_VARYING_MS < bests[case] < math.inf:
                self._varied.add(key)
                for form in self._variations(case, design) if self._lasts(_VARYING) else ():
                    option = self._checker.measured(case, form, design, beats_ms=bests[case])
                    if (
                        option.uses
                        and is_gain(bests[case], option.ms, 1.1)
                        and form not in case.forms
                    ):
                        case.forms.append(form)
                        bests[case], has_gained = option.ms, True
        return has_gained

    def _variations(self, case: Case, design: Design) -> Iterator[Form]:
        """The rewrites whose plans use the design and cost least; then the best under settings."""
        sketched = {}
        for text in self._estimator.other_texts(case):
            sketch = self._indexes.sketch(case, form := self._form(case, text), design)
            if sketch and sketch.uses:
                sketched[form] = sketch.cost
        yield from sorted(sketched, key=sketched.__getitem__)[:_REWRITES_TIMED]
        others = sorted(
            case.forms[len(case.standing) :], key=lambda f: min(e.ms for e in f.options)
        )
        texts = [
            *(each.candidate for each in others[:1]),
            *self._estimator.other_texts(case)[:1] * bool(case.entry.steps),
        ]
        texts += [each.candidate for each in reversed(case.standing)]
        yield from (self._form(case, each) for each in variations(case, texts))

    def _form(self, case: Case, candidate: Candidate) -> Form:
        key = case, candidate.sql, frozenset(candidate.settings.items())
        same = (
            f
            for f in case.forms
            if (f.candidate.sql, f.candidate.settings) == (candidate.sql, candidate.settings)
        )
        return self._forms.setdefault(key, next(same, None) or Form(candidate))

    def _prove(self, design: Design, plans: Plans) -> bool:
        """Prove each query's fastest form, if that is new. Returns whether any proof failed."""
        has_failed = False
        for case in sorted(plans, key=lambda each: -each.entry.weight * each.before_ms):
            own = {form: each for form, each in plans[case].items() if form in case.forms}
            form = case.fastest(own)
            if form not in case.standing and not own[form].verdict:
                if self._left_ms() > 0:
                    self._checker.prove(case, form, own, design)
                verdict = own[form].verdict = own[form].verdict or Verdict()
                has_failed |= verdict.finding != "proven"
        return has_failed
