"""A query with placeholders for the values that an application is likely to change."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from plancast.advice.spans import position
from plancast.advice.stored import Values
from plancast.sql.fingerprint import Slot, edited, fingerprint

# "cast" is that of a date: without it, the placeholder takes the date however it is sent.
Role = Literal["page", "date", "list", "cast"]

_BEFORE_PAGE = ("limit", "offset", "first", "next")
_DATE_TYPES = ("", "date", "timestamp", "timestamptz")


class Loosened(NamedTuple):
    sql: str
    values: Values  # with which it is the query that it was made from
    numbers: set[int]  # of the placeholders, old and new, that have a wanted role


def roles_in(sql: str, values: Values) -> set[Role]:
    found = list(_with_roles(sql, values))
    has_cast = any(_is_cast_spare(slot, role) for slot, role in found)
    return {role for _, role in found} | ({"cast"} if has_cast else set())


def loosened(sql: str, values: Values, wanted: Collection[Role]) -> Loosened:
    """The placeholders that it had keep their numbers. Equal dates or lists share a new one.

    >>> loosened("SELECT 1 WHERE a IN (1, 2) AND b = $1 AND c > date '2024-01-01' LIMIT 5",
    ...          ("x",), ["page", "date", "list", "cast"])[:2]  # doctest: +NORMALIZE_WHITESPACE
    ('SELECT 1 WHERE a = ANY ($2) AND b = $1 AND c > $3 LIMIT $4',
     ('x', '{1,2}', '2024-01-01', '5'))
    """
    edits, numbers, added = [], set[int](), dict[object, tuple[int, str | None]]()
    for slot, role in _with_roles(sql, values):
        if role not in wanted:
            continue
        key = slot.start if role == "page" else (slot.value, slot.type)
        number = slot.number or added.setdefault(key, (len(values) + len(added) + 1, slot.value))[0]
        numbers.add(number)
        is_bare = "cast" in wanted and _is_cast_spare(slot, role)
        if slot.number and not is_bare:
            continue
        if slot.clause:
            start, stop, word = slot.clause
            cast = "::numeric[]" * any(each.type == "numeric" for each in slot.items)
            edits.append((start, stop, f"{word.upper()} (${number}{cast})"))
        else:
            cast = f"::{slot.cast}" if slot.cast and role == "date" and not is_bare else ""
            edits.append((slot.start, slot.stop, f"${number}{cast}"))
    return Loosened(edited(sql, edits), (*values, *(v for _, v in added.values())), numbers)


def _with_roles(sql: str, values: Values) -> Iterator[tuple[Slot, Role]]:
    words, slots = fingerprint(sql)
    places = (i for i, word in enumerate(words) if word is None)
    for slot, i in zip(slots, places, strict=True):
        value = values[slot.number - 1] if slot.number else slot.value
        if value is None or any(each.number for each in slot.items):
            continue
        if slot.clause:
            yield slot, "list"
        elif words[i - 1] in _BEFORE_PAGE and value.isdecimal() and slot.is_whole_operand:
            # In a subquery, LIMIT 1 and OFFSET 0 say what it is, and not which page.
            is_nested = words[:i].count("(") + words[:i].count("extract (") > words[:i].count(")")
            if slot.number or not (is_nested and int(value) <= 1):
                yield slot, "page"
        elif (slot.may_vary or slot.number) and slot.type in _DATE_TYPES and _is_date(value):
            yield slot, "date"


def _is_cast_spare(slot: Slot, role: Role) -> bool:
    return role == "date" and bool(slot.cast) and slot.is_whole_operand


def _is_date(value: str) -> bool:
    return value[4:8:3] == "--" and position(value) is not None
