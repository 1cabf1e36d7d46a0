"""SQL text to its statements."""

from collections.abc import Iterable
from io import StringIO
from typing import NamedTuple

from plancast.errors import PlancastError
from plancast.workloads.readers.quotes import NEVER_CLOSED, blanked

MAX_FILE_CHARACTERS = 100_000_000
SELECT = "SELECT"
UNKNOWN = "unknown"

_NO_BREAK = "\xa0"
_QUERY_STARTS = ("select", "with", "values", "table")
_COMMANDS = """
    abort alter analyse analyze begin call checkpoint close cluster comment commit copy create
    deallocate declare delete discard do drop end execute explain fetch grant import insert listen
    load lock merge move notify prepare reassign refresh reindex release reset revoke rollback
    savepoint security set show start truncate unlisten update vacuum
"""
_KINDS = {word: word.upper() for word in _COMMANDS.split()} | dict.fromkeys(_QUERY_STARTS, SELECT)
_PUNCTUATION = str.maketrans(dict.fromkeys("()[]*+-/<>=:", " ") | {c: f" {c} " for c in ".,'"})
_ANALYZE = ("ANALYZE", "ANALYSE")
_WRITING_WORDS = ("into", "update", "delete", "create", "alter")


class Statement(NamedTuple):
    """Without its semicolon and the comments around it. Lines and columns count from 1."""

    text: str
    line: int
    column: int
    code: str  # the text with its quotes and comments blanked
    above: str = ""  # the comments and blank lines before it
    after: str = ""  # and those after it, up to the end of its semicolon's line

    @property
    def closed(self) -> bool:
        """False if it opens a quote or comment that swallows the rest of the text."""
        return not self.code.endswith(NEVER_CLOSED)

    @property
    def kind(self) -> str:
        """SELECT for what only reads; else the command, from a fixed list, or UNKNOWN.

        >>> [s.kind for s in split_statements("(TABLE t); WITH d AS (DELETE FROM t) SELECT 1")]
        ['SELECT', 'DELETE']
        """
        code = self.code.lower()
        first = code.lstrip("( \t\r\n")[:12].translate(_PUNCTUATION).split()
        kind = _KINDS.get(first[0], UNKNOWN) if first else UNKNOWN
        if kind == SELECT and any(word in code for word in _WRITING_WORDS):
            return _write_in(code.translate(_PUNCTUATION).split()) or SELECT
        return kind

    def explained(self) -> "Statement":
        """The statement that follows EXPLAIN and its options, or else this one.

        >>> [s.explained().text for s in split_statements("EXPLAIN (COSTS) (TABLE t); TABLE u")]
        ['(TABLE t)', 'TABLE u']
        """
        if self.kind != "EXPLAIN":
            return self
        rest = self.code[len("explain") :].lstrip()
        if rest.startswith("(") and Statement("", 0, 0, rest).kind in (UNKNOWN, *_ANALYZE):
            rest = rest.partition(")")[2].lstrip()
        for word in (*_ANALYZE, "VERBOSE"):
            rest = rest[len(word) :].lstrip() if rest[: len(word)].upper() == word else rest
        start = len(self.code) - len(rest)
        line, column = self.place(start)
        inner = self._replace(text=self.text[start:], line=line, column=column, code=rest)
        return inner if rest else self

    def place(self, offset: int) -> tuple[int, int]:
        """The line and column, in the whole text, of one of its characters."""
        return _advanced(self.text, 0, offset, self.line, self.column)


def read_statements(pieces: Iterable[str], name: str) -> list[Statement]:
    """The statements of a file, from its text in pieces."""
    text = StringIO()
    for piece in pieces:
        text.write(piece)
        if text.tell() > MAX_FILE_CHARACTERS:
            raise PlancastError(
                f"{name} is longer than {MAX_FILE_CHARACTERS:,} characters. Split it into"
                " several files."
            )
    return split_statements(text.getvalue())


def split_statements(text: str) -> list[Statement]:
    r"""Never fails: what is wrong with a statement is for its reader to find.

    >>> [s[:3] for s in split_statements("SELECT ';'; -- two\n  SELECT 2")]
    [("SELECT ';'", 1, 1), ('SELECT 2', 2, 3)]
    """
    text = text.removeprefix("\ufeff")
    statements = []
    line = column = 1
    counted = position = 0
    # Files that were joined together hold byte order marks in the middle.
    pieces = blanked(text).replace("\ufeff", " ").split(";")
    taken = 0  # of this piece, by the line of the statement before it
    for piece, following in zip(pieces, [*pieces[1:], ""], strict=True):
        end = position + len(piece)
        if code := piece.strip():
            start = position + piece.index(code[0])
            line, column = _advanced(text, counted, start, line, column)
            counted = start
            own = text[start : start + len(code)]
            if _NO_BREAK in code:  # pasted from a web page; PostgreSQL would take it for a letter
                own = "".join(" " if c == _NO_BREAK else o for o, c in zip(own, code, strict=True))
            above = text[position + taken : start]
            blank = len(following) - len(following.lstrip())
            taken = text.find("\n", end + 1, end + 1 + blank) - end
            taken = taken if taken > 0 else blank * (blank == len(following))
            after = text[start + len(code) : end + 1 + taken]
            statements.append(Statement(own, line, column, code, above, after))
        else:
            taken = 0
        position = end + 1
    return statements


def _advanced(text: str, start: int, stop: int, line: int, column: int) -> tuple[int, int]:
    if breaks := text.count("\n", start, stop):
        return line + breaks, stop - text.rindex("\n", start, stop)
    return line, column + stop - start


def _write_in(words: list[str]) -> str | None:
    """The write inside what begins as a query. Most of these words can also name a column."""
    sets = "set" in words
    for before, word, after in zip(words, words[1:], [*words[2:], ""], strict=False):
        if before == ".":
            continue
        if word == "into" and before != "as":
            return before.upper() if before in ("insert", "merge") else "SELECT INTO"
        changes = (word == "update" and sets) or (word == "delete" and after == "from")
        if changes and words[0] == "with" and before not in ("select", ",", "for", "key"):
            return word.upper()
        # After a forgotten semicolon; these are the statements that hold passwords.
        if word in ("create", "alter") and after in ("role", "user", "subscription", "server"):
            return word.upper()
    return None
