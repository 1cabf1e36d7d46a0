"""SQL laid out to be read. Only the white space between its tokens changes, so it runs the same."""

from collections.abc import Iterator
from dataclasses import dataclass

from markupsafe import Markup, escape

from plancast.sql.errors import QueryError
from plancast.sql.parser import Token, tokenize

_WIDTH, _SHORT_SUBQUERY = 66, 40
_LONGEST_OWN_LINE = 110  # A text in several lines of at most this has its author's layout.
_DEEPEST = 40  # columns of indentation
_CLAUSES = {
    *("select", "from", "where", "group", "having", "window", "order", "limit", "offset", "fetch"),
    *("union", "intersect", "except"),
}
_JOIN_WORDS = {"natural", "left", "right", "full", "inner", "cross", "outer", "join"}
_ITEM_ENDS = {",", ")", "and", "or", "when", *_CLAUSES, *_JOIN_WORDS}
_TAGS = {"string": "i", "integer": "i", "number": "i", "bits": "i", "placeholder": "i"}


@dataclass
class _Level:
    indent: int
    is_query: bool  # Otherwise it is an expression or a join in parentheses.
    is_long: bool = True


def highlighted(sql: str, anew: bool = False) -> Markup:
    """HTML whose text is the laid-out query, with keywords in <b> and values in <i>.

    >>> print(highlighted("select a from t left join u on t.a < u.a where b in (select 1)"))
    <b>select</b> a
    <b>from</b> t
    <b>left</b> <b>join</b> u <b>on</b> t.a &lt; u.a
    <b>where</b> b <b>in</b> (<b>select</b> <i>1</i>)
    """
    parts: list[str] = []
    for gap, token in _pieces(sql, anew):
        parts.append(escape(gap))
        if token:
            tag = "b" if token.reservation in ("reserved", "function") or token.word == "by" else ""
            tag = tag or _TAGS.get(token.kind, "")
            parts.append(f"<{tag}>{escape(token.text)}</{tag}>" if tag else escape(token.text))
    # A browser would turn a bare carriage return into a line feed, inside a string too.
    return Markup("".join(parts).replace("\r", "&#13;"))


def _pieces(sql: str, anew: bool) -> Iterator[tuple[str, Token | None]]:
    """Each token after the space or comments before it, and then what follows the last."""
    try:
        tokens = tokenize(sql)
    except QueryError:
        tokens = []
    starts = [0, *(token.stop for token in tokens)]
    gaps = [sql[start : token.start] for start, token in zip(starts, tokens, strict=False)]
    lines = sql.splitlines()
    if anew or len(lines) == 1 or max(map(len, lines), default=0) > _LONGEST_OWN_LINE:
        gaps = list(_gaps(tokens, gaps))
    yield from zip(gaps, tokens, strict=True)
    yield sql[starts[-1] :], None


def _gaps(tokens: list[Token], written: list[str]) -> Iterator[str]:
    words = [
        "name" if i and tokens[i - 1].kind == "." else token.word for i, token in enumerate(tokens)
    ]
    closers, levels, in_between = _closers(words), [_Level(0, True)], False
    column = margin = 0  # where the line ends so far, and where it begins

    def length(i: int) -> int:
        """Of the list item or condition that starts at a token."""
        end = i
        while end + 1 < len(words) and tokens[end].stop - tokens[i].start <= _WIDTH:
            end = closers.get(end, end)
            if words[end + 1 : end + 2] and words[end + 1] not in _ITEM_ENDS:
                end += 1
            else:
                break
        return tokens[end].stop - tokens[i].start

    for i, (token, word, gap) in enumerate(zip(tokens, words, written, strict=True)):
        level, before, after = levels[-1], words[i - 1] if i else "", "".join(words[i + 1 : i + 2])
        indent = None
        if word == ")" and levels[1:]:
            indent = level.indent - 2 if levels.pop().is_query else None
        elif level.is_query and (before == "(" or (word in _CLAUSES and _begins(word, before))):
            indent = level.indent
        elif word in _JOIN_WORDS and before not in (*_JOIN_WORDS, "as") and level.is_long:
            indent = level.indent if word == "join" or after in _JOIN_WORDS else None
        elif word in ("and", "or") and not in_between and level.is_long:
            indent = level.indent + 2 * level.is_query
        elif (before == "," or word in ("when", "on", "over")) and column + length(i) > _WIDTH:
            indent = level.indent + 2
        in_between = word == "between" or (in_between and word != "and")
        if not gap.strip():  # A comment keeps the line ends around it.
            gap = " " * bool(gap) if indent is None else "\n" + " " * min(indent, _DEEPEST)
        margin = margin if indent is None else indent
        yield (gap := gap if i else gap.lstrip())
        text = gap + token.text
        column = len(text.rpartition("\n")[2]) + column * ("\n" not in text)
        if word == "(":
            span = tokens[closers.get(i, i)].stop - token.start
            is_query = after in ("select", "with") and span > _SHORT_SUBQUERY
            levels.append(_Level(margin + 2, is_query, is_query or span > _WIDTH - 12))


def _begins(word: str, before: str) -> bool:
    """Whether a clause's keyword begins one here, unlike that of IS DISTINCT FROM."""
    return before not in ("as", "within") and (word, before) != ("from", "distinct")


def _closers(words: list[str]) -> dict[int, int]:
    closers, opened = {}, []
    for i, word in enumerate(words):
        if word == "(":
            opened.append(i)
        elif word == ")" and opened:
            closers[opened.pop()] = i
    return closers
