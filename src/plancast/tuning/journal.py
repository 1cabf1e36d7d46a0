"""Every measurement, written down as it is made, so that a killed run can go on."""

import fcntl
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from plancast.errors import PlancastError
from plancast.postgres.drift import find_drift
from plancast.queries.catalog import Catalog

FILE = "measurements.jsonl"
VERSION = 1


class Opened(msgspec.Struct, tag="opened"):
    """The first line."""

    version: int
    catalog: Catalog


class Record(msgspec.Struct, kw_only=True, omit_defaults=True):
    at: float = 0.0  # seconds of the run's budget that had been spent


class Trial(Record, tag="trial"):
    """One plan's time in the search, summed over a template's values."""

    target: str
    sql: str
    settings: dict[str, str]
    signature: str
    ms: float
    finished: bool  # otherwise it takes longer than `ms`, or fails
    plan: dict[str, Any] | None = None  # with row counts; kept for the default and the best so far


class Verdict(Record, tag="verdict"):
    """The outcome of a proof."""

    target: str = ""
    sql: str = ""
    settings: dict[str, str] = {}
    problem: str | None = None
    compared: bool = True  # whether both results were seen
    default_ms: float | None = None
    advised_ms: float | None = None


class Finished(Record, tag="finished"):
    pass


class Journal:
    """It keeps the budget's clock too, which goes on from where an unfinished run stopped."""

    def __init__(self, file: BinaryIO, records: list[Record]) -> None:
        self._file = file
        self.trials: dict[str, list[Trial]] = defaultdict(list)
        self.verdicts: dict[str, Verdict] = {}
        for record in records:
            self._note(record)
        self.resumed_at = 0.0 if not records or type(records[-1]) is Finished else records[-1].at
        self._started = time.monotonic() - self.resumed_at

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def add(self, record: Record) -> None:
        record.at = round(self.seconds, 3)
        self._file.write(msgspec.json.encode(record) + b"\n")
        self._file.flush()
        self._note(record)

    def _note(self, record: Record) -> None:
        if isinstance(record, Trial):
            self.trials[record.target].append(record)
        elif isinstance(record, Verdict):
            self.verdicts[record.target] = record
        else:
            self.verdicts = {}  # The next run proves everything afresh.


@contextmanager
def open_journal(folder: Path, catalog: Catalog) -> Iterator[Journal]:
    """Measurements of a database that has changed since are set aside."""
    path = folder / FILE
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with path.open("r+b") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise PlancastError(f"Another run is tuning into {folder}. Wait for it.") from None
            content = file.read()
            measured_on, records = read_journal(content, path)
            if measured_on is None or find_drift(measured_on, catalog):
                if records:
                    path.with_suffix(".outdated.jsonl").write_bytes(content)
                content, records = msgspec.json.encode(Opened(VERSION, catalog)) + b"\n", []
                file.seek(0)
                file.write(content)
            file.truncate(file.seek(content.rfind(b"\n") + 1))  # A kill can tear the last line.
            yield Journal(file, records)
    except OSError as error:
        raise PlancastError(
            f"Cannot write {path}: {error.strerror}. What was measured is kept. Check the rights "
            "and free space there, and run the same command again."
        ) from None


def read_journal(content: bytes, path: Path) -> tuple[Catalog | None, list[Record]]:
    *lines, _ = content.split(b"\n")
    if not lines:
        return None, []
    with suppress(msgspec.DecodeError):
        opened = msgspec.json.decode(lines[0], type=Opened)
        if opened.version == VERSION:
            decoder = msgspec.json.Decoder(Trial | Verdict | Finished)
            return opened.catalog, decoder.decode_lines(b"\n".join(lines[1:]))
    raise PlancastError(f"{path} is damaged, or from another release. Move it away to start anew.")
