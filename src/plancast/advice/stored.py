"""advice.jsonl: one line for each query of a tuned workload."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from plancast.advice.assumptions import Assumptions, assumptions_of
from plancast.advice.pinning import Advice
from plancast.advice.safety import OPEN, Hazard, Open, TiePolicy, left_open, why_unsafe
from plancast.advice.usable import FILE, VERSION, Bound, General, NeededIndex
from plancast.errors import PlancastError
from plancast.plans.profile import Phases
from plancast.rewrites.rewrite import Step
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.query import Query

CATALOG = "catalog.json"  # the database as it was tuned

# What SQL leaves open is measured, and a view's query can still be given settings.
TOLERATED = (*OPEN.values(), Hazard.VIEW)

Values = tuple[str | None, ...]  # one for each placeholder, in PostgreSQL's text form

_CAVEATS: dict[Open, str] = {
    "ties": "The query leaves ties open. The rows agreed when measured, and may not on other data.",
    "errors": "An expression can fail, and may meet other rows. On an error, run the original.",
    "rounding": "The last digits of a floating-point sum may differ from the original's.",
}
_ANY_TIES = "The query leaves ties open, and this may return other rows among them (--ties any)."


class Part(msgspec.Struct, frozen=True, omit_defaults=True):
    """Rules or settings of a piece of advice, and its time without them."""

    names: tuple[str, ...]
    without_ms: float
    at_least: bool = False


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
    rests_on: tuple[Open, ...] = ()  # what SQL leaves open in the query, if there is advice
    ties: TiePolicy = "same"  # "any" if the advice was allowed to break ties its own way
    steps: tuple[Step, ...] = ()  # the rules that made the advice's text, and where
    at_least: bool = False  # The default was cut off at `default_ms`, so the gain may be larger.
    reference: dict[str, str] | None = None  # the settings under which its text then gave the rows
    name: str | None = None  # from the comment above the query, or its sqlcommenter tags
    source: str | None = None  # where the workload first has it, such as "queries.sql:12"
    write: str | None = None  # UPDATE or DELETE, if `query` is the SELECT of such a one's rows
    # It takes this entry's place once all that it `needs` exist. With no advice: run as written.
    with_indexes: "Entry | None" = None
    needs: tuple[NeededIndex, ...] = ()
    sent: str | None = None  # `query` as it is sent, if its session's search_path names its schemas
    default_phases: Phases | None = None  # of the EXPLAIN that gave `default_plan`
    phases: Phases | None = None  # of the one that gave the advice's `plan`
    parts: tuple[Part, ...] = ()  # those that were measured apart
    drawn: str | None = None  # a sentence, if the workload had no values and `values` were drawn
    general: General | None = None  # the advice for other values of `query`'s constants and lists
    version: int = VERSION

    def why_unsafe(self, query: Query) -> str | None:
        """A hazard of its query that the advice was not proven under, if there is one."""
        return why_unsafe(query, [Hazard.VIEW, *(OPEN[each] for each in self.rests_on)])

    def caveats(self) -> Iterator[str]:
        """A sentence for each thing that the advice rests on."""
        for each in self.rests_on:
            yield _ANY_TIES if (each, self.ties) == ("ties", "any") else _CAVEATS[each]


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
    """Give advice of format 1 its assumptions. Its promise had no room for ties or errors."""
    for entry in entries:
        entry.version = VERSION
        if not entry.advice:
            continue
        try:
            if catalog is None:
                raise QueryError(f"there is no {CATALOG} beside it to tell what it assumes")
            query = bind(entry.query, catalog)
            if reason := why_unsafe(query, (Hazard.ROUNDING, Hazard.VIEW)):
                raise QueryError(f"it is not safe: {reason}")
            entry.assumes, entry.rests_on = assumptions_of(query), left_open(query)
        except QueryError as error:
            entry.note = str(error)
