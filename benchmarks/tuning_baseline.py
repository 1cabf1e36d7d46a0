"""The method of Bao and AutoSteer: search the enable_* settings, and leave the text alone.

It gets plancast's own scheduler, cut-offs and proofs, so that only the candidates differ. Its
candidates also turn JIT off, since a disabled method would otherwise switch compilation on.
"""

from collections.abc import Iterator
from itertools import combinations, product

import pandas as pd

from plancast.advice.planner_settings import NO_JIT, off
from plancast.advice.safety import Hazard
from plancast.advice.stored import Entry
from plancast.postgres.timing import stopwatch
from plancast.sql.catalog import Catalog
from plancast.tuning.candidate import Candidate
from plancast.tuning.export import export
from plancast.tuning.journal import Finished, open_journal
from plancast.tuning.outcomes import Tuned
from plancast.tuning.scheduler import Tuner
from plancast.tuning.settings import TuneSettings
from plancast.tuning.targets import targets_of
from plancast.tuning.trials import ServerSession, Trials

JOINS = ("nestloop", "hashjoin", "mergejoin")
SCANS = ("seqscan", "indexscan", "indexonlyscan")


class EnableSettings:
    def __init__(self, catalog: Catalog) -> None:
        self.knobs = [name for name in catalog.settings if name.startswith("enable_")]

    def openings(self, trials: Trials) -> Iterator[Candidate]:
        """Bao's 49 sets, the smallest first. Then AutoSteer's greedy steps over every knob."""
        written = trials.default.candidate
        joins, scans = ([c for n in range(3) for c in combinations(g, n)] for g in (JOINS, SCANS))
        for methods in sorted((a + b for a, b in product(joins, scans)), key=len):
            yield written.under(NO_JIT | off(*methods))
        for knob in self.knobs:
            yield written.under(NO_JIT | {knob: "off"})
        best = None
        while trials.finished and best is not (best := trials.finished[0].trial):
            for knob in self.knobs:
                flipped = "on" if best.settings.get(knob) == "off" else "off"
                yield written.under(NO_JIT | best.settings | {knob: flipped})

    def variations(self, trials: Trials) -> Iterator[Candidate]:
        return iter(())


class RefusingNothing(Tuner):
    tolerated = tuple(Hazard)


def tune_settings_alone(
    dsn: str, catalog: Catalog, queries: pd.DataFrame, settings: TuneSettings
) -> list[Entry]:
    with (
        stopwatch(dsn, catalog.search_path) as watch,
        open_journal(settings.folder, catalog) as journal,
    ):
        tuner = RefusingNothing(
            ServerSession(watch, catalog, journal), EnableSettings(catalog), settings
        )
        outcomes = tuner.tune(targets_of(queries))
        journal.add(Finished())
    tuned = Tuned(outcomes, journal.seconds, 0, catalog.server_version)
    export(settings.folder, tuned, catalog)
    return [each.entry for each in outcomes]
