"""Whether advice gives the rows that the query as written gives, or could give among ties."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from plancast.advice.safety import left_open, ordered_columns
from plancast.advice.stored import Values
from plancast.advice.ties import how_to_settle
from plancast.postgres.timing import Run, TimedOut, has_workers
from plancast.sql.errors import QueryError
from plancast.sql.query import Query
from plancast.tuning.journal import Verdict
from plancast.tuning.races import FAR_SLOWER, SLOW_MS, Racer, Unproven
from plancast.tuning.result_rows import Result, tolerances
from plancast.tuning.targets import written_out
from plancast.tuning.ties import cuts_a_tie, meets_no_tie, only_ties_differ

_MORE_FOR_TIES = 2


class _DefaultCutOff(Unproven):
    """The advice ran to its end, and the default did not."""


class Reference(NamedTuple):
    """Settings under which the query as written finishes, for when the default does not."""

    settings: dict[str, str]
    after_ms: float  # how long to wait for the default


def first_runs(
    racer: Racer,
    query: Query,
    baseline: Run,
    advised: Run,
    values: Values,
    reference: Reference | None,
    verdict: Verdict,
) -> tuple[float, float, bool]:
    """Compare with the default's rows, or with the reference's if it is cut off."""
    if not reference:
        first = _compare(racer, query, baseline, advised, values)
        if first[0] < SLOW_MS and racer.ties == "same" and "ties" in left_open(query):
            _rule_out_luck(racer, query, baseline, advised, values)
        return first
    limit = min(reference.after_ms, racer.limit_ms())
    if limit < racer.timeout_ms and racer.ties == "same" and "ties" in left_open(query):
        run = Run(written_out(baseline.sql, values), reference.settings)
        is_settled = meets_no_tie(run, query.catalog, racer.stopwatch, racer.limit_ms())
        # Otherwise only the default shows how it breaks them, so it gets all the time there is.
        if not is_settled and (limit := racer.limit_ms()) < racer.timeout_ms:
            return _compare(racer, query, baseline, advised, values)
    try:
        return _compare(replace(racer, left_ms=lambda: limit), query, baseline, advised, values)
    except _DefaultCutOff:
        verdict.reference = reference.settings
    _, ms, is_small = _compare(racer, query, Run(baseline.sql, reference.settings), advised, values)
    return limit, ms, is_small


def agree(racer: Racer, query: Query, default: Run, advised: Run, most_ms: float) -> bool | None:
    """Whether ties leave the result as it must be. None if that takes too long to tell."""
    brief = replace(racer, left_ms=lambda: min(racer.left_ms(), most_ms))
    try:
        if "ties" in left_open(query):
            _compare(brief, query, default, advised, tuple(default.values))
    except Unproven as reason:
        return False if reason.finding in ("tied", "refuted") else None
    except (TimedOut, QueryError):  # Written out, a value may not fit where a bound one does.
        return None
    return True


def _rule_out_luck(racer: Racer, query: Query, baseline: Run, advised: Run, values: Values) -> None:
    """Parallel workers settle ties by who comes first, so rows that agreed once may not again."""
    runs = [each._replace(values=values) for each in (baseline, advised)]
    if not any(has_workers(racer.stopwatch.explain(each, racer.limit_ms())) for each in runs):
        return
    written, is_cut = Run(written_out(baseline.sql, values), baseline.settings), None
    with suppress(TimedOut, QueryError):
        is_cut = cuts_a_tie(written, query.catalog, racer.stopwatch, min(racer.limit_ms(), SLOW_MS))
    if is_cut:
        raise Unproven("tied", f"parallel workers may give other rows, and {_remedy(query)}")
    for _ in range(_MORE_FOR_TIES if is_cut is None else 0):
        _compare(racer, query, baseline, advised, values)


def _remedy(query: Query) -> str:
    return f"{how_to_settle(query)}. --ties any accepts any of the tied rows"


def _compare(
    racer: Racer, query: Query, baseline: Run, advised: Run, values: Values
) -> tuple[float, float, bool]:
    """Compare the results, and return both times and whether the result is small."""
    ordered, limit = ordered_columns(query), racer.limit_ms()
    runs = [Run(written_out(each.sql, values), each.settings) for each in (advised, baseline)]
    try:
        new, old = racer.stopwatch.stream(runs, lambda: Result(ordered), limit)
    except TimedOut as late:
        raise _too_late(racer, runs[1], late, limit) from None
    allowed = tolerances(query, new.columns, racer.settings.float_tolerance)
    same = new.columns == old.columns and new.reader.equals(old.reader, allowed)
    if same is False and new.columns == old.columns and "ties" in left_open(query):
        if racer.ties == "same":
            raise Unproven("tied", f"it gave other rows, and {_remedy(query)}")
        same = only_ties_differ(
            query, runs, (new.reader, old.reader), allowed, racer.stopwatch, racer.limit_ms()
        )
        if not same:
            raise Unproven("tied", "it gave other rows, and they are not shown to be ties")
    if same is None:
        reason = "the result has too many rows to compare its floats with a tolerance"
        raise Unproven("unmeasured", reason)
    if not same:
        raise Unproven("refuted", "the faster plan gave another result")
    return old.ms, new.ms, old.reader.rows is not None


def _too_late(racer: Racer, baseline: Run, late: TimedOut, limit_ms: float) -> Unproven:
    reason = "the results could not be compared in the time allowed; raise "
    kind = _DefaultCutOff if late.finished else Unproven
    if limit_ms < racer.timeout_ms:
        return kind("open", reason + "--budget")
    if not late.finished and racer.timed(baseline, limit_ms / FAR_SLOWER) < math.inf:
        return Unproven("refuted", "the advice timed out, and the default did not")
    return kind("unmeasured", reason + racer.timeout_name())
