"""Whether a value that an application sends is one that advice holds for, however it is spelled."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

from plancast.advice.spans import Span, elements_of
from plancast.advice.usable import Bound
from plancast.sql.fingerprint import Slot
from plancast.sql.type_names import EXACT_NUMBERS, FLOATS, INTEGERS

# One of these may equal two keys: bigints that round alike, or varchars that differ in blanks.
_BLURRING = (*FLOATS, "bpchar", "char")
_TRUTHS = {"t": "true", "f": "false"}  # as a log spells them


def has_type(given: Slot, placeholder: Slot) -> bool:
    """Whether the rules allowed for a value's type. One with no cast takes nearly any."""
    if not _is_named_alike(placeholder, given):
        return False
    if placeholder.is_equated and not placeholder.type:
        return given.type.partition("(")[0] not in _BLURRING
    if given.kind == "in":
        return all(_fits(each, placeholder.type.removesuffix("[]")) for each in given.items)
    return placeholder.takes == "any" or _fits(given, placeholder.type)


def are_same(one: Slot, other: Slot) -> bool:
    """Whether one value can stand for another in any database."""
    if one.is_list or other.is_list:
        forms = {(each.kind, each.type, len(each.items)) for each in (one, other)}
        return len(forms) == 1 and all(map(are_same, one.items, other.items))
    if not _is_named_alike(one, other) or _converted_from(one) != _converted_from(other):
        return False
    if one.type != other.type:
        are_compared = one.is_whole_operand and other.is_whole_operand
        return are_compared and {one.type, other.type} <= {*INTEGERS} and _equal(one, other)
    return _equal(one, other)


def is_served(given: Mapping[int, Slot], only_for: list[Bound] | None) -> bool:
    """Whether a template's values are among those that its advice is known not to slow down."""
    return only_for is None or any(
        all(number in given and _is_among(given, number, held) for number, held in values.items())
        for values in only_for
    )


def _is_among(given: Mapping[int, Slot], number: int, held: str | Span | None) -> bool:
    slot = given[number]
    if not isinstance(held, Span):
        return _meaning(slot.value) == _meaning(held)
    origin = given[held.minus].value if held.minus and held.minus in given else None
    values = [each.constant for each in slot.items] if slot.is_list else elements_of(slot.constant)
    return held.holds_all(values, origin)


def _fits(given: Slot, kind: str) -> bool:
    if not kind or kind == given.type:
        return True
    if kind == "interval":
        return given.type.startswith("interval ")
    if given.takes == "text":
        return kind == "text" and not given.type
    # Such a place gives the same for 5 of any of these types.
    is_by_value = given.is_whole_operand or bool(given.takes)
    return is_by_value and given.type in INTEGERS and kind in EXACT_NUMBERS


def _converted_from(slot: Slot) -> str:
    """The type under a cast that rounds or shifts a value as reading its text would not."""
    source = slot.uncast.type if slot.uncast else ""
    return source if source != slot.type and source in (*FLOATS, "timestamptz") else ""


def _is_named_alike(ours: Slot, theirs: Slot) -> bool:
    return not ours.names_column or _column_name(ours) == _column_name(theirs)


def _column_name(slot: Slot) -> str:
    return "array" if slot.is_list else slot.cast and slot.type


def _equal(one: Slot, other: Slot) -> bool:
    if one.constant == other.constant:
        return True
    if one.type in ("date", "timestamp", "timestamptz") and one.constant and other.constant:
        with suppress(ValueError):
            first, second = map(datetime.fromisoformat, (one.constant, other.constant))
            return first == second and (one.type == "timestamptz" or not first.tzinfo)
    return False


@lru_cache(maxsize=4096)
def _meaning(value: str | None) -> object:
    """A key that is equal for two spellings of a value. It decides speed, and never a result."""
    if value is None:
        return None
    if value.startswith("{") and value.endswith("}"):
        return frozenset(e if e and "{" in e else _meaning(e) for e in elements_of(value))
    with suppress(ArithmeticError):
        if (number := Decimal(value)).is_finite():
            return number
    with suppress(ValueError):
        return datetime.fromisoformat(value)
    return _TRUTHS.get(value, value)
