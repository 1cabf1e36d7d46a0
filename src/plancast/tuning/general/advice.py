"""Give proven advice its `general` form, for the values that it is measured not to slow down.

The rules are applied anew to the query with placeholders, so the new text is right for any value
by their preconditions. A rule that needed the constant no longer applies, and the constant stays.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import combinations

from plancast.advice.safety import left_open, why_unsafe
from plancast.advice.stored import TOLERATED, Entry, Values
from plancast.advice.usable import Bound, General
from plancast.plans.join_tree import JoinTree
from plancast.plans.tree import read_plan
from plancast.postgres.timing import STATEMENT_FAILURES, Run
from plancast.rewrites.layouts import Layout, Layouts
from plancast.rewrites.rules import RULES
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.placeholder_types import without_casts
from plancast.sql.properties import Facts
from plancast.sql.query import Query
from plancast.tuning.candidate import Candidate
from plancast.tuning.general.loosening import Role, loosened, roles_in
from plancast.tuning.journal import Verdict
from plancast.tuning.moves.layouts import LayoutMoves
from plancast.tuning.moves.rules import replayed, without_layout
from plancast.tuning.races import Racer, Unproven
from plancast.tuning.targets import Target
from plancast.tuning.trials import outline
from plancast.tuning.values.reach import reach

_MOST_OF_THE_REST = 0.5  # for any one query but the last
_AS_FAST = 1.5  # the most that another plan may take of the proven one's time
_ROLES: tuple[Role, ...] = ("page", "date", "list", "cast")  # The later are given up first.
_FAILURES = (*STATEMENT_FAILURES, Unproven)


def seconds_for_general(budget: float, targets: Iterable[Target]) -> float:
    """What the search leaves for it, if any query can have it: 6 s of 1 min, 22 s of 10."""
    is_due = any(each.origin.drawn or _has_roles(each.sql, [*each.uses]) for each in targets)
    return min(0.1 * budget, 4 + 0.03 * budget) * is_due


def _has_roles(sql: str, values: list[Values]) -> bool:
    with suppress(QueryError, IndexError):
        return bool(roles_in(sql, values[0] if values else ()))
    return False


def add_general_advice(racer: Racer, catalog: Catalog, entries: Iterable[Entry]) -> None:
    """While time lasts, first for the entries that save most for the time that they take."""
    advised = [each for each in entries if each.advice]
    advised.sort(key=lambda e: -e.weight * (e.default_ms or 0) / max(e.advised_ms or 0, 1))
    last = next((each for each in reversed(advised) if _has_roles(each.query, each.values)), None)
    for entry in advised:
        with suppress(*_FAILURES):
            entry.general = _general(racer if entry is last else _hurried(racer), catalog, entry)
        with suppress(*_FAILURES):
            entry.general = (
                for_any_types(catalog, entry) if entry.drawn else None
            ) or entry.general


def _hurried(racer: Racer) -> Racer:
    return racer.sparing((1 - _MOST_OF_THE_REST) * racer.left_ms())


def _general(racer: Racer, catalog: Catalog, entry: Entry) -> General | None:
    values = entry.values[0] if entry.values else ()
    held = {n for n, each in (entry.only_for or [{}])[0].items() if isinstance(each, str)}
    roles, tried = roles_in(entry.query, values), set[str]()
    for wanted in _subsets([each for each in _ROLES if each in roles]):
        loose = loosened(entry.query, values, wanted)
        free = {n for n in loose.numbers if n in held or n > len(values)}
        if loose.sql in tried or (loose.sql == entry.query and not free):
            continue
        tried.add(loose.sql)
        with suppress(QueryError):
            query = bind(loose.sql, catalog)
            if _asks_more(query, entry):
                continue
            if advised := _advised(racer, query, loose.values, entry):
                only_for = _only_for(racer, query, advised, entry, free)
                return General(loose.sql, advised.sql, only_for, left_open(query))
    return None


def for_any_types(catalog: Catalog, entry: Entry) -> General | None:
    """Normalized text was given casts by guess. They can go, if the rules do as well without."""
    assert entry.advice
    known = entry.general or General(entry.query, entry.advice.sql, entry.only_for, entry.rests_on)
    if (bare := without_casts(known.query)) == known.query:
        return None
    query = bind(bare, catalog)
    if _asks_more(query, entry):
        return None
    again = replayed(Candidate.written(query), without_layout(entry.steps), RULES)
    old, new = ("".join(without_casts(sql).split()) for sql in (known.sql, again.sql))
    is_same = old == new or not entry.steps
    return General(bare, again.sql, known.only_for, left_open(query)) if is_same else None


def _asks_more(query: Query, entry: Entry) -> bool:
    """Whether a looser query is unsafe, or leaves open what the proven one did not."""
    return bool(why_unsafe(query, TOLERATED) or {*left_open(query)} - {*entry.rests_on, "errors"})


def _subsets(roles: list[Role]) -> Iterator[tuple[Role, ...]]:
    return (each for size in range(len(roles), 0, -1) for each in combinations(roles, size))


def _advised(racer: Racer, query: Query, values: Values, entry: Entry) -> Run | None:
    """The query after the entry's steps, if it gets the proven plan or one that is as fast."""
    assert entry.advice
    settings, steps = entry.advice.settings, without_layout(entry.steps)
    if query.sql == entry.query:
        return Run(entry.advice.sql, settings, values)
    base = replayed(Candidate.written(query), steps, RULES)
    if len(base.steps) < len(steps):
        return None
    proven = Run(entry.advice.sql, settings, entry.values[0] if entry.values else ())
    plan, texts = racer.stopwatch.explain(proven, racer.limit_ms()), [base.sql]
    if len(steps) < len(entry.steps):  # Its joins are laid out as in the proven plan.
        moves = LayoutMoves(base, Layouts(Facts(base.query)))
        tree = JoinTree(base.query, read_plan(plan["Plan"]))
        texts = [moves.candidate(each, {}).sql for each in (moves.of(tree), Layout(tree.joins))]
    for run in (Run(sql, settings, values) for sql in dict.fromkeys(texts)):
        if outline(racer.stopwatch.explain(run, racer.limit_ms())) == outline(plan):
            return run
        old, new = racer.race(proven, run, entry.advised_ms or 0)
        if new < math.inf and racer.is_gain(entry.default_ms or 0, new) and new < _AS_FAST * old:
            return run
    return None


def _only_for(
    racer: Racer, query: Query, advised: Run, entry: Entry, free: set[int]
) -> list[Bound] | None:
    """The entry's own bounds, with the `free` placeholders as far as they can go."""
    verdict = Verdict(sql=advised.sql, settings={**advised.settings}, values=[(*advised.values,)])
    verdict.default_ms, verdict.advised_ms = entry.default_ms, entry.advised_ms
    spans = reach(racer, query, verdict, only=free) if free else {}
    bounds = [spans | {n: v for n, v in b.items() if n not in free} for b in entry.only_for or [{}]]
    return [each for i, each in enumerate(bounds) if each and each not in bounds[:i]] or None
