"""One run of tuning, from a workload to its outcomes, on one server or spread over several."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from plancast.advice.planners import Planners
from plancast.errors import PlancastError
from plancast.models.graph.model import GraphModel
from plancast.models.run_time.model import RunTimeModel
from plancast.models.training import Progress
from plancast.postgres.copies import Server
from plancast.postgres.timing import stopwatch
from plancast.prediction.predictor import Predictor
from plancast.sql.catalog import Catalog
from plancast.tuning.countdown import countdown
from plancast.tuning.earlier import EarlierAdvice
from plancast.tuning.export import check_folder
from plancast.tuning.general.advice import add_general_advice, seconds_for_general
from plancast.tuning.indexes.recommend import IndexAdvisor, seconds_for_indexes
from plancast.tuning.journal import Finished, Journal, Share, journal_names, open_journal
from plancast.tuning.moves.proposer import Proposer
from plancast.tuning.moves.settings import SettingMoves
from plancast.tuning.outcomes import Tuned
from plancast.tuning.practice import practise
from plancast.tuning.processes import run_side_by_side
from plancast.tuning.profiles import add_profiles, reserved_seconds
from plancast.tuning.scheduler import Tuner
from plancast.tuning.sessions import keep_to_session
from plancast.tuning.settings import TuneSettings
from plancast.tuning.targets import Target, targets_of
from plancast.tuning.trials import ServerSession
from plancast.workloads.repaired import as_templates
from plancast.workloads.sessions import session_schemas, wide_path

if TYPE_CHECKING:
    import pandas as pd

_SPELLINGS = 2  # of one template, as with lists of different lengths
_SEEDS_APART = 100_000  # so that each server practises on generated queries of its own


@dataclass
class ServerRun:
    """One server's part in a run. Its journal holds no time that another server measured."""

    server: Server
    journal_name: str
    catalog: Catalog
    queries: "pd.DataFrame"
    settings: TuneSettings
    model: GraphModel | None
    seed: int
    run_time: RunTimeModel | None = None

    @property
    def search_path(self) -> Sequence[str]:
        return wide_path(self.catalog, session_schemas(self.queries))

    def proposer(self) -> Proposer:
        moves = SettingMoves(self.catalog.settings, self.settings.max_work_mem)
        predictor = Predictor(self.model, self.catalog) if self.model else None
        return Proposer(Planners(self.catalog), moves, predictor, self.seed)

    def journal(self) -> AbstractContextManager[Journal]:
        identity = self.server.identity
        return open_journal(self.settings.folder, self.catalog, identity, self.journal_name)

    @contextmanager
    def session(self) -> Iterator[ServerSession]:
        with stopwatch(self.server.dsn, self.search_path) as watch, self.journal() as journal:
            yield ServerSession(watch, self.catalog, journal)

    def tune(
        self,
        targets: list[Target],
        progress: Progress | None = None,
        advisor: IndexAdvisor | None = None,
    ) -> Tuned:
        """Tune the targets, and leave the indexes their share of the budget for an `advisor`."""
        budget = self.settings.budget
        own = {"budget": budget - seconds_for_indexes(self.settings)}
        proposer, settings = self.proposer(), self.settings.model_copy(update=own)
        with self.session() as session:
            shown = progress and (lambda at, _: progress(at, int(budget)))
            tuner = Tuner(session, proposer, settings, shown, self.run_time)
            for_profiles = reserved_seconds(settings.budget)
            tuner.reserved = for_profiles + seconds_for_general(settings.budget, targets)
            outcomes = tuner.tune(targets, spared=settings.practice_share if self.model else 0)
            timings = practise(tuner, self.queries, self.seed) if self.model else []
            tuner.reserved = for_profiles
            add_general_advice(tuner.prover, self.catalog, (each.entry for each in outcomes))
            tuner.reserved = 0
            by_target = dict(zip(targets, outcomes, strict=True))
            add_profiles(tuner.prover, tuner.trials, by_target)
            left_ms = countdown(budget, session.journal.seconds, progress)
            indexes = (
                advisor.recommend(session, tuner.trials, by_target, left_ms) if advisor else None
            )
            journal, version = session.journal, self.catalog.server_version
            limit = tuner.prover.timeout_ms
            role_limit = limit if limit < 1000 * settings.proof.timeout else None
            return Tuned(
                outcomes, journal.seconds, journal.resumed_at, version, role_limit, indexes, timings
            )


def tune_workload(
    servers: Sequence[Server],
    catalog: Catalog,
    queries: "pd.DataFrame",
    settings: TuneSettings,
    model: GraphModel | None,
    seed: int,
    progress: Progress | None = None,
    say: Callable[[str], None] = lambda _: None,
    run_time: RunTimeModel | None = None,
) -> Tuned:
    """Tune a workload on distinct `servers`, each with the whole budget, which `progress` counts.

    Indexes are sought on the first. `say` is told what a sandbox will lock.
    """
    check_folder(settings.folder, with_model=bool(model))
    names = journal_names(settings.folder, [each.identity for each in servers])
    runs = [
        ServerRun(
            server, name, catalog, queries, settings, model, seed + i * _SEEDS_APART, run_time
        )
        for i, (server, name) in enumerate(zip(servers, names, strict=True))
    ]
    targets = targets_of(as_templates(queries, catalog, _SPELLINGS * settings.max_queries))
    earlier = EarlierAdvice(settings.folder, servers[0].dsn, catalog, targets)
    advisor = IndexAdvisor(servers[0].dsn, runs[0].search_path, settings, say)
    if len(runs) == 1:
        tuned = runs[0].tune(targets, progress, advisor)
    else:
        tuned = _tune_in_shares(runs, targets, progress, advisor)
    # Not before all are done, or a resumed run would give the early ones a new budget.
    for run in runs:
        with run.journal() as journal:
            journal.add(Finished())
    _refuse_if_nothing_ran(tuned)
    for target, outcome in zip(targets, tuned.outcomes, strict=True):
        outcome.logged_ms = target.logged_ms
        entry = outcome.entry
        entry.name, entry.source, entry.write, schemas, entry.drawn = target.origin
        if schemas:
            keep_to_session(entry, schemas)
    tuned.outcomes = earlier.merged(tuned.outcomes)
    return tuned


def _refuse_if_nothing_ran(tuned: Tuned) -> None:
    failures = [each.entry.note for each in tuned.outcomes if each.has_failed]
    if failures and not any(each.plans_run for each in tuned.outcomes):
        raise PlancastError(
            f"No query could be timed. Of the first: {failures[0]}. Check the database's name, the"
            " role's rights and search_path, and any locks. On a standby, turn hot_standby_feedback"
            " on or raise max_standby_streaming_delay."
        )


def dealt(ranked: Sequence[str], earlier: Sequence[Sequence[str]]) -> list[list[str]]:
    """Each query stays in its earlier share, and a new one joins the smallest."""
    homes = {query: i for i, share in enumerate(earlier) for query in share}
    shares = [[query for query in ranked if homes.get(query) == i] for i in range(len(earlier))]
    for query in ranked:
        if query not in homes:
            min(shares, key=len).append(query)
    return shares


def _tune_in_shares(
    runs: list[ServerRun], targets: list[Target], progress: Progress | None, advisor: IndexAdvisor
) -> Tuned:
    first, *others = runs
    with first.session() as session, ExitStack() as stack:
        journals = [session.journal, *(stack.enter_context(each.journal()) for each in others)]
        ranker = Tuner(session, first.proposer(), first.settings)
        ranked = ranker.costliest(targets)
        chosen = {_name(each.target): each.target for each in ranked}
        names = dealt(list(chosen), [journal.share for journal in journals])
        for journal, share in zip(journals, names, strict=True):
            journal.add(Share(share))
    shares = [[chosen[name] for name in share] for share in names]
    latest, budget = max(journals, key=lambda each: each.resumed_at), first.settings.budget
    parts = run_side_by_side(
        {
            str(run.server): partial(run.tune, share)
            for run, share in zip(runs, shares, strict=True)
        },
        lambda: progress and progress(int(min(latest.seconds, budget)), int(budget)),
    )
    outcomes = {
        target: outcome
        for share, part in zip(shares, parts, strict=True)
        for target, outcome in zip(share, part.outcomes, strict=True)
    }
    outcomes = {each: outcomes.get(each) or ranker.left_alone(each) for each in targets}
    left_ms = countdown(budget, max(part.seconds for part in parts), progress)
    with first.session() as session:
        indexes = advisor.recommend(session, ranked, outcomes, left_ms)
    return Tuned(
        [*outcomes.values()],
        budget - left_ms() / 1000,
        latest.resumed_at,
        first.catalog.server_version,
        min(filter(None, (part.role_limit_ms for part in parts)), default=None),
        indexes,
        [each for part in parts for each in part.timings],
    )


def _name(target: Target) -> str:
    return hashlib.sha256(repr((target.sql, *target.uses)).encode()).hexdigest()[:16]
