"""A statement with placeholders for some of its values, and with values for its placeholders."""

from collections.abc import Hashable, Mapping, Sequence
from math import inf

from plancast.sql.fingerprint import ANY, Slot, edited, fingerprint
from plancast.sql.quoting import sql_string
from plancast.sql.type_names import INTEGERS


def template_of(
    sql: str, rows: Sequence[Sequence[Slot]], groups: Sequence[Hashable]
) -> tuple[str, list[tuple[str | None, ...]]]:
    """The template, and the values that it takes for each row of slots. The first is `sql`'s own.

    The slots of one group share a placeholder, and those with None for a group stay as they are.

    >>> sql = "SELECT 1 WHERE a > DATE '2020-01-01' AND b NOT IN (1, 2)"
    >>> template_of(sql, [fingerprint(sql).slots], [None, "a", "b"])
    ('SELECT 1 WHERE a > $1::DATE AND b <> ALL ($2)', [('2020-01-01', '{1,2}')])
    """
    places = {group: i for i, group in reversed([*enumerate(groups)]) if group is not None}
    order = sorted(places.values(), key=lambda i: (_first_number(rows[0][i]), i))
    edits = []
    for i, (slot, group) in enumerate(zip(rows[0], groups, strict=True)):
        if group is None or (number := order.index(places[group]) + 1) == slot.number:
            continue
        cast = max(_cast_for(row[i]) for row in rows)
        text = f"${number}{cast and '::'}{cast}"
        if slot.clause:
            start, stop, word = slot.clause
            edits.append((start, stop, f"{word.upper()} ({text})"))
        else:  # FETCH FIRST takes CAST, but no `::`.
            is_call = cast and slot.text[:4].lower() == "cast"
            edits.append((slot.start, slot.stop, f"CAST(${number} AS {cast})" if is_call else text))
    return edited(sql, edits), [tuple(row[i].value for i in order) for row in rows]


def _first_number(slot: Slot) -> float:
    return slot.number or min((each.number or inf for each in slot.items), default=inf)


def _cast_for(slot: Slot) -> str:
    """What a placeholder needs to mean what a value did. One with no cast takes any value."""
    if slot.clause and not slot.number:
        return "numeric[]" * any(each.type == "numeric" for each in slot.items)
    is_inferred = slot.is_whole_operand and slot.type != "numeric"
    return slot.cast or ("" if is_inferred or "+" in slot.type else slot.type)


class Filler:
    """Puts the values of a statement, as it spells them, in place of a template's placeholders."""

    def __init__(self, sql: str) -> None:
        self._sql, self._places = sql, [s for s in fingerprint(sql).scalars() if s.number]

    def filled(self, given: Mapping[int, Slot]) -> str | None:
        """The text with given values; None if it needs an array that an IN list may not equal."""
        edits = []
        for place in self._places:
            slot = given[place.number or 0]
            if slot.kind == "in" and place.clause:
                start, stop, word = place.clause
                edits.append((start, stop, f"{'IN' if word == ANY else 'NOT IN'} ({slot.text})"))
                continue
            if not (text := _as_array(slot) if slot.kind == "in" else slot.text):
                return None
            text = f"CAST({text} AS {place.cast})" if place.cast else f"({text})"
            edits.append((place.start, place.stop, text))
        return edited(self._sql, edits)


def _as_array(slot: Slot) -> str | None:
    if all(each.type in INTEGERS for each in slot.items):
        return f"ARRAY[{slot.text}]"
    return None if any(each.type for each in slot.items) else sql_string(slot.value or "")
