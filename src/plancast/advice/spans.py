"""The values of a placeholder that advice holds for, where they are too many to list."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import msgspec

_DAY = 86_400
_TRUTHS = dict.fromkeys(("true", "1", "yes", "on"), "t")  # as the statistics spell them
_TRUTHS |= dict.fromkeys(("false", "0", "no", "off"), "f")


class Span(msgspec.Struct, frozen=True, omit_defaults=True):
    """Any value from `low` to `high`, but those in `excluding`. It never holds NULL.

    >>> week = Span(high="7", minus=1)
    >>> week.holds("2024-01-05", "2024-01-01"), week.holds("2024-01-09 00:00+00", "2024-01-01")
    (True, False)
    >>> print(week, "|", Span(excluding=("3", "a")), "|", Span(low="2.5"))
    at most 7 above $1 | any but 2 common values | at least 2.5
    """

    low: str | None = None  # a number, or a moment in ISO form
    high: str | None = None
    minus: int | None = None  # The ends are distances from this placeholder, in days for moments.
    excluding: tuple[str, ...] = ()
    among: tuple[str, ...] = ()  # If there are any, the value, or one of a list's, is among them.
    longest: int | None = None  # of a list
    shortest: int | None = None

    def holds_all(self, values: Sequence[str | None], origin: str | None = None) -> bool:
        """Whether a list's values, or a lone one, are inside."""
        if not (self.shortest or 0) <= len(values) <= (self.longest or len(values)):
            return False
        known = ((each, position(each)) for each in values if each is not None)
        is_among = not self.among or any(_is_same(*one, e) for one in known for e in self.among)
        return is_among and all(self.holds(each, origin) for each in values)

    def holds(self, value: str | None, origin: str | None = None) -> bool:
        """Whether a value is inside. `origin` is the value of the placeholder `minus`."""
        if value is None:
            return False
        at = position(value)
        if any(_is_same(value, at, each) for each in self.excluding):
            return False
        if self.low is None and self.high is None:
            return True
        start = position(origin or "") if self.minus else 0
        if at is None or start is None:
            return False
        low, high = (position(end or "") for end in (self.low, self.high))
        return (low is None or low <= at - start) and (high is None or at - start <= high)

    def __str__(self) -> str:
        ends = (("at least", self.low), ("at most", self.high))
        text = " and ".join(f"{words} {end}" for words, end in ends if end is not None)
        if self.among:
            text = f"one of {len(self.among)} values, such as {self.among[0]}"
        elif self.excluding:
            count = len(self.excluding)
            text = f"{text or 'any'} but {count} common value{'s' * (count > 1)}"
        text = f"{text} above ${self.minus}" if self.minus and text else text or "any but NULL"
        if self.shortest:
            return f"{text}, in a list of {self.shortest} to {self.longest or 'any number'}"
        return f"{text}, in a list of at most {self.longest}" if self.longest else text


def elements_of(value: str | None) -> list[str | None]:
    """The elements of an array's text, or else the value alone. Nested ones keep their braces."""
    if value is None or not value.startswith("{"):
        return [value]
    with suppress(csv.Error):
        (items,) = csv.reader([value.strip()[1:-1]], escapechar="\\", skipinitialspace=True)
        return [None if each == "NULL" else each for each in items]
    return [None, value]


def position(value: str) -> Decimal | None:
    """A number, or a moment as days since 1970, taken for UTC unless it says otherwise."""
    try:
        number = Decimal(value)
        return number if number.is_finite() else None
    except ArithmeticError:
        pass
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        return None
    return Decimal(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()) / _DAY


def _is_same(value: str, at: Decimal | None, other: str) -> bool:
    """In doubt two values are the same. That decides speed, and never a result."""
    one, two = (each.strip().lower() for each in (value, other))
    return two in (one, _TRUTHS.get(one)) or (at is not None and at == position(other))
