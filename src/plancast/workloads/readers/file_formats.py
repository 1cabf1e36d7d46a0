"""Which kind of file holds a workload, told from its first lines."""

import csv
from typing import Literal, NamedTuple

from plancast.workloads.readers.log_formats import LogEntry, csv_entry, json_entry
from plancast.workloads.readers.stat_statements import is_header
from plancast.workloads.readers.statements import UNKNOWN, split_statements

_STDERR_MARKS = ("LOG:  ", "ERROR:  ", "STATEMENT:  ", "DETAIL:  ", "FATAL:  ")


class Format(NamedTuple):
    name: Literal["sql", "csvlog", "jsonlog", "export", "empty"]
    delimiter: str = ""
    first_entry: LogEntry | None = None


class Unreadable(NamedTuple):
    """Why a file cannot be read, as said of one file and of several."""

    one: str
    several: str


NOT_TEXT = Unreadable(
    "is not UTF-8 text. Unpack it, or save it as UTF-8", "files that are packed or not UTF-8"
)
STDERR = Unreadable(
    "is a plain stderr log, whose entries cannot be told apart safely", "plain stderr logs"
)
NO_HEADER = Unreadable("is a table without a header line", "tables without a header line")
OTHER = Unreadable("is in no format that plancast reads", "files in no format that plancast reads")


def format_of(head: list[str], name: str) -> Format | Unreadable:
    start = "".join(head)
    if "\0" in start:
        return NOT_TEXT
    if not start.strip():
        return Format("empty")
    if name.lower().endswith(".sql"):
        return Format("sql")
    if entry := next(filter(None, map(json_entry, head)), None):
        return Format("jsonlog", first_entry=entry)
    for delimiter in ",;\t|":
        for row in csv.reader(head, delimiter=delimiter, skipinitialspace=True):
            if entry := csv_entry(row):
                return Format("csvlog", delimiter, entry)
            if is_header(row):
                return Format("export", delimiter)
    if any(mark in start for mark in _STDERR_MARKS):
        return STDERR
    if _is_table(head, "," if name.lower().endswith(".csv") else "\t"):
        return NO_HEADER
    return (
        OTHER
        if all(each.kind == UNKNOWN for each in split_statements(start)[:2])
        else Format("sql")
    )


def _is_table(head: list[str], delimiter: str) -> bool:
    """Whether its rows begin with a query and end in a number, and so would pass for SQL."""
    rows = [row for row in csv.reader(head, delimiter=delimiter) if any(row)][:2]
    return all(len(row) > 1 and row[-1].replace(".", "", 1).isdecimal() for row in rows)
