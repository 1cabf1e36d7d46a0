"""The advice that a folder already holds. It goes only when it is refuted or bettered."""

from collections.abc import Hashable
from pathlib import Path

from msgspec import structs

from plancast.advice.safety import why_unsafe
from plancast.advice.stored import FILE, TOLERATED, Entry, read_entries
from plancast.queries.catalog import Catalog
from plancast.queries.errors import QueryError
from plancast.sql.binder import bind
from plancast.sql.fingerprint import fingerprint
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

    def __init__(self, folder: Path, catalog: Catalog, targets: list[Target]) -> None:
        entries = read_entries(folder) if (folder / FILE).exists() else []
        self._entries = {_key(each.query): each for each in reversed(entries) if each.advice}
        self._refutations = {key: _why_not(each, catalog) for key, each in self._entries.items()}
        self._keys = [_key(each.sql) if self._entries else None for each in targets]
        for target, key in zip(targets, self._keys, strict=True):
            if key in self._entries and not self._refutations[key]:
                target.earlier = self._entries[key]

    def merged(self, outcomes: list[Outcome]) -> list[Outcome]:
        """The targets' outcomes, and after them one for each query that the workload has lost."""
        by_key = dict(zip(self._keys, outcomes, strict=True))
        absent = []
        for key, earlier in reversed(self._entries.items()):
            if not (outcome := by_key.get(key)):
                absent.append(outcome := Outcome(Entry(earlier.query, weight=0)))
            outcome.refutation = self._refutations[key] or outcome.refutation
            now = outcome.entry
            if outcome.refutation:
                outcome.earlier = "withdrawn"
                now.note = None if now.advice else f"its advice is withdrawn: {outcome.refutation}"
            elif outcome.supersedes:
                assert now.advice and earlier.advice
                is_same = now.advice.transaction() == earlier.advice.transaction()
                outcome.earlier = "proven again" if is_same else "replaced"
            else:
                outcome.earlier, outcome.cut_off_ms, outcome.unverified_ms = "kept", None, None
                outcome.entry = structs.replace(earlier, weight=now.weight)
        return outcomes + absent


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
    if reason := why_unsafe(query, TOLERATED):
        return f"it is not safe: {reason}"
    return entry.assumes.broken_in(catalog) if entry.assumes else entry.note
