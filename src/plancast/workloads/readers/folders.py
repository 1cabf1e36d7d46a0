"""Which files of a folder hold the workload, and in which order they were written."""

import csv
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from plancast.errors import PlancastError
from plancast.workloads.readers.file_formats import Format, Unreadable, format_of
from plancast.workloads.readers.log_formats import LogEntry
from plancast.workloads.readers.log_messages import read_message
from plancast.workloads.readers.own_files import is_advice_script, is_other_output
from plancast.workloads.readers.text import lines_of, read_blocks, too_long, unpacked_name

_NAMES_SHOWN = 3
_OURS = "files that plancast wrote"
_DESTINATIONS = ("csvlog", "jsonlog", "stderr")  # of one server's log, best first

LeftOut = dict[str, list[Path]]


class _Judged(NamedTuple):
    format: str
    first: LogEntry | None = None  # that shows a statement


def files_in(folder: Path, encoding: str) -> tuple[list[Path], dict[str, int]]:
    """The files to read, and how many others there are of each kind, but for hidden ones."""
    left_out: LeftOut = defaultdict(list)
    judged: dict[Path, _Judged] = {}
    for file in sorted(_walk(folder, left_out), key=oldest_first):
        if isinstance(found := _judged(file, str(file.relative_to(folder)), encoding), str):
            left_out[found].append(file)
        else:
            judged[file] = found
    for file, better in list(_written_twice(judged)):
        if own := judged.pop(file, None):
            left_out[f"{own.format} files of a log that is read as {better}"].append(file)
    counts = {}
    for reason, files in left_out.items():
        names = ", ".join(str(file.relative_to(folder)) for file in files[:_NAMES_SHOWN])
        more = ", ..." if files[_NAMES_SHOWN:] else ""
        counts[reason if reason == _OURS else f"{reason} [{names}{more}]"] = len(files)
    return list(judged), counts


def oldest_first(file: Path) -> tuple[Path, int, str]:
    """logrotate puts `log.2.gz` before `log.1`, and that or `log-20260301` before `log`."""
    file = unpacked_name(file)
    if (number := file.suffix[1:]).isdecimal() and len(number) < 4:
        return file.with_suffix(""), -int(number), ""
    suffix, _, date = file.suffix.partition("-")
    if date.isdecimal() and suffix[1:].isalpha():
        return file.with_suffix(suffix), 0, date
    return file, 1, ""


def _walk(path: Path, left_out: LeftOut) -> Iterator[Path]:
    def note(error: OSError) -> None:
        left_out["folders that cannot be opened"].append(Path(error.filename))

    for parent, folders, files in os.walk(path, onerror=note):
        folders[:] = sorted(name for name in folders if name[0] != ".")
        for entry in (Path(parent, name) for name in folders + files if name[0] != "."):
            if entry.is_file():
                yield entry
            elif entry.is_symlink():
                left_out["links to no file"].append(entry)


def _judged(file: Path, name: str, encoding: str) -> _Judged | str:
    """The format of a file in a folder, or else why it is left out."""
    try:
        if is_advice_script(file):
            return _OURS
        if unpacked_name(file).suffix.lower() == ".sql":
            return _Judged("sql")

        with closing(read_blocks(file, name, encoding)) as blocks:
            head = [*lines_of([next(blocks, "")])]
        found = format_of(head, name)
    except PermissionError:
        return "files that may not be read"
    except PlancastError:
        return _OURS if is_other_output(file) else "files that are damaged or not text"
    except csv.Error:
        raise too_long(name) from None
    if isinstance(found, Format) and found.name in _DESTINATIONS:
        entries = (entry for _, entry in found.entries(head, name) if entry)
        return _Judged(found.name, next(filter(read_message, entries), None))
    if is_other_output(file):
        return _OURS
    if isinstance(found, Unreadable):
        return found.several
    # Such text is as likely a backup copy or a note.
    return "files of SQL not named *.sql" if found.name == "sql" else _Judged(found.name)


def _written_twice(judged: dict[Path, _Judged]) -> Iterator[tuple[Path, str]]:
    """The files of a log that the server also writes in a better format, with that format.

    Each format is rotated at its own size, so one file that begins alike speaks for its folder.
    """
    marks: dict[tuple[Path, str], set[object]] = defaultdict(set)
    for file, (name, first) in judged.items():
        marks[file.parent, name] |= {unpacked_name(file).stem, *_identities(first)}
    for file, (name, _) in judged.items():
        own = marks[file.parent, name]
        if name == "stderr":  # The server writes a few lines there under any log_destination.
            names = unpacked_name(file).stem, unpacked_name(file).name
            own = {each for each in own if isinstance(each, tuple)} | {*names}
        for better in _DESTINATIONS[: _DESTINATIONS.index(name) if name in _DESTINATIONS else 0]:
            if own & marks[file.parent, better]:
                yield file, better


def _identities(entry: LogEntry | None) -> Iterator[tuple[str, str]]:
    """An entry under each name that another format may have for its session."""
    if entry:
        yield entry.session_id, entry.message
        with suppress(ValueError):
            yield str(int(entry.session_id.partition(".")[2], 16)), entry.message
        if entry.message.startswith("duration: "):
            yield "", entry.message
