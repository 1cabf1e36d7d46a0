"""Time each recipe on the workload and on generated queries like it, to teach the model."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import structs

from plancast.postgres.timing import Interrupted
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.walk import joins_of
from plancast.tuning.moves.proposer import Proposer
from plancast.tuning.outcomes import RecipeTimes
from plancast.tuning.scheduler import Tuner
from plancast.tuning.targets import Target
from plancast.tuning.trials import Trials
from plancast.workloads.generator.columns import queryable_tables
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import MAX_TABLES, GeneratorSettings

if TYPE_CHECKING:
    import pandas as pd

# To learn where advice does harm, a recipe must run on well past the default's time.
_CUT_OFF_AT = 2.5
_GENERATED_AT_A_TIME, _MOST_GENERATED = 100, 5000
_SHARE_FOR_ONE = 0.005  # of the time, for a generated query's default


def practise(tuner: Tuner, proposer: Proposer, queries: "pd.DataFrame") -> list[RecipeTimes]:
    """Each recipe's time on each query. With no time for more, those that the search measured."""
    journal, settings = tuner.session.journal, tuner.settings
    allowed = settings.practice_share * settings.budget
    stop = journal.seconds + allowed

    def left_ms() -> float:
        return min(tuner.left_ms(), 1000 * (stop - journal.seconds), tuner.prover.timeout_ms)

    found = []
    for trials in tuner.trials:
        with suppress(QueryError, Interrupted):
            found += _timed(trials, proposer, left_ms)
    for sql in _generated(tuner, proposer.seed, queries) if found else ():
        if left_ms() <= 0:
            break
        with suppress(QueryError, Interrupted):
            trials = tuner.prepared(Target(sql, 1.0))
            if not trials.default_trial:
                limit = min(1000 * _SHARE_FOR_ONE * allowed, tuner.prover.timeout_ms)
                trials.run(trials.default, limit)
            found += _timed(trials, proposer, left_ms)
    return found


def _timed(trials: Trials, proposer: Proposer, left_ms: Callable[[], float]) -> list[RecipeTimes]:
    default = trials.default_trial
    if not (default and default.finished):
        return []
    times, cutoff = (
        RecipeTimes(trials.example_sql(trials.default.candidate), default.ms, [], []),
        _CUT_OFF_AT * default.ms + 1,
    )
    for candidate in proposer.recipes(trials):
        planned = trials.planned(candidate)
        if cutoff < left_ms() and trials.is_new(planned, cutoff):
            trials.run(planned, cutoff)
        trial = trials.by_signature.get(planned.signature)
        times.ms.append(trial.ms if trial else None)
        times.finished.append(bool(trial and trial.finished))
    return [times] if any(times.ms) else []


def _generated(tuner: Tuner, seed: int, examples: "pd.DataFrame") -> Iterator[str]:
    sizes = [min(len(each.query.relations) or 1, MAX_TABLES) for each in tuner.trials]
    froms = [getattr(each.query.root, "from_items", ()) for each in tuner.trials]
    shape = GeneratorSettings(
        count=_GENERATED_AT_A_TIME,
        min_tables=min(sizes),
        max_tables=max(sizes),
        size_decay=1,
        advanced_share=0,
        join_on_share=sum(bool(joins_of(*items)) for items in froms) / len(sizes),
    )
    examples = examples[examples["problem"].isna()].head(_GENERATED_AT_A_TIME * 5)
    catalog, seen = _named_tables(tuner), set[str]()
    is_wanted = tuner.settings.practice_share and queryable_tables(catalog)
    for turn in range(_MOST_GENERATED // _GENERATED_AT_A_TIME if is_wanted else 0):
        batch = generate_queries(catalog, shape, seed + turn, examples)["sql"]
        yield from (sql for sql in batch if sql not in seen)
        seen.update(batch)


def _named_tables(tuner: Tuner) -> Catalog:
    """The catalog with only the tables and views that the tuned queries name themselves."""
    queries = [each.query for each in tuner.trials]
    named = {id(r.table) for query in queries for r in query.relations.keys() - query.hidden}
    catalog = tuner.session.catalog
    return structs.replace(catalog, tables=tuple(t for t in catalog.tables if id(t) in named))
