"""Find the stored advice for a statement that an application sends."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from plancast.advice.usable import General, NeededIndex, Usable
from plancast.advice.values import are_same, has_type, is_served
from plancast.sql.errors import QueryError
from plancast.sql.fingerprint import Argument, Fingerprint, Slot, bound, fingerprint
from plancast.sql.quoting import sql_string
from plancast.sql.recurrence import Recurrence
from plancast.sql.templates import Filler

if TYPE_CHECKING:
    from plancast.advice.stored import Entry

AnyEntry: TypeAlias = "Entry | Usable"

_NO_SPACE = str.maketrans("", "", " \t\n\r\f\v")
# With bound values, the same few texts come again and again.
_REMEMBERED_CHARACTERS = 10_000
_remembered_fingerprint = lru_cache(maxsize=512)(fingerprint)


class Match(NamedTuple):
    number: int  # the line of advice.jsonl
    entry: AnyEntry  # that line's, or its `with_indexes`
    sql: str  # the advised text, with the statement's values and its placeholders
    rests_on: tuple[str, ...]
    until: tuple[NeededIndex, ...]  # It no longer applies once all of these exist.


class _Template:
    def __init__(
        self,
        rank: int,
        number: int,
        entry: AnyEntry,
        texts: General,
        until: tuple[NeededIndex, ...],
    ) -> None:
        self.rank, self.number, self.entry, self.texts = rank, number, entry, texts
        self.until = until
        self._last: Recurrence | None = None
        self.words, self.slots = fingerprint(texts.query)
        runs = groupby(self.words, key=lambda word: word is not None and " " not in word)
        self.runs = [_squeezed("".join(filter(None, run))) for is_text, run in runs if is_text]

    def fingerprint_of(self, sql: str, is_bound: bool) -> Fingerprint:
        """The fingerprint of a statement like this template, and so likely like the last one."""
        if len(sql) >= _REMEMBERED_CHARACTERS:
            return fingerprint(sql)
        if is_bound:
            return _remembered_fingerprint(sql)
        if not (found := self._last and self._last.read(sql)):
            self._last = Recurrence(sql, found := fingerprint(sql))
        return found

    def advice_for(self, given: list[Slot]) -> str | None:
        """The advised text, if it serves a statement with these slots."""
        found: dict[int, Slot] = {}
        if (not (pairs := _paired(self.slots, given)) and given) or not _keeps_types(pairs):
            return None
        for ours, theirs in pairs:
            if not ours.number:
                if not are_same(ours, theirs):
                    return None
                continue
            if not has_type(theirs, ours):
                return None
            if theirs.uncast and theirs.type == ours.type:  # The advice has that cast already.
                theirs = theirs.uncast
            first = found.setdefault(ours.number, theirs)
            if first is not theirs and not are_same(first, theirs):
                return None
            if first.text != theirs.text:
                found[ours.number] = first._replace(text=_typed_at_each_use(first))
        return self._filler.filled(found) if is_served(found, self.texts.only_for) else None

    @cached_property
    def _filler(self) -> Filler:
        return Filler(self.texts.sql)


class Matcher:
    """Matches statements whatever their spacing, comments and the case of their keywords."""

    def __init__(self, entries: Iterable[AnyEntry]) -> None:
        self._by_head: dict[str, list[_Template]] = {}
        found = (
            (number, *each)
            for number, entry in enumerate(entries, start=1)
            for each in _choices(entry)
        )
        for rank, each in enumerate(found):
            with suppress(QueryError):
                template = _Template(rank, *each)
                self._by_head.setdefault(template.runs[0], []).append(template)
        self._heads = tuple(self._by_head)

    def matches(self, sql: str, arguments: Sequence[Argument] = ()) -> Iterator[Match]:
        """Each piece of advice for a statement, in order. `arguments` are its placeholders'."""
        if not (templates := self._resembling(sql)):
            return
        try:
            words, given = templates[0].fingerprint_of(sql, bool(arguments))
            given = [bound(each, arguments) for each in given]
        except (QueryError, IndexError):
            return
        last = None
        for each in templates:
            if each.entry is not last and each.words == words:
                with suppress(QueryError):
                    if text := each.advice_for(given):
                        last = each.entry
                        yield Match(each.number, last, text, each.texts.rests_on, each.until)

    def may_match(self, sql: str) -> bool:
        """A quick test, which a text also passes with a driver's marks for its values."""
        return bool(self._resembling(sql))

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
            heads = [each for each in self._heads if each.startswith(head[: len(each)])]
            found = [template for each in heads for template in self._by_head[each]]
        elif text.startswith(self._heads):
            found = [
                template
                for each in filter(text.startswith, self._heads)
                for template in self._by_head[each]
                if all(map(text.__contains__, template.runs))
            ]
        else:
            return []
        return sorted(found, key=lambda each: each.rank)


def _choices(entry: AnyEntry) -> Iterator[tuple[AnyEntry, General, tuple[NeededIndex, ...]]]:
    """What may be run for one line's statements, and until when. A write is never advised."""
    if entry.write:
        return
    own = list(_texts_of(entry))
    if indexed := entry.with_indexes:
        yield from ((indexed, each, ()) for each in _texts_of(indexed))
        is_same = indexed.advice and entry.advice and indexed.advice.sql == entry.advice.sql
        if is_same and indexed.sent == entry.sent:
            yield from ((indexed, each, ()) for each in own[1:])
    # Today's advice was not measured with the indexes, and may keep a plan from using them.
    yield from ((entry, each, indexed.needs if indexed else ()) for each in own)


def _texts_of(entry: AnyEntry) -> Iterator[General]:
    """The advice as it was proven, and then for other values."""
    if entry.advice:
        yield General(entry.sent or entry.query, entry.advice.sql, entry.only_for, entry.rests_on)
        yield from filter(None, [entry.general])


def _paired(ours: list[Slot], theirs: list[Slot]) -> list[tuple[Slot, Slot]]:
    """A template's list goes item by item. Nothing, if a list is of another kind or length."""
    pairs: list[tuple[Slot, Slot]] = []
    for one, other in zip(ours, theirs, strict=True):
        if not one.is_list:
            pairs.append((one, other))
        elif (one.kind, len(one.items)) != (other.kind, len(other.items)) or (
            (one.cast or other.cast) and one.type != other.type
        ):
            return []
        else:
            pairs += zip(one.items, other.items, strict=True)
    return pairs


def _keeps_types(pairs: list[tuple[Slot, Slot]]) -> bool:
    """Whether each value that is bound with no type gets the same one in the advice.

    That of its first use holds for all, and the advice has kept the order only among the uses of
    one placeholder of its own.
    """
    firsts: dict[int, tuple[int, str]] = {}
    for ours, theirs in pairs:
        for each in theirs.items or (theirs,):
            if each.number and not (each.uncast or each).type:
                place = ours.number or -ours.start
                first, cast = firsts.setdefault(each.number, (place, each.type))
                if first != place and not (cast and cast == each.type):
                    return False
    return True


def _typed_at_each_use(slot: Slot) -> str:
    """A value's text, with a literal for each placeholder that has no type."""
    if slot.kind == "in":
        return ", ".join(map(_typed_at_each_use, slot.items))
    if slot.type or not slot.number:
        return slot.text
    return "NULL" if slot.constant is None else sql_string(slot.constant)


def _squeezed(text: str) -> str:
    return text.lower().translate(_NO_SPACE)
