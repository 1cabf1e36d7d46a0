"""The entries of a csvlog or jsonlog file."""

import csv
from collections.abc import Iterable, Iterator

import msgspec

SEVERITIES = ("LOG", "ERROR", "FATAL", "PANIC", "WARNING", "NOTICE", "INFO", "DEBUG")


class LogEntry(msgspec.Struct, gc=False):
    """The fields that matter, under jsonlog's names."""

    error_severity: str
    session_id: str = ""
    message: str = ""
    detail: str = ""
    context: str = ""
    backend_type: str = ""


# With its line. None stands for a damaged entry, such as a last one cut short.
Entries = Iterator[tuple[int, LogEntry | None]]

_decode = msgspec.json.Decoder(LogEntry).decode


def csv_entry(row: list[str]) -> LogEntry | None:
    # Since PostgreSQL 9.0 there are 23 columns, and later versions add theirs at the end.
    if len(row) < 23 or not row[6].isdigit() or not row[11].rstrip("12345").isalpha():
        return None
    return LogEntry(row[11], row[5], row[13], row[14], row[18], row[23] if len(row) > 23 else "")


def json_entry(line: str) -> LogEntry | None:
    try:
        return _decode(line)
    except (msgspec.DecodeError, RecursionError):
        return None


def csv_entries(lines: Iterable[str], delimiter: str) -> Entries:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    for row in reader:
        if any(row):
            yield line, csv_entry(row)
        line = reader.line_num + 1


def json_entries(lines: Iterable[str]) -> Entries:
    return ((number, json_entry(line)) for number, line in enumerate(lines, 1) if line.strip())
