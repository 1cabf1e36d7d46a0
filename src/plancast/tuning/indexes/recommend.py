"""The last part of a run: indexes and statistics for the queries that it tuned."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from plancast.errors import PlancastError
from plancast.postgres.activity import is_being_written, read_activity
from plancast.postgres.sandbox import SandboxLost, sandbox
from plancast.postgres.timing import Interrupted, TimedOut
from plancast.sql.errors import QueryError
from plancast.tuning.indexes.access import is_indexable
from plancast.tuning.indexes.built import BuiltIndexes
from plancast.tuning.indexes.cases import Case
from plancast.tuning.indexes.checker import Checker
from plancast.tuning.indexes.choice import Allowance
from plancast.tuning.indexes.definition import Design, qualified
from plancast.tuning.indexes.estimator import Estimator
from plancast.tuning.indexes.experiments import Experiments, Plans
from plancast.tuning.indexes.forms import case_of
from plancast.tuning.indexes.found import Indexes
from plancast.tuning.indexes.results import advice_with_indexes, recommendation
from plancast.tuning.outcomes import Outcome
from plancast.tuning.profiles import profiled
from plancast.tuning.proof import Prover
from plancast.tuning.settings import TuneSettings
from plancast.tuning.targets import Target
from plancast.tuning.trials import ServerSession, Trials

_ESTIMATES_SHARE, _SANDBOX_SHARE = 0.07, 0.45  # of the budget
_ESTIMATING_FIRST = 0.15  # of a sandbox's time
_LEAST_ESTIMATING_MS = 200  # so that a run whose proofs overran still names its plainest needs
_NAMED = 8

LOCKS = (
    "--sandbox: late in this run, indexes are built on the tables that the queries read, in one"
    " transaction that is rolled back. Until it ends it blocks writes to them, and at times reads."
)


def seconds_for_indexes(settings: TuneSettings) -> float:
    """The end of the budget that tuning leaves for them."""
    share = _SANDBOX_SHARE if settings.sandbox else _ESTIMATES_SHARE
    return share * settings.budget if settings.max_indexes else 0.0


@dataclass
class IndexAdvisor:
    """It is made before the tuning, to refuse a sandbox early and to see the server undisturbed."""

    dsn: str = field(repr=False)
    search_path: Sequence[str]
    settings: TuneSettings
    say: Callable[[str], None]

    def __post_init__(self) -> None:
        self._first = read_activity(self.dsn)
        if not (self.settings.sandbox and self.settings.max_indexes):
            return
        remedy = (
            "Give a disposable copy that nothing else uses, or leave --sandbox out for estimates."
        )
        if self._first.is_standby:
            raise PlancastError(f"--sandbox cannot build indexes on a standby. {remedy}")
        if is_being_written(self.dsn):
            raise PlancastError(f"--sandbox refuses a server that other clients write to. {remedy}")
        self._first = read_activity(self.dsn)
        self.say(LOCKS)

    def recommend(
        self,
        session: ServerSession,
        every: Sequence[Trials],
        outcomes: Mapping[Target, Outcome],
        left_ms: Callable[[], float],
    ) -> Indexes | None:
        """Advice that needs an index is put into its query's entry."""
        settings = self.settings
        if not settings.max_indexes:
            return None
        numbers = {target: number for number, target in enumerate(outcomes, start=1)}
        ran = (each for each in every if not outcomes[each.target].has_failed)
        cases = [case_of(numbers[each.target], each, outcomes[each.target]) for each in ran]
        allowance = Allowance(
            settings.max_indexes, 1024 * (settings.max_index_size or float("inf"))
        )
        allowed_ms = left_ms() * (_ESTIMATING_FIRST if settings.sandbox else 1)
        spared_ms = left_ms() - max(allowed_ms, _LEAST_ESTIMATING_MS)
        activity = self._first, read_activity(self.dsn)
        try:
            estimator = Estimator(
                session, cases, allowance, activity, lambda: left_ms() - spared_ms
            )
        except (QueryError, TimedOut, Interrupted) as error:
            return Indexes(
                "model", notes=[f"No index was looked for: {error or 'the server is too slow'}."]
            )
        design, plans = estimator.estimate()
        found = recommendation(estimator, session.catalog, design, plans, estimator.method)
        if settings.sandbox:
            try:
                return self._measured(
                    session, estimator, design, len(outcomes) - len(cases), left_ms
                )
            except SandboxLost as reason:
                found.notes.append(f"--sandbox measured nothing, as {reason}.")
        if late := estimator.unexplored:
            found.notes.append(f"No index was sought for {_queries(late)}; raise --budget.")
        return found

    def _measured(
        self,
        session: ServerSession,
        estimator: Estimator,
        estimated: Design,
        untimed: int,
        left_ms: Callable[[], float],
    ) -> Indexes:
        catalog, settings = session.catalog, self.settings
        if read_activity(self.dsn).written_since(self._first):
            raise SandboxLost("another client has written to the database since the run began")
        tables = [qualified(*place) for place, own in estimator.tables.items() if is_indexable(own)]
        self.say(
            f"--sandbox: from now on, any of these may be locked: {', '.join(sorted(tables))}."
        )
        with sandbox(self.dsn, self.search_path) as watch:
            prover = Prover(watch, settings.proof, left_ms, settings.ties)
            indexes = BuiltIndexes(
                watch, session.journal, estimator.extensions.installation, prover
            )
            checker = Checker(indexes, prover, lambda: estimator.wider)
            if not (best := Experiments(estimator, checker, left_ms).best(estimated)):
                raise SandboxLost("the time ran out before every query was checked; raise --budget")
            design, plans = best
            if indexes.failed and not indexes.built:
                raise SandboxLost(
                    f"no index could be built. Of the first, {next(iter(indexes.failed.values()))}"
                )
            found = recommendation(estimator, catalog, design, plans, "sandbox")
            found.notes += _notes(indexes, plans, untimed if design else 0)
            indexes.show(design)
            cases = {each.number: each for each in plans}
            for helped in found.helped:
                case = cases[helped.number]
                run = case.fastest(plans[case]).candidate.run(case.values[0])
                if seen := profiled(watch, run, helped.after_ms, left_ms() / 3):
                    helped.plan = seen[0]
        for case, own in plans.items():
            with suppress(QueryError):
                case.entry.with_indexes = advice_with_indexes(
                    case, own, indexes.built, settings.ties
                )
        return found


def _notes(indexes: BuiltIndexes, plans: Plans, untimed: int) -> Iterator[str]:
    reasons = defaultdict(list)
    for definition, reason in indexes.failed.items():
        reasons[reason].append(definition.summary)
    for reason, summaries in reasons.items():
        more = f" and {len(summaries) - 1:,} more" * (len(summaries) > 1)
        yield f"{summaries[0]}{more} was left out, as {reason}."
    if slow := [c for c, own in plans.items() if own[c.written].state == "cut off"]:
        yield (
            f"As written, {_queries(slow)} would get another plan. There was no time to wait for"
            " either plan, so it is not known which is faster."
        )
    if untimed:
        yield f"Queries that were not run, and so were not checked with the indexes: {untimed:,}."


def _queries(cases: Collection[Case]) -> str:
    numbers = sorted(each.number for each in cases)
    more = f" and {len(numbers) - _NAMED:,} more" * (len(numbers) > _NAMED)
    return f"{'queries' if numbers[1:] else 'query'} {', '.join(map(str, numbers[:_NAMED]))}{more}"
