"""Put a user's own rewrite through the comparison of rows and the timing that advice gets."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple

from plancast.advice.safety import TiePolicy, left_open, ordered_columns
from plancast.advice.stored import Values
from plancast.advice.ties import how_to_settle
from plancast.errors import PlancastError
from plancast.plans.profile import Profile
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import Interrupted, Run, Streamed, TimedOut, stopwatch
from plancast.sql.errors import QueryError
from plancast.sql.parser import tokenize
from plancast.tuning.profiles import name_parents, profiled
from plancast.tuning.query_file import QueryFile, read_query_file
from plancast.tuning.races import Racer
from plancast.tuning.report.causes import cause_of
from plancast.tuning.report.words import counted, duration, factor
from plancast.tuning.result_rows import Result, tolerances
from plancast.tuning.settings import ProofSettings
from plancast.tuning.targets import written_out
from plancast.tuning.ties import only_ties_differ

_ROWS_SHOWN, _LONGEST_ROW = 3, 120
_THIS_DATA_ONLY = (
    "This shows equality on this data only. Other rows, such as nulls, duplicates or an empty"
    " table, may tell the two apart."
)


class Compared(NamedTuple):
    result: Literal["same", "other"]
    is_faster: bool
    lines: list[str]


def compare_files(
    dsn: str, paths: tuple[Path, Path], values: Values, settings: ProofSettings, ties: TiePolicy
) -> Compared:
    """Compare two files' queries by rows and time. Raises PlancastError if that cannot be done."""
    catalog = read_catalog(dsn, None)
    old, new = (read_query_file(path, catalog) for path in paths)
    for each in (old, new):
        _check_values(each, values)
    with stopwatch(dsn, catalog.search_path) as watch:
        contest = _FilePair(Racer(watch, settings, lambda: math.inf, ties), old, new, values)
        try:
            return contest.outcome()
        except TimedOut as late:
            raise PlancastError(contest.too_late(late)) from None
        except Interrupted as error:
            raise PlancastError(f"A run was interrupted: {error}. Try again.") from None
        except QueryError as error:
            return contest.failure(error)


def _check_values(file: QueryFile, values: Values) -> None:
    tokens = (each for each in tokenize(file.sql) if each.kind == "placeholder")
    wanted = max((int(t.text[1:]) if t.text[1:].isdecimal() else 0 for t in tokens), default=0)
    if wanted != len(values):
        raise PlancastError(
            f"{file.name} takes {counted(wanted, 'value')} and is given {len(values)}. Write its"
            " placeholders as $1, $2, ..., and give --bind VALUE for each."
        )


@dataclass
class _FilePair:
    racer: Racer
    old: QueryFile
    new: QueryFile
    values: Values

    def outcome(self) -> Compared:
        ordered, limit = ordered_columns(self.old.query), self.racer.timeout_ms
        runs = [self._written_out(self.new), self._written_out(self.old)]
        new, old = self.racer.stopwatch.stream(runs, lambda: _Rows(ordered), limit)
        is_same, findings = self._rows(runs, new, old)
        is_faster, times = self._times(new, old) if is_same else (False, [])
        lines = [*findings, *times, *self._doubts(old.reader)] if is_same else findings
        return Compared("same" if is_same else "other", is_faster, lines)

    def too_late(self, late: TimedOut) -> str:
        limit = self.racer.timeout_ms
        remedy = self.racer.timeout_name()
        which = self.new.name
        if late.finished:
            which = f"{self.new.name} took {duration(late.finished[0])}, but {self.old.name}"
        return (
            f"{which} was stopped after {duration(limit)}, so nothing is compared. Raise {remedy}."
        )

    def failure(self, error: QueryError) -> Compared:
        finding, problem = self.racer.failure(self._written_out(self.old), [()], error)
        if finding != "refuted":
            raise PlancastError(f"{self.old.name}: {problem}")
        return Compared("other", False, [f"DIFFERENT: {self.new.name}: {problem}"])

    def _written_out(self, file: QueryFile) -> Run:
        return Run(written_out(file.sql, self.values), file.settings)

    def _rows(
        self, runs: list[Run], new: Streamed["_Rows"], old: Streamed["_Rows"]
    ) -> tuple[bool, list[str]]:
        query, racer, ours, theirs = self.old.query, self.racer, new.reader, old.reader
        if new.columns != old.columns:
            return False, [*self._other_columns(new, old)]
        floats = tolerances(query, old.columns, racer.settings.float_tolerance)
        floats |= tolerances(self.new.query, new.columns, racer.settings.float_tolerance)
        if (is_same := ours.equals(theirs, floats)) is None:
            raise PlancastError(
                "The results differ, perhaps only in the last digits of their floats, and are too"
                " large to tell. Round those columns, or compare fewer rows."
            )
        rows = counted(theirs.count, "row")
        if is_same:
            order = ", in the same order" * bool(theirs.ordered)
            rounding = " Sums of floats differ in their last digits." * (
                not ours.equals(theirs, {})
            )
            return True, [f"Same result: {rows}{order}.{rounding}"]
        lines = [*self._other_rows(ours, theirs)]
        if "ties" in left_open(query):
            results = ours, theirs
            if only_ties_differ(query, runs, results, floats, racer.stopwatch, racer.timeout_ms):
                if racer.ties == "any":
                    return True, [f"Same result but for ties: {rows}."]
                lines.append(
                    f"Only ties differ. In {self.old.name}, {how_to_settle(query)}. --ties any"
                    " accepts any of the tied rows."
                )
        return False, lines

    def _other_columns(self, new: Streamed["_Rows"], old: Streamed["_Rows"]) -> Iterator[str]:
        if len(new.columns) != len(old.columns):
            ours, theirs = (counted(len(each.columns), "column") for each in (new, old))
            yield f"DIFFERENT columns: {self.old.name} has {theirs}, and {self.new.name} {ours}."
            return
        yield "DIFFERENT columns:"
        for number, pair in enumerate(zip(old.columns, new.columns, strict=True), start=1):
            if pair[0] != pair[1]:
                was, now = (f"{name} {self._type_name(oid)}" for name, oid in pair)
                yield f"  column {number} is {was} in {self.old.name}, and {now} in {self.new.name}"
        if new.reader.equals(old.reader, {}):
            yield "Their values are the same on this data."

    def _type_name(self, oid: int) -> str:
        sql = f"SELECT pg_catalog.format_type({oid:d}, NULL)"
        return str(self.racer.stopwatch.rows(sql, self.racer.timeout_ms)[0][0])

    def _other_rows(self, new: Result, old: Result) -> Iterator[str]:
        counts = (
            f"{self.old.name} gives {counted(old.count, 'row')}, and {self.new.name} {new.count:,}"
        )
        if new.rows is None or old.rows is None:
            yield f"DIFFERENT result: {counts}. They are too large to show where."
            return
        ours, theirs = Counter(new.rows), Counter(old.rows)
        if ours == theirs:
            yield f"DIFFERENT order: the rows are the same, but not as {self.old.name} sorts them."
            return
        yield f"DIFFERENT result: {counts}."
        for file, only in ((self.old, theirs - ours), (self.new, ours - theirs)):
            if only:
                yield f"Only in {file.name} ({only.total():,}):"
            for row in list(only)[:_ROWS_SHOWN]:
                cells = row[:-1].decode(errors="replace").split("\t")
                text = " | ".join("NULL" if cell == r"\N" else cell for cell in cells)
                yield f"  {text[:_LONGEST_ROW]}" + "…" * (len(text) > _LONGEST_ROW)

    def _times(self, new: Streamed["_Rows"], old: Streamed["_Rows"]) -> tuple[bool, list[str]]:
        racer, is_small = self.racer, old.reader.rows is not None
        # The slower stands as the baseline, which is not run to its end again if it is far slower.
        sides = sorted([(old.ms, self.old), (new.ms, self.new)], key=lambda side: -side[0])
        (slow_ms, slow), (fast_ms, fast) = sides
        runs = [Run(each.sql, each.settings, self.values) for each in (slow, fast)]
        rounds = racer.alternate(runs[0], runs[1], self.values, slow_ms, fast_ms, is_small, 1)
        olds, news = rounds if slow is self.old else rounds[::-1]
        before, after = median(olds), median(news)
        is_faster = racer.is_gain(before, after) and racer.is_gain(min(olds), min(news))
        verdict = "Neither is clearly faster"
        if is_faster:
            verdict = f"{self.new.name} is {factor(before, after)} as fast"
        elif racer.is_gain(after, before) and racer.is_gain(min(news), min(olds)):
            verdict = f"{self.new.name} is SLOWER, by {factor(after, before)}"
        lines = [f"{verdict}: {duration(after)} against {duration(before)}."]
        for file, ms in ((self.old, before), (self.new, after)):
            run = Run(file.sql, file.settings, self.values)
            if found := profiled(racer.stopwatch, run, ms, racer.timeout_ms / 2):
                name_parents(found[0], file.query.catalog)
                lines.append(f"  {file.name}: {cause_of(Profile(*found)).sentence}")
        return is_faster, lines

    def _doubts(self, result: Result) -> Iterator[str]:
        if not result.count:
            yield "Neither returns a row, which shows little. Try values that match some."
        if result.ordered and not getattr(self.new.query.root, "order", None):
            yield f"{self.new.name} has no ORDER BY, so another plan may give another order."
        yield _THIS_DATA_ONLY


class _Rows(Result):
    """A result that may lack the columns which the other is sorted by."""

    def add(self, row: bytes) -> None:
        if not self.count and self.ordered and max(self.ordered) > row.count(b"\t"):
            self.ordered = ()
        super().add(row)
