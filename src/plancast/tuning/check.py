"""Measure stored advice again, and name what has changed where it no longer holds."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from plancast.advice.safety import Hazard, why_unsafe
from plancast.advice.stored import Entry, read_entries
from plancast.errors import PlancastError
from plancast.plans.render import node_title
from plancast.plans.tree import read_plan
from plancast.postgres.drift import find_drift
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import Run, TimedOut, stopwatch
from plancast.queries.build import build_graph
from plancast.queries.catalog import Catalog
from plancast.queries.errors import QueryError
from plancast.tuning.export import CATALOG
from plancast.tuning.proof import Prover
from plancast.tuning.settings import ProofSettings
from plancast.tuning.trials import Candidate
from plancast.tuning.workload import TOLERATED

_CHANGED_BY = 1.5
_NODES_NAMED = 3
_ALL_BUT_EFFECTS = set(Hazard) - {Hazard.EFFECTS}


class Checked(NamedTuple):
    number: int  # the line of advice.jsonl
    holds: bool
    lines: list[str]


class Check:
    def __init__(self, dsn: str, path: Path, settings: ProofSettings) -> None:
        self._dsn, self._settings = dsn, settings
        self._entries = read_entries(path)
        self._catalog = read_catalog(dsn, None)
        self._snapshot = (path if path.is_dir() else path.parent) / CATALOG

    def drift(self) -> list[str]:
        """How the database differs from the one that was tuned, if that was kept too."""
        if not self._snapshot.exists():
            return []
        try:
            stored = msgspec.json.decode(self._snapshot.read_bytes(), type=Catalog)
        except (OSError, msgspec.DecodeError) as error:
            raise PlancastError(f"Cannot read {self._snapshot}: {error}. Remove it.") from None
        return find_drift(stored, self._catalog)

    def __iter__(self) -> Iterator[Checked]:
        with stopwatch(self._dsn, self._catalog.search_path) as watch:
            prover = Prover(watch, self._settings, lambda: math.inf)
            for number, entry in enumerate(self._entries, start=1):
                if entry.advice:
                    try:
                        yield Checked(number, *self._measured(entry, prover))
                    except (QueryError, TimedOut) as error:
                        yield Checked(number, False, [str(error) or "planning it timed out"])

    def _measured(self, entry: Entry, prover: Prover) -> tuple[bool, list[str]]:
        assert entry.advice
        graph = build_graph(entry.query, self._catalog)
        advised = Candidate(entry.advice.sql, entry.advice.settings)
        # A key that made the advice safe may be gone, and the file may have been edited.
        rewritten = build_graph(advised.sql, self._catalog)
        if reason := why_unsafe(graph, TOLERATED) or why_unsafe(rewritten, _ALL_BUT_EFFECTS):
            return False, [f"it is no longer safe: {reason}"]
        values = entry.values or [()]
        verdict = prover.prove(graph, entry.query, advised, values)
        if not verdict.problem:
            return True, [f"{verdict.advised_ms:,.1f} ms against {verdict.default_ms:,.1f}"]
        lines = [verdict.problem]
        for name, run, plan, then, now in (
            (
                "default",
                Candidate(entry.query, {}),
                entry.default_plan,
                entry.default_ms,
                verdict.default_ms,
            ),
            ("advised", advised, entry.plan, entry.advised_ms, verdict.advised_ms),
        ):
            if then and now and max(then / now, now / then) >= _CHANGED_BY:
                lines.append(f"the {name} plan took {then:,.1f} ms, and now takes {now:,.1f}")
            fresh = prover.stopwatch.explain(
                Run(run.sql, run.settings, values[0]), 1000 * self._settings.timeout
            )
            if plan and (change := _plan_change(plan, fresh["Plan"])):
                lines.append(f"the {name} plan {change}")
        return False, lines


def _plan_change(then: dict[str, Any], now: dict[str, Any]) -> str | None:
    old, new = ([*map(node_title, read_plan(plan).postorder())] for plan in (then, now))
    parts = [
        f"{verb} {', '.join(titles[:_NODES_NAMED])}"
        for verb, ours, theirs in (("has lost", old, new), ("now has", new, old))
        if (titles := [title for title in dict.fromkeys(ours) if title not in theirs])
    ]
    return "; ".join(parts) or ("joins in another order" if old != new else None)
