"""One way to run a query, with the steps that led to it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from plancast.advice.stored import Values
from plancast.postgres.timing import Run
from plancast.rewrites.rewrite import Change, Step, changed
from plancast.sql.printer import explainable, sql_of
from plancast.sql.query import Query


@dataclass(frozen=True, eq=False)
class Candidate:
    query: Query
    sql: str
    settings: dict[str, str]
    steps: tuple[Step, ...] = ()
    # What it was before its layout. A move starts from there, so that layouts do not pile up.
    base: Candidate | None = None

    @classmethod
    def written(cls, query: Query) -> Candidate:
        """A query as it stands, under the server's own settings."""
        return cls(query, explainable(query), {})

    def under(self, settings: Mapping[str, str]) -> Candidate:
        """The same text under other settings."""
        return replace(self, settings=dict(settings))

    def after(self, changes: Sequence[Change]) -> Candidate:
        """The candidate with more steps. Raises QueryError if no text can be vouched for."""
        query, settings, steps = changed(self.query, changes), self.settings, self.steps
        for each in changes:
            steps, settings = (*steps, each.step), {**settings, **each.rewrite.settings}
        return Candidate(query, sql_of(query), settings, steps)

    def run(self, values: Values) -> Run:
        return Run(self.sql, self.settings, values)
