"""Measure stored advice again, and name what has changed where it no longer holds."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from plancast.advice.safety import why_unsafe
from plancast.advice.stored import TOLERATED, Entry, read_entries, read_snapshot
from plancast.plans.render import node_title
from plancast.plans.tree import read_plan
from plancast.postgres.drift import find_drift
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import STATEMENT_FAILURES, Run, stopwatch
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.tuning.indexes.effect import in_effect
from plancast.tuning.journal import Verdict
from plancast.tuning.proof import ATTEMPTS, Prover
from plancast.tuning.report.words import duration
from plancast.tuning.settings import ProofSettings
from plancast.workloads.sessions import wide_path

_CHANGED_BY = 1.5
_NODES_NAMED = 3

State = Literal["holds", "FAILS", "not measured"]


class Checked(NamedTuple):
    number: int  # the line of advice.jsonl
    state: State
    lines: list[str]


class Check:
    def __init__(self, dsn: str, path: Path, settings: ProofSettings) -> None:
        self._dsn, self._settings = dsn, settings
        self._entries = in_effect(dsn, read_entries(path))
        self._snapshot = read_snapshot(path if path.is_dir() else path.parent)
        self._catalog = read_catalog(dsn, None)

    def drift(self) -> list[str]:
        """How the database differs from the one that was tuned, if that was kept too."""
        return find_drift(self._snapshot, self._catalog) if self._snapshot else []

    def __iter__(self) -> Iterator[Checked]:
        assumed = [r for each in self._entries if each.assumes for r in each.assumes.relations]
        schemas = (each.schema for each in assumed if each.lookup == "session")
        with stopwatch(self._dsn, wide_path(self._catalog, schemas)) as watch:
            prover = Prover(watch, self._settings, lambda: math.inf)
            for number, entry in enumerate(self._entries, start=1):
                if entry.advice:
                    try:
                        yield Checked(number, *self._measured(entry, prover))
                    except QueryError as error:
                        yield Checked(number, "FAILS", [str(error)])

    def _measured(self, entry: Entry, prover: Prover) -> tuple[State, list[str]]:
        assert entry.advice
        if broken := entry.assumes.broken_in(self._catalog) if entry.assumes else entry.note:
            named = (
                [r for r in entry.assumes.relations if r.lookup != "view"] if entry.assumes else []
            )
            tables = filter(None, (self._catalog.find(r.name, r.schema) for r in named))
            if hidden := next((each for each in tables if not each.readable), None):
                return "not measured", [f"the role may not read {hidden.schema}.{hidden.name}"]
            return "FAILS", [f"it is no longer applied: {broken}"]
        query = bind(entry.query, self._catalog)
        # The file may have been edited.
        rewritten = bind(entry.advice.sql, self._catalog)
        if reason := entry.why_unsafe(query) or why_unsafe(rewritten, TOLERATED):
            return "FAILS", [f"it is no longer safe: {reason}"]
        prover = replace(prover, ties=entry.ties)
        for attempt in range(1, ATTEMPTS + 1):
            if (verdict := prover.prove_again(query, entry, attempt)).is_final:
                break
        if verdict.finding == "proven" and verdict.is_final:
            if verdict.only_for == entry.only_for:
                before = (
                    f"{'at least ' * bool(verdict.reference)}{duration(verdict.default_ms or 0)}"
                )
                return "holds", [f"{duration(verdict.advised_ms or 0)} against {before}"]
            return "FAILS", ["it is applied to values that it may slow down; tune again"]
        if not verdict.is_lost:
            return "not measured", [verdict.problem or ""]
        return "FAILS", [verdict.problem or "", *_changes(entry, verdict, prover)]


def _changes(entry: Entry, verdict: Verdict, prover: Prover) -> Iterator[str]:
    values = entry.values[0] if entry.values else ()
    default, advised = Run(entry.query, {}, values), Run(verdict.sql, verdict.settings, values)
    for name, run, plan, then, now in (
        ("default", default, entry.default_plan, entry.default_ms, verdict.default_ms),
        ("advised", advised, entry.plan, entry.advised_ms, verdict.advised_ms),
    ):
        if then and now and max(then / now, now / then) >= _CHANGED_BY:
            yield f"the {name} plan took {duration(then)}, and now takes {duration(now)}"
        with suppress(*STATEMENT_FAILURES):
            fresh = prover.stopwatch.explain(run, prover.timeout_ms)
            if plan and (change := _plan_change(plan, fresh["Plan"])):
                yield f"the {name} plan {change}"


def _plan_change(then: dict[str, Any], now: dict[str, Any]) -> str | None:
    old, new = ([*map(node_title, read_plan(plan).postorder())] for plan in (then, now))
    parts = [
        f"{verb} {', '.join(titles[:_NODES_NAMED])}"
        for verb, ours, theirs in (("has lost", old, new), ("now has", new, old))
        if (titles := [title for title in dict.fromkeys(ours) if title not in theirs])
    ]
    return "; ".join(parts) or ("joins in another order" if old != new else None)
