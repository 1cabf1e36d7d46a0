"""PostgreSQL's own lexer and parser, within stated limits. No other module imports them."""

import ctypes
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any, NamedTuple

import msgspec

from plancast.sql.errors import LimitError, QueryError

MAX_CHARACTERS = 1_000_000
MAX_NESTING = 100
# The C code recurses once for each level of the tree, and a crash there cannot be caught.
_MAX_DEPTH = 2000

Syntax = dict[str, Any]  # a node of the raw parse tree, as libpg_query's JSON has it

# A keyword's kind is "keyword", and a one-character token's is that character.
_KINDS = {
    **{"IDENT": "name", "UIDENT": "name", "ICONST": "integer", "FCONST": "number"},
    **{"SCONST": "string", "USCONST": "string", "BCONST": "bits", "XCONST": "bits"},
    **{"PARAM": "placeholder", "TYPECAST": "::", "SQL_COMMENT": "", "C_COMMENT": ""},
}
_RESERVATIONS = ("", "unreserved", "column", "function", "reserved")
_OPENERS, _CLOSERS = ("(", "[", "case"), (")", "]", "end")
_CHAINS = ("join", "union", "intersect", "except")
_STARTS = ("select", "with", "(", "values", "table")


class Token(NamedTuple):
    kind: str  # name, keyword, integer, number, string, bits, placeholder, operator, or its text
    text: str
    start: int
    stop: int
    reservation: str = ""  # of a keyword: unreserved, column, function or reserved

    @property
    def word(self) -> str:
        """The text of a keyword in lower case, and the kind of any other token."""
        return self.text.lower() if self.reservation else self.kind


def tokenize(sql: str) -> list[Token]:
    """A text's tokens, without its comments.

    >>> [(token.kind, token.text) for token in tokenize("Select é<=$1, /* c */ 'x'")]
    ... # doctest: +NORMALIZE_WHITESPACE
    [('keyword', 'Select'), ('name', 'é'), ('operator', '<='), ('placeholder', '$1'), (',', ','),
     ('string', "'x'")]
    """
    data = _encoded(sql)
    native, kinds = _postgast("native"), _token_kinds()
    result = native.lib.pg_query_scan(data)
    try:
        _check(result)
        packed = ctypes.string_at(result.pbuf.data, result.pbuf.len)
    finally:
        native.lib.pg_query_free_scan_result(result)
    tokens, is_ascii, done, position = [], len(data) == len(sql), 0, 0
    for each in _postgast("pg_query_pb2").ScanResult.FromString(packed).tokens:
        reservation, start, stop = _RESERVATIONS[each.keyword_kind], each.start, each.end
        if kind := "keyword" if reservation else kinds.get(each.token, "control"):
            if not is_ascii:  # The lexer counts bytes.
                first = position + len(data[done:start].decode())
                done, position = stop, first + len(data[start:stop].decode())
                start, stop = first, position
            tokens.append(Token(kind, sql[start:stop], start, stop, reservation))
    return tokens


def tokenize_select(sql: str) -> list[Token]:
    """The tokens of a statement that begins as a SELECT does, without closing semicolons."""
    tokens = tokenize(sql)
    while tokens and tokens[-1].kind == ";":
        tokens.pop()
    if not tokens:
        raise QueryError("the statement is empty")
    if tokens[0].word not in _STARTS:
        raise QueryError("not a SELECT statement", tokens[0].start)
    return tokens


def text_of(token: Token) -> str:
    r"""A string's or a quoted name's content, and any other token's own text.

    >>> [text_of(each) for each in tokenize(r"'it''s' E'\101' $$a$$ -1")]
    ["it's", 'A', 'a', '-', '1']
    """
    text = token.text
    if text[0] == '"' or (text[0] == "'" and text.isprintable()):
        return text[1:-1].replace(text[0] * 2, text[0])
    if token.kind != "string":
        return text
    (target,) = parse_select(f"SELECT {text}")["targetList"]
    return str(target["ResTarget"]["val"]["A_Const"]["sval"].get("sval", ""))


def parse_select(sql: str) -> Syntax:
    """The SelectStmt of a single statement. Errors give a position and never quote the text.

    >>> parse_select("select a from where")
    Traceback (most recent call last):
    plancast.sql.errors.QueryError: syntax error
    """
    data = _encoded(sql)
    if len(sql) > _MAX_DEPTH or sql.count("(") > MAX_NESTING:
        _check_depth(tokenize(sql))
    # postgast's own `parse` goes through protobuf, which is slower and stops at 100 levels.
    lib = _postgast("native").lib
    result = lib.pg_query_parse(data)
    try:
        _check(result)
        statements = msgspec.json.decode(result.parse_tree)["stmts"]
    except QueryError:
        tokenize_select(sql)
        raise
    except RecursionError:
        raise too_deep() from None
    except UnicodeDecodeError:
        raise QueryError("an escape in a string gives no valid UTF-8") from None
    finally:
        lib.pg_query_free_parse_result(result)
    if not statements or "SelectStmt" not in statements[0]["stmt"]:
        tokenize_select(sql)
        raise QueryError("not a SELECT statement, or one that writes")
    if len(statements) > 1:
        raise QueryError("more than one statement; give them one at a time")
    select: Syntax = statements[0]["stmt"]["SelectStmt"]
    return select


def deparse(select: Syntax) -> str:
    """The text of a small SelectStmt. It must hold no operators: their parentheses get lost."""
    from google.protobuf.json_format import ParseDict

    native, empty = _postgast("native"), _postgast("pg_query_pb2").ParseResult()
    data = ParseDict({"stmts": [{"stmt": {"SelectStmt": select}}]}, empty).SerializeToString()
    packed = native.PgQueryProtobuf(len(data), ctypes.cast(data, ctypes.c_void_p))
    result = native.lib.pg_query_deparse_protobuf(packed)
    try:
        _check(result)
        return str(result.query.decode())
    finally:
        native.lib.pg_query_free_deparse_result(result)


def too_deep() -> LimitError:
    return LimitError("the statement is nested too deeply; flatten it")


def _encoded(sql: str) -> bytes:
    if len(sql) > MAX_CHARACTERS:
        raise LimitError(f"the statement is longer than {MAX_CHARACTERS:,} characters; shorten it")
    if "\0" in sql:
        raise QueryError("the statement holds a NUL character")
    try:
        return sql.encode()
    except UnicodeEncodeError as error:
        raise QueryError("the statement is not valid Unicode", error.start) from None


@cache
def _postgast(name: str) -> Any:
    """One module of postgast, without the package, whose import takes a tenth of a second."""
    package = find_spec("postgast")
    spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
    assert spec and spec.loader
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


@cache
def _token_kinds() -> dict[int, str]:
    return {
        number: chr(number) if name.startswith("ASCII_") else _KINDS.get(name, "operator")
        for name, number in _postgast("pg_query_pb2").Token.items()
    }


def _check(result: Any) -> None:
    if result.error:
        error = result.error.contents
        is_open = error.message.startswith(b"unterminated")
        problem = "syntax error: a quote or comment is never closed" if is_open else "syntax error"
        raise QueryError(problem, error.cursorpos - 1 if error.cursorpos else None)


def _check_depth(tokens: list[Token]) -> None:
    """Refuse by an upper bound on the tree's depth, with a level for each operator or keyword."""
    outer: list[tuple[int, int, int]] = []
    run = chain = deepest = 0  # since the last separator; of joins and the like; of any part so far
    for token in tokens:
        word = token.word
        if word in _OPENERS:
            outer.append((run, chain, deepest))
            run = chain = deepest = 0
            if len(outer) > MAX_NESTING:
                raise LimitError(f"nested more than {MAX_NESTING} deep; flatten it", token.start)
        elif word in _CLOSERS and outer:
            inner = chain + max(run, deepest) + 1
            run, chain, deepest = outer.pop()
            run = max(run, inner) + 1
        elif word in (",", "and", "or", "when") or word in _CHAINS:
            run, chain, deepest = 0, chain + (word in _CHAINS), max(run, deepest)
        else:
            run += token.kind not in ("name", "integer", "number", "string", ".")
        if chain + max(run, deepest) > _MAX_DEPTH:
            raise too_deep()
