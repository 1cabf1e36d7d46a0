"""advice.jsonl: one line for each query of a tuned workload."""

from pathlib import Path
from typing import Any

import msgspec

from plancast.advice.assumptions import Assumptions, assumptions_of
from plancast.advice.pinning import Advice
from plancast.advice.safety import Hazard, why_unsafe
from plancast.errors import PlancastError
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError

FILE = "advice.jsonl"
CATALOG = "catalog.json"  # the database as it was tuned
VERSION = 2

# Floats are compared with a tolerance, and a view's query can still be given settings.
TOLERATED = (Hazard.ROUNDING, Hazard.VIEW)

Values = tuple[str | None, ...]  # one for each placeholder, in PostgreSQL's text form
Bound = dict[int, str | None]  # values for some of the placeholders, by their numbers


class Entry(msgspec.Struct):
    """What `plancast predict --format json` prints, and the measurements."""

    query: str
    plan: dict[str, Any] | None = None  # under the advice, if there is any
    confidence: None = None  # The plan was seen, not predicted.
    note: str | None = None
    advice: Advice | None = None
    default_ms: float | None = None
    advised_ms: float | None = None
    weight: float = 1.0
    values: list[Values] = []  # those that a template was measured with
    default_plan: dict[str, Any] | None = None
    assumes: Assumptions | None = None  # Advice without them is never applied, and has a note.
    only_for: list[Bound] | None = None  # unless a template's advice serves any values
    version: int = VERSION


class _Stamp(msgspec.Struct):
    version: int = 1


def read_entries(path: Path | str) -> list[Entry]:
    """Read stored advice of any release. `path` is the file, or the folder that holds it."""
    file = Path(path, FILE) if Path(path).is_dir() else Path(path)
    entries = read_as_stored(file)
    if older := [each for each in entries if each.version == 1]:
        _migrate(older, read_snapshot(file.parent))
    return entries


def read_as_stored(file: Path) -> list[Entry]:
    entries, place = [], str(file)
    try:
        for number, line in enumerate(file.read_text(encoding="utf-8-sig").split("\n"), start=1):
            place = f"{file}, line {number}"
            if not line.strip():
                continue
            if msgspec.json.decode(line, type=_Stamp).version not in (1, VERSION):
                raise PlancastError(
                    f"Another release of plancast wrote {file}. Use it, or tune again."
                )
            entries.append(msgspec.json.decode(line, type=Entry))
        if not entries:
            raise ValueError("it is empty")
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise PlancastError(
            f"Cannot read advice from {place}: {error}. Give the folder that `plancast tune --out` "
            "wrote."
        ) from None
    return entries


def read_snapshot(folder: Path) -> Catalog | None:
    path = folder / CATALOG
    try:
        return msgspec.json.decode(path.read_bytes(), type=Catalog) if path.exists() else None
    except (OSError, msgspec.DecodeError) as error:
        raise PlancastError(f"Cannot read {path}: {error}. Copy it again, or remove it.") from None


def _migrate(entries: list[Entry], catalog: Catalog | None) -> None:
    """Give advice of format 1 its assumptions, if today's safety check passes it."""
    for entry in entries:
        entry.version = VERSION
        if not entry.advice:
            continue
        try:
            if catalog is None:
                raise QueryError(f"there is no {CATALOG} beside it to tell what it assumes")
            query = bind(entry.query, catalog)
            if reason := why_unsafe(query, TOLERATED):
                raise QueryError(f"it is not safe: {reason}")
            entry.assumes = assumptions_of(query)
        except QueryError as error:
            entry.note = str(error)
