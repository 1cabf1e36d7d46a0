"""The CoSQL workload: its SQLite databases, and the query of each dialogue turn."""

import sqlite3
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any

import msgspec
import pandas as pd
from msgspec import Struct

from plancast.errors import PlancastError
from plancast.sql.errors import QueryError
from plancast.workloads.sqlite.database import read_database
from plancast.workloads.sqlite.scope import describe
from plancast.workloads.sqlite.translate import translate
from plancast.workloads.tables import TableData, Tables

MAX_FILE_BYTES = 1 << 30  # About three times the largest database of the release.

_DOWNLOAD = (
    "Download cosql_dataset.zip from https://yale-lily.github.io/cosql and set workload.path to"
    " the zip or its folder."
)
_PARTS = ("train", "dev")


class _Turn(Struct):
    query: str


class _Dialogue(Struct):
    database_id: str
    interaction: list[_Turn]


class _File(Struct):
    name: str
    size: int
    open: Callable[[], IO[Any]]


def read_cosql(path: Path | str) -> tuple[Tables, pd.DataFrame]:
    """Read the release's zip or folder. A query that cannot be used carries its `problem`."""
    with _files(Path(path)) as files:
        turns = [turn for part in _PARTS for turn in _turns(files, part, Path(path))]
        databases = {
            name: _tables(files[key])
            for name in sorted({database for _, database, _ in turns})
            if (key := (name, f"{name}.sqlite")) in files
        }
    if not databases:
        raise PlancastError(f"{path} holds no database that a query uses. {_DOWNLOAD}")
    schemas = {name: describe(tables) for name, tables in databases.items()}

    @cache
    def translated(database: str, sql: str) -> tuple[str, str | None]:
        if database not in schemas:
            return sql, f"the database is missing: {database}"
        try:
            return translate(sql, schemas[database]), None
        except QueryError as error:
            return sql, str(error)

    rows = [(name, database, *translated(database, sql)) for name, database, sql in turns]
    queries = pd.DataFrame(rows, columns=["query_id", "database", "sql", "problem"], dtype="str")
    queries.insert(3, "weight", 1.0)
    return Tables(databases), queries


@contextmanager
def _files(path: Path) -> Iterator[dict[tuple[str, ...], _File]]:
    """Each file by its folder's name and its own. A zip is read in place, never unpacked."""
    if not path.exists():
        raise PlancastError(f"CoSQL was not found at {path}. {_DOWNLOAD}")
    try:
        if path.is_dir():
            found = (file for file in sorted(path.rglob("*")) if file.is_file())
            yield _by_name(
                [_File(str(file), file.stat().st_size, partial(file.open, "rb")) for file in found]
            )
            return
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                # Windows' rules know both separators, and drives.
                if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
                    raise PlancastError(f"{path} holds a path that escapes: {name!r}. {_DOWNLOAD}")
            yield _by_name(
                [
                    _File(f"{path}/{each.filename}", each.file_size, partial(archive.open, each))
                    for each in archive.infolist()
                ]
            )
    # zipfile meets encryption, and methods that it lacks, with a RuntimeError.
    except (OSError, EOFError, RuntimeError, UnicodeError, zipfile.BadZipFile, zlib.error) as error:
        raise PlancastError(f"Cannot read {path}: {error}. {_DOWNLOAD}") from None


def _by_name(files: list[_File]) -> dict[tuple[str, ...], _File]:
    return {PurePosixPath(file.name).parts[-2:]: file for file in files}


def _content(file: _File) -> bytes:
    if file.size > MAX_FILE_BYTES:
        raise PlancastError(f"{file.name} is larger than {MAX_FILE_BYTES:,} bytes. {_DOWNLOAD}")
    with file.open() as stream:
        return stream.read(file.size)


def _turns(
    files: dict[tuple[str, ...], _File], part: str, path: Path
) -> list[tuple[str, str, str]]:
    """Each turn's id, database and SQL. A dialogue's `final` query is its goal, not a turn."""
    key = ("sql_state_tracking", f"cosql_{part}.json")
    if key not in files:
        raise PlancastError(f"{path} has no {'/'.join(key)}. {_DOWNLOAD}")
    try:
        text = _content(files[key]).decode("utf-8-sig")
        dialogues = msgspec.json.decode(text, type=list[_Dialogue])
    except (UnicodeDecodeError, RecursionError, msgspec.DecodeError) as error:
        raise PlancastError(
            f"{files[key].name} is not CoSQL's JSON in UTF-8: {error}. {_DOWNLOAD}"
        ) from None
    return [
        (f"{part}-{number:04}-{position:02}", dialogue.database_id, turn.query)
        for number, dialogue in enumerate(dialogues)
        for position, turn in enumerate(dialogue.interaction)
    ]


def _tables(file: _File) -> tuple[TableData, ...]:
    try:
        return read_database(_content(file))
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise PlancastError(f"Cannot read {file.name}: {error}. {_DOWNLOAD}") from None
