"""A file of statements."""

from collections.abc import Iterable, Iterator

from plancast.workloads.readers.statements import UNKNOWN, read_statements
from plancast.workloads.readers.tally import Tally

_INCLUDES = ("\\i ", "\\ir ", "\\include")


def read_sql(lines: Iterable[str], name: str, tally: Tally) -> None:
    statements = read_statements(_counting_includes(lines, tally), name)
    for statement in statements:
        place, kind = f"{name}, line {statement.line}", statement.kind
        # After a stray quote, what seems a literal may be other statements, with their passwords.
        if not statement.closed or (not statements[-1].closed and ";" in statement.text):
            tally.refuse("a quote or comment is never closed", place)
        elif kind == UNKNOWN:
            tally.refuse("not a SQL statement; correct it or comment it out", place)
        else:
            tally.add(statement, kind, place)


def _counting_includes(lines: Iterable[str], tally: Tally) -> Iterator[str]:
    for line in lines:
        if line.lstrip().startswith(_INCLUDES):
            tally.dropped["files that psql would include"] += 1
        yield line
