"""A statement apart from its values, so that its repeats can be recognized with no catalog."""

from collections.abc import Callable, Iterable, Mapping
from sys import intern
from typing import NamedTuple

from plancast.sql.parser import Token, text_of, tokenize_select

_PLAIN = {"integer", "number", "string", "true", "false"}
_LITERALS = {*_PLAIN, "null", "placeholder"}
_TYPES_BEFORE = {"date", "time", "timestamp", "timestamptz"}
_BEFORE_VALUE = {"=", "<>", "!=", "<", "<=", ">", ">=", "like", "ilike", "between", "and"}
_BEFORE_VALUE |= {"limit", "offset"}
_AFTER_VALUE = {"", ")", ",", *_BEFORE_VALUE}
_IN_LONGER_TYPE = {"(", "[", ".", "::", "with", "without", "precision", "varying"}


class Slot(NamedTuple):
    """A literal or placeholder, with its sign and its cast."""

    start: int
    stop: int
    text: str
    value: str | None  # as a driver would send it, if a placeholder could stand here
    cast: str  # the type that such a placeholder needs, if any
    number: int | None  # the n of $n
    constant: str | None  # a plain literal's value, wherever it stands
    is_whole_operand: bool  # of a comparison, so that 5 and 5.0 mean the same


class Fingerprint(NamedTuple):
    words: tuple[str | None, ...]  # None for each slot
    slots: list[Slot]


def fingerprint(sql: str) -> Fingerprint:
    """Spacing, comments and the case of keywords make no difference.

    >>> found = fingerprint("SELECT a FROM t WHERE b > -1.5 AND c = DATE '2020-01-01' ORDER BY 1")
    >>> [(slot.value, slot.cast) for slot in found.slots]
    [('-1.5', 'numeric'), ('2020-01-01', 'date'), (None, '')]
    """
    tokens = tokenize_select(sql)
    marks = [*map(_mark, tokens), "", "", "", ""]
    words: list[str | None] = []
    slots: list[Slot] = []
    in_list, i = [False], 0
    while i < len(tokens):
        mark, before = marks[i], marks[i - 1]
        is_operand = before in _BEFORE_VALUE or (in_list[-1] and before in ("(", ","))
        is_signed = mark == "-" and is_operand and marks[i + 1] in ("integer", "number")
        is_typed = mark in _TYPES_BEFORE and marks[i + 1] == "string"
        if is_signed or is_typed or (mark in _LITERALS and tokens[i].kind != "name"):
            last = at = i + (is_signed or is_typed)
            if marks[at + 1] == "::" and marks[at + 2] and marks[at + 3] not in _IN_LONGER_TYPE:
                last += 2
            after = marks[last + 1]
            is_whole = is_operand and (after in _AFTER_VALUE or after.isidentifier())
            slots.append(_slot(sql, tokens[i : last + 1], at - i, is_operand, is_whole))
            words.append(None)
            i = last + 1
            continue
        if mark == "(":
            in_list.append(before == "in" and marks[i + 1] not in ("select", "with", "values"))
        elif mark == ")" and len(in_list) > 1:
            in_list.pop()
        text = tokens[i].text
        words.append(intern(text.lower() if text.isascii() and '"' not in text else text))
        i += 1
    return Fingerprint(tuple(words), slots)


def filler(sql: str) -> Callable[[Mapping[int, str]], str]:
    """A function that puts a literal's text in place of each placeholder."""
    marks = (token for token in tokenize_select(sql) if token.kind == "placeholder")
    places = [(token.start, token.stop, int(token.text[1:6])) for token in marks]
    return lambda literals: edited(sql, [(a, b, f"({literals[n]})") for a, b, n in places])


def edited(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Replace each `text[start:stop]`. A replacement is kept apart from a word before it.

    >>> edited("a LIKE'b'", [(6, 9, "$1")])
    'a LIKE $1'
    """
    parts: list[str] = []
    done = 0
    for start, stop, replacement in sorted(edits):
        gaps = [" " * (c.isalnum() or c == "_") for c in (text[start - 1], text[stop : stop + 1])]
        parts += (text[done:start], gaps[0], replacement, gaps[1])
        done = stop
    return "".join(parts) + text[done:]


def _mark(token: Token) -> str:
    """The kind of a literal, and else the token's own text in lower case."""
    return token.kind if token.kind in _LITERALS else token.text.lower()


def _slot(sql: str, tokens: list[Token], at: int, is_operand: bool, is_whole: bool) -> Slot:
    literal, start, stop = tokens[at], tokens[0].start, tokens[-1].stop
    sign = "-" * (tokens[0].kind == "-")
    cast = tokens[0].text.lower() if at and not sign else ""
    if literal.kind == "number" and not literal.text.isdigit():
        cast = "numeric"
    if tokens[-1] is not literal:
        cast = tokens[-1].text
    constant = sign + text_of(literal) if literal.word in _PLAIN else None
    number = int(literal.text[1:6]) if literal.kind == "placeholder" else None
    value = constant if is_operand else None
    return Slot(start, stop, sql[start:stop], value, cast, number, constant, is_whole)
