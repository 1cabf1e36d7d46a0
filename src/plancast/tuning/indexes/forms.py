"""A tuned query's forms: those that run today, and others that an index may make faster."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from msgspec.structs import replace

from plancast.advice.recipes import CACHED, EAGER_PARALLEL, NO_JIT, SERIAL, Settings
from plancast.rewrites.rules import RULES
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog, Index
from plancast.sql.errors import QueryError
from plancast.sql.properties import Facts
from plancast.tuning.candidate import Candidate
from plancast.tuning.indexes.cases import Case, Form
from plancast.tuning.indexes.definition import Definition
from plancast.tuning.moves.rules import replayed, rewritten, without_layout
from plancast.tuning.outcomes import Outcome
from plancast.tuning.trials import Trials

_PLACES_OF_A_RULE, _TEXTS_FROM_THE_SEARCH = 2, 3
# The planner takes an index's pages to be on disk, and so probes less than would pay.
_PROBING = {name: value for name, value in CACHED.items() if name == "random_page_cost"}
_FOR_INDEXES: tuple[Settings, ...] = (
    {},
    _PROBING,
    _PROBING | SERIAL | {"enable_seqscan": "off"},
    _PROBING | EAGER_PARALLEL,
)


def case_of(number: int, trials: Trials, outcome: Outcome) -> Case:
    entry, catalog = outcome.entry, trials.query.catalog
    ms = entry.default_ms or outcome.cut_off_ms or math.inf
    forms = [Form(trials.default.candidate, ms, entry.default_plan)]
    if advice := entry.advice:
        advised = Candidate(bind(advice.sql, catalog), advice.sql, advice.settings, entry.steps)
        forms.append(Form(advised, entry.advised_ms or math.inf, entry.plan))
    return Case(number, trials, entry, forms, entry.at_least or bool(outcome.cut_off_ms))


def other_texts(case: Case, proposed: Iterable[Definition]) -> list[Candidate]:
    """The search's best texts with no join order, and each rule's rewrite of the standing ones.

    Some rules apply only where there is an index, so they are shown those that are proposed.
    """
    if case.trials.target.origin.write:
        return []
    written, found = case.written.candidate, []
    fastest = [case.standing[-1].candidate, *(each.candidate for each in case.trials.finished)]
    histories = [*dict.fromkeys(tuple(without_layout(each.steps)) for each in fastest)]
    with suppress(QueryError):
        found += [replayed(written, steps, RULES) for steps in histories[:_TEXTS_FROM_THE_SEARCH]]
        catalog = _with_indexes(written.query.catalog, proposed)
        for base in {each.sql: each for each in (written, found[0])}.values():
            hopeful = Candidate(bind(base.sql, catalog), base.sql, base.settings, base.steps)
            for offers in rewritten(hopeful, Facts(hopeful.query), RULES):
                found += offers[:_PLACES_OF_A_RULE]
    distinct = {each.sql: each for each in reversed(found) if each.sql != written.sql}
    return [tuned_for(case, each, {}) for each in reversed(distinct.values())]


def variations(case: Case, texts: Iterable[Candidate]) -> Iterator[Candidate]:
    """Some texts, under the settings that favour an index, and with the advice's memory."""
    advice = case.standing[-1].candidate
    memory = {name: value for name, value in advice.settings.items() if name == "work_mem"}
    for text in texts if not case.trials.target.origin.write else ():
        for settings in _FOR_INDEXES:
            yield tuned_for(case, text, memory | settings)


def tuned_for(case: Case, text: Candidate, settings: Mapping[str, str]) -> Candidate:
    # A template's generic plan would ignore the settings.
    custom = {"plan_cache_mode": "force_custom_plan"} if case.trials.target.uses else {}
    return text.under(NO_JIT | text.settings | dict(settings) | custom)


def _with_indexes(catalog: Catalog, proposed: Iterable[Definition]) -> Catalog:
    added: dict[tuple[str, str], list[Index]] = {}
    for each in proposed:
        if each.kind == "btree" and not each.where:
            index = Index(each.name, tuple(key.column for key in each.keys))
            added.setdefault(each.place, []).append(index)
    tables = (
        replace(each, indexes=(*each.indexes, *added[place]))
        if (place := (each.schema, each.name)) in added
        else each
        for each in catalog.tables
    )
    return replace(catalog, tables=tuple(tables))
