"""Find the stored advice for a statement that an application sends."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from plancast.advice.stored import Bound, Entry
from plancast.queries.errors import QueryError
from plancast.sql.fingerprint import Slot, fingerprint, slot_filler

_NO_SPACE = str.maketrans("", "", " \t\n\r\f\v")
_TRUTHS = {"t": "true", "f": "false"}  # as a log spells them


class Match(NamedTuple):
    number: int  # the line of advice.jsonl
    entry: Entry
    sql: str  # the advised text, with the statement's values


class _Template:
    def __init__(self, number: int, entry: Entry) -> None:
        assert entry.advice
        self.number, self.entry = number, entry
        self.words, self.slots = fingerprint(entry.query)
        self.filled = slot_filler(entry.advice.sql)
        runs = groupby(self.words, key=lambda word: word is not None)
        self.runs = [_squeezed("".join(filter(None, run))) for is_text, run in runs if is_text]

    def literals(self, given: list[Slot]) -> dict[int, str] | None:
        """The text for each placeholder, if the advice serves a statement with these slots."""
        pairs = list(zip(self.slots, given, strict=True))
        bound = {ours.number: theirs for ours, theirs in pairs if ours.number}
        if not all(_fits(theirs, ours, bound) for ours, theirs in pairs):
            return None
        only_for = self.entry.only_for
        if only_for is not None and not any(_are(bound, values) for values in only_for):
            return None
        return {number: slot.text for number, slot in bound.items()}


class Matcher:
    """Matches statements whatever their spacing, comments and the case of their keywords."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        numbered = enumerate(entries, start=1)
        self._templates = [_Template(*each) for each in numbered if each[1].advice]

    def matches(self, sql: str) -> Iterator[Match]:
        """Each piece of advice for a statement that has its values written out, in order."""
        if not (templates := self._resembling(sql)):
            return
        try:
            words, given = fingerprint(sql)
        except QueryError:
            return
        for each in templates:
            if each.words == words and (literals := each.literals(given)) is not None:
                yield Match(each.number, each.entry, each.filled(literals))

    def _resembling(self, sql: str) -> list[_Template]:
        """Rule out most templates by their text, which is far quicker than tokenizing."""
        text = _squeezed(sql).rstrip(";")
        # Frameworks put their tags at either end.
        if text.endswith("*/") and "--" not in text:
            text = text.rpartition("/*")[0]
        if text.startswith("/*"):
            text = text.partition("*/")[2]
        if "--" in text or "/*" in text or "*/" in text:
            return self._templates
        return [
            each
            for each in self._templates
            if text.startswith(each.runs[0]) and all(map(text.__contains__, each.runs))
        ]


def _squeezed(text: str) -> str:
    return text.lower().translate(_NO_SPACE)


def _fits(given: Slot, tuned: Slot, bound: dict[int, Slot]) -> bool:
    """A rewritten sum or average relies on the types of the placeholders in it."""
    if not tuned.number:
        return given.text == tuned.text
    is_compared_number = tuned.cast == "numeric" and given.value is not None and not given.cast
    has_type = tuned.cast.lower() in ("", given.cast.lower()) or is_compared_number
    return has_type and given.text == bound[tuned.number].text


def _are(bound: dict[int, Slot], values: Bound) -> bool:
    return all(n in bound and _is(bound[n], value) for n, value in values.items())


def _is(slot: Slot, value: str | None) -> bool:
    spelt = slot.text.lower()
    if value is None:
        return spelt == "null"
    return slot.constant == value or spelt == _TRUTHS.get(value, value.lower()) in _TRUTHS.values()
