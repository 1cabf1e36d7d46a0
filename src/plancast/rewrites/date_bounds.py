"""Bounds on a date or time column, from a comparison of casts and functions of it.

A range need only hold all the rows, so where clocks may change it is wider by the most that they
ever have. Casts, shifts, `date_trunc`, `extract` and AT TIME ZONE are undone, from the outside in.
"""

from collections.abc import Iterator

from plancast.rewrites.building import ONE, cast, equals
from plancast.rewrites.filters import MIRRORED, comparisons
from plancast.sql.failures import is_constant
from plancast.sql.properties import Facts
from plancast.sql.query import declared
from plancast.sql.signatures import UNTYPED
from plancast.sql.tree import Call, Cast, Column, Const, Expr, Form, Op, Param
from plancast.sql.type_names import INTEGERS, MOMENTS, NUMBERS
from plancast.sql.walk import joined_by, operands, parts_in

_CLOCK_CHANGE = 25  # hours; Samoa skipped 24, and Alaska repeated 24
_MONTHS_DIFFER = 24 * 8  # hours, by which one run of months may be longer than another as many
_LONGEST_LIST, _LAST_SECOND = 31, 10**11
_DAYS = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
_HOURS = {"second": 1, "minute": 1, "hour": 1} | {unit: 24 * n for unit, n in _DAYS.items()}
_EVEN_UNITS = {"second", "minute", "hour", "day", "week"}


def ranges_of_condition(condition: Expr, months: dict[Expr, int], facts: Facts) -> Iterator[Expr]:
    match condition:
        case Form("in", (subject, *values)) if len(values) <= _LONGEST_LIST:
            arms = [[*ranges_of_condition(equals(subject, each), months, facts)] for each in values]
            if all(arms) and len({*map(facts.type_of, values)}) == 1:
                yield from operands("and", joined_by("or", *(joined_by("and", *e) for e in arms)))
    for each in comparisons(condition, facts):
        subject, operator, value = _without_difference(*each, facts) or each
        for is_upper in {"=": (False, True), "<": (True,), ">": (False,)}[operator[0]]:
            if found := _Bound(facts, is_upper, months).of(subject, value):
                yield Op("<=" if is_upper else ">=", found)


def _without_difference(
    subject: Expr, operator: str, span: Expr, facts: Facts
) -> tuple[Expr, str, Expr] | None:
    """`now() - t < span` as `t + span > now()`, and `t - start < span` as `t - span < start`."""
    match subject:
        case Op("-", (left, right)) if facts.is_built_in(subject):
            kinds = {facts.type_of(left), facts.type_of(right)}
            is_span = facts.type_of(span) == "int4" if kinds == {"date"} else _has_no_months(span)
            if len(kinds) == 1 and kinds <= {*MOMENTS} and is_span:
                span = cast(span, "interval") if facts.type_of(span) == UNTYPED else span
                if _is_fixed(left, facts):
                    return Op("+", (right, span)), MIRRORED[operator], left
                if _is_fixed(right, facts):
                    return Op("-", (left, span)), operator, right
    return None


def _is_fixed(value: Expr, facts: Facts) -> bool:
    return is_constant(value) and not facts.is_volatile(value)


def _has_no_months(span: Expr) -> bool:
    """Whether it is an interval's literal in units of one length, but for changes of the clock."""
    match span:
        case Cast(Const("string", text), "interval", "interval") | Const("string", text):
            words = text.lower().split()
            units = {each.removesuffix("s") for each in words[1::2]}
            is_counted = all(each.removeprefix("-").isdecimal() for each in words[::2])
            return bool(words) and len(words) % 2 == 0 and is_counted and units <= _EVEN_UNITS
    return False


def _field_of(value: Expr, facts: Facts) -> tuple[str, Expr] | None:
    """The unit and the moment of an `extract`, which may be cast to an integer."""
    match value.arg if isinstance(value, Cast) and value.type in INTEGERS else value:
        case Call("extract" | "date_part", (Const(_, unit), moment)) as call:
            if facts.is_built_in(call) and facts.type_of(moment) in MOMENTS:
                return unit.lower(), moment
    return None


def month_of(condition: Expr, facts: Facts) -> tuple[Expr, int] | None:
    """The moment that a condition holds to one month of the year, and that month."""
    for subject, operator, value in comparisons(condition, facts):
        match _field_of(subject, facts), operator, value:
            case ("month", moment), "=", Const("integer", digits) if 1 <= int(digits) <= 12:
                return moment, int(digits)
    return None


class _Bound:
    """One inclusive end of a range. On a date it is held as a timestamp."""

    def __init__(self, facts: Facts, is_upper: bool, months: dict[Expr, int]) -> None:
        self._facts, self._is_upper, self._months = facts, is_upper, months
        self._endless = _text("infinity" if is_upper else "-infinity")

    def of(self, subject: Expr, value: Expr) -> tuple[Column, Expr] | None:
        """The column inside `subject`, and its bound where `value` is that of `subject`."""
        own, given = self._facts.type_of(subject), self._facts.type_of(value)
        if own not in MOMENTS:
            return self._of_field(subject, value)
        if isinstance(subject, Column) or given not in (*MOMENTS, UNTYPED):
            return None
        value = cast(value, given := own) if given == UNTYPED else value
        if own != given == "timestamptz":
            subject = cast(subject, own := given)
        bound = value if given == _held_as(own) else cast(value, _held_as(own))
        if parts_in(Param, value):  # A driver may send a value of another type.
            bound = self._widened(bound, _CLOCK_CHANGE)
        found = self._inside(subject, bound)
        if not found or (is_constant(value) and not parts_in(Param, value)):
            return found
        # Near the ends of a type's range, the arithmetic would overflow.
        is_usual = Form("between", (value, _text("0001-01-01"), _text("9999-01-01")))
        return found[0], Form("case", (is_usual, found[1], self._endless))

    def _of_field(self, subject: Expr, number: Expr) -> tuple[Column, Expr] | None:
        match _field_of(subject, self._facts), number:
            case ("year", moment), Const("integer", digits) if 0 < int(digits) < 9999:
                month = self._months.get(moment, 12 if self._is_upper else 1) + self._is_upper
                years, month = divmod(month - 1, 12)
                start = _text(f"{int(digits) + years:04}-{month + 1:02}-01")
                return self._inside(cast(moment, "timestamp"), cast(start, "timestamp"))
            case ("year", moment), _ if self._facts.type_of(number) in (*NUMBERS, UNTYPED):
                year = cast(number, "numeric")
                is_usual = Form("between", (year, ONE, Const("integer", "9998")))
                whole: Expr = cast(Call("floor", (year,), "pg_catalog"), "int4")
                whole = Op("+", (whole, ONE)) if self._is_upper else whole
                first = cast(Call("make_date", (whole, ONE, ONE), "pg_catalog"), "timestamp")
                found = self._inside(cast(moment, "timestamp"), first)
                return found and (found[0], Form("case", (is_usual, found[1], self._endless)))
            case ("epoch", moment), Const("integer"):
                bound: Expr = Call("to_timestamp", (number,), "pg_catalog")
                if self._facts.type_of(moment) != "timestamptz":
                    bound = Call("timezone", (_text("UTC"), bound), "pg_catalog")
                if abs(int(number.value)) < _LAST_SECOND:
                    return self._inside(moment, self._widened(bound, 1))  # A cast rounds.
        return None

    def _inside(self, subject: Expr, bound: Expr) -> tuple[Column, Expr] | None:
        facts = self._facts
        if isinstance(subject, Column):
            return (subject, bound) if declared(facts.query.origin(subject)) else None
        if isinstance(subject, Call | Op) and not facts.is_built_in(subject):
            return None
        match subject:
            case Op("+" | "-" as sign, (inner, span)) if facts.type_of(inner) in MOMENTS:
                return self._inside_shift(inner, sign, span, bound)
            case Call("date", (inner,)):
                return self._inside(cast(inner, "date"), bound)
            case Cast(inner, kind, text) if kind in MOMENTS and "(" not in text:
                return self._inside_cast(inner, kind, bound)
            case Call("date_trunc" | "timezone", (first, inner)) if facts.type_of(inner) == "date":
                typed = Call(subject.name, (first, cast(inner, "timestamptz")))
                return self._inside(typed, bound) if subject.name == "date_trunc" else None
            case Call("date_trunc", (Const(_, unit), inner)) if unit.lower() in _HOURS:
                hours = _HOURS[unit.lower()] * self._is_upper
                is_local = facts.type_of(inner) == "timestamptz" and unit.lower() in _DAYS
                return self._inside(inner, self._widened(bound, hours + _CLOCK_CHANGE * is_local))
            case Call("date_trunc", (Const(_, unit), inner, Const())) if unit.lower() in _HOURS:
                hours = _HOURS[unit.lower()] * self._is_upper + _CLOCK_CHANGE
                is_instant = facts.type_of(inner) == "timestamptz"
                return self._inside(inner, self._widened(bound, hours)) if is_instant else None
            case Call("timezone", (Const("string") | Param() as zone, inner)):
                hours = 0 if zone == _text("UTC") else _CLOCK_CHANGE
                bound = self._widened(Call("timezone", (zone, bound), "pg_catalog"), hours)
                return self._inside(inner, bound) if facts.type_of(inner) in MOMENTS else None
        return None

    def _inside_shift(
        self, inner: Expr, sign: str, span: Expr, bound: Expr
    ) -> tuple[Column, Expr] | None:
        own, by = self._facts.type_of(inner), self._facts.type_of(span)
        hours = 2 * _CLOCK_CHANGE * (own == "timestamptz")  # one on the way there, and one back
        if not _is_fixed(span, self._facts):
            return None
        if own == "date" and by == "int4":
            span = Op("*", (span, cast(_text("1 day"), "interval")))
        elif by == "interval":
            hours += 0 if _has_no_months(span) else _MONTHS_DIFFER
        else:
            return None
        undone = Op("-" if sign == "+" else "+", (bound, span))
        return self._inside(inner, self._widened(undone, hours))

    def _inside_cast(self, inner: Expr, kind: str, bound: Expr) -> tuple[Column, Expr] | None:
        if (source := self._facts.type_of(inner)) not in MOMENTS:
            return None
        if kind == "date" and source != "date":
            match inner:
                case Call("date_trunc", (Const(_, "day"), whole)) if self._facts.is_built_in(inner):
                    inner = whole if self._facts.type_of(whole) == source else inner
            bound = self._widened(bound, 24 * self._is_upper)
        if _held_as(source) != _held_as(kind):
            # A local time that is skipped or repeated is read as the later of two instants.
            is_exact = self._is_upper and source == "timestamptz"
            bound = self._widened(cast(bound, _held_as(source)), 0 if is_exact else _CLOCK_CHANGE)
        return self._inside(inner, bound)

    def _widened(self, bound: Expr, hours: int) -> Expr:
        span = cast(_text(f"{hours} hours"), "interval")
        return Op("+" if self._is_upper else "-", (bound, span)) if hours else bound


def _held_as(kind: str) -> str:
    return "timestamp" if kind == "date" else kind


def _text(value: str) -> Const:
    return Const("string", value)
