"""A file of statements."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from plancast.sql.errors import QueryError
from plancast.sql.placeholders import numbered
from plancast.workloads.readers.names import written_name
from plancast.workloads.readers.quotes import blanked
from plancast.workloads.readers.search_path import SearchPath
from plancast.workloads.readers.statements import SELECT, UNKNOWN, Statement, read_statements
from plancast.workloads.readers.tally import Tally

_INCLUDES = ("\\i ", "\\ir ", "\\include")


def read_sql(lines: Iterable[str], name: str, tally: Tally) -> None:
    """The file is one session, so a SET search_path holds for the queries below it."""
    statements, path = read_statements(_counting_includes(lines, tally), name), SearchPath()
    for statement in map(Statement.explained, statements):
        place, kind = f"{name}, line {statement.line}", statement.kind
        # After a stray quote, what seems a literal may be other statements, with their passwords.
        if not statement.closed or (not statements[-1].closed and ";" in statement.text):
            tally.refuse("a quote or comment is never closed", place)
        elif kind == UNKNOWN:
            tally.refuse("not a SQL statement; correct it or comment it out", place)
        elif path.follow(statement, kind):
            tally.dropped["SET" if kind == SELECT else kind] += 1
        else:
            title = written_name(statement)
            tally.add(_numbered(statement), kind, place, search_path=path.now, name=title)


def _numbered(statement: Statement) -> Statement:
    """With `$n` for a driver's placeholders, which the server would take for a syntax error."""
    with suppress(QueryError):
        if any(mark in statement.code for mark in "%?:"):
            text, spellings = numbered(statement.text)
            if spellings:
                return statement._replace(text=text.strip(), code=blanked(text).strip())
    return statement


def _counting_includes(lines: Iterable[str], tally: Tally) -> Iterator[str]:
    for line in lines:
        if line.lstrip().startswith(_INCLUDES):
            tally.dropped["files that psql would include"] += 1
        yield line
