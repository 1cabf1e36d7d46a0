"""Measure a design on every query that reads its tables, and prove the forms that it favours."""

import math
from collections.abc import Callable

from plancast.advice.safety import left_open
from plancast.postgres.timing import Run
from plancast.tuning.indexes.built import BuiltIndexes
from plancast.tuning.indexes.cases import NOTHING, SLOWER, Case, Option, QueryForm, Wider, is_gain
from plancast.tuning.indexes.definition import Definition, Design
from plancast.tuning.proof import Prover
from plancast.tuning.races import SLOW_MS

_SURELY_SLOWER = 1.4
# A gain short of this may be noise in today's time, which is then taken again if that is quick.
_PLAIN_GAIN, _TIMED_AFRESH_BELOW_MS = 2, 1000
_AFFORDABLE_MS, _AFFORDABLE_FOR_TIES_MS = 200, 5000  # as written, to be a proof's baseline
_MOST_CUT_OFF = 2  # plans of one form, after which its others wait for the last check


class Checker:
    def __init__(self, indexes: BuiltIndexes, prover: Prover, wider: Callable[[], Wider]) -> None:
        self.indexes, self._prover, self._wider = indexes, prover, wider
        self.longest_ms = math.inf  # that a run is waited for
        self._fresh: set[QueryForm] = set()

    def plans(self, case: Case, design: Design, is_last: bool = False) -> dict[QueryForm, Option]:
        """Each promising form's plan under a design. Raises TimedOut at the budget's end."""
        if not case.within(design):
            return {form: form.today for form in case.standing}
        found = {form: self.measured(case, form, design, is_last) for form in case.standing}
        for form in sorted(case.forms[len(found) :], key=lambda each: each.hope_ms):
            if is_gain(min(each.ms for each in found.values()), form.hope_ms):
                found[form] = self.measured(case, form, design)
            elif (option := form.option(design, self._wider())).uses <= design and option.signature:
                found[form] = self.planned(case, form, design)
        return {form: each for form, each in found.items() if each.state != "estimated"}

    def planned(self, case: Case, form: QueryForm, design: Design) -> Option:
        """The plan that a design gives a form, which may be new and so have no time yet."""
        sketch, seen = self.indexes.sketch(case, form, design), form.today
        if sketch and form not in case.standing:
            seen = Option(sketch.uses, sketch.cost * 1e-15, math.inf, signature=sketch.signature)
        elif sketch:
            today = self.indexes.sketch(case, form, NOTHING) or sketch
            if sketch.signature != today.signature:
                # Statistics change a plan without showing in it.
                own = case.within(design)
                unseen = frozenset(
                    e for e in own if e.kind == "statistics" and self._sways(case, form, design, e)
                )
                uses = (sketch.uses | unseen) or frozenset(e for e in own if e.needs_analyze) or own
                cost = (sketch.cost + 1) / (today.cost + 1)
                seen = Option(uses, cost, form.today.ms, signature=sketch.signature)
        return form.learn(design, seen, self._wider())

    def measured(
        self,
        case: Case,
        form: QueryForm,
        design: Design,
        is_last: bool = False,
        beats_ms: float = math.inf,
    ) -> Option:
        option = self.planned(case, form, design)
        if option.state == "measured" or (option.state == "cut off" and not is_last):
            return option
        if form not in case.standing:
            cutoff = min(case.before_ms + 1, 1.1 * beats_ms + 1, self.longest_ms)
            option.ms, option.state = self.indexes.time(case, form, design, cutoff), "measured"
            return option
        is_known = math.isfinite(form.today.ms) and not case.trials.target.uses
        today_ms = form.today.ms if is_known else self._today_ms(case, form)
        is_open = math.isinf(today_ms) or (case.at_least and form is case.written)
        enough = today_ms if is_open else _SURELY_SLOWER * today_ms + 2
        cutoff = min(enough, self.longest_ms)
        if is_last and not is_open and enough < self._prover.left_ms() / 3:
            cutoff = enough
        elif cutoff < enough and not is_last and _is_hopeless(form):
            option.state = "cut off"
            return option
        ms = self.indexes.time(case, form, design, cutoff)
        if math.isinf(ms) and (is_open or cutoff < enough):
            option.ms, option.state = today_ms, "cut off"
            return option
        if not (is_open or is_gain(today_ms, ms, _PLAIN_GAIN) or is_gain(ms, today_ms, SLOWER)):
            today_ms = self._today_ms(case, form)
        if not is_open and is_gain(ms, today_ms, SLOWER):
            ms = self._second_look(case, form, design, min(ms, enough))
            option.is_slower = is_gain(ms, today_ms, SLOWER)
        option.ms, option.state = ms, "measured"
        return option

    def prove(
        self, case: Case, form: QueryForm, plans: dict[QueryForm, Option], design: Design
    ) -> None:
        """Compare a new form with the query as written, or with its advice if that is too slow."""
        query, option = case.trials.query, plans[form]
        most_ms = _AFFORDABLE_FOR_TIES_MS if "ties" in left_open(query) else _AFFORDABLE_MS
        is_affordable = plans[case.written].ms < most_ms
        rival = case.written if is_affordable or case.trials.target.uses else case.standing[-1]
        text = case.trials.target.sql if rival is case.written else rival.candidate.sql
        baseline = Run(text, rival.candidate.settings)
        self.indexes.show(design)
        prover = self._prover.sparing(self._prover.left_ms() - 3 * self.longest_ms)
        option.verdict = verdict = prover.prove(
            query, baseline, form.candidate.run(()), case.values
        )
        if verdict.is_lost and not verdict.default_ms:  # It failed, or gave other rows.
            case.forms.remove(form)
        elif verdict.finding == "proven" and rival is not case.written:
            verdict.default_ms = plans[case.written].ms

    def _sways(self, case: Case, form: QueryForm, design: Design, member: Definition) -> bool:
        sketches = (self.indexes.sketch(case, form, each) for each in (design, design - {member}))
        return len({each and each.signature for each in sketches}) > 1

    def _today_ms(self, case: Case, form: QueryForm) -> float:
        today = form.today
        if form not in self._fresh and (today.ms < _TIMED_AFRESH_BELOW_MS or math.isinf(today.ms)):
            ms = self.indexes.time(case, form, NOTHING, self.longest_ms)
            # A template's earlier time may be for other values. Noise only ever adds time.
            today.ms = ms if case.trials.target.uses and ms < math.inf else min(ms, today.ms)
        self._fresh.add(form)
        return today.ms

    def _second_look(self, case: Case, form: QueryForm, design: Design, ms: float) -> float:
        """A time that seemed a loss, by the best of runs that alternate with today's plan."""
        today_ms, old, new = form.today.ms, math.inf, math.inf
        for _ in range(1 if today_ms > SLOW_MS else 3):
            old = min(
                old, self.indexes.run(case, form, NOTHING, max(3 * today_ms, self.longest_ms))
            )
            if math.isinf(old):
                return ms
            new = min(new, self.indexes.run(case, form, design, 2 * old + 2))
            if not is_gain(new, old, SLOWER) or (math.isinf(new) and old > 20):
                break
        return today_ms * min(new / old, 2 + 2 / old)


def _is_hopeless(form: QueryForm) -> bool:
    is_ever_quick = any(
        each.state == "measured" and is_gain(form.ms, each.ms, 2) for each in form.options
    )
    return not is_ever_quick and sum(e.state == "cut off" for e in form.options) >= _MOST_CUT_OFF
