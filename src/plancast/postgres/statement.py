"""Make a user's text safe to put after EXPLAIN.

psycopg2 runs every statement in a string. A check that counts statements is only as good as its
agreement with the server's lexer, so the text that is sent holds no semicolon at all.
"""

from itertools import pairwise
from typing import NamedTuple

from sqlglot.tokens import Token, TokenType

from plancast.queries.aliases import Edit, edited
from plancast.queries.errors import QueryError
from plancast.queries.names import quoted
from plancast.queries.parse import tokenize_select

_STRINGS = {
    TokenType.STRING,
    TokenType.BYTE_STRING,
    TokenType.HEREDOC_STRING,
    TokenType.NATIONAL_STRING,
}
_LITERAL_TYPES = {
    TokenType.DATE,
    TokenType.INTERVAL,
    TokenType.TIME,
    TokenType.TIMESTAMP,
    TokenType.TIMESTAMPTZ,
}


class Statement(NamedTuple):
    text: str
    has_parameters: bool


def single_select(sql: str) -> Statement:
    r"""The same SELECT, spelled without a semicolon.

    >>> print(single_select("select 'a;b' /* ; */ from t;").text)
    select  E'a\073b' /*   */ from t
    """
    tokens = tokenize_select(sql)
    for before, token in pairwise(tokens):
        if token.token_type is TokenType.SEMICOLON:
            raise QueryError("more than one statement; give them one at a time")
        is_name = before.token_type in (TokenType.DOT, TokenType.ALIAS)
        if token.token_type is TokenType.INTO and not is_name:
            raise QueryError("the statement writes")
    edits = [_escaped(token) for token in tokens if ";" in token.text]
    parameters = [n for n, token in enumerate(tokens[:-1]) if _is_parameter(token)]
    for n in parameters:
        # pg_stat_statements turns `interval '1 day'` into `interval $1`, which is not SQL.
        kind, number = tokens[n - 1], tokens[n + 1]
        if kind.token_type in _LITERAL_TYPES:
            edits.append((kind.start, number.end + 1, f"CAST(${number.text} AS {kind.text})"))
    # Any semicolon that is left stands in a comment.
    text = edited(sql[: tokens[-1].end + 1], edits).replace(";", " ")
    return Statement(text, bool(parameters))


def _is_parameter(token: Token) -> bool:
    return token.token_type is TokenType.PARAMETER and token.text == "$"


def _escaped(token: Token) -> Edit:
    text = token.text.replace("\\", "\\\\")
    if token.token_type is TokenType.IDENTIFIER:
        spelling = " U&" + quoted(text.replace(";", "\\003b"))
    elif token.token_type in _STRINGS:
        spelling = " E'" + text.replace("'", "''").replace(";", "\\073") + "'"
    else:
        raise QueryError("a semicolon stands in an unusual kind of literal; use a plain string")
    return token.start, token.end + 1, spelling
