"""The advice that a folder already holds. It goes only when it is refuted or bettered."""

from collections.abc import Hashable
from pathlib import Path

from msgspec import structs

from plancast.advice.stored import FILE, Entry, read_entries
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.fingerprint import fingerprint
from plancast.tuning.indexes.effect import in_effect
from plancast.tuning.journal import Verdict
from plancast.tuning.outcomes import Outcome
from plancast.tuning.targets import Target

HELD_WORTH = 0.8  # of a saving that is for the logged values only


def worth(advice: Verdict | Entry) -> float:
    """The share of the time that advice saves, and less if it is for some values only."""
    saved = 1 - (advice.advised_ms or 1) / (advice.default_ms or 1)
    return saved * (1 if advice.only_for is None else HELD_WORTH)


class EarlierAdvice:
    """Gives each target its earlier advice, and after the run decides what becomes of each."""

    def __init__(self, folder: Path, dsn: str, catalog: Catalog, targets: list[Target]) -> None:
        entries = in_effect(dsn, read_entries(folder)) if (folder / FILE).exists() else []
        self._earlier = [(_key(e.query), e, _why_not(e, catalog)) for e in entries if e.advice]
        self._keys = [_key(each.sql) if self._earlier else None for each in targets]
        firsts = {key: entry for key, entry, problem in reversed(self._earlier) if not problem}
        for target, key in zip(targets, self._keys, strict=True):
            target.earlier = firsts.get(key)
        self._measured = {id(each.earlier) for each in targets}

    def merged(self, outcomes: list[Outcome]) -> list[Outcome]:
        """The targets' outcomes, and after them the advice for other queries or other values."""
        by_key, others = dict(zip(self._keys, outcomes, strict=True)), []
        for key, earlier, problem in self._earlier:
            outcome = by_key.get(key)
            problem = problem or (
                outcome.refutation if outcome and id(earlier) in self._measured else None
            )
            if outcome and outcome.entry.advice and not problem:
                rest = _for_other_values(earlier, outcome.entry)
                if outcome.supersedes or (rest and rest.only_for):
                    if id(earlier) in self._measured:
                        is_same = _is_same(earlier, outcome.entry)
                        outcome.earlier = "proven again" if is_same else "replaced"
                    if not rest:
                        continue
                    earlier = rest
            if not outcome or outcome.earlier:
                others.append(outcome := Outcome(Entry(earlier.query, weight=0)))
            if problem:
                outcome.earlier, outcome.refutation = "withdrawn", problem
                if not outcome.entry.advice:
                    outcome.entry.note = f"its advice is withdrawn: {problem}"
            else:
                outcome.earlier, outcome.cut_off_ms, outcome.unverified_ms = "kept", None, None
                outcome.is_tied = False
                weight, later = outcome.entry.weight, outcome.entry.with_indexes
                outcome.entry = structs.replace(earlier, weight=weight, with_indexes=later)
        return outcomes + others


def _is_same(one: Entry, other: Entry) -> bool:
    assert one.advice and other.advice
    return one.advice.transaction() == other.advice.transaction()


def _for_other_values(earlier: Entry, now: Entry) -> Entry | None:
    """Earlier advice for just the values that new advice leaves as written, if there are any.

    If it is the same advice, `now` takes those values over.
    """
    if now.only_for is None or (now.drawn and earlier.drawn):  # The new spans replace the old.
        return None
    if earlier.only_for is None:  # The same advice has just been found to harm some values.
        return None if _is_same(earlier, now) else earlier
    rest = [each for each in earlier.only_for if each not in now.only_for]
    if rest and _is_same(earlier, now) and rest[0].keys() == now.only_for[0].keys():
        now.only_for = now.only_for + rest
        return None
    return structs.replace(earlier, only_for=rest) if rest else None


def _key(sql: str) -> Hashable:
    try:
        words, slots = fingerprint(sql)
    except QueryError:
        return sql
    return words, *(slot.text for slot in slots)


def _why_not(entry: Entry, catalog: Catalog) -> str | None:
    try:
        query = bind(entry.query, catalog)
    except QueryError:
        return None  # It may be another database's, and is never applied to this one.
    if reason := entry.why_unsafe(query):
        return f"it is not safe: {reason}"
    return entry.assumes.broken_in(catalog) if entry.assumes else entry.note
