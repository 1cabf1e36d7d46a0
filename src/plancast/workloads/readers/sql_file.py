"""A file of statements."""

from collections.abc import Iterable
from io import StringIO

from plancast.errors import PlancastError
from plancast.workloads.readers.statements import UNKNOWN, split_statements
from plancast.workloads.readers.tally import Tally

MAX_FILE_CHARACTERS = 100_000_000


def read_sql(lines: Iterable[str], name: str, tally: Tally) -> None:
    text = StringIO()
    for line in lines:
        text.write(line)
        if text.tell() > MAX_FILE_CHARACTERS:
            raise PlancastError(
                f"{name} is longer than {MAX_FILE_CHARACTERS:,} characters. Split it into"
                " several files in one folder."
            )
    statements = split_statements(text.getvalue())
    for statement in statements:
        place, kind = f"{name}, line {statement.line}", statement.kind
        # After a stray quote, what seems a literal may be other statements, with their passwords.
        if not statement.closed or (not statements[-1].closed and ";" in statement.text):
            tally.refuse("a quote or comment is never closed", place)
        elif kind == UNKNOWN:
            tally.refuse("not a SQL statement; correct it or comment it out", place)
        else:
            tally.add(statement, kind, place)
