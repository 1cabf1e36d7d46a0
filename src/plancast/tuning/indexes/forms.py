"""A tuned query's forms: those that run today, and others that an index may make faster."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from plancast.advice.planner_settings import NO_JIT
from plancast.rewrites.rules import RULES
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog, Index
from plancast.sql.errors import QueryError
from plancast.sql.properties import Facts
from plancast.tuning.candidate import Candidate
from plancast.tuning.indexes.cases import Case, QueryForm
from plancast.tuning.indexes.definition import Definition, Place
from plancast.tuning.moves.rules import replayed, rewritten, without_layout
from plancast.tuning.outcomes import Outcome
from plancast.tuning.trials import Trials

_PLACES_OF_A_RULE, _TEXTS_FROM_THE_SEARCH = 2, 3


def case_of(number: int, trials: Trials, outcome: Outcome) -> Case:
    entry, catalog = outcome.entry, trials.query.catalog
    ms = entry.default_ms or outcome.cut_off_ms or math.inf
    forms = [QueryForm(trials.default.candidate, ms, entry.default_plan)]
    if advice := entry.advice:
        advised = Candidate(bind(advice.sql, catalog), advice.sql, advice.settings, entry.steps)
        forms.append(QueryForm(advised, entry.advised_ms or math.inf, entry.plan))
    at_least = entry.at_least or bool(outcome.cut_off_ms)
    return Case(number, trials, entry, forms, at_least, bool(trials.target.origin.write))


def other_texts(case: Case, proposed: Iterable[Definition]) -> list[Candidate]:
    """The search's best texts with no join order, and each rule's rewrite of the standing ones.

    Some rules apply only where there is an index, so they are shown those that are proposed.
    """
    if case.is_fixed:
        return []
    written, found = case.written.candidate, []
    fastest = [case.standing[-1].candidate, *(each.candidate for each in case.trials.finished)]
    histories = [*dict.fromkeys(tuple(without_layout(each.steps)) for each in fastest)]
    with suppress(QueryError):
        found += [replayed(written, steps, RULES) for steps in histories[:_TEXTS_FROM_THE_SEARCH]]
        catalog = with_indexes(written.query.catalog, proposed)
        for base in {each.sql: each for each in (written, found[0])}.values():
            hopeful = Candidate(bind(base.sql, catalog), base.sql, base.settings, base.steps)
            for offers in rewritten(hopeful, Facts(hopeful.query), RULES):
                found += offers[:_PLACES_OF_A_RULE]
    distinct = {each.sql: each for each in reversed(found) if each.sql != written.sql}
    return [tuned_for(case, each, {}) for each in reversed(distinct.values())]


def tuned_for(case: Case, text: Candidate, settings: Mapping[str, str]) -> Candidate:
    # A template's generic plan would ignore the settings.
    custom = {"plan_cache_mode": "force_custom_plan"} if case.trials.target.uses else {}
    return text.under(NO_JIT | text.settings | dict(settings) | custom)


def with_indexes(catalog: Catalog, proposed: Iterable[Definition]) -> Catalog:
    added: dict[Place, list[Index]] = {}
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
