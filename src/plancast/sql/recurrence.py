"""The fingerprint of a statement that repeats another with new values, found without the lexer."""

from plancast.sql.fingerprint import Fingerprint

_MOST_DIGITS = 9  # so that it stays an int4


class Recurrence:
    """Digits in place of digits, or a plain string in place of one, leave all else as it was.

    The slots keep the positions that they have in the first statement.

    >>> from plancast.sql.fingerprint import fingerprint
    >>> repeats = Recurrence(sql := "SELECT a = 1 OR b = 'x'", fingerprint(sql))
    >>> [each.value for each in repeats.read("SELECT a = 25 OR b = 'y z'").slots]
    ['25', 'y z']
    >>> repeats.read("SELECT a = 2.5 OR b = 'x'")
    """

    def __init__(self, sql: str, found: Fingerprint) -> None:
        self._found, done = found, 0
        self._cuts: list[tuple[int, str]] = []  # a slot's index, and the text before it
        for i, slot in enumerate(found.slots):
            is_plain = slot.may_vary and not slot.clause and slot.text == _value_at(sql, slot.start)
            if is_plain and not slot.uncast and slot.start + len(slot.text) == slot.stop:
                self._cuts.append((i, sql[done : slot.start]))
                done = slot.stop
        self._tail = sql[done:]

    def read(self, sql: str) -> Fingerprint | None:
        """A statement's fingerprint, or None if it differs from the first in more than values."""
        slots, at = list(self._found.slots), 0
        for i, before in self._cuts:
            text = sql.startswith(before, at) and _value_at(sql, at + len(before))
            if not text or (text[0] == "'") != (slots[i].kind == "string"):
                return None
            slots[i] = slots[i]._replace(text=text, constant=text.strip("'"))
            at += len(before) + len(text)
        return Fingerprint(self._found.words, slots) if sql[at:] == self._tail else None


def _value_at(sql: str, start: int) -> str | None:
    if sql.startswith("'", start):
        text = sql[start : sql.find("'", start + 1) + 1]
        return text if text.isprintable() and "\\" not in text else None
    ahead = sql[start : start + _MOST_DIGITS]
    return ahead[: len(ahead) - len(ahead.lstrip("0123456789"))]
