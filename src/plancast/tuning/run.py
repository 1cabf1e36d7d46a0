"""One run of tuning, from a workload to its outcomes."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from plancast.advice.recipes import Planners
from plancast.models.graph.model import GraphModel
from plancast.postgres.timing import stopwatch
from plancast.prediction.predictor import Predictor
from plancast.queries.catalog import Catalog
from plancast.tuning.journal import Finished, open_journal
from plancast.tuning.options import Options
from plancast.tuning.outcomes import Tuned
from plancast.tuning.practice import practise
from plancast.tuning.proposals import Proposer
from plancast.tuning.settings import TuneSettings
from plancast.tuning.targets import targets_of
from plancast.tuning.trials import Bench
from plancast.tuning.workload import Tuner

if TYPE_CHECKING:
    import pandas as pd


def tune_workload(
    dsn: str,
    catalog: Catalog,
    queries: "pd.DataFrame",
    settings: TuneSettings,
    model: GraphModel | None,
    seed: int,
    progress: Callable[[int, int], None] | None = None,
) -> Tuned:
    """`progress` counts seconds of the budget."""
    options = Options(catalog.settings, settings.max_work_mem)
    predictor = Predictor(model, catalog) if model else None
    proposer = Proposer(Planners(catalog), options, predictor, seed)
    targets = targets_of(queries)
    with (
        stopwatch(dsn, catalog.search_path) as watch,
        open_journal(settings.folder, catalog) as journal,
    ):
        tuner = Tuner(Bench(watch, catalog, journal), proposer, settings, progress)
        outcomes = tuner.tune(targets, spared=settings.practice_share if model else 0.0)
        lessons = practise(tuner, proposer, queries) if model else []
        journal.add(Finished())
        return Tuned(outcomes, lessons, journal.seconds, journal.resumed_at, catalog.server_version)
