"""How far a page size, a date or a list may be from the proven one, found rung by rung."""

from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import TypeVar

from plancast.advice.spans import Span, elements_of, position
from plancast.advice.stored import Values
from plancast.sql.fingerprint import array_text
from plancast.tuning.general.loosening import moment_of

T = TypeVar("T")
Holds = Callable[[dict[int, str]], bool]  # whether the advice holds with some values changed

_DAYS = (1, 7, 45, 400, 4000)
_LONGEST_PAGE = 100_000


def page_span(number: int, values: Values, holds: Holds) -> Span:
    size = int(values[number - 1] or 0)
    smaller = {size // 2, size // 5, min(size, 1)} - {0, size} if size > 1 else set()
    larger = {2 * size + 10, 5 * size + 10, max(1000, 20 * size), max(_LONGEST_PAGE, 50 * size)}
    low, high = (
        _end(rungs, lambda each: holds({number: str(each)}), size)
        for rungs in (sorted(smaller, reverse=True), sorted(larger))
    )
    return Span(low=_text(low), high=_text(high))


def date_spans(numbers: Sequence[int], values: Values, holds: Holds) -> dict[int, Span]:
    """All dates move with the first, as the ends of a range do. Then each other moves alone."""

    def reach(moved: Sequence[int]) -> Iterable[int | None]:
        def holds_after(days: int) -> bool:
            return holds({n: _shifted(values[n - 1], days) for n in moved})

        return (_end([sign * each for each in _DAYS], holds_after, 0) for sign in (-1, 1))

    first, *others = numbers
    origin = values[first - 1]
    low, high = (None if days is None else _shifted(origin, days) for days in reach(numbers))
    spans = {first: Span(low, high)}
    for number in others:
        apart = (position(values[number - 1] or "") or 0) - (position(origin or "") or 0)
        low, high = (None if days is None else str(apart + days) for days in reach([number]))
        spans[number] = Span(low, high, minus=first)
    return spans


def list_span(number: int, values: Values, known: str | None, holds: Holds) -> Span | None:
    """`known` is an array of the column's values, commonest first. None if other values lose."""
    own, pool = elements_of(values[number - 1] or ""), elements_of(known) if known else []
    size = len(own)

    def spread(count: int) -> list[str | None]:
        return pool[:: max(len(pool) // count, 1)][:count]

    def holds_for(items: Sequence[str | None]) -> bool:
        return holds({number: array_text(items)})

    others = dict.fromkeys(map(tuple, (pool[:size], spread(size), pool[-size:]))) if size else {}
    if not (pool and others and all(map(holds_for, others))):
        return None
    shorter = sorted({size * 3 // 4, size // 2, size // 4, 1} - {0, size}, reverse=True)
    longer = sorted({size + size // 2 + 1, 3 * size, max(10 * size, len(pool))})
    return Span(
        shortest=_end(shorter, lambda count: holds_for(spread(count)), size),
        longest=_end(longer, lambda count: holds_for([*own, *spread(count - size)]), size),
    )


def _end(rungs: Sequence[T], holds: Callable[[T], bool], start: T) -> T | None:
    """The farthest rung that holds, or None if the last does. The search begins in the middle.

    >>> [_end([2, 3, 4, 5, 6], lambda rung: rung <= most, 1) for most in (1, 2, 5, 6)]
    [1, 2, 5, None]
    """
    middle = (len(rungs) - 1) // 2
    if rungs and not holds(rungs[middle]):
        return next(filter(holds, reversed(rungs[:middle])), start)
    outer = range(middle + 1, len(rungs))
    return next((rungs[i - 1] for i in outer if not holds(rungs[i])), None)


def _shifted(value: str | None, days: int) -> str:
    moment = moment_of(value)
    assert value and moment
    try:
        moved = moment + timedelta(days)
    except OverflowError:
        return value
    return moved.date().isoformat() if len(value) == len("YYYY-MM-DD") else moved.isoformat(" ")


def _text(end: int | None) -> str | None:
    return None if end is None else str(end)
