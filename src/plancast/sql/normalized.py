"""Make the text of pg_stat_statements parse again.

The server writes `$n` over each constant, even where the grammar takes no placeholder.
"""

from collections.abc import Iterator, Mapping
from itertools import count

from plancast.sql.fingerprint import edited
from plancast.sql.parser import Token, tokenize

OWN_MARK = "/* plancast */"  # in each statement that plancast runs on a user's tables

_SQUASHED = " /*, ... */"  # what PostgreSQL 18 leaves of a list of two or more values
_TYPE_WORDS = {"interval", "timestamp", "time", "int", "integer", "bigint", "smallint", "real"}
_TYPE_WORDS |= {"float", "decimal", "dec", "numeric", "boolean", "char", "character", "nchar"}
_TYPE_WORDS |= {"varchar", "bit", "json", "text", "xml", "path", "name"}
_FIRST_WORDS = {"precision": ("double",), "varying": ("character", "char", "nchar", "bit")}
_ANY_LENGTH = ("char", "character", "nchar")  # As a cast, these would keep one character.

Edit = tuple[int, int, str]


def is_own(sql: str) -> bool:
    """Whether plancast itself ran a statement."""
    return OWN_MARK in sql or sql.startswith("PREPARE plancast_")


def parsable(sql: str) -> str:
    """The same statement in words that take a placeholder. Any other text is left as it is.

    >>> parsable("SELECT extract($1 FROM d) FROM t WHERE d > date $2 AND a IN ($3 /*, ... */)")
    'SELECT pg_catalog.extract($1, d) FROM t WHERE d > $2::date AND a IN ($3, $4)'
    """
    if "$" not in sql:
        return sql
    tokens = tokenize(sql)
    unused = count(max((number_of(t) for t in tokens if t.kind == "placeholder"), default=0) + 1)
    edits: list[Edit] = []
    for i, token in enumerate(tokens):
        if token.kind == "placeholder" and sql.startswith(_SQUASHED, token.stop):
            stop = token.stop + len(_SQUASHED)
            edits.append((token.start, stop, f"{token.text}, ${next(unused)}"))
        elif token.kind == "placeholder" and i:
            edits += _repairs(sql, tokens, i)
        elif token.text.startswith("N$") and token.text[2:].isdigit():
            edits.append((token.start, token.stop, f"{token.text[1:]}::bpchar"))
    return edited(sql, edits) if edits else sql


def placeholders_in(sql: str) -> list[Token]:
    return [each for each in tokenize(sql) if each.kind == "placeholder"] if "$" in sql else []


def number_of(placeholder: Token) -> int:
    return int(placeholder.text[1:7])


def respelled(sql: str, texts: Mapping[int, str]) -> str:
    """The statement with other text for some placeholders, and the rest numbered from 1.

    A text that is a placeholder makes the two one.

    >>> respelled("SELECT pg_catalog.extract($1, d), $3, $5, $6", {1: "'year'", 6: "$3"})
    'SELECT extract(year FROM d), $1, $2, $1'
    """
    tokens, numbers, edits = tokenize(sql), dict[str, int](), list[Edit]()
    for i, token in enumerate(tokens):
        if token.kind != "placeholder":
            continue
        text = texts.get(number_of(token), token.text)
        before = "".join(each.text for each in tokens[max(i - 4, 0) : i])
        if text[0] == "$":
            edits.append(
                (token.start, token.stop, f"${numbers.setdefault(text, len(numbers) + 1)}")
            )
        elif before == "pg_catalog.extract(" and text.strip("'").isalpha():
            edits.append((tokens[i - 4].start, tokens[i + 1].stop, f"extract({text[1:-1]} FROM"))
        else:
            edits.append((token.start, token.stop, f" {text}" if text[0] == "-" else text))
    return edited(sql, edits)


def _repairs(sql: str, tokens: list[Token], i: int) -> Iterator[Edit]:
    token, after = tokens[i], [each.word for each in tokens[i + 1 : i + 2]]
    before = [each.word for each in tokens[max(i - 2, 0) : i]]
    if before == ["extract", "("] and after == ["from"]:
        yield tokens[i - 2].start, tokens[i + 1].stop, f"pg_catalog.extract({token.text},"
    elif after == ["normalized"] or (
        (before[-1], after) == (",", [")"]) and _word_before(tokens, i + 1) == "normalize"
    ):
        yield token.start, token.stop, "NFC"
    elif (first := _type_start(tokens, i - 1)) is not None:
        name = sql[tokens[first].start : tokens[i - 1].stop]
        name = "bpchar" if name.lower() in _ANY_LENGTH else name
        yield tokens[first].start, token.stop, f"{token.text}::{name}"


def _type_start(tokens: list[Token], last: int) -> int | None:
    """Where the name of a type begins, if one ends at `last`."""
    words = [each.word for each in tokens[max(last - 2, 0) : last + 1]]
    if words in (["with", "time", "zone"], ["without", "time", "zone"]):
        last -= 3
    if last > 0 and tokens[last].kind == ")":
        last = _opening(tokens, last) - 1
    if last < 1:
        return None
    token, before = tokens[last], tokens[last - 1]
    if before.word in _FIRST_WORDS.get(token.word, ()):
        return last - 1
    if token.kind != "name" and token.word not in _TYPE_WORDS:
        return None
    return last - 2 if before.kind == "." else last


def _word_before(tokens: list[Token], closing: int) -> str:
    """The word in front of the parentheses that end at `closing`."""
    return tokens[_opening(tokens, closing) - 1].word


def _opening(tokens: list[Token], closing: int) -> int:
    depth = 0
    for i in range(closing, 0, -1):
        if not (depth := depth + (tokens[i].kind == ")") - (tokens[i].kind == "(")):
            return i
    return 0
