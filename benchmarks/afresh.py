"""Time a workload as an application would, with none of the tuner's own timing code."""

import hashlib
import json
import time
from collections import Counter
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import psycopg2
from harness import print_header, print_row
from psycopg2.errors import QueryCanceled

from plancast.advice.matching import Match, Matcher
from plancast.advice.stored import read_entries
from plancast.postgres.advisor import Advisor
from plancast.postgres.connection import read_only

CUT_OFF_MS = 60_000  # A run that is cut off counts with this time.
ROUNDS, ONCE_ABOVE_MS = 3, 500
SLOW_MS, FLOOR_MS = 50, 1  # the queries that the mean is over, and the least that a time counts as
DEFAULT = "default"


class Method(NamedTuple):
    """One way to run a workload: with a folder's advice, on another database, or both."""

    folder: Path | None = None
    dsn: str | None = None  # such as a copy that has the advised indexes
    # A query whose default takes twice this long is cut off here, and then counts as unchanged.
    patience_ms: float = CUT_OFF_MS
    is_pasted: bool = False  # into the application, with no `Advisor` to check the schema


class Pasted:
    """Sends the advised settings and text, as an application does that was changed by hand."""

    def __init__(self, matcher: Matcher) -> None:
        self._text = cache(lambda sql: _with_settings(next(matcher.matches(sql))))

    def execute(self, cursor, sql: str) -> None:
        cursor.execute(self._text(sql))


def _with_settings(match: Match) -> str:
    settings = match.entry.advice.settings.items()
    return "".join(f"SET LOCAL {name} = '{value}'; " for name, value in settings) + match.sql


def run(
    connection, sql: str, advisor: Advisor | Pasted | None, cut_off_ms: float = CUT_OFF_MS
) -> tuple[float, list | str]:
    """A query's time, and its rows or else what kept it from giving any."""
    with connection.cursor() as cursor:
        cursor.execute(f"SET LOCAL statement_timeout = {cut_off_ms}")
        started = time.perf_counter()
        try:
            advisor.execute(cursor, sql) if advisor else cursor.execute(sql)
            ms, result = 1000 * (time.perf_counter() - started), cursor.fetchall()
        except QueryCanceled:
            ms, result = CUT_OFF_MS, "cut off"
        except psycopg2.Error:
            ms, result = 1000 * (time.perf_counter() - started), "failed"
    connection.rollback()
    return ms, result


def digests(rows: list | str) -> list[str] | str:
    """A result in any order. A float sum's last digits may fall on either side of one rounding."""
    if isinstance(rows, str):
        return rows

    def digest(digits: int) -> str:
        cells = ([f"{c:.{digits}g}" if isinstance(c, float) else c for c in row] for row in rows)
        return hashlib.sha256("".join(sorted(map(repr, cells))).encode()).hexdigest()

    has_floats = any(isinstance(cell, float) for row in rows for cell in row)
    return [digest(digits) for digits in ((5, 4) if has_floats else (5,))]


def differ(default: list[str] | str, other: list[str] | str) -> bool:
    if isinstance(default, str) or isinstance(other, str):
        return default not in ("cut off", other)
    return set(default).isdisjoint(other)


def afresh(
    dsn: str, queries: list[str], methods: dict[str, Method], slow_defaults: Path | None = None
) -> list[dict]:
    """The median of alternating runs after a first one. A slow first run is the only one.

    Each query and method has a new session, since one that has ever compiled a query starts its
    parallel workers slowly. The file `slow_defaults` keeps the single runs, for other parts.
    """
    folders = {name: each.folder for name, each in methods.items() if each.folder}
    matchers = {name: Matcher(read_entries(folder)) for name, folder in folders.items()}
    advisors = {
        name: Pasted(matchers[name]) if methods[name].is_pasted else Advisor(folder)
        for name, folder in folders.items()
    }
    dsns = {DEFAULT: dsn} | {name: each.dsn or dsn for name, each in methods.items()}
    slow = json.loads(slow_defaults.read_text()) if slow_defaults and slow_defaults.exists() else {}
    measured = []
    with ExitStack() as stack:
        connection = cache(lambda name: stack.enter_context(read_only(dsns[name])))

        def timed(name: str, sql: str, cut_off_ms: float = CUT_OFF_MS) -> tuple[float, list | str]:
            return run(connection(name), sql, advisors.get(name), cut_off_ms)

        def is_replanned(name: str, sql: str) -> bool:
            """Whether a copy's indexes change the plan. If not, the default's time stands."""
            both = (connection(each) for each in (DEFAULT, name) if dsns[name] != dsn)
            return len({repr(run(each, f"EXPLAIN {sql}", None)[1]) for each in both}) > 1

        for sql in queries:
            stack.close()
            connection.cache_clear()
            found = {name: next(iter(each.matches(sql)), None) for name, each in matchers.items()}
            arms = [
                name
                for name in dsns
                if name == DEFAULT or found.get(name) or is_replanned(name, sql)
            ]
            firsts = {DEFAULT: slow[sql]} if sql in slow else {}
            for name in [each for each in arms if each not in firsts]:
                patience_ms = methods[name].patience_ms if name in methods else CUT_OFF_MS
                is_brief = name != DEFAULT and firsts[DEFAULT][0] > 2 * patience_ms
                ms, rows = timed(name, sql, patience_ms if is_brief else CUT_OFF_MS)
                if is_brief and rows == "cut off":
                    arms.remove(name)
                else:
                    firsts[name] = ms, digests(rows if arms[1:] or isinstance(rows, str) else [])
            times = {name: [ms] if ms > ONCE_ABOVE_MS else [] for name, (ms, _) in firsts.items()}
            if times[DEFAULT] and arms[1:]:
                slow[sql] = firsts[DEFAULT]
            quick = [name for name in arms if not times[name]]
            # Each alternates with the default alone, so that no other warms its caches.
            for other in [name for name in quick if name != DEFAULT] or quick:
                pair = [name for name in quick if name in (DEFAULT, other)]
                for turn in range(ROUNDS if arms[1:] else 1):
                    for name in pair[:: -1 if turn % 2 else 1]:
                        times[name].append(timed(name, sql)[0])
            result = firsts[DEFAULT][1]
            measured.append(
                {
                    "ms": {name: median(ms) for name, ms in times.items()},
                    "default": result if isinstance(result, str) else "ran",
                    "differs": [name for name in arms if differ(result, firsts[name][1])],
                    "rules": {
                        name: sorted({step.rule for step in match.entry.steps})
                        for name, match in found.items()
                        if match
                    },
                    "sql": sql,
                }
            )
    if slow_defaults:
        slow_defaults.write_text(json.dumps(slow))
    return measured


def pairs_of(measured: list[dict], method: str) -> list[tuple[float, float]]:
    return [(e["ms"]["default"], e["ms"].get(method, e["ms"]["default"])) for e in measured]


def mean_gain(pairs: list[tuple[float, float]]) -> str:
    gains = [old / max(new, FLOOR_MS) for old, new in pairs if old >= SLOW_MS]
    return f"{geometric_mean(gains):.2f}x of {len(gains)}" if gains else ""


def print_figures(measured: list[dict], methods: list[str]) -> None:
    print_header("", "default, ms", "tuned, ms", "total", "mean", "advised", "slower", "other rows")
    for method in methods:
        pairs = pairs_of(measured, method)
        before, after = map(sum, zip(*pairs, strict=True))
        print_row(
            *(method, f"{before:,.0f}", f"{after:,.0f}", f"{before / after:.2f}x"),
            mean_gain(pairs),
            sum(method in each["ms"] for each in measured),
            sum(new > max(1.1 * old, FLOOR_MS) for old, new in pairs),
            sum(method in each["differs"] for each in measured),
        )
    fates = Counter(each["default"] for each in measured)
    print(
        f"\nOf the defaults, {fates['failed']} failed, and {fates['cut off']} were cut off at"
        f" {CUT_OFF_MS // 1000} s: those count with that time, and their rows are not compared.\n"
    )
