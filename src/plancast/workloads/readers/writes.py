"""The rows that an UPDATE or DELETE looks for, as a SELECT that index advice can be given for."""

from collections.abc import Iterator

from plancast.sql.errors import QueryError
from plancast.sql.normalized import parsable
from plancast.sql.parser import Token, parse_select, tokenize
from plancast.workloads.readers.parameters import read_parameters, spelled
from plancast.workloads.readers.statements import SELECT, split_statements

WRITES = ("UPDATE", "DELETE")

_VALUES = ("integer", "number", "string", "bits", "placeholder")
_CONDITIONS = ("where", "on", "having", "limit", "offset")
_CLAUSES = (*_CONDITIONS, "select", "values", "from", "join", ",", "union", "except", "intersect")


def rows_sought(sql: str, parameters: str) -> tuple[str, str] | None:
    """The SELECT and its own parameters. None if there is none, or it might hold a written value.

    >>> rows_sought("UPDATE t SET pin = $1 WHERE id = $2 RETURNING 1", "$1 = '1234', $2 = '7'")
    ('SELECT 1 FROM t WHERE id = $1', "$1 = '7'")
    """
    try:
        clauses = _clauses([*_unlocked(tokenize(sql))])
        table = clauses.get("update") or clauses.get("from")
        others = clauses.get("from" if "update" in clauses else "using", [])
        if not table or not clauses.get("where"):
            return None
        if "update" in clauses and (_has_data(clauses[""]) or _has_data(others)):
            return None
        numbers: dict[int, int] = {}
        parts = [clauses[""], table, others, clauses["where"]]
        before, first, rest, condition = (_text(sql, each, numbers) for each in parts)
        select = f"{before} SELECT 1 FROM {first}{rest and ', '}{rest} WHERE {condition}".lstrip()
        # This refuses WHERE CURRENT OF, and a second statement that ran on.
        parse_select(parsable(select))
    except QueryError:
        return None
    values = read_parameters(parameters) or []
    is_bound = all(1 <= number <= len(values) for number in numbers)
    own = spelled([values[number - 1] for number in numbers]) if is_bound else ""
    return (select, own) if split_statements(select)[0].kind == SELECT else None


def _unlocked(tokens: list[Token]) -> Iterator[Token]:
    """With no text for a subquery's FOR UPDATE, as in a queue. A query that locks is never run."""
    is_lock = False
    for token, after in zip(tokens, [*tokens[1:], tokens[-1]], strict=True):
        if token.word == "for" and after.word in ("update", "no", "share", "key"):
            is_lock = True
        elif token.word in (")", "limit", "offset", "fetch"):
            is_lock = False
        yield token._replace(kind="lock", text="", reservation="") if is_lock else token


def _depths(tokens: list[Token]) -> Iterator[tuple[int, Token]]:
    depth = 0
    for token in tokens:
        depth -= token.kind in (")", "]")
        yield depth, token
        depth += token.kind in ("(", "[")


def _clauses(tokens: list[Token]) -> dict[str, list[Token]]:
    """The tokens after each keyword of the outermost statement. Any WITH stands under ""."""
    following = {
        "": ("update", "delete"),
        "update": ("set",),
        "set": ("from", "where", "returning"),
        "delete": ("from",),
        "from": ("using", "where", "returning"),
        "using": ("where", "returning"),
        "where": ("returning",),
    }
    clauses: dict[str, list[Token]] = {"": []}
    clause = before = ""
    for depth, token in _depths(tokens):
        word = token.word
        is_inner = before in (".", "distinct") or (word == "using" and "update" in clauses)
        if not depth and word in following.get(clause, ()) and not is_inner:
            clauses[clause := word] = []
        else:
            clauses[clause].append(token)
        before = word
    return clauses


def _has_data(tokens: list[Token]) -> bool:
    """Whether a value stands outside any condition, as in FROM (VALUES ...), which SET may read."""
    clauses: list[str] = []
    for depth, token in _depths(tokens):
        clauses = [*clauses, ""][: max(depth, 0) + 1]
        if token.word in _CLAUSES:
            clauses[-1] = token.word
        elif token.kind in _VALUES and not any(each in _CONDITIONS for each in clauses):
            return True
    return False


def _text(sql: str, tokens: list[Token], numbers: dict[int, int]) -> str:
    """With the placeholders numbered anew, in their order."""
    parts: list[str] = []
    done = tokens[0].start if tokens else 0
    for token in tokens:
        text = token.text
        if token.kind == "placeholder":
            text = f"${numbers.setdefault(int(text[1:7]), len(numbers) + 1)}"
        parts += (sql[done : token.start], text) if text else ()
        done = token.stop
    return "".join(parts)
