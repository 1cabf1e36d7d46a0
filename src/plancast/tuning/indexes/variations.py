"""Other texts and settings for a query, once a design has changed what is fastest."""

from collections.abc import Iterator

from plancast.advice.planner_settings import EAGER_PARALLEL, SERIAL, Settings, off
from plancast.tuning.candidate import Candidate
from plancast.tuning.indexes.cases import SLOWER, Case, QueryForm, is_gain
from plancast.tuning.indexes.checker import Checker
from plancast.tuning.indexes.definition import Design
from plancast.tuning.indexes.forms import tuned_for
from plancast.tuning.indexes.offers import Offers

_REWRITES_TIMED, _WORTH_VARYING_MS = 3, 1.2
# The planner takes an index's pages to be on disk, and so probes less than would pay.
_PROBING = {"random_page_cost": "1.1"}
_FOR_INDEXES: tuple[Settings, ...] = (
    {},
    _PROBING,
    _PROBING | SERIAL | off("seqscan"),
    _PROBING | EAGER_PARALLEL,
)


class Variations:
    def __init__(self, offers: Offers, checker: Checker) -> None:
        self._offers, self._checker = offers, checker
        self._tried: set[tuple[Case, Design]] = set()
        self._forms: dict[object, QueryForm] = {}

    def improve(self, case: Case, design: Design, best_ms: float) -> bool:
        """Give a query each form that beats its best. Returns whether there was any."""
        key, before = (case, case.within(design)), best_ms
        if key in self._tried or not key[1] or case.is_fixed or best_ms < _WORTH_VARYING_MS:
            return False
        self._tried.add(key)
        for form in self._promising(case, design):
            option = self._checker.measured(case, form, design, beats_ms=best_ms)
            if option.uses and is_gain(best_ms, option.ms, SLOWER) and form not in case.forms:
                case.forms.append(form)
                best_ms = option.ms
        return best_ms < before

    def _promising(self, case: Case, design: Design) -> Iterator[QueryForm]:
        """The rewrites whose plans use the design and cost least; then the best under settings."""
        rewrites, costs = self._offers.texts(case), {}
        for form in (self._form(case, each) for each in rewrites):
            if (sketch := self._checker.indexes.sketch(case, form, design)) and sketch.uses:
                costs[form] = sketch.cost
        yield from sorted(costs, key=costs.__getitem__)[:_REWRITES_TIMED]
        others = sorted(case.forms[len(case.standing) :], key=lambda each: each.hope_ms)[:1]
        texts = [each.candidate for each in (*others, *reversed(case.standing))]
        texts += rewrites[:1] if case.entry.steps else ()  # the advice, with no join order
        advised = case.standing[-1].candidate.settings
        memory = {name: value for name, value in advised.items() if name == "work_mem"}
        for text in texts:
            for settings in _FOR_INDEXES:
                yield self._form(case, tuned_for(case, text, memory | settings))

    def _form(self, case: Case, candidate: Candidate) -> QueryForm:
        def key_of(each: Candidate) -> object:
            return case, each.sql, frozenset(each.settings.items())

        self._forms |= {key_of(each.candidate): each for each in case.forms}
        return self._forms.setdefault(key_of(candidate), QueryForm(candidate))
