"""Time each recipe on the workload and on generated queries like it, to teach the model."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from plancast.queries.errors import QueryError
from plancast.tuning.outcomes import Lesson
from plancast.tuning.proposals import Proposer
from plancast.tuning.targets import Target
from plancast.tuning.trials import Trials
from plancast.tuning.workload import Tuner
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import MAX_TABLES, GeneratorSettings

if TYPE_CHECKING:
    import pandas as pd

# To learn where advice does harm, a recipe must run on well past the default's time.
_CUT_OFF_AT = 2.5
_GENERATED_AT_A_TIME, _MOST_GENERATED = 100, 5000
_SHARE_FOR_ONE = 0.005  # of the time, for a generated query's default


def practise(tuner: Tuner, proposer: Proposer, queries: "pd.DataFrame") -> list[Lesson]:
    """Without any time for it, the lessons are what the search has measured."""
    journal, settings = tuner.bench.journal, tuner.settings
    allowed = settings.practice_share * settings.budget
    stop = journal.seconds + allowed

    def left_ms() -> float:
        return min(tuner.left_ms(), 1000 * (stop - journal.seconds))

    lessons = []
    for trials in tuner.trials:
        with suppress(QueryError):
            lessons += _lesson(trials, proposer, left_ms)
    for sql in _generated(tuner, proposer.seed, queries) if lessons else ():
        if left_ms() <= 0:
            break
        with suppress(QueryError):
            trials = tuner.prepared(Target(sql, 1.0))
            if not trials.default_trial:
                trials.run(
                    trials.default, 1000 * min(_SHARE_FOR_ONE * allowed, settings.proof.timeout)
                )
            lessons += _lesson(trials, proposer, left_ms)
    return lessons


def _lesson(trials: Trials, proposer: Proposer, left_ms: Callable[[], float]) -> list[Lesson]:
    default = trials.default_trial
    if not (default and default.finished):
        return []
    lesson, cutoff = Lesson(trials.example.sql, default.ms, [], []), _CUT_OFF_AT * default.ms + 1
    for candidate in proposer.recipes(trials):
        planned = trials.planned(candidate)
        if cutoff < left_ms() and trials.is_new(planned, cutoff):
            trials.run(planned, cutoff)
        trial = trials.by_signature.get(planned.signature)
        lesson.ms.append(trial.ms if trial else None)
        lesson.finished.append(bool(trial and trial.finished))
    return [lesson] if any(lesson.ms) else []


def _generated(tuner: Tuner, seed: int, examples: "pd.DataFrame") -> Iterator[str]:
    sizes = [min(len(each.graph.relations) or 1, MAX_TABLES) for each in tuner.trials]
    shape = GeneratorSettings(
        count=_GENERATED_AT_A_TIME,
        min_tables=min(sizes),
        max_tables=max(sizes),
        size_decay=1,
        advanced_share=0,
        join_on_share=sum(bool(each.graph.root.joins) for each in tuner.trials) / len(sizes),
    )
    examples = examples[examples["problem"].isna()].head(_GENERATED_AT_A_TIME * 5)
    seen: set[str] = set()
    for turn in range(
        _MOST_GENERATED // _GENERATED_AT_A_TIME if tuner.settings.practice_share else 0
    ):
        batch = generate_queries(tuner.bench.catalog, shape, seed + turn, examples)["sql"]
        yield from (sql for sql in batch if sql not in seen)
        seen.update(batch)
