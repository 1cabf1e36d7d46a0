"""A CSV export of pg_stat_statements."""

import csv
import math
from collections.abc import Iterable

from plancast.errors import PlancastError
from plancast.workloads.readers.statements import UNKNOWN, split_statements
from plancast.workloads.readers.tally import Tally

EXPORT = r"\copy (SELECT query, calls, total_exec_time FROM pg_stat_statements) TO FILE CSV HEADER"

_TOTAL_TIMES = ("total_exec_time", "total_time")
_MEAN_TIMES = ("mean_exec_time", "mean_time")
_FOOTERS = ("(1 row)", " rows)")
_NO_VALUE = ("", "null", "\\n", "na", "n/a", "nan")


def is_header(row: list[str]) -> bool:
    return {"query", "calls"} <= set(map(_heading, row))


def read_stat_statements(lines: Iterable[str], delimiter: str, name: str, tally: Tally) -> None:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    header = [_heading(cell) for cell in next(filter(is_header, reader))]
    timed = next((column for column in _TOTAL_TIMES + _MEAN_TIMES if column in header), None)
    needed = max(header.index("query"), header.index("calls")) + 1
    for row in reader:
        filled = [cell for cell in row if cell.strip()]
        if not filled or is_header(row) or (len(filled) == 1 and filled[0].endswith(_FOOTERS)):
            continue
        place = f"{name}, line {reader.line_num}"
        if len(row) < needed or "".join(row[len(header) :]).strip():
            raise PlancastError(f"{place}: the cells do not match the header. Export with {EXPORT}")
        cells = dict(zip(header, row, strict=False))
        calls = _count(cells["calls"], place)
        time = _milliseconds(cells.get(timed, ""), delimiter, place) if timed else None
        if time is not None and timed in _MEAN_TIMES:
            time *= calls
        if cells["query"].strip() == "<insufficient privilege>":
            tally.dropped["hidden from the role that made the export"] += calls
        elif calls:
            for statement in split_statements(cells["query"]):
                if (kind := statement.kind) == UNKNOWN:
                    tally.refuse("not a SQL statement; remove its row", place, calls)
                else:
                    tally.add(statement, kind, place, calls, time)


def _heading(cell: str) -> str:
    return "_".join(cell.lower().split())


def _count(cell: str, place: str) -> int:
    """A whole number, so any mark between groups of three digits is a thousands separator."""
    first, *groups = "".join(c if c not in ",.'" else " " for c in cell).split() or [""]
    if groups in (["0"], ["00"]):
        groups = []
    digits = first + "".join(groups)
    if not digits.isdecimal() or len(digits) > 19 or any(len(group) != 3 for group in groups):
        # The cell is not quoted: in a damaged file it may be part of a statement.
        raise PlancastError(f"{place}: `calls` is not a whole number. Export with {EXPORT}")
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
