"""A user's queries, from whichever kind of file holds them."""

import csv
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

import pandas as pd

from plancast.errors import PlancastError
from plancast.workloads.readers.log import LogReader
from plancast.workloads.readers.log_formats import csv_entries, csv_entry, json_entries, json_entry
from plancast.workloads.readers.sql_file import read_sql
from plancast.workloads.readers.stat_statements import EXPORT, is_header, read_stat_statements
from plancast.workloads.readers.statements import UNKNOWN, split_statements
from plancast.workloads.readers.tally import Tally

MAX_ENTRY_CHARACTERS = 32_000_000

_HEAD_CHARACTERS = 100_000
# A server may write one log in several formats, so a folder is read for one kind of file only.
_SUFFIXES = (".sql", ".csv", ".json")
_STDERR_MARKS = ("LOG:  ", "ERROR:  ", "STATEMENT:  ", "DETAIL:  ", "FATAL:  ")
_FORMATS = (
    "Give a .sql file, a log written with log_destination = 'csvlog' or 'jsonlog', or a CSV export"
    f" of pg_stat_statements with its `query` and `calls` columns, made by {EXPORT}"
)


def read_workload(
    path: str | Path, database: str, progress: Callable[[int, int], None] | None = None
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The queries frame, and how many statements were dropped, by kind. Progress is in bytes.

    The frame also has `total_ms`, and where values were bound, `template` and `parameters`.
    """
    path, tally = Path(path).expanduser(), Tally()
    log = LogReader(tally)
    csv.field_size_limit(MAX_ENTRY_CHARACTERS)
    try:
        sizes = {file: file.stat().st_size for file in _files(path)}
        done, total = 0, sum(sizes.values())
        for file, size in sizes.items():
            name = str(file.relative_to(path)) if path.is_dir() else file.name
            with file.open(encoding="utf-8-sig", errors="replace") as stream:
                lines = _lines(stream, name)
                _read(
                    _reported(lines, done, total, progress) if progress else lines, name, log, tally
                )
            done += size
    except OSError as error:
        raise PlancastError(
            f"Cannot read {error.filename or path}: {error.strerror}. Check the path and its"
            " permissions."
        ) from None
    log.finish()
    if progress:
        progress(total, total)
    queries, dropped = tally.frame(database), dict(tally.dropped.most_common())
    if queries["problem"].notna().all():
        raise PlancastError(_nothing_found(path, queries, dropped))
    return queries, dropped


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(path).parts)
    ]
    for suffix in _SUFFIXES:
        if files := [file for file in visible if file.suffix.lower() == suffix]:
            return files
    raise PlancastError(f"{path} holds no .sql, .csv or .json file. {_FORMATS}")


def _lines(stream: TextIO, name: str) -> Iterator[str]:
    while line := stream.readline(MAX_ENTRY_CHARACTERS):
        if len(line) == MAX_ENTRY_CHARACTERS:
            raise _too_long(name)
        yield line


def _reported(
    lines: Iterator[str], done: int, total: int, progress: Callable[[int, int], None]
) -> Iterator[str]:
    for number, line in enumerate(lines):
        done += len(line)
        if not number % 10_000:
            progress(min(done, total), total)
        yield line


def _read(lines: Iterator[str], name: str, log: LogReader, tally: Tally) -> None:
    """Tell the format from the file's first lines, and read it."""
    head, size = [], 0
    while size < _HEAD_CHARACTERS and (line := next(lines, "")):
        head.append(line)
        size += len(line)
    start, whole = "".join(head), chain(head, lines)
    if "\0" in start:
        raise PlancastError(f"{name} is not UTF-8 text. Unpack it, or save it as UTF-8.")
    if name.lower().endswith(".sql") or not start.strip():
        return read_sql(whole, name, tally)
    if any(map(json_entry, head)):
        return log.read(json_entries(whole), name)
    try:
        for delimiter in ",;\t|":
            for row in csv.reader(head, delimiter=delimiter, skipinitialspace=True):
                if csv_entry(row):
                    return log.read(csv_entries(whole, delimiter), name)
                if is_header(row):
                    return read_stat_statements(whole, delimiter, name, tally)
    except csv.Error:
        raise _too_long(name) from None
    if any(mark in start for mark in _STDERR_MARKS):
        raise PlancastError(
            f"{name} is a plain stderr log, whose entries cannot be told apart safely. {_FORMATS}"
        )
    if all(statement.kind == UNKNOWN for statement in split_statements(start)[:2]):
        raise PlancastError(f"{name} is in no format that plancast reads. {_FORMATS}")
    return read_sql(whole, name, tally)


def _too_long(name: str) -> PlancastError:
    return PlancastError(
        f"{name} has a line or entry of {MAX_ENTRY_CHARACTERS:,} characters or more. Remove it, or"
        " look for a quote that is never closed."
    )


def _nothing_found(path: Path, queries: pd.DataFrame, dropped: dict[str, int]) -> str:
    if len(queries):
        return f"{path} holds no usable SELECT. The first problem is: {queries['problem'].iloc[0]}."
    counts = ", ".join(f"{count:,} {kind}" for kind, count in dropped.items())
    return (
        f"{path} holds no SELECT statement{f' (dropped: {counts})' if counts else ''}. Give a file"
        " that does. A log has them only if log_min_duration_statement, log_statement or"
        " auto_explain was on, with lc_messages = 'C' or English."
    )
