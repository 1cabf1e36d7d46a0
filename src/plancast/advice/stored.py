"""advice.jsonl: one line for each query of a tuned workload."""

from pathlib import Path
from typing import Any

import msgspec

from plancast.advice.pinning import Advice
from plancast.errors import PlancastError

FILE = "advice.jsonl"
VERSION = 1

Values = tuple[str | None, ...]  # one for each placeholder, in PostgreSQL's text form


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
    version: int = VERSION


class _Stamp(msgspec.Struct):
    version: int = VERSION


def read_entries(path: Path | str) -> list[Entry]:
    """`path` is the file, or the folder that holds it."""
    file = Path(path, FILE) if Path(path).is_dir() else Path(path)
    entries, place = [], str(file)
    try:
        for number, line in enumerate(file.read_text(encoding="utf-8-sig").split("\n"), start=1):
            place = f"{file}, line {number}"
            if not line.strip():
                continue
            if msgspec.json.decode(line, type=_Stamp).version != VERSION:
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
