"""A workload as the things to tune: single queries, and templates with their values."""

import json
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from plancast.advice.stored import Entry, Values
from plancast.sql.errors import QueryError
from plancast.sql.fingerprint import Argument, Slot, bound, fingerprint
from plancast.sql.parser import MAX_CHARACTERS
from plancast.sql.templates import template_of
from plancast.workloads.readers.parameters import filled

if TYPE_CHECKING:
    import pandas as pd

NO_VALUES = (
    "it has placeholders and no values to run it with; give a log that holds all its parameters"
    " (log_parameter_max_length), or a .sql file with a few sets of values written out"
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
    logged_rows: float | None = None  # all runs together
    lacks_values: bool = False  # Until they are drawn, `uses` shows only how long its lists are.


class _Logged(NamedTuple):
    position: int
    sql: str
    weight: float
    logged_ms: float
    slots: list[Slot]  # with the values that were bound to them
    rows: float | None


def targets_of(queries: "pd.DataFrame") -> list[Target]:
    """In the workload's order. Queries that differ only in their values become one template."""
    found: list[tuple[int, Target]] = []
    groups: dict[tuple[object, ...], list[_Logged]] = {}
    origins: list[Origin] = []
    shape_of_template = cache(fingerprint)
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
            if isinstance(template := query.get("template"), str):
                values = [*map(Argument, json.loads(query["parameters"]))]
                words, slots = shape = shape_of_template(template)
                sql, slots = template, [bound(each, values) for each in slots]
            else:
                words, slots = shape = fingerprint(sql)
                if any(slot.number for slot in shape.scalars()):
                    raise QueryError(NO_VALUES)
        except (QueryError, IndexError) as error:
            problem = str(error) if isinstance(error, QueryError) else NO_VALUES
            found.append((position, Target(sql, weight, logged, problem=problem)))
            continue
        key = words, *_kinds(slots), origin.write, origin.schemas, origin.drawn
        rows = count if (count := query.get("total_rows")) is not None and count >= 0 else None
        groups.setdefault(key, []).append(_Logged(position, sql, weight, logged, slots, rows))
    found += [(rows[0].position, _merged(rows)) for rows in groups.values()]
    for position, target in found:
        target.origin = origins[position]
        target.lacks_values = bool(target.origin.drawn and target.uses)
    return [target for _, target in sorted(found, key=lambda each: each[0])]


def written_out(sql: str, values: Values) -> str:
    return (filled(sql, list(values), 2 * MAX_CHARACTERS) or sql) if values else sql


def _kinds(slots: list[Slot]) -> Iterator[Hashable]:
    """What slots must have in common to share a template."""
    firsts: dict[int, int] = {}
    for i, slot in enumerate(slots):
        if slot.number:
            yield firsts.setdefault(slot.number, i), slot.type
        elif slot.clause and slot.may_vary:
            yield "list"
        elif any(each.number for each in slot.items):
            yield "array", slot.type
        elif slot.may_vary:
            # 5 and 5.5 may share a placeholder, but not in 5 / 2; 5 and '5' may not.
            is_compared = slot.kind == "number" and slot.is_whole_operand and not slot.cast
            yield slot.kind, "" if is_compared else slot.type
        else:
            yield slot.text, slot.value


def _merged(rows: list[_Logged]) -> Target:
    target = Target(rows[0].sql, sum(r.weight for r in rows), sum(r.logged_ms for r in rows))
    if all(row.rows is not None for row in rows):
        target.logged_rows = sum(row.rows or 0 for row in rows)
    columns = zip(*(row.slots for row in rows), strict=True)
    groups = [_placeholder_for(i, slots) for i, slots in enumerate(columns)]
    if any(groups):
        target.sql, values = template_of(target.sql, [row.slots for row in rows], groups)
        for row, each in zip(rows, values, strict=True):
            target.uses[each] = target.uses.get(each, 0.0) + row.weight
    return target


def _placeholder_for(position: int, slots: tuple[Slot, ...]) -> str | None:
    """A name for the placeholder that some slots need, if they were bound or if they differ."""
    if slots[0].number:
        return f"${slots[0].number}"
    is_bound = any(each.number for each in slots[0].items)
    return f"at {position}" if is_bound or len({each.value for each in slots}) > 1 else None
