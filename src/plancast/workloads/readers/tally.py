"""Distinct queries with their repeats and time, in bounded memory."""

import json
import math
import sys
from collections import Counter
from dataclasses import dataclass
from zlib import crc32

import pandas as pd

from plancast.sql.parser import MAX_CHARACTERS
from plancast.workloads.identity import query_id
from plancast.workloads.readers.parameters import filled, read_parameters
from plancast.workloads.readers.statements import SELECT, Statement

MAX_QUERIES = 200_000
MAX_BYTES = 100_000_000
THINNED = "left out of the sample"

_TEXT_COLUMNS = ["query_id", "database", "sql", "problem", "template", "parameters"]


@dataclass(slots=True)
class _Runs:
    weight: float = 0.0
    total_ms: float | None = None

    def add(self, weight: float, total_ms: float | None) -> None:
        self.weight += weight
        if total_ms is not None:
            self.total_ms = (self.total_ms or 0.0) + total_ms


class Tally:
    """Of a statement that is not a sound SELECT, no text gets in here."""

    def __init__(self) -> None:
        self.dropped: Counter[str] = Counter()
        self._queries: dict[tuple[str, str], _Runs] = {}
        self._problems: Counter[str] = Counter()
        self._bytes = 0

    def add(
        self,
        statement: Statement,
        kind: str,
        place: str,
        weight: int = 1,
        total_ms: float | None = None,
        parameters: str = "",
    ) -> None:
        """Count a statement of a known `kind`. `parameters` are as a log spells them."""
        if kind != SELECT:
            self.dropped[kind] += weight
            return
        key = statement.text, parameters
        if key not in self._queries:
            if problem := _problem(statement, parameters):
                self.refuse(problem, place, weight)
                return
            if len(self._queries) >= MAX_QUERIES or self._bytes > MAX_BYTES:
                self._thin()
            self._queries[key] = _Runs()
            self._bytes += _size(key)
        self._queries[key].add(weight, total_ms)

    def refuse(self, problem: str, place: str, weight: int = 1) -> None:
        if len(self._problems) < MAX_QUERIES:
            self._problems[f"{problem}: {place}"] += weight
        else:
            self.dropped[THINNED] += weight

    def frame(self, database: str) -> pd.DataFrame:
        """One row for each text, be its values bound or written out, then one for each problem."""
        runs: dict[str, _Runs] = {}
        bound: dict[str, tuple[str, str]] = {}
        for (text, parameters), own in self._queries.items():
            values = read_parameters(parameters)
            sql = filled(text, values, MAX_CHARACTERS) if values else None
            if sql and sql != text:
                bound.setdefault(sql, (text, json.dumps(values, ensure_ascii=False)))
            runs.setdefault(sql or text, _Runs()).add(own.weight, own.total_ms)
        rows: list[tuple[object, ...]] = [
            (
                *(query_id(database, sql), database, sql, own.weight, None, own.total_ms),
                *bound.get(sql, (None, None)),
            )
            for sql, own in runs.items()
        ]
        rows += [
            (query_id(database, problem), database, "", weight, problem, None, None, None)
            for problem, weight in self._problems.items()
        ]
        columns = [*_TEXT_COLUMNS[:3], "weight", "problem", "total_ms", *_TEXT_COLUMNS[4:]]
        types = dict.fromkeys(columns, "float") | dict.fromkeys(_TEXT_COLUMNS, "str")
        return pd.DataFrame(rows, columns=columns).astype(types)

    def _thin(self) -> None:
        """Keep half, by a fixed lottery in which frequent and slow queries hold more tickets."""

        def priority(key: tuple[str, str]) -> float:
            runs = self._queries[key]
            draw = (crc32("".join(key).encode()) * 2654435761 % 2**32 + 1) / (2**32 + 1)
            return -math.log(draw) / (runs.weight + (runs.total_ms or 0))

        for key in sorted(self._queries, key=priority)[len(self._queries) // 2 :]:
            self.dropped[THINNED] += int(self._queries.pop(key).weight)
            self._bytes -= _size(key)


def _size(key: tuple[str, str]) -> int:
    return sys.getsizeof(key[0]) + sys.getsizeof(key[1])


def _problem(statement: Statement, parameters: str) -> str | None:
    if not statement.closed:
        return "a quote or comment is never closed"
    if len(statement.text) + len(parameters) > MAX_CHARACTERS:
        return f"the statement is longer than {MAX_CHARACTERS:,} characters; shorten it"
    if "\ufffd" in statement.text or "\ufffd" in parameters:
        return "the statement is not UTF-8; save the file as UTF-8"
    return None
