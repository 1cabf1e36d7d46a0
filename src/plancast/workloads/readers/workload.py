"""A user's queries, from whichever kind of file holds them."""

import csv
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

import pandas as pd

from plancast.errors import PlancastError
from plancast.workloads.readers.file_formats import NOT_TEXT, Format, Unreadable, format_of
from plancast.workloads.readers.log import LogReader
from plancast.workloads.readers.log_formats import csv_entries, json_entries
from plancast.workloads.readers.own_files import is_advice_script, is_other_output
from plancast.workloads.readers.sql_file import read_sql
from plancast.workloads.readers.stat_statements import EXPORT, read_stat_statements
from plancast.workloads.readers.tally import Tally

MAX_ENTRY_CHARACTERS = 32_000_000

_HEAD_CHARACTERS = 100_000
_NAMES_SHOWN = 3
_OURS = "files that plancast wrote"
_FORMATS = (
    "Give a .sql file, a log written with log_destination = 'csvlog' or 'jsonlog', or a CSV export"
    f" of pg_stat_statements with its `query` and `calls` columns, made by {EXPORT}"
)


def read_workload(
    path: str | Path, database: str, progress: Callable[[int, int], None] | None = None
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The queries frame, and how many statements or files were left out, by kind.

    The frame also has `total_ms`, and where values were bound, `template` and `parameters`.
    Progress is in bytes.
    """
    path, tally = Path(path).expanduser(), Tally()
    log = LogReader(tally)
    csv.field_size_limit(MAX_ENTRY_CHARACTERS)
    try:
        sizes = {file: file.stat().st_size for file in _files(path, tally)}
        done, total = 0, sum(sizes.values())
        for file, size in sizes.items():
            name = str(file.relative_to(path)) if path.is_dir() else file.name
            with _opened(file) as stream:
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


def _files(path: Path, tally: Tally) -> list[Path]:
    """The files to read. Of a folder's other files, all but the hidden ones are counted."""
    if not path.is_dir():
        if is_advice_script(path):
            raise PlancastError(f"{path} is advice that plancast wrote. Give the original query.")
        return [path]
    left_out: dict[str, list[Path]] = defaultdict(list)
    formats: dict[Path, Format] = {}
    for file in sorted(_walk(path, left_out), key=_oldest_first):
        if isinstance(found := _judged(file, str(file.relative_to(path))), Format):
            formats[file] = found
        else:
            left_out[found].append(file)
    for file in _written_twice(formats):
        left_out["jsonlog files of a log that is read as csvlog"].append(file)
        del formats[file]
    for reason, files in left_out.items():
        names = ", ".join(str(file.relative_to(path)) for file in files[:_NAMES_SHOWN])
        more = ", ..." if files[_NAMES_SHOWN:] else ""
        tally.dropped[reason if reason == _OURS else f"{reason} [{names}{more}]"] = len(files)
    return list(formats)


def _walk(path: Path, left_out: dict[str, list[Path]]) -> Iterator[Path]:
    def note(error: OSError) -> None:
        left_out["folders that cannot be opened"].append(Path(error.filename))

    for parent, folders, files in os.walk(path, onerror=note):
        folders[:] = sorted(name for name in folders if name[0] != ".")
        for entry in (Path(parent, name) for name in folders + files if name[0] != "."):
            if entry.is_file():
                yield entry
            elif entry.is_symlink():
                left_out["links to no file"].append(entry)


def _oldest_first(file: Path) -> tuple[Path, int]:
    """logrotate puts `log.csv.2` before `log.csv.1`, and that before `log.csv`."""
    number = file.suffix[1:]
    return (file.with_suffix(""), -int(number)) if number.isdecimal() else (file, 0)


def _judged(file: Path, name: str) -> Format | str:
    """The format of a file in a folder, or else why it is left out."""
    is_named_sql = file.suffix.lower() == ".sql"
    try:
        if is_advice_script(file):
            return _OURS
        if is_named_sql:
            return Format("sql")
        with _opened(file) as stream:
            found = _format_of(_head(iter(lambda: stream.readline(MAX_ENTRY_CHARACTERS), "")), name)
    except PermissionError:
        return "files that may not be read"
    if isinstance(found, Format) and found.name != "sql":
        return found
    if is_other_output(file):
        return _OURS
    # Such text is as likely a backup copy or a note.
    return found.several if isinstance(found, Unreadable) else "files of SQL not named *.sql"


def _written_twice(formats: dict[Path, Format]) -> list[Path]:
    """The jsonlog files of each folder into which a server writes its log in both formats."""
    marks: dict[str, set[tuple[Path, object]]] = {"csvlog": set(), "jsonlog": set()}
    for file, found in formats.items():
        if entry := found.first_entry:
            own = (file.stem, (entry.session_id, entry.message))
            marks[found.name] |= {(file.parent, mark) for mark in own}
    folders = {folder for folder, _ in marks["csvlog"] & marks["jsonlog"]}
    return [f for f, found in formats.items() if found.name == "jsonlog" and f.parent in folders]


def _opened(file: Path) -> TextIO:
    return file.open(encoding="utf-8-sig", errors="replace")


def _format_of(head: list[str], name: str) -> Format | Unreadable:
    try:
        return format_of(head, name)
    except csv.Error:
        raise _too_long(name) from None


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


def _head(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    while size < _HEAD_CHARACTERS and (line := next(lines, "")):
        head.append(line)
        size += len(line)
    return head


def _read(lines: Iterator[str], name: str, log: LogReader, tally: Tally) -> None:
    """Tell the format from the file's first lines, and read it."""
    head = _head(lines)
    found, whole = _format_of(head, name), chain(head, lines)
    if isinstance(found, Unreadable):
        raise PlancastError(f"{name} {found.one}.{'' if found is NOT_TEXT else f' {_FORMATS}'}")
    try:
        if found.name == "jsonlog":
            log.read(json_entries(whole), name)
        elif found.name == "csvlog":
            log.read(csv_entries(whole, found.delimiter), name)
        elif found.name == "export":
            read_stat_statements(whole, found.delimiter, name, tally)
        else:
            read_sql(whole, name, tally)
    except csv.Error:
        raise _too_long(name) from None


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
        f"{path} holds no SELECT statement{f' (dropped: {counts})' if counts else ''}. {_FORMATS}"
        "\nA log has them only if log_min_duration_statement, log_statement or"
        " auto_explain was on, with lc_messages = 'C' or English."
    )
