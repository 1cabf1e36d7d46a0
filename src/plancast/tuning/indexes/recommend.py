"""The last part of a run: indexes and statistics for the queries that it tuned."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from plancast.postgres.activity import read_activity
from plancast.postgres.sandbox import SandboxLost, sandbox
from plancast.postgres.timing import STATEMENT_FAILURES, TimedOut
from plancast.tuning.indexes.access import is_indexable
from plancast.tuning.indexes.built import BuiltIndexes
from plancast.tuning.indexes.choice import Allowance
from plancast.tuning.indexes.definition import Design, qualified
from plancast.tuning.indexes.estimator import Estimator
from plancast.tuning.indexes.forms import case_of
from plancast.tuning.indexes.found import Indexes
from plancast.tuning.indexes.locking import locking_cases
from plancast.tuning.indexes.results import numbered, recommendation
from plancast.tuning.indexes.sandboxed import measured, refuse_unless_disposable
from plancast.tuning.outcomes import Outcome
from plancast.tuning.proof import Prover
from plancast.tuning.settings import TuneSettings
from plancast.tuning.targets import Target
from plancast.tuning.trials import ServerSession, Trials

_ESTIMATES_SHARE, _SANDBOX_SHARE = 0.07, 0.45  # of the budget
_ESTIMATING_FIRST, _FOR_LOCKING = 0.15, 0.25  # of a sandbox's time, and of that for estimates
_LEAST_ESTIMATING_MS = 200  # so that a run whose proofs overran still names its plainest needs

_LOCKS = (
    "--sandbox: late in this run, indexes are built on the tables that the queries read, in one"
    " transaction that is rolled back. Until it ends it blocks writes to them, and at times reads."
)


def seconds_for_indexes(settings: TuneSettings) -> float:
    """The end of the budget that tuning leaves for them."""
    share = _SANDBOX_SHARE if settings.sandbox else _ESTIMATES_SHARE
    return share * settings.budget if settings.max_indexes else 0.0


@dataclass
class IndexAdvisor:
    """Recommends indexes for a tuned workload.

    It is made before the tuning, to refuse a sandbox early and to see the server undisturbed.
    """

    dsn: str = field(repr=False)
    search_path: Sequence[str]
    settings: TuneSettings
    say: Callable[[str], None]

    def __post_init__(self) -> None:
        if self.settings.sandbox and self.settings.max_indexes:
            refuse_unless_disposable(self.dsn)
            self.say(_LOCKS)
        self._first = read_activity(self.dsn)

    def recommend(
        self,
        session: ServerSession,
        every: Sequence[Trials],
        outcomes: Mapping[Target, Outcome],
        left_ms: Callable[[], float],
    ) -> Indexes | None:
        """Advice that needs an index is put into its query's entry."""
        if not self.settings.max_indexes:
            return None
        try:
            estimator = self._estimator(session, every, outcomes, left_ms)
        except STATEMENT_FAILURES as error:
            return Indexes("model", notes=[f"No index was looked for, as {_why(error)}."])
        design, plans = estimator.estimate()
        found = recommendation(estimator, design, plans, estimator.method)
        if self.settings.sandbox:
            try:
                found = self._measured(session, estimator, design, left_ms)
            except (SandboxLost, *STATEMENT_FAILURES) as error:
                found.notes.append(f"--sandbox measured nothing, as {_why(error)}.")
        if late := estimator.unexplored:
            found.notes.append(f"No index was sought for {numbered(late)}; raise --budget.")
        if found.recommended and (others := len(outcomes) - len(estimator.cases)):
            found.notes.append(f"Queries that were neither run nor checked with these: {others:,}.")
        return found

    def _estimator(
        self,
        session: ServerSession,
        every: Sequence[Trials],
        outcomes: Mapping[Target, Outcome],
        left_ms: Callable[[], float],
    ) -> Estimator:
        settings, numbers = self.settings, {target: n for n, target in enumerate(outcomes, 1)}
        own_ms = max(
            left_ms() * (_ESTIMATING_FIRST if settings.sandbox else 1), _LEAST_ESTIMATING_MS
        )
        spared_ms = left_ms() - own_ms
        ran = (each for each in every if not outcomes[each.target].has_failed)
        cases = [case_of(numbers[each.target], each, outcomes[each.target]) for each in ran]
        later_ms = spared_ms + (1 - _FOR_LOCKING) * own_ms
        cases += locking_cases(session, outcomes, lambda: left_ms() - later_ms)
        allowance = Allowance(settings.max_indexes, 1024 * (settings.max_index_size or math.inf))
        activity = self._first, read_activity(self.dsn)
        return Estimator(session, cases, allowance, activity, lambda: left_ms() - spared_ms)

    def _measured(
        self,
        session: ServerSession,
        estimator: Estimator,
        start: Design,
        left_ms: Callable[[], float],
    ) -> Indexes:
        if read_activity(self.dsn).written_since(self._first):
            raise SandboxLost("another client has written to the database since the run began")
        offers = estimator.offers
        tables = sorted(qualified(*place) for place, t in offers.tables.items() if is_indexable(t))
        self.say(f"--sandbox: from now on, any of these may be locked: {', '.join(tables)}.")
        with sandbox(self.dsn, self.search_path) as watch:
            prover = Prover(watch, self.settings.proof, left_ms, self.settings.ties)
            indexes = BuiltIndexes(watch, session.journal, offers.extensions.installation, prover)
            return measured(estimator, start, indexes, prover)


def _why(error: Exception) -> str:
    if isinstance(error, SandboxLost):
        return str(error)
    return "the server was too slow" if isinstance(error, TimedOut) else f"a step failed: {error}"
