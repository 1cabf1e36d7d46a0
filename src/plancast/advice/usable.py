"""The part of advice.jsonl that applying it takes, read without loading the rest of plancast."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import msgspec

from plancast.advice.assumptions import Assumptions
from plancast.advice.spans import Span

FILE = "advice.jsonl"
VERSION = 2

Bound = dict[int, str | Span | None]  # values for some of the placeholders, by their numbers


class NeededIndex(msgspec.Struct, frozen=True):
    """An index that advice needs. Any valid index of this definition will do, under any name."""

    schema: str
    table: str
    name: str  # as indexes.sql has it
    definition: str  # what pg_get_indexdef prints after the first " USING "


class General(msgspec.Struct):
    """The same advice for a query's other values: its constants and lists are placeholders."""

    query: str  # as the application sends it
    sql: str
    only_for: list[Bound] | None = None
    rests_on: tuple[str, ...] = ()


class UsableAdvice(msgspec.Struct):
    sql: str
    settings: dict[str, str]


class Usable(msgspec.Struct):
    """Some of the fields of a stored `Entry`."""

    query: str
    sent: str | None = None
    write: str | None = None
    note: str | None = None
    advice: UsableAdvice | None = None
    assumes: Assumptions | None = None
    only_for: list[Bound] | None = None
    rests_on: tuple[str, ...] = ()
    general: General | None = None
    with_indexes: Usable | None = None
    needs: tuple[NeededIndex, ...] = ()
    version: int = 1


def read_usable(path: Path | str) -> list[Usable]:
    """Read advice of any release. `path` is the file, or the folder that holds it."""
    file = Path(path, FILE) if Path(path).is_dir() else Path(path)
    with suppress(OSError, ValueError, RecursionError, msgspec.DecodeError):
        entries = msgspec.json.Decoder(Usable).decode_lines(file.read_bytes())
        if {each.version for each in entries} == {VERSION}:
            return entries
    # The whole reader migrates an older format, and explains a damaged file.
    from plancast.advice.stored import read_entries

    return msgspec.convert(read_entries(path), list[Usable], from_attributes=True)
