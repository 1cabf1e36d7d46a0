"""Distinct queries with their repeats and time, in bounded memory."""

import json
import math
import sys
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

import pandas as pd

from plancast.sql.normalized import is_own
from plancast.sql.parser import MAX_CHARACTERS
from plancast.workloads.identity import query_id
from plancast.workloads.readers.names import tagged_name
from plancast.workloads.readers.parameters import filled, read_parameters
from plancast.workloads.readers.statements import SELECT, Statement
from plancast.workloads.readers.writes import WRITES, rows_sought

MAX_QUERIES = 200_000
MAX_BYTES = 100_000_000
THINNED = "left out of the sample"

_COLUMNS = [
    *("query_id", "database", "sql", "weight", "problem", "total_ms", "template", "parameters"),
    *("name", "source", "write", "search_path", "total_rows"),
]
_NUMBERS = ("weight", "total_ms", "total_rows")


class _Key(NamedTuple):
    text: str
    parameters: str
    write: str | None
    search_path: str | None


@dataclass(slots=True)
class _Runs:
    name: str | None
    place: str
    weight: float = 0.0
    total_ms: float | None = None
    total_rows: float | None = None

    def add(self, weight: float, total_ms: float | None, rows: float | None) -> None:
        self.weight += weight
        if total_ms is not None:
            self.total_ms = (self.total_ms or 0.0) + total_ms
        if rows is not None:
            self.total_rows = (self.total_rows or 0.0) + rows


class Tally:
    """Of a statement that is not a sound SELECT, no text gets in here.

    `with_writes` lets in the WHERE of an UPDATE or DELETE, as a SELECT.
    """

    def __init__(self, with_writes: bool = False) -> None:
        self.dropped: Counter[str] = Counter()
        self._with_writes = with_writes
        self._queries: dict[_Key, _Runs] = {}
        self._problems: Counter[tuple[str, str]] = Counter()
        self._bytes = 0

    def add(
        self,
        statement: Statement,
        kind: str,
        place: str,
        weight: int = 1,
        total_ms: float | None = None,
        parameters: str = "",
        search_path: str | None = None,
        name: str | None = None,
        rows: float | None = None,
    ) -> None:
        """Count a statement of a known `kind`. `parameters` are as a log spells them."""
        if is_own(statement.text) or is_own(statement.after):
            self.dropped["plancast's own"] += weight
            return
        key = _Key(statement.text, parameters, None, search_path)
        if kind != SELECT:
            self.dropped[kind] += weight
            is_wanted = self._with_writes and kind in WRITES and not _problem(statement, parameters)
            if not (sought := is_wanted and rows_sought(statement.text, parameters)):
                return
            key = _Key(*sought, kind, search_path)
        if not (runs := self._queries.get(key)):
            if problem := _problem(statement, parameters):
                self.refuse(problem, place, weight)
                return
            if len(self._queries) >= MAX_QUERIES or self._bytes > MAX_BYTES:
                self._thin()
            runs = self._queries[key] = _Runs(None, place)
            self._bytes += _size(key)
        runs.name = runs.name or tagged_name(statement) or name
        runs.add(weight, total_ms, rows)

    def refuse(self, problem: str, place: str, weight: int = 1) -> None:
        if len(self._problems) < MAX_QUERIES:
            self._problems[problem, place] += weight
        else:
            self.dropped[THINNED] += weight

    def frame(self, database: str) -> pd.DataFrame:
        """One row for each text, be its values bound or written out, then one for each problem."""
        runs: dict[_Key, _Runs] = {}
        bound: dict[_Key, tuple[str, str]] = {}
        for (text, parameters, *rest), own in self._queries.items():
            values = read_parameters(parameters)
            sql = filled(text, values, MAX_CHARACTERS) if values else None
            key = _Key(sql or text, "", *rest)
            if sql and sql != text:
                bound.setdefault(key, (text, json.dumps(values, ensure_ascii=False)))
            summed = runs.setdefault(key, _Runs(own.name, own.place))
            summed.add(own.weight, own.total_ms, own.total_rows)
        rows: list[tuple[object, ...]] = [
            (
                query_id(database, "\0".join(filter(None, key))),
                *(database, key.text, own.weight, None, own.total_ms),
                *bound.get(key, (None, None)),
                *(own.name, _source(own.place), key.write, key.search_path, own.total_rows),
            )
            for key, own in runs.items()
        ]
        for (problem, place), weight in self._problems.items():
            note = f"{problem}: {place}"
            start = query_id(database, note), database, "", weight, note
            rows.append((*start, None, None, None, None, _source(place), None, None, None))
        types = dict.fromkeys(_COLUMNS, "str") | dict.fromkeys(_NUMBERS, "float")
        return pd.DataFrame(rows, columns=_COLUMNS).astype(types)

    def _thin(self) -> None:
        """Keep half, by a fixed lottery in which frequent and slow queries hold more tickets."""

        def priority(key: _Key) -> float:
            runs = self._queries[key]
            draw = (crc32("".join(filter(None, key)).encode()) * 2654435761 % 2**32 + 1) / (
                2**32 + 1
            )
            return -math.log(draw) / (runs.weight + (runs.total_ms or 0))

        for key in sorted(self._queries, key=priority)[len(self._queries) // 2 :]:
            self.dropped[THINNED] += int(self._queries.pop(key).weight)
            self._bytes -= _size(key)


def _source(place: str) -> str:
    return ":".join(place.rsplit(", line ", 1))


def _size(key: _Key) -> int:
    return sys.getsizeof(key[0]) + sys.getsizeof(key[1])


def _problem(statement: Statement, parameters: str) -> str | None:
    if not statement.closed:
        return "a quote or comment is never closed"
    if len(statement.text) + len(parameters) > MAX_CHARACTERS:
        return f"the statement is longer than {MAX_CHARACTERS:,} characters; shorten it"
    if "\ufffd" in statement.text or "\ufffd" in parameters:
        return "the statement is not UTF-8; give the file's --encoding"
    return None
