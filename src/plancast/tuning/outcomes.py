"""What a run of tuning found."""

from pathlib import Path

import msgspec

from plancast.advice.stored import Entry


class Outcome(msgspec.Struct):
    entry: Entry
    cut_off_ms: float | None = None  # where the default was stopped, if it never finished
    unverified_ms: float | None = None  # of a faster plan whose result could not be compared
    plans_run: int = 0


class Lesson(msgspec.Struct):
    """One query's time under each recipe; None where it was not run."""

    sql: str
    default_ms: float
    ms: list[float | None]
    finished: list[bool]


class Tuned(msgspec.Struct):
    outcomes: list[Outcome]
    lessons: list[Lesson]
    seconds: float
    resumed_at: float
    server_version: int

    @property
    def advised(self) -> list[Entry]:
        return [each.entry for each in self.outcomes if each.entry.advice]

    def total_ms(self) -> tuple[float, float]:
        """Before and after, by frequency, over the queries whose default was timed in full."""
        timed = [each.entry for each in self.outcomes if each.entry.default_ms]
        before = sum(each.weight * (each.default_ms or 0) for each in timed)
        return before, sum(e.weight * (e.advised_ms or e.default_ms or 0) for e in timed)

    def save(self, folder: Path) -> None:
        (folder / "tuned.json").write_bytes(msgspec.json.encode(self))

    @classmethod
    def load(cls, folder: Path) -> "Tuned":
        return msgspec.json.decode((folder / "tuned.json").read_bytes(), type=cls)
