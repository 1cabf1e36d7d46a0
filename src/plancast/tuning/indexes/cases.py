"""Each query's forms, and the plans that each form gets as indexes come and go."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from plancast.advice.stored import Entry, Values
from plancast.tuning.candidate import Candidate
from plancast.tuning.indexes.definition import Definition, Design, Place
from plancast.tuning.indexes.observed import ObservedPlan
from plancast.tuning.journal import Verdict
from plancast.tuning.trials import Trials

NOTHING: Design = frozenset()
# An index is for ever, so it must gain more than advice must.
_CLEAR_GAIN, _CLEAR_GAIN_MS = 1.25, 0.5
SLOWER = 1.1
_STAND_IN_LOSS = 1.1  # of a wider index in the place of the one that a plan was seen with

Wider = Mapping[Definition, Design]  # for an index, those that cover it
# "cut off": it takes longer than could be waited for, with the indexes and without.
State = Literal["estimated", "measured", "cut off"]


class CostedPlan(NamedTuple):
    """A plan, as a planner gives it."""

    cost: float
    uses: Design
    signature: str = ""  # if the server planned it, with real indexes


@dataclass(eq=False)
class Option:
    """One plan of one form."""

    uses: Design
    cost: float  # over that of the form's plan on today's schema
    ms: float
    state: State = "estimated"
    signature: str = ""
    is_slower: bool = False  # than on today's schema, in a second look too
    verdict: Verdict | None = None  # on the form as advice, with this plan
    unserved: Design = NOTHING  # wider indexes that were seen to give another plan

    def cost_under(self, design: Design, wider: Wider) -> float:
        if self.uses <= design:
            return self.cost
        others = design - self.unserved
        is_served = all(not others.isdisjoint(wider.get(each, ())) for each in self.uses - design)
        return self.cost * _STAND_IN_LOSS if is_served else math.inf


@dataclass(eq=False)
class QueryForm:
    """A text and its settings."""

    candidate: Candidate
    ms: float = math.inf  # on today's schema, if it was timed
    plan: dict[str, Any] | None = None  # that took that time
    options: list[Option] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.today = Option(NOTHING, 1.0, self.ms, "measured")
        self.options.append(self.today)

    @cached_property
    def observed(self) -> ObservedPlan:
        return ObservedPlan(self.plan)

    @property
    def hope_ms(self) -> float:
        return min(each.ms for each in self.options)

    def option(self, design: Design, wider: Wider) -> Option:
        """The plan that PostgreSQL would take: the cheapest, which need not be the fastest."""
        return min(self.options, key=lambda each: each.cost_under(design, wider))

    def learn(self, design: Design, seen: Option, wider: Wider) -> Option:
        """Note the plan that a design gave. Returns the option that holds it, which may be old."""
        known = (e for e in self.options if (e.uses, e.signature) == (seen.uses, seen.signature))
        if not (option := next(known, None) if seen.uses else self.today):
            self.options = [e for e in self.options if e.signature or e.uses != seen.uses]
            self.options.append(option := seen)
        for other in self.options:
            if other is not option and other.cost_under(design, wider) <= option.cost:
                if other.uses <= design:  # It only looked cheaper. The order among such is kept.
                    other.cost = option.cost * (1 + 1e-6) + other.cost * 1e-9
                else:
                    other.unserved |= design
        return option


class Times(NamedTuple):
    """One run of a query under a design, in milliseconds."""

    written: float  # if the application is left as it is
    best: float
    is_slower: bool


@dataclass(eq=False)
class Case:
    """One query. Its forms begin with the one as written, and then its advice if it has any."""

    number: int
    trials: Trials
    entry: Entry
    forms: list[QueryForm]
    at_least: bool = False  # As written, it was cut off.
    is_fixed: bool = False  # It stands for a statement that is never run, and so gets no advice.

    @property
    def written(self) -> QueryForm:
        return self.forms[0]

    @property
    def standing(self) -> list[QueryForm]:
        """The forms that run today. The last is the one to beat."""
        return self.forms[: 1 + bool(self.entry.advice)]

    @property
    def before_ms(self) -> float:
        return min(each.today.ms for each in self.standing)

    @property
    def values(self) -> list[Values]:
        return self.trials.values

    @cached_property
    def places(self) -> set[Place]:
        tables = (each.table for each in self.trials.query.relations if each.table)
        return {(table.schema, table.name) for table in tables}

    def within(self, design: Iterable[Definition]) -> Design:
        return frozenset(each for each in design if each.place in self.places)

    def times(self, design: Design, wider: Wider) -> Times:
        options = {form: form.option(design, wider) for form in self.forms}
        ms = {form: _expected_ms(each, design) for form, each in options.items()}
        written, before = self.written.today.ms, self.before_ms
        best = ms[self.fastest(options)]
        return Times(
            ms[self.written] if is_gain(written, ms[self.written]) else written,
            best if is_gain(before, best) else before,
            self.is_slower(options),
        )

    def is_slower(self, options: Mapping[QueryForm, Option]) -> bool:
        """As written, or under its advice with no other form to take that one's place."""
        if options[self.standing[-1]].is_slower:
            form = self.fastest(options)
            if form is self.standing[-1] or is_gain(options[form].ms, self.before_ms, SLOWER):
                return True
        return options[self.written].is_slower

    def fastest(self, options: Mapping[QueryForm, Option]) -> QueryForm:
        """A form gives way only to a clearly faster one, and a new form only with an index."""
        best = self.written
        for form in self.standing[1:]:
            own = options[form]
            is_untouched = not (own.uses or options[best].uses)
            if is_untouched or is_gain(options[best].ms, own.ms, 1.15):
                best = form
        others = [
            form
            for form, each in options.items()
            if form not in self.standing and any(e.kind != "statistics" for e in each.uses)
            if not each.verdict or each.verdict.finding == "proven"
        ]
        rival = min(others, key=lambda each: options[each].ms, default=best)
        return rival if is_gain(options[best].ms, options[rival].ms) else best


Plans = dict[Case, dict[QueryForm, Option]]  # under one design


def is_gain(old_ms: float, new_ms: float, ratio: float = _CLEAR_GAIN) -> bool:
    return old_ms >= max(ratio * new_ms, new_ms + _CLEAR_GAIN_MS)


def _expected_ms(option: Option, design: Design) -> float:
    return option.ms * (1 if option.uses <= design else _STAND_IN_LOSS)
