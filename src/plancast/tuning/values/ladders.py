"""Other values for a template's placeholders, in order from those that choose few rows to many."""

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple, TypeVar

from plancast.advice.spans import Span, elements_of
from plancast.advice.stored import Values
from plancast.advice.usable import Bound
from plancast.sql.tree import Cast, Expr, Param
from plancast.sql.type_names import MOMENTS
from plancast.tuning.values.places import Place, at, is_placed, searches
from plancast.tuning.values.terms import Assignment, at_position

T = TypeVar("T")

_QUANTILES = (0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1)
_RANKS = (1, 0.5, 0.2, 0.05, 0)  # among the common values
_WIDTHS = ("0", "0.0001", "0.001", "0.003", "0.01", "0.03", "0.1", "0.3", "1")  # of the extent
_COUNTS = {"limit": (1, 5, 25, 100, 1000), "offset": (0, 100, 1000, 10_000, 100_000, 1_000_000)}
_SERIES, _LENGTHS = (0, 7, 31, 366), (10, 30, 100)
_DAYS = (-32, -2, 2, 32)


class Ladder(NamedTuple):
    rungs: list[Assignment]
    start: int  # the rung of the values that it was made around
    # What lies from one rung to another, where that is more than those rungs' own values.
    between: Callable[[int, int], Bound | None] = lambda low, high: None

    def bound(self, low: int, high: int) -> Bound:
        """The values from one rung to another. Nothing, if that is all of them."""
        if len(self.rungs) > 1 and (low, high) == (0, len(self.rungs) - 1):
            return {}
        if (found := self.between(low, high)) is not None:
            return found
        own = self.rungs[self.start]
        if len(own) > 1 or low == high:
            return dict(own)
        values = [value for each in self.rungs[low : high + 1] for value in each.values()]
        is_plain = all(each is not None and not each.startswith("{") for each in values)
        return dict.fromkeys(own, Span(among=tuple(filter(None, values)))) if is_plain else {**own}


def ladders_of(place: Place, values: Values) -> Iterator[Ladder]:
    """A use may vary in two ways, as a range does in its width and in its position."""
    use, own = place.use, {n: values[n - 1] for n in sorted(place.use.numbers)}
    numbers = [*map(_number, use.terms)]
    first, last = (own.get(number or 0) or "" for number in (numbers[0], numbers[-1]))
    match use.kind if place.change(place.quantile(0.5)) else None:
        case "equal" | "array":
            yield from _by_frequency(place, own, all(numbers))
        case "above" | "below":
            bounds = [*map(place.quantile, _QUANTILES)][:: -1 if use.kind == "above" else 1]
            has_position = place.has_positions and is_placed(first)
            yield _by_position(place, own, bounds) if has_position else _listed(place, own, bounds)
        case "limit" | "offset":
            counts = [*map(str, _COUNTS[use.kind])]
            yield _by_position(place, own, counts) if first else _listed(place, own, counts)
        case "between" | "series":
            if (
                place.has_positions
                and is_placed(first)
                and is_placed(last)
                and numbers[0]
                and numbers[1]
            ):
                yield from _of_range(place, own, numbers[0], numbers[1])
            else:
                least, middle, most = map(place.quantile, (0, 0.5, 1))
                yield _around(own, [place.change(middle, middle), place.change(least, most)], 1)
        case "like" | "regex" | "prefix" | "words":
            yield _listed(place, own, searches(use.kind, place.quantile(0.5)))
        case "alike":
            yield _listed(place, own, _spread(place.sample.others or place.sample.common))
        case "plain" | "switch":
            yield _listed(place, own, place.plain)
        case _:
            yield Ladder([own], 0)


def _around(own: Assignment, others: Sequence[Assignment], start: int = 0) -> Ladder:
    return Ladder([*others[:start], own, *others[start:]], start)


def _listed(place: Place, own: Assignment, values: Sequence[str]) -> Ladder:
    others = (place.change(each) for each in dict.fromkeys(values))
    return _around(own, [each for each in others if each and each != own])


def _by_position(place: Place, own: Assignment, bounds: list[str]) -> Ladder:
    (number, value), *_ = own.items()
    is_falling = place.use.kind == "above"
    spelled = {at(each): each for each in (*bounds, *_near(place, value), value or "")}
    ordered = [spelled[each] for each in sorted(spelled, reverse=is_falling)]

    def between(low: int, high: int) -> Bound:
        ends = [ordered[low] if low else None, ordered[high] if ordered[high + 1 :] else None]
        least, most = ends[:: -1 if is_falling else 1]
        return {number: Span(least, most)}

    rungs = [own if each == value else place.change(each) for each in ordered]
    return Ladder(rungs, ordered.index(value or ""), between)


def _of_range(place: Place, own: Assignment, first: int, last: int) -> Iterator[Ladder]:
    start, least = at(own[first]), at(place.ordered[0])
    width, is_series = at(own[last]) - start, place.use.kind == "series"
    usual = [*map(Decimal, _SERIES)] if is_series else [place.extent * Decimal(e) for e in _WIDTHS]
    widths = sorted({width, *(each // place.step * place.step for each in usual)})
    usual_starts = (*map(place.quantile, _QUANTILES[::2]), *_near(place, own[first]))
    starts = sorted({start, *map(at, usual_starts)})

    def spanning(each: Decimal) -> Assignment:
        is_whole = each == widths[-1] and not is_series
        return own if each == width else place.span(least if is_whole else start, each)

    def of_widths(low: int, high: int) -> Bound:
        most = f"{widths[high]:f}" if widths[high + 1 :] else None
        return {last: Span(f"{widths[low]:f}" if low else None, most, minus=first)}

    def of_starts(low: int, high: int) -> Bound:
        most = moved[high][first] if starts[high + 1 :] else None
        return {first: Span(moved[low][first] if low else None, most)}

    yield Ladder([*map(spanning, widths)], widths.index(width), of_widths)
    moved = [own if each == start else place.span(each, width) for each in starts]
    if not is_series:
        yield Ladder(moved, starts.index(start), of_starts)


def _by_frequency(place: Place, own: Assignment, is_plain: bool) -> Iterator[Ladder]:
    """Rare values, and then ever commoner ones. A list counts as its commonest value."""
    common, others, is_list = place.sample.common, place.sample.others, place.use.kind == "array"
    given = [e for v in own.values() for e in (elements_of(v) if is_list else [v])]
    rare, count = len(common), max(len(given), 1)
    rank = min((common.index(each) for each in given if each in common), default=rare)
    steps = [(rank, own)]
    steps += [(rare, place.change(*others[i : i + count])) for i in _spread(range(len(others)))]
    ranks = dict.fromkeys(round(each * (rare - 1)) for each in _RANKS) if common else ()
    steps += [(i, place.change(*common[i : i + count])) for i in ranks if i != rank]
    steps.sort(key=lambda each: -each[0])

    def between(low: int, high: int) -> Bound | None:
        rarest, commonest = steps[low][0], steps[high][0]
        rare_ones = [i for i, each in enumerate(steps) if each[0] == rare]
        takes_rare = bool(rare_ones) and low == 0 and high >= rare_ones[-1]
        if not is_plain or not (takes_rare or commonest < rare):
            return None
        among = () if takes_rare else common[commonest : rarest + 1]
        return dict.fromkeys(own, Span(excluding=common[:commonest], among=among))

    yield Ladder([each for _, each in steps], [each for _, each in steps].index(own), between)
    if is_list:
        yield from _by_length(place, own, [*filter(None, given)])


def _by_length(place: Place, own: Assignment, given: list[str]) -> Iterator[Ladder]:
    count, pool = len(given), [*dict.fromkeys([*given, *place.sample.others])]
    near = (1, count // 2, count * 3 // 2 + 1)
    lengths = sorted({count, *(each for each in (*near, *_LENGTHS) if 0 < each <= len(pool))})

    def between(low: int, high: int) -> Bound:
        longest = lengths[high] if lengths[high + 1 :] else None
        return dict.fromkeys(own, Span(shortest=lengths[low] if low else None, longest=longest))

    if lengths[1:]:
        rungs = [own if each == count else place.change(*pool[:each]) for each in lengths]
        yield Ladder(rungs, lengths.index(count), between)


def _near(place: Place, value: str | None) -> list[str]:
    """The next pages or days, which an application is the likeliest to ask for."""
    if place.use.kind in _COUNTS:
        return [str(each) for each in (int(at(value)) // 2, 2 * int(at(value)) + 10) if each]
    return [at_position(at(value) + each, place.type) for each in _DAYS if place.type in MOMENTS]


def _spread(items: Sequence[T]) -> list[T]:
    return [items[i] for i in sorted({0, len(items) // 2, len(items) - 1}) if items]


def _number(term: Expr) -> int | None:
    """The placeholder that a term is, but for a cast."""
    term = term.arg if isinstance(term, Cast) else term
    return term.number if isinstance(term, Param) else None
