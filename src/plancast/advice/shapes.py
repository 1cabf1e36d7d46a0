"""A statement apart from its values, so that its repeats can be recognized."""

from collections.abc import Callable, Mapping
from sys import intern
from typing import NamedTuple

from sqlglot.tokens import Token
from sqlglot.tokens import TokenType as T

from plancast.queries.aliases import edited
from plancast.queries.parse import tokenize_select

_LITERALS = {T.NUMBER, T.STRING, T.BYTE_STRING, T.HEREDOC_STRING, T.TRUE, T.FALSE, T.NULL}
_TYPES_BEFORE = {T.DATE, T.TIME, T.TIMESTAMP, T.TIMESTAMPTZ}
_BEFORE_VALUE = {
    *(T.EQ, T.NEQ, T.LT, T.LTE, T.GT, T.GTE, T.LIKE, T.ILIKE, T.BETWEEN, T.AND, T.LIMIT, T.OFFSET),
}
_AFTER_NO_CAST = {T.L_PAREN, T.L_BRACKET, T.DOT, T.DCOLON, T.WITH}


class Slot(NamedTuple):
    """A literal or placeholder, with its sign and its cast."""

    start: int
    stop: int
    text: str
    value: str | None  # as a driver would send it, if a placeholder could stand here
    cast: str  # the type that such a placeholder needs, if any
    number: int | None  # the n of $n
    constant: str | None  # a plain literal's value, wherever it stands


class Shape(NamedTuple):
    words: tuple[str | None, ...]  # None for each slot
    slots: list[Slot]


def shape_of(sql: str) -> Shape:
    """Spacing, comments and the case of keywords make no difference.

    >>> shape = shape_of("SELECT a FROM t WHERE b > -1.5 AND c = DATE '2020-01-01' ORDER BY 1")
    >>> [(slot.value, slot.cast) for slot in shape.slots]
    [('-1.5', 'numeric'), ('2020-01-01', 'date'), (None, '')]
    """
    tokens = tokenize_select(sql)
    words: list[str | None] = []
    slots: list[Slot] = []
    in_list = [False]
    i = 0
    while i < len(tokens):
        token, before = tokens[i], tokens[i - 1].token_type
        is_operand = before in _BEFORE_VALUE or (in_list[-1] and before in (T.L_PAREN, T.COMMA))
        if found := _slot(sql, tokens, i, is_operand):
            slot, i = found
            slots.append(slot)
            words.append(None)
            continue
        if token.token_type is T.L_PAREN:
            is_query = _kind(tokens, i + 1) in (T.SELECT, T.WITH, T.VALUES)
            in_list.append(before is T.IN and not is_query)
        elif token.token_type is T.R_PAREN and len(in_list) > 1:
            in_list.pop()
        word = sql[token.start : token.end + 1]
        is_folded = word.isascii() and word[-1] not in "\"'$"
        words.append(intern(" ".join(word.lower().split()) if is_folded else word))
        i += 1
    return Shape(tuple(words), slots)


def slot_filler(sql: str) -> Callable[[Mapping[int, str]], str]:
    """A function that puts the text of a slot in place of each placeholder, cast and all."""
    places = [(s.start, s.stop, s.number) for s in shape_of(sql).slots if s.number]
    return lambda literals: edited(sql, [(a, b, f" {literals[n]} ") for a, b, n in places])


def _slot(sql: str, tokens: list[Token], first: int, is_operand: bool) -> tuple[Slot, int] | None:
    i, sign, cast, number = first, "", "", None
    kind, following = _kind(tokens, i), _kind(tokens, i + 1)
    if kind is T.DASH and following is T.NUMBER and is_operand:
        i, sign = i + 1, "-"
    elif kind in _TYPES_BEFORE and following is T.STRING:
        i, cast = i + 1, tokens[i].text.lower()
    elif kind is T.PARAMETER and following is T.NUMBER and _is_position(tokens[i + 1].text):
        i, number = i + 1, int(tokens[i + 1].text)
    elif kind not in _LITERALS:
        return None
    token = tokens[i]
    is_plain = token.token_type in (T.NUMBER, T.STRING, T.TRUE, T.FALSE) and number is None
    if token.token_type is T.NUMBER and is_plain and not token.text.isdigit():
        cast = "numeric"
    if _kind(tokens, i + 1) is T.DCOLON and _is_one_word_type(tokens, i + 2):
        i += 2
        cast = sql[tokens[i].start : tokens[i].end + 1]
    start, stop = tokens[first].start, tokens[i].end + 1
    constant = sign + token.text if is_plain else None
    value = constant if is_operand else None
    return Slot(start, stop, sql[start:stop], value, cast, number, constant), i + 1


def _is_position(text: str) -> bool:
    """
    >>> _is_position("65535"), _is_position("²"), _is_position("9" * 5000)
    (True, False, False)
    """
    return text.isdecimal() and len(text) <= 5


def _is_one_word_type(tokens: list[Token], i: int) -> bool:
    if i >= len(tokens) or _kind(tokens, i + 1) in _AFTER_NO_CAST:
        return False
    return i + 1 == len(tokens) or tokens[i + 1].token_type is not T.VAR


def _kind(tokens: list[Token], i: int) -> T | None:
    return tokens[i].token_type if i < len(tokens) else None
