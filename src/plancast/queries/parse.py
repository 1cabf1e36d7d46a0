"""One statement's text to its tokens and syntax tree, within stated limits."""

import logging
from itertools import pairwise

from sqlglot import exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokens import Token, TokenType

from plancast.queries.errors import LimitError, QueryError

MAX_CHARACTERS = 1_000_000
MAX_NESTING = 100

_DIALECT = Postgres()
_MASK = "\uffff"  # no character, so in no text; sqlglot takes it for a letter
_OPENERS = {TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.CASE}
_CLOSERS = {TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE, TokenType.END}
_PREFIXES = {TokenType.NOT, TokenType.DASH, TokenType.PLUS, TokenType.TILDE}
_STARTS = {TokenType.SELECT, TokenType.WITH, TokenType.L_PAREN, TokenType.VALUES, TokenType.TABLE}

# sqlglot's warnings quote the statement, which may hold a secret.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


def parse_select(sql: str) -> tuple[exp.Expr, list[Token]]:
    """Parse a single SELECT. Errors give a position and never quote the text.

    >>> parse_select("select a from where")
    Traceback (most recent call last):
    plancast.queries.errors.QueryError: syntax error
    """
    tokens = tokenize_select(sql)
    if len(tokens) > MAX_NESTING:
        _check_nesting(tokens)
    for token in tokens if "->" in sql else ():
        # The parser would take `f(column -> 'key')` for a lambda, and so lose the column.
        if token.token_type is TokenType.ARROW:
            token.token_type = TokenType.HASH_ARROW
    try:
        # The parser backtracks, and would take for ever on some texts without this bound.
        trees = _DIALECT.parser(max_nodes=5000 + 10 * len(tokens)).parse(tokens, sql)
    except ParseError as error:
        if "number of AST nodes" in str(error):
            raise QueryError("too ambiguous to parse; does a JOIN lack its ON?") from None
        raise QueryError("syntax error", _offset(error, tokens)) from None
    except RecursionError:
        raise LimitError("the statement is nested too deeply; flatten it") from None
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        # The parser meets some malformed calls with one of Python's own errors.
        raise QueryError("syntax error") from None
    if len(trees) != 1 or trees[0] is None:
        raise QueryError("more than one statement; give them one at a time")
    return trees[0], tokens


def tokenize_select(sql: str) -> list[Token]:
    """The tokens of a statement that begins as a SELECT does, without closing semicolons."""
    if len(sql) > MAX_CHARACTERS:
        raise LimitError(f"the statement is longer than {MAX_CHARACTERS:,} characters; shorten it")
    if "\0" in sql:
        raise QueryError("the statement holds a NUL character")
    try:
        sql.encode()
    except UnicodeEncodeError as error:
        raise QueryError("the statement is not valid Unicode", error.start) from None
    tokens = tokenize(sql)
    if "\\" in sql:
        _check_continuations(sql, tokens)
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise QueryError("the statement is empty")
    if tokens[0].token_type not in _STARTS:
        raise QueryError("not a SELECT statement", tokens[0].start)
    return tokens


def tokenize(sql: str) -> list[Token]:
    """sqlglot's tokens, except that `$1,$2` is two placeholders and not the start of a quote.

    >>> [token.text for token in tokenize("$1,$2 '$3' $$4$$")]
    ['$', '1', ',', '$', '2', '$3', '4']
    """
    masked = _masked(sql) if "$" in sql else sql
    try:
        tokens = _DIALECT.tokenizer().tokenize(masked)
    except TokenError:
        raise QueryError("syntax error: a quote or comment is never closed") from None
    return tokens if masked == sql else [part for token in tokens for part in _unmasked(token)]


def _masked(sql: str) -> str:
    parts = sql.split("$")
    pieces = [parts[0]]
    for i, (before, after) in enumerate(pairwise(parts)):
        continues = before[-1].isalnum() or before[-1] == "_" if before else i > 0
        pieces += (_MASK if after[:1].isdigit() and not continues else "$", after)
    return "".join(pieces)


def _unmasked(token: Token) -> list[Token]:
    text, start = token.text, token.start
    if token.token_type is TokenType.VAR and text.startswith(_MASK) and text[1:].isdigit():
        return [
            Token(TokenType.PARAMETER, "$", token.line, token.col - len(text) + 1, start, start),
            Token(TokenType.NUMBER, text[1:], token.line, token.col, start + 1, token.end),
        ]
    token.text = text.replace(_MASK, "$")
    return [token]


def _check_continuations(sql: str, tokens: list[Token]) -> None:
    """PostgreSQL keeps the escapes of E'...' in a part on the next line, and sqlglot does not."""
    escaped = False
    for token in tokens:
        continues = escaped and token.token_type is TokenType.STRING
        if continues and "\\" in sql[token.start : token.end]:
            raise QueryError("a backslash in a continued E'' string; join its parts", token.start)
        escaped = continues or token.token_type is TokenType.BYTE_STRING


def _check_nesting(tokens: list[Token]) -> None:
    depth = prefixes = 0
    for token in tokens:
        kind = token.token_type
        prefixes = prefixes + 1 if kind in _PREFIXES else 0
        if kind in _OPENERS:
            depth += 1
        elif kind in _CLOSERS:
            depth = max(depth - 1, 0)
        if depth + prefixes > MAX_NESTING:
            raise LimitError(f"nested more than {MAX_NESTING} deep; flatten it", token.start)


def _offset(error: ParseError, tokens: list[Token]) -> int | None:
    places = {(detail["line"], detail["col"]) for detail in error.errors}
    return next((token.start for token in tokens if (token.line, token.col) in places), None)
