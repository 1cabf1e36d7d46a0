"""A design and its plans, as what a run stores: the recommendation, and advice that needs it."""

import math
from collections.abc import Collection, Iterator, Mapping

from plancast.advice.assumptions import assumptions_of
from plancast.advice.hints import hint_comment
from plancast.advice.pinning import Advice
from plancast.advice.safety import TiePolicy, left_open
from plancast.advice.stored import Entry
from plancast.advice.usable import NeededIndex
from plancast.plans.join_tree import JoinTree
from plancast.plans.tree import read_plan
from plancast.postgres.sandbox import Built
from plancast.sql.binder import bind
from plancast.tuning.indexes.cases import NOTHING, Case, Option, Plans, QueryForm, is_gain
from plancast.tuning.indexes.definition import Definition, Design, qualified
from plancast.tuning.indexes.estimator import Estimator
from plancast.tuning.indexes.found import Helped, Indexes, Method, Recommended
from plancast.tuning.indexes.script import statements_of
from plancast.tuning.report.words import listed_queries


def recommendation(estimator: Estimator, design: Design, plans: Plans, method: Method) -> Indexes:
    chooser, installation = estimator.chooser(), estimator.offers.extensions.installation
    catalog, recommended = estimator.offers.catalog, []
    for each in sorted(design, key=lambda each: each.name):
        saving_ms, written_saving_ms = chooser.saving_ms(design, each)
        recommended.append(
            Recommended(
                each.name,
                "statistics" if each.kind == "statistics" else "index",
                qualified(*each.place),
                each.summary,
                statements_of(each, catalog, installation),
                estimator.offers.size(each),
                method,
                round(saving_ms, 3),
                estimator.prices.written(each.place),
                round(written_saving_ms, 3),
                [*_remarks(estimator, each)],
            )
        )
    recommended.sort(key=lambda each: (-each.saving_ms, -each.written_saving_ms))
    helped = [
        *filter(None, (_helped(c, own, design, estimator, method) for c, own in plans.items()))
    ]
    helped.sort(key=lambda each: each.weight * (each.after_ms - each.before_ms))
    return Indexes(method, recommended, helped, search_path=catalog.search_path)


def advice_with_indexes(
    case: Case,
    plans: Mapping[QueryForm, Option],
    built: Mapping[Definition, Built],
    ties: TiePolicy,
) -> Entry | None:
    """What should take the place of a query's advice once the indexes exist, if anything."""
    form, standing = case.fastest(plans), case.standing[-1]
    uses = sorted(plans[form].uses | plans[standing].uses, key=lambda each: each.name)
    indexes = [each for each in uses if each.kind != "statistics"]
    if form is standing or not indexes:
        return None
    query, verdict = case.trials.query, plans[form].verdict
    entry = Entry(case.entry.query, weight=case.entry.weight)
    entry.needs = tuple(NeededIndex(*e.place, e.name, built[e].definition) for e in indexes)
    entry.default_ms = round(plans[case.written].ms, 3)
    if not verdict:
        entry.note = "with the indexes it is as fast as written"
        return entry
    entry.default_ms, entry.advised_ms = verdict.default_ms, verdict.advised_ms
    entry.at_least = case.at_least and plans[case.written].ms >= case.written.ms
    entry.plan, entry.steps, entry.only_for = verdict.plan, form.candidate.steps, verdict.only_for
    entry.values = verdict.values if case.trials.target.uses else []
    entry.assumes, entry.rests_on = assumptions_of(query, with_foreign_keys=True), left_open(query)
    entry.ties = ties if "ties" in entry.rests_on else "same"
    tree = JoinTree(bind(verdict.sql, query.catalog), read_plan(verdict.plan or {}))
    entry.advice = Advice(verdict.sql, verdict.settings, hint_comment(tree, verdict.settings))
    return entry


def numbered(cases: Collection[Case]) -> str:
    return listed_queries(sorted(each.number for each in cases))


def _remarks(estimator: Estimator, definition: Definition) -> Iterator[str]:
    prices, place = estimator.prices, definition.place
    if definition.kind != "statistics" and prices.is_written_heavily(place):
        yield f"It slows each write to a busy table: {prices.written(place):,} rows so far."
    if names := estimator.offers.existing.superseded(definition):
        yield f"It can do the work of {', '.join(names)}, which you may then not need."


def _helped(
    case: Case,
    plans: Mapping[QueryForm, Option],
    design: Design,
    estimator: Estimator,
    method: Method,
) -> Helped | None:
    form, written = case.fastest(plans), plans[case.written]
    is_faster = is_gain(case.before_ms, plans[form].ms)
    is_faster_as_written = is_gain(case.written.today.ms, written.ms)
    uses = (plans[form].uses if is_faster else NOTHING) | (
        written.uses if is_faster_as_written else NOTHING
    )
    if not uses or math.isinf(case.before_ms):
        return None
    # An estimated plan may have been seen with a narrower index.
    chosen = {
        min(design & ({e} | estimator.wider.get(e, NOTHING)), key=lambda d: (d != e, d.name))
        for e in uses
    }
    # A template's times here are for more of its values than its entry's may be.
    is_timed = math.isfinite(case.written.ms)
    scale = case.written.ms / case.written.today.ms if case.trials.target.uses and is_timed else 1
    before_ms, candidate = case.standing[-1].ms if is_timed else case.before_ms, form.candidate
    return Helped(
        case.number,
        case.entry.weight,
        before_ms,
        round(min(scale * plans[form].ms, before_ms), 3) if is_faster else before_ms,
        sorted(each.name for each in chosen),
        method,
        at_least=case.at_least and not case.entry.advice,
        sql=candidate.sql if candidate.sql != case.written.candidate.sql else None,
        settings=candidate.settings,
        steps=candidate.steps,
        written_ms=round(scale * written.ms, 3) if is_faster_as_written else None,
    )
