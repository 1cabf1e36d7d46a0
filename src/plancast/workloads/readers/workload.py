"""A user's queries, from whichever kind of file holds them."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path

import pandas as pd

from plancast.errors import PlancastError
from plancast.workloads.readers import text
from plancast.workloads.readers.file_formats import NOT_TEXT, Unreadable, format_of
from plancast.workloads.readers.folders import files_in, oldest_first
from plancast.workloads.readers.log import LogReader
from plancast.workloads.readers.own_files import is_advice_script
from plancast.workloads.readers.psql_table import psql_rows
from plancast.workloads.readers.sql_file import read_sql
from plancast.workloads.readers.stat_statements import EXPORT, csv_rows, read_stat_statements
from plancast.workloads.readers.tally import Tally
from plancast.workloads.readers.text import STANDARD_INPUT, lines_of, read_blocks

_INPUT = "standard input"
_FORMATS = (
    "Give a .sql file, a server's log (stderr, syslog, csvlog, jsonlog, or a host's export), or a"
    f" CSV export of pg_stat_statements with its `query` and `calls` columns, made by {EXPORT}"
)


def read_workload(
    path: str | Path | Sequence[str | Path],
    database: str,
    progress: Callable[[int, int], None] | None = None,
    encoding: str = "utf-8",
    with_writes: bool = False,
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The queries frame, and how many statements or files were left out, by kind.

    A path is a file, a folder, or `-` for standard input. The frame also has `total_ms`, `name`,
    `source` and `search_path`, and where values were bound, `template` and `parameters`.
    `with_writes` adds the SELECT of the rows that each UPDATE or DELETE looks for, with that word
    in `write`. Progress is in bytes.
    """
    paths = [Path(each).expanduser() for each in ([path] if isinstance(path, str | Path) else path)]
    tally = Tally(with_writes)
    log = LogReader(tally)
    text.check_encoding(encoding)
    csv.field_size_limit(text.MAX_ENTRY_CHARACTERS)
    try:
        files = _files(paths, encoding, tally)
        sizes = [0 if file == STANDARD_INPUT else file.stat().st_size for file in files]
        done, total = 0, sum(sizes)

        def report(before: int, own: int) -> None:
            if progress and total:
                progress(min(before + own, total), total)

        for (file, name), size in zip(files.items(), sizes, strict=True):
            with closing(read_blocks(file, name, encoding, partial(report, done))) as blocks:
                _read(blocks, name, log, tally)
            done += size
    except OSError as error:
        raise PlancastError(
            f"Cannot read {error.filename or paths[0]}: {error.strerror}. Check the path and its"
            " permissions."
        ) from None
    log.finish()
    report(total, 0)
    queries, dropped = tally.frame(database), dict(tally.dropped.most_common())
    if queries["problem"].notna().all():
        shown = ", ".join(_INPUT if each == STANDARD_INPUT else str(each) for each in paths)
        raise PlancastError(_nothing_found(shown, queries, dropped))
    return queries, dropped


def _files(paths: list[Path], encoding: str, tally: Tally) -> dict[Path, str]:
    """Each file to read, once, with the name that messages give it."""
    files: dict[Path, str] = {}
    for path in sorted(paths, key=oldest_first):
        if path == STANDARD_INPUT:
            files[path] = _INPUT
        elif path.is_dir():
            found, left_out = files_in(path, encoding)
            files |= {file: str(file.relative_to(path)) for file in found}
            tally.dropped.update(left_out)
        elif path.is_file() and is_advice_script(path):
            raise PlancastError(f"{path} is advice that plancast wrote. Give the original query.")
        else:
            files[path] = path.name
    return files


def _read(blocks: Iterator[str], name: str, log: LogReader, tally: Tally) -> None:
    """Tell the format from the file's first lines, and read it."""
    first = next(blocks, "")
    try:
        found = format_of([*lines_of([first])], text.unpacked_name(Path(name)).name)
        if isinstance(found, Unreadable):
            raise PlancastError(f"{name} {found.one}.{'' if found is NOT_TEXT else f' {_FORMATS}'}")
        # In a log whose lines end in LF, a CR belongs to a statement or a value.
        ends = (first[first.find("\n") - 1 :][:2], first[-2:])
        has_lf = any(end.endswith("\n") and end != "\r\n" for end in ends)
        is_exact = has_lf and found.name in ("stderr", "csvlog")
        lines = lines_of(chain([first], blocks), any_line_end=not is_exact)
        if found.name in ("sql", "empty"):
            read_sql(lines, name, tally)
        elif found.name == "export":
            read_stat_statements(csv_rows(lines, found.delimiter), found.delimiter, name, tally)
        elif found.name == "psql":
            read_stat_statements(psql_rows(lines, name), "|", name, tally)
        else:
            log.read(found.entries(lines, name), name)
    except csv.Error:
        raise text.too_long(name) from None


def _nothing_found(path: str, queries: pd.DataFrame, dropped: dict[str, int]) -> str:
    if len(queries):
        return f"{path} holds no usable SELECT. The first problem is: {queries['problem'].iloc[0]}."
    counts = ", ".join(f"{count:,} {kind}" for kind, count in dropped.items())
    return (
        f"{path} holds no SELECT statement{f' (dropped: {counts})' if counts else ''}. {_FORMATS}"
        "\nA log has them only if log_min_duration_statement, log_statement or"
        " auto_explain was on, with lc_messages = 'C' or English."
    )
