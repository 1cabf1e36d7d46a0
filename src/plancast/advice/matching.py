"""Find the stored advice for a statement that an application sends."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from plancast.advice.stored import Bound, Entry
from plancast.sql.errors import QueryError
from plancast.sql.fingerprint import Slot, filler, fingerprint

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
        self.filled = filler(entry.advice.sql)
        runs = groupby(self.words, key=lambda word: word is not None)
        self.runs = [_squeezed("".join(filter(None, run))) for is_text, run in runs if is_text]

    def literals(self, given: list[Slot]) -> dict[int, str] | None:
        """The text for each placeholder, if the advice serves a statement with these slots."""
        literals, bound = dict[int, str](), dict[int, Slot]()
        for ours, theirs in zip(self.slots, given, strict=True):
            if not ours.number:
                if _spelling(theirs) != _spelling(ours):
                    return None
                continue
            # The advice has the template's own cast already.
            text = theirs.text.removesuffix(f"::{theirs.cast}") if ours.cast else theirs.text
            if not _has_type(theirs, ours) or literals.setdefault(ours.number, text) != text:
                return None
            bound[ours.number] = theirs
        only_for = self.entry.only_for
        is_served = only_for is None or any(_are(bound, values) for values in only_for)
        return literals if is_served else None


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
        head, _, rest = text.partition("/*")
        if rest and not any(mark in head for mark in ("'", '"', "$", "--")):
            comment, _, after = rest.partition("*/")
            text = text if "/*" in comment else head + after
        head = text.partition("--")[0].partition("/*")[0].partition("*/")[0]
        if head != text:  # Only the lexer can tell a comment from a literal.
            return [t for t in self._templates if t.runs[0].startswith(head[: len(t.runs[0])])]
        return [
            each
            for each in self._templates
            if text.startswith(each.runs[0]) and all(map(text.__contains__, each.runs))
        ]


def _squeezed(text: str) -> str:
    return text.lower().translate(_NO_SPACE)


def _spelling(slot: Slot) -> str:
    """NULL, TRUE and FALSE are keywords."""
    return slot.text.lower() if slot.text.isalpha() else slot.text


def _has_type(given: Slot, tuned: Slot) -> bool:
    """A rewritten sum or average relies on the types of the placeholders in it."""
    is_integer = given.text.lstrip("- ").isdigit()
    is_compared_number = tuned.cast == "numeric" and is_integer and given.is_whole_operand
    return tuned.cast.lower() in ("", given.cast.lower()) or is_compared_number


def _are(bound: dict[int, Slot], values: Bound) -> bool:
    return all(n in bound and _is(bound[n], value) for n, value in values.items())


def _is(slot: Slot, value: str | None) -> bool:
    """Whether a literal is a logged value, though a driver may spell it otherwise."""
    if value is None or slot.constant is None:
        return value is None and slot.text.lower().startswith("null")
    if "'" not in slot.text and slot.constant.lower() in _TRUTHS.values():
        return slot.constant.lower() == _TRUTHS.get(value, value.lower())
    with suppress(ArithmeticError, ValueError):
        if "'" not in slot.text:
            return Decimal(slot.constant) == Decimal(value)
        if slot.cast.lower().startswith(("date", "timestamp")):
            return datetime.fromisoformat(slot.constant) == datetime.fromisoformat(value)
    return slot.constant == value
