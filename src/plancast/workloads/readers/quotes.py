"""Which parts of SQL text are quoted or commented out, by the rules of PostgreSQL's lexer.

A full tokenizer is many times slower, and gives nothing back for text that it cannot finish.
"""

NEVER_CLOSED = "\x01"

_OPENERS = ("'", '"', "$", "--", "/*", "\\")
_SPACE = " \t\n\r\f\v"


def blanked(text: str) -> str:
    r"""The text at the same length, with spaces for comments and `'` for all that is quoted.

    A psql command ends a statement, so it becomes a semicolon. A quote or comment that is never
    closed becomes NEVER_CLOSED.

    >>> print(blanked('a /* ; */ "b;" $x$;$x$ \\g'))
    a         '''' ''''''' ;;
    """
    ahead = {opener: at for opener in _OPENERS if (at := text.find(opener)) >= 0}
    parts: list[str] = []
    done = 0
    while ahead:
        opener = min(ahead, key=ahead.__getitem__)
        start = ahead[opener]
        filler, stop = _extent(text, opener, start)
        if stop < 0:
            filler, stop = NEVER_CLOSED, len(text)
        if filler:
            parts += (text[done:start], filler * (stop - start))
            done = stop
        for passed in [each for each, at in ahead.items() if at < stop]:
            ahead[passed] = text.find(passed, stop)
            if ahead[passed] < 0:
                del ahead[passed]
    return "".join(parts) + text[done:]


def closing_quote(text: str, start: int) -> int:
    """The position after the quote that opens at `start`, or -1. A doubled mark is no end."""
    mark = text[start]
    at = text.find(mark, start + 1)
    while at >= 0 and text.startswith(mark, at + 1):
        at = text.find(mark, at + 2)
    return at + 1 if at >= 0 else -1


def continues_name(text: str, at: int) -> bool:
    """Whether the character at a position is joined to a name before it."""
    return at > 0 and _in_name(text[at - 1])


def _in_name(character: str) -> bool:
    return character.isalnum() or character in "_$" or not character.isascii()


def _extent(text: str, opener: str, start: int) -> tuple[str, int]:
    """What replaces the part that opens at `start`, if it is one, and where it stops."""
    if opener == "'" and start and text[start - 1] in "eE" and not continues_name(text, start - 1):
        return "'", _closing_escaped_quote(text, start)
    if opener in ("'", '"'):
        return "'", closing_quote(text, start)
    if opener == "/*":
        return " ", _closing_comment(text, start)
    if opener == "$":
        return _dollar_quote(text, start)
    return " " if opener == "--" else ";", _line_end(text, start)


def _line_end(text: str, start: int) -> int:
    at = start
    while at < len(text) and text[at] not in "\r\n":
        at += 1
    return at


def _closing_escaped_quote(text: str, start: int) -> int:
    at = start + 1
    while at < len(text):
        if text[at] == "'" and not text.startswith("''", at):
            if (resumed := _continued_quote(text, at + 1)) < 0:
                return at + 1
            at = resumed + 1
        else:
            at += 2 if text[at] in "\\'" else 1
    return -1


def _continued_quote(text: str, start: int) -> int:
    """Where the string that ends at `start` goes on, on a later line; or -1."""
    at = start
    while at < len(text) and (text[at] in _SPACE or text.startswith("--", at)):
        at = _line_end(text, at) if text[at] == "-" else at + 1
    return at if text.startswith("'", at) and _line_end(text[start:at], 0) < at - start else -1


def _closing_comment(text: str, start: int) -> int:
    depth, at, close = 1, start + 2, -1
    while depth:
        if close < at and (close := text.find("*/", at)) < 0:
            return -1
        inner = text.find("/*", at, close + 1)
        depth, at = (depth + 1, inner + 2) if inner >= 0 else (depth - 1, close + 2)
    return at


def _dollar_quote(text: str, start: int) -> tuple[str, int]:
    if text[start + 1 : start + 2].isdigit() or continues_name(text, start):
        return "", start + 1
    end = text.find("$", start + 1)
    if end < 0 or not all(map(_in_name, text[start + 1 : end])):
        return "", start + 1
    tag = text[start : end + 1]
    close = text.find(tag, end + 1)
    return "'", close + len(tag) if close >= 0 else -1
