"""An export of pg_stat_statements, as CSV, in the text format of COPY, or as psql shows it."""

import csv
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from plancast.errors import PlancastError
from plancast.workloads.readers.statements import UNKNOWN, split_statements
from plancast.workloads.readers.tally import Tally

EXPORT = (
    r"\copy (SELECT query, calls, total_exec_time, rows FROM pg_stat_statements) TO FILE CSV HEADER"
)

_SERVER_TIMES = ("total_exec_time", "total_time", "mean_exec_time", "mean_time")
_TOTALS, _MEANS = {"total", "sum"}, {"mean", "avg", "average"}
_FILLERS = {"exec", "execution", "time", "duration", "elapsed", "in"}
_UNITS = {
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1.0),
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1000.0),
    **dict.fromkeys(("min", "mins", "minutes"), 60_000.0),
}
_ESCAPES = dict(zip("bfnrtv", "\b\f\n\r\t\v", strict=True))
_FOOTERS = ("(1 row)", " rows)")
_NO_VALUE = ("", "null", "\\n", "na", "n/a", "nan")

Rows = Iterator[tuple[int, list[str]]]  # each with its first line


class _TimeColumn(NamedTuple):
    is_mean: bool
    heading: str
    milliseconds: float  # in its unit


class _Row(NamedTuple):
    query: str
    place: str
    calls: int
    total_ms: float | None
    rows: int | None


def is_header(row: list[str]) -> bool:
    return {"query", "calls"} <= set(map(_heading, row))


def csv_rows(lines: Iterable[str], delimiter: str) -> Rows:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    for row in reader:
        yield line, row
        line = reader.line_num + 1


def read_stat_statements(rows: Rows, delimiter: str, name: str, tally: Tally) -> None:
    """A backslash may be the query's own or an escape of COPY, which the other rows can tell."""
    in_doubt: list[tuple[_Row, str]] = []
    is_escaped: bool | None = None if delimiter == "\t" else False
    for row in _rows(rows, delimiter, name, tally):
        unescaped = _unescaped(row.query)
        if unescaped is None:
            is_escaped = False
        elif unescaped != row.query:
            if not any("\\" in code for code in row.query.split("'")[::2]):
                in_doubt.append((row, unescaped))
                continue
            row = row._replace(query=unescaped)
            is_escaped = delimiter == "\t"
        _count_row(row, tally)
    for row, unescaped in in_doubt:
        if is_escaped is None:
            problem = "its backslashes may be escapes of COPY; export as CSV with commas"
            tally.refuse(problem, row.place, row.calls)
        else:
            _count_row(row._replace(query=unescaped) if is_escaped else row, tally)


def _rows(rows: Rows, delimiter: str, name: str, tally: Tally) -> Iterator[_Row]:
    header: list[str] = []
    timed = None
    for line, row in rows:
        if is_header(row):  # Exports that were joined may each have other columns.
            header = [_heading(cell) for cell in row]
            timed = _time_column(header)
            continue
        filled = [cell for cell in row if cell.strip()]
        if not (header and filled) or (len(filled) == 1 and filled[0].endswith(_FOOTERS)):
            continue
        place = f"{name}, line {line}"
        cells = dict(zip(header, row, strict=False))
        if "query" not in cells or "calls" not in cells or "".join(row[len(header) :]).strip():
            raise PlancastError(f"{place}: the cells do not match the header. Export with {EXPORT}")
        if (calls := _whole(cells["calls"])) is None:
            # The cell is not quoted: in a damaged file it may be part of a statement.
            raise PlancastError(f"{place}: `calls` is not a whole number. Export with {EXPORT}")
        time = None
        if timed and (time := _milliseconds(cells.get(timed.heading, ""), delimiter, place)):
            time *= timed.milliseconds * (calls if timed.is_mean else 1)
        if not timed and set(header) - {"query", "calls", ""}:
            tally.dropped[f"times in {name}, which has no column total_exec_time or total_ms"] += 1
        if not calls:
            continue
        if cells["query"].strip() == "<insufficient privilege>":
            tally.dropped["hidden from the role that made the export"] += calls
        elif cells["query"].strip().lower() in _NO_VALUE:
            tally.dropped["exported without their text"] += calls
        else:
            yield _Row(cells["query"], place, calls, time, _whole(cells.get("rows", "")))


def _count_row(row: _Row, tally: Tally) -> None:
    statements = split_statements(row.query)
    if not statements:
        tally.dropped["exported without their text"] += row.calls
    # The time of several statements cannot be shared out among them.
    time, rows = (row.total_ms, row.rows) if len(statements) == 1 else (None, None)
    for statement in statements:
        if (kind := statement.kind) == UNKNOWN:
            tally.refuse("not a SQL statement; remove its row", row.place, row.calls)
        else:
            tally.add(statement, kind, row.place, row.calls, time, rows=rows)


def _unescaped(cell: str) -> str | None:
    r"""A cell of COPY's text format as it was; None if COPY cannot have written it.

    >>> _unescaped(r"a\n\\n"), _unescaped(r"\d")
    ('a\n\\n', None)
    """
    pieces = []
    for piece in cell.split("\\\\"):
        first, *rest = piece.split("\\")
        if any(part[:1] not in _ESCAPES for part in rest):
            return None
        pieces.append(first + "".join(_ESCAPES[part[0]] + part[1:] for part in rest))
    return None if "\n" in cell else "\\".join(pieces)


def _heading(cell: str) -> str:
    return "_".join("".join(c if c not in "()[]" else " " for c in cell).lower().split())


def _time_column(header: list[str]) -> _TimeColumn | None:
    """A total if there is one. A name other than the server's own must give its unit."""
    found = [_TimeColumn("mean" in name, name, 1.0) for name in _SERVER_TIMES if name in header]
    for heading in header:
        words = set(heading.split("_")) - _FILLERS
        units = words & _UNITS.keys()
        if len(units) == 1 and len(words) == 2 and words & (_TOTALS | _MEANS):
            found.append(_TimeColumn(bool(words & _MEANS), heading, _UNITS[units.pop()]))
    return min(found, key=lambda column: column.is_mean, default=None)


def _whole(cell: str) -> int | None:
    """A whole number, so any mark between groups of three digits is a thousands separator."""
    first, *groups = "".join(c if c not in ",.'" else " " for c in cell).split() or [""]
    if groups in (["0"], ["00"]):
        groups = []
    digits = first + "".join(groups)
    if not digits.isdecimal() or len(digits) > 19 or any(len(group) != 3 for group in groups):
        return None
    return int(digits)


def _milliseconds(cell: str, delimiter: str, place: str) -> float | None:
    if cell.strip().lower() in _NO_VALUE:
        return None
    number = "".join(cell.split())
    if "," in number and "." in number:
        number = number.replace(min(",.", key=number.index), "").replace(",", ".")
    elif delimiter == ";":  # as spreadsheets write where the comma is the decimal mark
        number = number.replace(",", ".")
    try:
        time = float(number)
    except ValueError:
        time = math.nan
    if not 0 <= time < math.inf:
        raise PlancastError(
            f"{place}: the time is not a number such as 1234.5. Export with {EXPORT}"
        )
    return time
