"""Give values to the templates of a workload that has none, within a share of the budget."""

from collections.abc import Sequence

from plancast.advice.safety import why_unsafe
from plancast.advice.spans import elements_of
from plancast.advice.stored import TOLERATED
from plancast.postgres.timing import Interrupted
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.sql.query import Query
from plancast.tuning.journal import DrawnValues
from plancast.tuning.report.words import duration
from plancast.tuning.settings import TuneSettings
from plancast.tuning.targets import Target
from plancast.tuning.trials import ServerSession
from plancast.tuning.values.fit import Means, fitted

_SHARE, _MOST_SHARE = 0.15, 0.3  # of the budget; past the second, templates go without
_RUNS, _LEAST_MS, _LONGEST_RUN_MS = 8, 500, 2000  # what a template's part of the share follows
_CHANGED = 3  # A mean this many times as large or small has its values drawn anew.


def draw_missing(
    targets: Sequence[Target], session: ServerSession, settings: TuneSettings
) -> list[Target]:
    """The costliest go first. Returns those that the server refused; they get a `problem`."""
    journal, budget = session.journal, settings.budget
    ranked = sorted(targets, key=lambda each: (-each.logged_ms, -each.weight))
    pending = [each for each in ranked if each.lacks_values and not each.problem]
    for target in pending:
        target.origin = target.origin._replace(drawn=None)
    for target in pending[settings.max_queries :]:
        target.problem = f"it is not among the {settings.max_queries:,} costliest queries"
    wants = [
        _RUNS * min(each.logged_ms / each.weight, _LONGEST_RUN_MS) + _LEAST_MS
        for each in pending[: settings.max_queries]
    ]
    started, refused = journal.seconds, []
    for i, target in enumerate(pending[: settings.max_queries]):
        spent = journal.seconds - started
        allowed_ms = 1000 * max(_SHARE * budget - spent, 0) * wants[i] / sum(wants[i:])
        if not (drawn := _remembered(target, session)) and spent > _MOST_SHARE * budget:
            target.problem = "the budget ran out before values were drawn for it; raise --budget"
            continue
        try:
            query = bind(target.sql, session.catalog)
            if reason := why_unsafe(query, TOLERATED):
                target.problem = reason
                continue
            drawn = drawn or _drawn(target, query, session, min(allowed_ms, 3 * wants[i]))
        except (QueryError, Interrupted) as error:
            target.problem = str(error)
            refused.append(target)
            continue
        target.uses = dict.fromkeys(drawn.sets, target.weight / len(drawn.sets))
        target.lacks_values = False
        target.origin = target.origin._replace(drawn=_sentence(drawn, _means(target)))
    return refused


def _means(target: Target) -> Means:
    rows = None if target.logged_rows is None else target.logged_rows / target.weight
    return Means(target.logged_ms / target.weight or None, rows)


def _remembered(target: Target, session: ServerSession) -> DrawnValues | None:
    """A later run goes on with the same values, so that its measurements still count."""
    drawn = session.journal.drawn.get(target.sql)
    least, most = sorted((_means(target).ms or 1, (drawn and drawn.recorded_ms) or 1))
    return drawn if most < _CHANGED * least else None


def _drawn(target: Target, query: Query, session: ServerSession, allowed_ms: float) -> DrawnValues:
    means, blank = _means(target), max(target.uses, key=target.uses.__getitem__)
    lengths = {n: len(elements_of(each)) for n, each in enumerate(blank, start=1) if each}
    found = fitted(query, session.stopwatch, means, lengths, allowed_ms)
    session.journal.add(drawn := DrawnValues(target.sql, found.sets, means.ms, *found.measured))
    return drawn


def _sentence(drawn: DrawnValues, means: Means) -> str:
    text = "The workload has no values for it, so they were drawn from its tables."
    if drawn.ms is not None:
        text += f" They took {_figures(Means(drawn.ms, drawn.rows))}."
    text += f" The recorded mean is {_figures(means)}." if means.ms else ""
    return f"{text} To tune with your own, give a log or write them into the query."


def _figures(means: Means) -> str:
    rows = "" if means.rows is None else f" for {means.rows:,.0f} row{'s' * (means.rows != 1)}"
    return f"{duration(means.ms or 0)}{rows}"
