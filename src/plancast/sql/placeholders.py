"""A driver's placeholders (`%s`, `%(name)s`, `:name` and `?`) as PostgreSQL's `$n`."""

from collections.abc import Iterator

from plancast.sql.parser import Token, tokenize

POSITIONAL = ("%s", "?")

_OPERATORS = ("operator", "%", ":", "?")
_OPERAND_ENDS = {"name", "integer", "number", "string", "bits", "placeholder", ")", "]", "end"}
_OPERAND_ENDS |= {"null", "true", "false", "current_date", "current_timestamp"}
# Keywords that could name a column, and that a value follows.
_BEFORE_VALUE = {"between", "by", "escape", "zone", "first", "next", "rows", "range", "interval"}


def numbered(sql: str) -> tuple[str, tuple[str, ...]]:
    """The text with `$n` for each placeholder, and how the nth was spelled.

    >>> numbered("SELECT a %% 2, b ? 'k', '%s' WHERE c=%s AND d IN (%(x)s, %(x)s)")
    ("SELECT a  % 2, b ? 'k', '%s' WHERE c= $1  AND d IN ( $2 ,  $2 )", ('%s', '%(x)s'))
    """
    if not ("%s" in sql or "%(" in sql or "?" in sql or ":" in sql.replace("::", "")):
        return sql, ()
    tokens = tokenize(sql)
    spans = list(_spans(sql, tokens))
    if not spans or any(token.kind == "placeholder" for token in tokens):
        return sql, ()
    spellings: list[str] = []
    if any(sql[start] == "%" for start, _ in spans):  # Such a driver halves each %%.
        characters = list(sql)
        for token in (each for each in tokens if each.kind == "operator"):
            characters[token.start : token.stop] = token.text.replace("%%", " %")
        sql = "".join(characters)
    parts: list[str] = []
    done = 0
    for start, stop in spans:
        spelling = sql[start:stop]
        if spelling in POSITIONAL or spelling not in spellings:
            spellings.append(spelling)
        number = len(spellings) if spelling in POSITIONAL else spellings.index(spelling) + 1
        parts += (sql[done:start], f" ${number} ")
        done = stop
    return "".join(parts) + sql[done:], tuple(spellings)


def _spans(sql: str, tokens: list[Token]) -> Iterator[tuple[int, int]]:
    """A mark is a placeholder where an operand is due, and elsewhere an operator or a slice."""
    last_stop = -1
    for i, token in enumerate(tokens[1:], start=1):
        if token.kind not in _OPERATORS or token.text == "@?":
            continue
        before, after = tokens[i - 1], tokens[i + 1 : i + 5]
        is_due = not (_ends_operand(before) or before.stop == last_stop)
        for at in range(token.start, token.stop):
            if not (is_due if at == token.start else sql[at - 1] not in "?%"):
                continue
            if sql[at] == "?":
                yield at, (last_stop := at + 1)
            elif at + 1 < token.stop or (sql[at] == ":" and before.kind == "["):
                continue
            elif stop := _name_end(sql[at], after, at + 1):
                yield at, (last_stop := stop)


def _ends_operand(token: Token) -> bool:
    is_name = token.reservation in ("unreserved", "column") and token.word not in _BEFORE_VALUE
    return is_name or token.word in _OPERAND_ENDS


def _name_end(mark: str, after: list[Token], start: int) -> int | None:
    if not after or after[0].start != start:
        return None
    texts = [each.text for each in after]
    if mark == "%" and texts[0] == "(" and texts[2:] == [")", "s"]:
        return after[3].stop
    is_whole = texts[0] == "s" if mark == "%" else mark == ":" and texts[0].isidentifier()
    return after[0].stop if is_whole else None
