"""Which kind of file holds a workload, told from its first lines."""

import csv
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from plancast.workloads.readers import hosted_log
from plancast.workloads.readers.log_formats import (
    Entries,
    csv_entries,
    csv_entry,
    json_entries,
    json_entry,
)
from plancast.workloads.readers.psql_table import begins_table
from plancast.workloads.readers.stat_statements import csv_rows, is_header
from plancast.workloads.readers.statements import UNKNOWN, split_statements
from plancast.workloads.readers.stderr_log import labelled, stderr_entries
from plancast.workloads.readers.syslog import is_syslog, syslog_lines


class Format(NamedTuple):
    name: Literal[
        "sql", "export", "psql", "empty", "csvlog", "jsonlog", "stderr", "syslog",
        "hosted lines", "hosted document", "hosted table",
    ]  # fmt: skip
    delimiter: str = ""

    def entries(self, lines: Iterable[str], name: str) -> Entries:
        """The entries of a file in one of the logs' formats."""
        match self.name:
            case "csvlog":
                return csv_entries(lines, self.delimiter)
            case "jsonlog":
                return json_entries(lines)
            case "syslog":
                return stderr_entries(syslog_lines(lines))
            case "hosted lines":
                return hosted_log.hosted_entries(lines)
            case "hosted document":
                return hosted_log.document_entries(lines, name)
            case "hosted table":
                return hosted_log.table_entries(lines, self.delimiter, name)
        return stderr_entries(enumerate(lines, 1))


class Unreadable(NamedTuple):
    """Why a file cannot be read, as said of one file and of several."""

    one: str
    several: str


NOT_TEXT = Unreadable(
    "is not text. Give its --encoding, or unpack it: only a file named *.gz, *.bz2, *.xz or *.zst"
    " is unpacked",
    "files that are not text",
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
    # A statement's text may look like any format, but it comes after the mark of its own.
    if found := min(_marks(head, start), key=lambda each: each[0], default=None):
        return found[1]
    if _is_table(head, "," if name.lower().endswith(".csv") else "\t"):
        return NO_HEADER
    return (
        OTHER
        if all(each.kind == UNKNOWN for each in split_statements(start)[:2])
        else Format("sql")
    )


def _marks(head: list[str], start: str) -> Iterator[tuple[float, Format]]:
    """Lines that show a format. Of those for one line, the first is the best."""
    opening = "".join(start[:200].split())[:2]
    is_json = opening in ("[{", '{"')
    lines = list(enumerate(head, 1))
    for number, line in lines:
        if json_entry(line):
            yield number, Format("jsonlog")
        elif line.startswith("{") and hosted_log.is_hosted(line):
            yield number, Format("hosted lines")
        elif begins_table(line, "".join(head[number : number + 1])):
            yield number, Format("psql")
        else:
            continue
        break
    if is_json:
        is_log = any(mark in start for mark in (":  ", '"errorLevel"', '"record"'))
        if is_log and not head[0].rstrip().endswith("}"):
            yield len(head) + 1, Format("hosted document")
        return
    for delimiter in ",;\t|":
        for number, row in csv_rows(head, delimiter):
            if csv_entry(row):
                yield number, Format("csvlog", delimiter)
            elif is_header(row):
                yield number, Format("export", delimiter)
            elif hosted_log.is_hosted_header(row) and "LOG:  " in start:
                yield number, Format("hosted table", delimiter)
            else:
                continue
            break
    for number, line in lines:
        if labelled(line) and not line.startswith(("--", "/*", "{")):
            if line.startswith(" ") and line.lstrip().startswith('"'):  # JSON, under other text
                yield number, Format("hosted document")
            # A line of the log itself may have the commas of a header.
            is_plain = labelled(line.partition('"')[0]) is not None
            yield number - is_plain / 2, Format("syslog" if is_syslog(line) else "stderr")
            break


def _is_table(head: list[str], delimiter: str) -> bool:
    """Whether its rows begin with a query and end in a number, and so would pass for SQL."""
    rows = [row for row in csv.reader(head, delimiter=delimiter) if any(row)][:2]
    return all(len(row) > 1 and row[-1].replace(".", "", 1).isdecimal() for row in rows)
