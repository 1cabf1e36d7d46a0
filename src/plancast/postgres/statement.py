"""Make a user's text safe to put after EXPLAIN.

psycopg2 runs every statement in a string. A server may read quotes otherwise than our lexer does,
as under standard_conforming_strings = off, so the text that is sent holds no semicolon at all.
"""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from plancast.sql.errors import QueryError
from plancast.sql.fingerprint import edited
from plancast.sql.names import quoted
from plancast.sql.normalized import OWN_MARK, parsable
from plancast.sql.parser import Token, text_of, tokenize_select


class SafeText(NamedTuple):
    text: str
    has_parameters: bool


@lru_cache(maxsize=16)
def single_select(sql: str) -> SafeText:
    r"""The same SELECT, spelled without a semicolon, and marked as ours.

    >>> print(single_select("select 'a;b' /* ; */ from t;").text)
    select  E'a\073b' /*   */ from t /* plancast */
    """
    tokens = tokenize_select(sql := parsable(sql))
    edits = [(t.start, t.stop, _escaped(t)) for t in tokens if ";" in t.text and t.kind != ";"]
    for before, token in pairwise(tokens):
        if token.kind == ";":
            raise QueryError("more than one statement; give them one at a time")
        if token.word == "into" and before.word not in (".", "as"):
            raise QueryError("the statement writes")
    # Any semicolon that is left stands in a comment.
    text = edited(sql[: tokens[-1].stop], edits).replace(";", " ")
    return SafeText(f"{text} {OWN_MARK}", any(token.kind == "placeholder" for token in tokens))


def _escaped(token: Token) -> str:
    if token.kind == "bits" or token.text[:2].upper() == "U&":
        raise QueryError("a semicolon stands in an unusual kind of literal; use a plain string")
    text = text_of(token).replace("\\", "\\\\")
    if token.kind == "name":
        return " U&" + quoted(text.replace(";", "\\003b"))
    return " E'" + text.replace("'", "''").replace(";", "\\073") + "'"
