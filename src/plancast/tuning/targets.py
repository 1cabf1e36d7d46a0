"""A workload as the things to tune: single queries, and templates with their values."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from plancast.advice.stored import Entry, Values
from plancast.sql.errors import QueryError
from plancast.sql.fingerprint import Fingerprint, Slot, edited, fingerprint
from plancast.sql.parser import MAX_CHARACTERS
from plancast.workloads.readers.parameters import filled

if TYPE_CHECKING:
    import pandas as pd

NO_VALUES = (
    "it has placeholders and no values to run it with; give a csvlog or jsonlog that holds its"
    " parameters (log_min_duration_statement), or a .sql file with a few sets of values written out"
)


class Origin(NamedTuple):
    """What the workload says of a query besides its text, in columns of these names."""

    name: str | None = None
    source: str | None = None  # its file and line
    write: str | None = None  # UPDATE or DELETE, if it is the SELECT of such a one's rows
    schemas: str | None = None  # in JSON, of the tables that its session's search_path finds
    drawn: str | None = None  # how its values were drawn, if the workload has none


@dataclass(eq=False)
class Target:
    sql: str
    weight: float
    logged_ms: float = 0.0  # all runs together
    uses: dict[Values, float] = field(default_factory=dict)  # how often a template got each
    problem: str | None = None
    earlier: Entry | None = None  # the advice that the output folder holds for it
    origin: Origin = field(default_factory=Origin)


class _Logged(NamedTuple):
    position: int
    sql: str
    weight: float
    logged_ms: float
    values: Values
    shape: Fingerprint


def targets_of(queries: "pd.DataFrame") -> list[Target]:
    """In the workload's order. Queries that differ only in their values become one template."""
    found: list[tuple[int, Target]] = []
    groups: dict[tuple[object, ...], list[_Logged]] = {}
    origins: list[Origin] = []
    for position, query in enumerate(queries.to_dict("records")):
        sql, weight, problem = query["sql"], query["weight"], query["problem"]
        logged = time if (time := query.get("total_ms") or 0.0) > 0 else 0.0
        origin = Origin(
            *(x if isinstance(x := query.get(f), str) else None for f in Origin._fields)
        )
        origins.append(origin)
        try:
            if isinstance(problem, str):
                raise QueryError(problem)
            shape = fingerprint(sql)
            if any(slot.number for slot in shape.slots):
                raise QueryError(NO_VALUES)
        except QueryError as error:
            found.append((position, Target(sql, weight, logged, problem=str(error))))
            continue
        key: object = query.get("template")
        values = tuple(json.loads(query["parameters"])) if isinstance(key, str) else ()
        if not values:
            key = shape.words, *(s.text if s.value is None else (_type(s),) for s in shape.slots)
        group = groups.setdefault((key, origin.write, origin.schemas), [])
        group.append(_Logged(position, sql, weight, logged, values, shape))
    found += [(rows[0].position, _merged(key, rows)) for (key, *_), rows in groups.items()]
    for position, target in found:
        target.origin = origins[position]
    return [target for _, target in sorted(found, key=lambda each: each[0])]


def written_out(sql: str, values: Values) -> str:
    return (filled(sql, list(values), 2 * MAX_CHARACTERS) or sql) if values else sql


def _type(slot: Slot) -> tuple[bool, str]:
    """5 and 5.5 may share a placeholder, but not in 5 / 2; 5 and '5' may not."""
    is_quoted = "'" in slot.text or "$" in slot.text
    is_number = slot.cast == "numeric" and slot.is_whole_operand and not is_quoted
    return is_quoted, "" if is_number else slot.cast


def _merged(key: object, rows: list[_Logged]) -> Target:
    target = Target(rows[0].sql, sum(r.weight for r in rows), sum(r.logged_ms for r in rows))
    if isinstance(key, str):
        sql, values = key, [row.values for row in rows]
    else:
        columns = list(_varying(rows))
        edits = []
        for number, slots in enumerate(columns, start=1):
            cast = max(slot.cast for slot in slots)
            edits.append((slots[0].start, slots[0].stop, f"${number}{cast and '::'}{cast}"))
        sql = edited(target.sql, edits)
        values = [tuple(slots[i].value for slots in columns) for i in range(len(rows))]
    if isinstance(key, str) or len(set(values)) > 1:
        target.sql = sql
        for row, each in zip(rows, values, strict=True):
            target.uses[each] = target.uses.get(each, 0.0) + row.weight
    return target


def _varying(rows: list[_Logged]) -> Iterator[tuple[Slot, ...]]:
    for slots in zip(*(row.shape.slots for row in rows), strict=True):
        if len({slot.value for slot in slots}) > 1:
            yield slots
