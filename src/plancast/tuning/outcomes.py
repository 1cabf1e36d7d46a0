"""What a run of tuning found."""

from pathlib import Path
from typing import Literal

import msgspec

from plancast.advice.stored import Entry
from plancast.models.run_time.timings import Timing
from plancast.tuning.indexes.found import Indexes

_NOISE_MS = 2.0  # Our times include planning and round trips, and a server's own may not.


class Outcome(msgspec.Struct):
    entry: Entry
    cut_off_ms: float | None = None  # where the default was stopped, if it never finished
    unverified_ms: float | None = None  # of a faster plan whose result could not be compared
    is_tied: bool = False  # or whose result differed, in a query with ties
    unverified_sql: str = ""  # that plan's text and settings
    unverified_settings: dict[str, str] = {}
    plans_run: int = 0
    logged_ms: float = 0.0  # all its runs together, if the workload says
    has_failed: bool = False  # for an error or an interruption, so that it was never timed
    # What became of the advice that the folder held for it.
    earlier: Literal["proven again", "replaced", "kept", "withdrawn"] | None = None
    refutation: str | None = None
    supersedes: bool = False

    @property
    def is_timed(self) -> bool:
        """Whether this run timed its default. Advice that is kept has an old time."""
        return bool(self.entry.weight and self.entry.default_ms and self.earlier != "kept")

    @property
    def disputed_ms(self) -> float | None:
        """The workload's own time for one run, if it and the measured one differ tenfold."""
        if not (self.logged_ms and self.is_timed):
            return None
        logged = self.logged_ms / self.entry.weight
        least, most = sorted((logged, self.entry.default_ms or 0))
        is_known = not self.entry.at_least or least == logged
        return logged if is_known and most >= max(10 * least, least + _NOISE_MS) else None


class Tuned(msgspec.Struct):
    outcomes: list[Outcome]
    seconds: float
    resumed_at: float
    server_version: int
    role_limit_ms: float | None = None  # for one statement, where it is less than --timeout
    indexes: Indexes | None = None
    timings: list[Timing] = []  # for the model to learn from, if there is one
    database: str = ""  # as the report names it

    @property
    def advised(self) -> list[Entry]:
        return [each.entry for each in self.outcomes if each.entry.advice]

    @property
    def at_least(self) -> bool:
        """Whether a default counts with the time at which it was cut off."""
        return any(each.is_timed and each.entry.at_least for each in self.outcomes)

    def total_ms(self) -> tuple[float, float]:
        """Before and after, by frequency, over the queries whose default was timed."""
        timed = [each.entry for each in self.outcomes if each.is_timed]
        before = sum(each.weight * (each.default_ms or 0) for each in timed)
        return before, sum(e.weight * (e.advised_ms or e.default_ms or 0) for e in timed)

    def save(self, folder: Path) -> None:
        (folder / "tuned.json").write_bytes(msgspec.json.encode(self))

    @classmethod
    def load(cls, folder: Path) -> "Tuned":
        return msgspec.json.decode((folder / "tuned.json").read_bytes(), type=cls)
