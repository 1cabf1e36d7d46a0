"""What a sandbox tries on one query at a time, beside whole designs."""

import math
from collections.abc import Iterator

from plancast.tuning.indexes.built import BuiltIndexes
from plancast.tuning.indexes.cases import Case, QueryForm, is_gain
from plancast.tuning.indexes.definition import Definition, Design
from plancast.tuning.indexes.estimator import Estimator
from plancast.tuning.indexes.offers import Offers

Attempt = tuple[Case, QueryForm, Design]

_HOT_SHARE, _PROPOSALS_FOR_A_HOT_TABLE = 0.3, 3
_WORTH_TRYING_MS, _CURED = 1.2, 3


def attempts(estimator: Estimator, indexes: BuiltIndexes) -> Iterator[Attempt]:
    """The estimated plans by their worth; then what the estimates may have missed."""
    cases = sorted(estimator.cases, key=lambda each: -each.entry.weight * each.written.ms)
    for case, form, design in _estimated(estimator):
        if form in case.forms and not any(e.signature and e.uses == design for e in form.options):
            yield case, form, design
    for case in cases:
        for form in case.standing:
            for each in _suspects(case, form, estimator.offers):
                yield case, form, frozenset([each])
    for case in cases:
        for form in [*case.forms]:
            every = case.within(indexes.built.keys() - indexes.failed.keys())
            yield case, form, every
            for each in sorted(form.option(every, estimator.wider).uses, key=lambda e: e.name):
                yield case, form, frozenset([each])


def _estimated(estimator: Estimator) -> list[Attempt]:
    gain, hopes = estimator.chooser().gain, []
    for case in estimator.cases:
        own = [
            (form, each.uses)
            for form in case.forms
            for each in form.options
            if each.state == "estimated"
            and is_gain(form.ms if form is case.written else case.before_ms, each.ms)
        ]
        own.sort(key=lambda each: -gain(each[1]))
        # A query's second hope is mostly its first again.
        hopes += [(gain(uses) / 2**i, (case, form, uses)) for i, (form, uses) in enumerate(own)]
    return [attempt for worth, attempt in sorted(hopes, key=lambda each: -each[0]) if worth > 0]


def _suspects(case: Case, form: QueryForm, offers: Offers) -> Iterator[Definition]:
    """Proposals for where the observed plan spent its time, while nothing has cured it."""
    if not _WORTH_TRYING_MS < form.ms < math.inf:
        return
    proposed = offers.to(case, form)
    yield from (each for each in proposed if each.kind == "statistics")
    for place in sorted(case.places):
        if form.observed.share(offers.tables[place]) > _HOT_SHARE:
            own = [each for each in proposed if each.place == place and each.kind != "statistics"]
            for each in own[:_PROPOSALS_FOR_A_HOT_TABLE]:
                if not any(e.signature and is_gain(form.ms, e.ms, _CURED) for e in form.options):
                    yield each
