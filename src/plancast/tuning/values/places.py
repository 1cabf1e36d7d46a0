"""A template's placeholders, each with the values of what it is compared with."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import groupby

from plancast.advice.spans import elements_of, position
from plancast.postgres.timing import Stopwatch
from plancast.sql.fingerprint import array_text
from plancast.sql.placeholder_types import types_of
from plancast.sql.properties import Facts
from plancast.sql.query import Query
from plancast.sql.tree import Column, Expr
from plancast.sql.type_names import INTEGERS, MOMENTS, NUMBERS
from plancast.sql.walk import columns_of, walk
from plancast.tuning.values.plain import Options, plain_values
from plancast.tuning.values.samples import SampledValues, Sampler
from plancast.tuning.values.terms import Assignment, at_position, solved
from plancast.tuning.values.uses import Use, uses_of

_LARGEST = 10**20
_COUNTS = ("0", "1", "2", "5", "10", "100", "1000")  # for a number that no table holds


class Place:
    """One use, and the values that its operand takes."""

    def __init__(
        self, use: Use, sample: SampledValues, kind: str, types: Mapping[int, str], plain: Options
    ) -> None:
        self.use, self.type, self.types, self.plain = use, kind, types, plain
        self.is_known = bool(sample.common or sample.others)
        own = tuple(elements_of(e)[0] or "" for e in plain) if use.kind == "array" else plain
        guessed = sample._replace(others=_COUNTS if kind in NUMBERS else own)
        self.sample = sample if self.is_known else guessed

    @cached_property
    def ordered(self) -> list[str]:
        """From the least to the greatest, each about as often as it occurs."""
        rows = [each for each in self.sample.rows if each is not None]
        known = [*self.sample.common, *self.sample.others]
        if not self.has_positions:
            return sorted(rows or known)
        known = sorted(filter(is_placed, known), key=at)
        every = [*filter(is_placed, rows), known[0], known[-1]]
        return sorted(every if rows else known, key=at)

    @cached_property
    def has_positions(self) -> bool:
        known = (*self.sample.common, *self.sample.others)
        return self.type in (*NUMBERS, *MOMENTS) and any(map(is_placed, known))

    @property
    def extent(self) -> Decimal:
        return max(at(self.ordered[-1]) - at(self.ordered[0]), self.step)

    @property
    def step(self) -> Decimal:
        """The least width of a range that is worth asking for."""
        return Decimal(1 if self.type in (*INTEGERS, "date") else "0.04")

    def quantile(self, share: float) -> str:
        return self.ordered[round(share * (len(self.ordered) - 1))]

    def change(self, *values: str) -> Assignment:
        """The placeholders' values that give the terms these, in turn and then over again."""
        if self.use.kind == "array":
            values = (array_text(dict.fromkeys(values)),)
        found: Assignment = {}
        for i, term in enumerate(self.use.terms):
            found |= solved(term, values[i % len(values)], self.types, found)
        return found

    def commonness(self, change: Assignment) -> float:
        """Roughly in proportion to the rows of the common values that it asks for."""
        given = {each for value in change.values() for each in elements_of(value)}
        is_equal = self.use.kind in ("equal", "array")
        return (
            sum(1 / i for i, each in enumerate(self.sample.common, 1) if each in given) * is_equal
        )

    def breadth(self, change: Assignment) -> float:
        """From 0 for a narrow range, or for no range at all, to 1 for one that holds everything."""
        ends = [at(each) for each in change.values()]
        if self.use.kind != "between" or len(ends) != 2 or not self.has_positions:
            return 0
        return min(math.log10(1 + 999 * abs(ends[1] - ends[0]) / self.extent) / 3, 1)

    def span(self, low: Decimal, width: Decimal) -> Assignment:
        return self.change(at_position(low, self.type), at_position(low + width, self.type))


class Places:
    def __init__(self, query: Query, stopwatch: Stopwatch) -> None:
        self._facts = facts = Facts(query)
        self._sampler, self._uses = Sampler(facts, stopwatch), uses_of(query)
        self.types = types_of(facts)
        self.plain = plain_values(query, self.types)

    def given(self, variant: int = 0) -> Assignment:
        """A value for each placeholder. Variants differ in the keys that they read from JSON."""
        values: Assignment = {number: options[0] for number, options in self.plain.items()}
        keyed = [each for each in self._uses if each.kind == "key" and each.operand]
        for use in sorted(keyed, key=lambda each: len([*walk(each.operand or each.terms[0])])):
            (place,) = self._places([use], values)
            if keys := keys_in(place.sample.rows):
                values |= place.change(keys[variant % len(keys)])
        return values

    def under(self, values: Assignment) -> list[Place]:
        """`values` are for the placeholders inside operands, as in `date_trunc($1, d) = $2`."""
        return self._places(self._uses, values)

    def _places(self, uses: Sequence[Use], values: Assignment) -> list[Place]:
        operands = [self._operand(each) for each in uses]
        samples = iter(self._sampler.samples([*filter(None, operands)], values))
        places = []
        for use, operand in zip(uses, operands, strict=True):
            own = self.types[first := min(use.numbers)]
            kind = use.operand and self._facts.type_of(use.operand)
            kind = kind if kind and self._facts.resolver.category(kind) else own
            sample = next(samples) if operand else SampledValues()
            places.append(Place(use, sample, kind, self.types, self.plain[first]))
        return places

    def _operand(self, use: Use) -> Expr | None:
        """A series of days is taken to cover those of some column that the query reads."""
        if use.kind != "series" or self.types[min(use.numbers)] not in MOMENTS:
            return use.operand
        columns: list[Column] = [c for c in columns_of(self._facts.query.root) if c.range.table]
        return next((each for each in columns if self._facts.type_of(each) in MOMENTS), None)


def at(value: str | None) -> Decimal:
    return position(value or "") or Decimal(0)


def is_placed(value: str) -> bool:
    """Whether it is a number or a moment that can be reckoned with, unlike `infinity`."""
    return (found := position(value)) is not None and abs(found) < _LARGEST


def keys_in(documents: Sequence[str | None]) -> list[str]:
    """The keys of some JSON objects, commonest first."""
    found = Counter[str]()
    for each in filter(None, documents):
        with suppress(ValueError, AttributeError, RecursionError):
            found.update(json.loads(each).keys())
    return [key for key, _ in found.most_common()]


def searches(kind: str, value: str) -> list[str]:
    """What finds a text, from the narrowest search to the broadest.

    >>> searches("like", "Visa rules 2020")
    ['Visa rules 2020', 'Visa ru%', '%rules%', 'Vis%', 'V%', '%V%', '%']
    """
    words = ["".join(run) for is_word, run in groupby(value, str.isalnum) if is_word] or ["a"]
    longest, first = max(words, key=len), words[0]
    if kind == "words":
        return [longest, *(each for each in words[:1] if each.isalpha())]
    if kind == "prefix":
        return [value, value[:3], value[:1], ""]
    if kind == "regex":
        return [longest, f"^{first[:3]}", first[0], ""]
    value = value.partition("\\")[0]
    starts = (f"{value[: max(len(value) // 2, 1)]}%", f"%{longest}%", f"{value[:3]}%")
    return [*dict.fromkeys((value, *starts, f"{value[:1]}%", f"%{first[0]}%", "%"))]
