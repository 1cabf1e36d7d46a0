"""The values of a placeholder that advice holds for, where they are too many to list."""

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
        if self.excluding:
            count = len(self.excluding)
            return f"{text or 'any'} but {count} common value{'s' * (count > 1)}"
        return f"{text} above ${self.minus}" if self.minus else text or "any but NULL"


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
    """In doubt two values are the same, since that only withholds advice."""
    one, two = (each.strip().lower() for each in (value, other))
    return two in (one, _TRUTHS.get(one)) or (at is not None and at == position(other))
