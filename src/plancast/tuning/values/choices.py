"""Draw one set of values for a template at random, such that rows are likely to come back.

Conditions mostly take their values from one row and those it refers to, and so hold together.
"""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from random import Random

from plancast.advice.spans import elements_of
from plancast.sql.tree import Range
from plancast.sql.type_names import MOMENTS
from plancast.tuning.values.places import Place, at, is_placed, searches
from plancast.tuning.values.terms import Assignment

_PAGE_SIZES = (1, 10, 20, 25, 50, 100, 1000)
_OFFSETS = (0, 0, 0, 100, 1000, 10_000, 100_000)
_QUANTILES = (0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99, 0.997, 1)
_USUAL_LENGTH, _LONGEST_LIST = 3, 200


class ValueChooser:
    """Chooses values for a template that returns `rows` rows, and has lists of `lengths`."""

    def __init__(self, rng: Random, rows: float | None, lengths: dict[int, int]) -> None:
        self._rng, self._rows, self._lengths = rng, rows, lengths

    def changes(self, places: Sequence[Place], boldness: float) -> Iterator[Assignment]:
        """One for each place. `boldness` is how often one strays from its table's chosen row."""
        rng, samples = self._rng, [each.sample for each in places]
        rows: dict[Range | None, int] = {}
        for driver in dict.fromkeys(each.driver for each in samples):
            own = [each for each in samples if each.driver is driver]
            some = [rng.randrange(min(e.joined for e in own) or 1) for _ in range(5)]
            best = min(some, key=lambda i: sum(each.rows[i : i + 1] == (None,) for each in own))
            for each in own:
                is_apart = each.rows and rng.random() < boldness / 2
                rows.setdefault(each.table, rng.randrange(len(each.rows)) if is_apart else best)
        for place, sample in zip(places, samples, strict=True):
            row = sample.rows[rows[sample.table]] if sample.rows else None
            strays = rng.random() < boldness
            value = self._any(place) if row is None or place.use.is_negated else row
            yield self._change(place, value, strays)

    def _change(self, place: Place, value: str, strays: bool) -> Assignment:
        rng, kind = self._rng, place.use.kind
        match kind:
            case "equal" | "array":
                return place.change(*self._listed(place, value, strays))
            case "above" | "below":
                return place.change(self._bound(place, value, strays))
            case "between":
                return self._range(place, value)
            case "series":
                count = self._rows if self._rows and not strays else 2 ** rng.uniform(1, 7)
                start = at(value) // 1 if place.type in MOMENTS else Decimal(1)
                return place.span(start, Decimal(max(round(count), 1) - 1))
            case "like" | "regex" | "prefix" | "words":
                return place.change(rng.choice(searches(kind, value)[: None if strays else 4]))
            case "alike":
                return place.change(self._part(place, value))
            case "limit":
                least = math.ceil(self._rows or 0)
                sizes = [each for each in _PAGE_SIZES if each > least][:2] or [least]
                is_short = strays and rng.random() < 0.3  # Most pages are full.
                return place.change(str(rng.choice(sizes) if is_short else least or 20))
            case "offset":
                return place.change(str(rng.choice(_OFFSETS) if strays else 0))
            case "switch" if strays:
                return dict.fromkeys(place.use.numbers)
        return {}

    def _any(self, place: Place) -> str:
        return self._rng.choice(place.sample.others or place.sample.common)

    def _listed(self, place: Place, value: str, strays: bool) -> list[str]:
        rng, common, count = self._rng, place.sample.common, len(place.use.terms)
        if place.use.kind == "array":
            count = self._lengths.get(min(place.use.numbers), _USUAL_LENGTH)
            # A list may be longer than its text shows, and is often as long as the result.
            count = rng.choice(
                [count, count, 2 * count, min(round(self._rows or 0) or count, _LONGEST_LIST)]
            )
        rows = [each for each in place.sample.rows if each is not None] or [value]
        if not strays:
            return [value, *rng.choices(rows, k=count - 1)]
        if common and rng.random() < 0.6:
            return [common[int((len(common) + 1) ** rng.random()) - 1] for _ in range(count)]
        return [self._any(place) for _ in range(count)]

    def _bound(self, place: Place, value: str, strays: bool) -> str:
        """The nearest value that lets the row pass, if the operand's values are known."""
        is_above = place.use.kind == "above"
        if strays:
            share = self._rng.choice(_QUANTILES)
            return place.quantile(share if is_above else 1 - share)
        if not place.is_known:
            return place.quantile(0 if is_above else 1)
        key = at if place.has_positions else str
        ordered = place.ordered[:: -1 if is_above else 1]
        beyond = (e for e in ordered if (key(e) < key(value) if is_above else key(e) > key(value)))  # type: ignore[operator]
        return next(beyond, ordered[-1])

    def _range(self, place: Place, value: str) -> Assignment:
        rng = self._rng
        if not (place.has_positions and is_placed(value)):
            return place.change(*sorted([value, rng.choice(place.ordered)]))
        width = max(place.extent * Decimal(10 ** rng.uniform(-3.5, 0)), place.step)
        return place.span(at(value) - width * Decimal(rng.random()), width)

    def _part(self, place: Place, value: str) -> str:
        """Something that a value contains, or else the value."""
        if place.type.startswith("_"):
            return self._rng.choice([*filter(None, elements_of(value))] or [value])
        with suppress(ValueError, AttributeError, IndexError, RecursionError):
            if place.type == "jsonb":
                return json.dumps(dict([self._rng.choice([*json.loads(value).items()])]))
        return value
