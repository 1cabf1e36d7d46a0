"""A run of tuning in a few lines, for a terminal and for the head of the report."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from plancast.tuning.indexes.found import SCRIPT
from plancast.tuning.outcomes import Outcome, Tuned
from plancast.tuning.report.actions import top_actions
from plancast.tuning.report.words import counted, duration, factor, listed_queries

_NOTES_SHOWN, _DISPUTES_SHOWN = 5, 2
_CUT_OFF = "the default was cut off; raise --budget, or else --timeout"
_FATES = {
    "proven again": "proven again",
    "replaced": "replaced by better",
    "kept": "kept as it was, with no new proof",
    "withdrawn": "withdrawn",
}


def summary(tuned: Tuned) -> Iterator[str]:
    before, after = tuned.total_ms()
    own = [each.entry for each in tuned.outcomes if each.entry.weight]  # The rest are from before.
    yield f"{sum(bool(each.advice) for each in own):,} of {len(own):,} queries have advice."
    at_least = "at least " * tuned.at_least
    if after and after == before:
        yield f"Those that were timed took {at_least}{duration(before)}. {coverage(tuned)}"
    elif after:
        yield (
            f"Those that were timed took {at_least}{duration(before)}, and with the advice"
            f" {duration(after)}: {at_least}{factor(before, after)} as fast. {coverage(tuned)}"
        )
    if (indexes := tuned.indexes) and 0 < (ms := indexed_ms(tuned)) < after:
        how = "" if indexes.is_measured else "an estimated "
        too = " too" * (after < before)
        yield f"With {SCRIPT}{too}, they take {how}{duration(ms)}: {at_least}{factor(before, ms)}."
    yield from remarks(tuned)
    yield from indexes.notes if indexes else ()


def indexed_ms(tuned: Tuned) -> float:
    """The time of the timed queries, under their advice and with all that is recommended."""
    total = tuned.total_ms()[1]
    for each in tuned.indexes.helped if tuned.indexes else ():
        if (outcome := tuned.outcomes[each.number - 1]).is_timed:
            ms = outcome.entry.advised_ms or outcome.entry.default_ms or 0
            total -= outcome.entry.weight * max(ms - each.after_ms, 0)
    return total


def what_to_do(tuned: Tuned) -> Iterator[str]:
    """The report's top actions, for the end of the console."""
    if actions := top_actions(tuned):
        yield "What to do first:"
    for number, action in enumerate(actions, start=1):
        yield f"{number:>3}. {action.title}"
        yield f"     Saves {action.saving}. {action.how}" + f" See {action.file}." * bool(
            action.file
        )


def remarks(tuned: Tuned) -> Iterator[str]:
    """What qualifies the speed-up: queries that it leaves out, limits, and earlier advice."""
    untimed: dict[str, list[int]] = defaultdict(list)
    for number, each in enumerate(tuned.outcomes, start=1):
        if each.entry.weight and not each.is_timed:
            note = _CUT_OFF if each.cut_off_ms else each.entry.note or "its advice is kept"
            untimed[note].append(number)
    for note in sorted(untimed, key=lambda note: -len(untimed[note]))[:_NOTES_SHOWN]:
        yield f"Not timed ({listed_queries(untimed[note])}): {note}."
    timed = (each.entry for each in tuned.outcomes if each.is_timed)
    if late := sum((each.note or "").endswith("raise --budget") for each in timed):
        yield f"For {_queries(late)}, there was no time to prove a faster plan; raise --budget."
    if held := sum(each.only_for is not None for each in tuned.advised):
        yield f"The advice for {_queries(held)} is for some values only, as it may slow the others."
    if drawn := sum(bool(each.entry.drawn and each.plans_run) for each in tuned.outcomes):
        yield f"For {_queries(drawn)}, the workload has no values, so they were drawn."
    disputed = [(n, each) for n, each in enumerate(tuned.outcomes, start=1) if each.disputed_ms]
    for number, each in sorted(disputed, key=lambda pair: -pair[1].logged_ms)[:_DISPUTES_SHOWN]:
        yield f"Query {number}: {disagreement(each)}"
    if more := len(disputed[_DISPUTES_SHOWN:]):
        yield f"The logged time of {more:,} more disagrees too."
    if tied := sum(each.is_tied for each in tuned.outcomes):
        yield (
            f"For {_queries(tied)}, a faster plan gave other rows where ties are left open. The"
            " report has the ORDER BY that would settle them; --ties any accepts any of the rows."
        )
    if tuned.role_limit_ms:
        yield f"The role's own timeout held each statement to {duration(tuned.role_limit_ms)}."
    yield from _earlier(tuned)


def disagreement(outcome: Outcome) -> str:
    """Say that a query's logged time and its measured one are far apart, and what may cause it."""
    logged, measured = outcome.disputed_ms or 0, outcome.entry.default_ms or 0
    causes = "other data, a cold cache or a busy server"
    if outcome.entry.drawn:
        causes = f"the drawn values, {causes}"
    elif logged > measured:
        causes = f"a parameter bound as another type than its column's, a lock, {causes}"
    return (
        f"The logged {duration(logged)} and the measured {duration(measured)} disagree. The cause"
        f" may be {causes}."
    )


def coverage(tuned: Tuned) -> str:
    """Say how much of the workload the speed-up stands for."""
    own = [each for each in tuned.outcomes if each.entry.weight]
    timed = [each for each in own if each.is_timed]
    if len(timed) == len(own):
        return "That covers the whole workload."
    covered = f"That covers {len(timed):,} of the {len(own):,} queries"
    if not all(each.logged_ms for each in own):
        return f"{covered}. The others' time is not known, so it is not the whole workload's gain."
    before = sum(each.logged_ms for each in own)
    saved = sum(
        each.logged_ms * (1 - each.entry.advised_ms / each.entry.default_ms)
        for each in timed
        if each.entry.advised_ms and each.entry.default_ms
    )
    share = sum(each.logged_ms for each in timed) / before
    whole = f" By the log's times the whole workload is {factor(before, before - saved)} as fast."
    return f"{covered}, and {share:.0%} of the logged time.{whole * bool(saved)}"


def _queries(count: int) -> str:
    return counted(count, "query", "queries")


def _earlier(tuned: Tuned) -> Iterator[str]:
    fates = Counter(str(each.earlier) for each in tuned.outcomes)
    if counts := [f"{fates[fate]:,} {words}" for fate, words in _FATES.items() if fates[fate]]:
        yield f"Of the folder's earlier advice: {'; '.join(counts)}."
    for number, each in enumerate(tuned.outcomes, start=1):
        if each.earlier == "withdrawn":
            yield f"Withdrawn for query {number}: {each.refutation}."
