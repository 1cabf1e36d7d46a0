"""Spend a sandbox's time: choose a design, measure it, and choose again with what was learnt."""

import math
from collections.abc import Callable
from contextlib import suppress

from plancast.postgres.timing import Interrupted, TimedOut
from plancast.tuning.indexes.attempts import attempts
from plancast.tuning.indexes.cases import NOTHING, Plans
from plancast.tuning.indexes.checker import Checker
from plancast.tuning.indexes.choice import wider_among
from plancast.tuning.indexes.definition import Design
from plancast.tuning.indexes.estimator import Estimator
from plancast.tuning.indexes.variations import Variations
from plancast.tuning.journal import Verdict

# The share of the time that is left when each stage ends.
_EXPLORING, _VARYING, _IMPROVING, _PRUNING = 0.55, 0.25, 0.17, 0.02
_LONGEST_RUN, _SHORTEST_WAIT_MS = 0.012, 500
_ATTEMPTS_IN_A_ROW, _FOR_A_CHOICE = 16, 0.01


class Experiments:
    def __init__(
        self, estimator: Estimator, checker: Checker, left_ms: Callable[[], float]
    ) -> None:
        self._estimator, self._checker, self._left_ms = estimator, checker, left_ms
        self._indexes, self._whole_ms = checker.indexes, left_ms()
        self._cases = sorted(estimator.cases, key=lambda each: each.written.ms)
        self._attempts = attempts(estimator, self._indexes)
        self._variations = Variations(estimator.offers, checker)
        self._checked: list[Design] = []
        checker.longest_ms = max(_LONGEST_RUN * self._whole_ms, _SHORTEST_WAIT_MS)

    def best(self, estimated: Design) -> tuple[Design, Plans] | None:
        """The best design that there was time to check on all its queries, if any."""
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
        while self._lasts(_EXPLORING) or not self._checked:
            if is_new := design not in self._checked:
                self._check(design)
            if not (self._attempt(_EXPLORING) or is_new):
                break
            design = self._chosen(self._estimator.pool(), design)
        return design

    def _improve(self, design: Design) -> None:
        """Among what is built, until a design is the best after its own check and its proofs."""
        while self._lasts(_IMPROVING):
            design = self._chosen(frozenset(self._indexes.built), design)
            is_new, plans = design not in self._checked, self._check(design)
            has_changed = is_new or self._vary(design, plans) or self._prove(design, plans)
            if not (has_changed or self._attempt(_VARYING)):
                return

    def _settled(self) -> tuple[Design, Plans]:
        """The best design that was checked, less what its proofs and its slowest queries refute."""
        chooser = self._estimator.chooser()
        design = max(self._checked, key=lambda each: (chooser.fits(each), chooser.gain(each)))
        while True:
            plans = self._last_check(design)
            while self._prove(design, plans):
                plans = self._last_check(design)
            smaller = self._chosen(design, design)
            slowed = [case for case, own in plans.items() if case.is_slower(own)]
            is_sound = chooser.fits(design) and not slowed
            if is_sound and (smaller == design or not self._lasts(_PRUNING)):
                return design, plans
            if smaller == design:
                options = (each for case in slowed for each in plans[case].values())
                smaller -= NOTHING.union(*(each.uses for each in options if each.is_slower))
            design = smaller

    def _chosen(self, among: Design, start: Design) -> Design:
        among = among.difference(self._indexes.failed)
        return self._estimator.chooser().best(among, start & among, _FOR_A_CHOICE * self._left_ms())

    def _attempt(self, stage: float) -> bool:
        """Make the next few attempts. Returns whether there were any, and time for them."""
        made = 0
        while made < _ATTEMPTS_IN_A_ROW and self._lasts(stage):
            if not (attempt := next(self._attempts, None)):
                break
            if self._build(attempt[2]):
                self._checker.measured(*attempt)
            made += 1
        return made > 0

    def _build(self, design: Design) -> bool:
        estimator, indexes = self._estimator, self._indexes
        for each in sorted(design - indexes.built.keys(), key=lambda each: each.name):
            if self._left_ms() <= 0:
                raise TimedOut
            if indexes.build(each):
                estimator.offers.sizes[each] = indexes.built[each].bytes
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

    def _forget_estimates(self) -> None:
        for case in self._cases:
            for form in case.forms:
                form.options = [each for each in form.options if each.state != "estimated"]

    def _vary(self, design: Design, plans: Plans) -> bool:
        """Returns whether any query got a faster form."""
        bests = {case: min(each.ms for each in own.values()) for case, own in plans.items()}
        has_gained = False
        for case in sorted(plans, key=lambda each: -each.entry.weight * bests[each]):
            if self._lasts(_VARYING) and bests[case] < math.inf:
                has_gained |= self._variations.improve(case, design, bests[case])
        return has_gained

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
