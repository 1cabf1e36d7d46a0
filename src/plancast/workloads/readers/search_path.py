"""Follow a session's search_path through the statements that it runs."""

import json
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from plancast.sql.errors import QueryError
from plancast.sql.parser import Token, text_of, tokenize
from plancast.workloads.readers.parameters import read_parameters
from plancast.workloads.readers.statements import SELECT, Statement

# A path is a JSON list of schemas, None for the server's default, or this.
NOT_SHOWN = "null"

_STARTS = ("set", "reset", "discard", "begin", "start", "commit", "end", "rollback", "abort")


@dataclass(slots=True)
class SearchPath:
    now: str | None = None
    _lasting: str | None = None  # after COMMIT, which ends a SET LOCAL
    _committed: str | None = None  # after ROLLBACK
    _in_transaction: bool = False
    _has_failed: bool = False

    def may_change(self, text: str, parameters: str) -> bool:
        """A test that is quick enough for each entry of a log."""
        text = text.lower()
        if text.startswith(("/*", " ", "\n")):
            text = (text.partition("*/")[2] or text).lstrip()
        return (
            text.startswith(_STARTS)
            or "search_path" in text
            or "search_path" in parameters
            or (self.now is not None and "; " in text.replace("\n", " "))
        )

    def follow(self, statement: Statement, kind: str, parameters: str = "") -> bool:
        """Take in a statement, and return whether it sets the path."""
        if kind in ("BEGIN", "START"):
            self._in_transaction = True
        elif kind in ("COMMIT", "END", "ROLLBACK", "ABORT"):
            words = statement.code.lower().split()
            if "to" in words:
                self._has_failed = False
                return False
            if kind in ("COMMIT", "END") and not self._has_failed:
                self._committed = self._lasting
            self.now = self._lasting = self._committed
            self._in_transaction, self._has_failed = "chain" in words and "no" not in words, False
        elif kind in ("SET", "RESET", "DISCARD") or (
            kind == SELECT and "set_config" in statement.code.lower()
        ):
            if not (change := _change(statement.text, parameters)):
                return False
            self.now, is_local = change
            # Where BEGIN was too quick to be logged, a SET LOCAL still shows that there was one.
            if not is_local:
                self._lasting = self.now
                self._committed = self._committed if self._in_transaction else self.now
            return True
        return False

    def fail(self) -> None:
        """An error turns the transaction's COMMIT into a ROLLBACK."""
        self._has_failed = self._in_transaction


@lru_cache(maxsize=256)
def _change(sql: str, parameters: str) -> tuple[str | None, bool] | None:
    """The new path, and whether it is for the transaction only."""
    try:
        tokens = tokenize(sql)
        words = [each.text.lower().strip('"') for each in tokens]
        if words[0] in ("reset", "discard"):
            return (None, False) if words[1:] in (["all"], ["search_path"]) else None
        if words[0] != "set":
            return _configured(tokens, words, read_parameters(parameters) or [])
        at = 2 if words[1:2] in (["local"], ["session"]) else 1
        if words[at : at + 1] not in (["search_path"], ["schema"]):
            return None
        names = [each for each in tokens[at + 1 + (words[at] != "schema") :] if each.kind != ","]
        is_default = [each.word for each in names] == ["default"]
        return None if is_default else json.dumps([*map(_schema, names)]), words[1] == "local"
    except QueryError:
        return None


def _configured(
    tokens: list[Token], words: list[str], values: list[str | None]
) -> tuple[str, bool] | None:
    """What the last set_config('search_path', ...) of a SELECT sets."""
    found = None
    for at in (i for i, word in enumerate(words) if word == "set_config"):
        arguments: list[list[Token]] = [[]]
        for token in takewhile(lambda each: each.kind != ")", tokens[at + 2 :]):
            if token.kind == ",":
                arguments.append([])
            else:
                arguments[-1].append(token)
        name, path, is_local, *_ = [*(_value(each, values) for each in arguments), None, None]
        if name and name.lower() == "search_path":
            schemas = [_listed(each.strip()) for each in (path or "").split(",") if each.strip()]
            is_known = path is not None and is_local is not None
            found = (
                json.dumps(schemas) if is_known else NOT_SHOWN,
                str(is_local).lower() in ("t", "true", "on", "1"),
            )
    return found


def _value(tokens: list[Token], values: list[str | None]) -> str | None:
    """Of a literal or a placeholder, with or without a cast."""
    if len(tokens) != 1 and [each.kind for each in tokens[1:-1]] != ["::"]:
        return None
    if tokens[0].kind == "placeholder":
        return dict(enumerate(values, start=1)).get(int(tokens[0].text[1:7]))
    return text_of(tokens[0]) if tokens[0].word in ("string", "true", "false") else None


def _schema(token: Token) -> str:
    return text_of(token) if token.kind == "string" else _listed(token.text)


def _listed(name: str) -> str:
    """PostgreSQL folds only ASCII letters."""
    if name.startswith('"'):
        return name[1:-1].replace('""', '"')
    return name.encode().lower().decode()
