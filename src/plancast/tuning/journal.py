"""Every measurement, written down as it is made, so that a killed run can go on."""

import fcntl
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, Literal

import msgspec

from plancast.advice.stored import Bound, Values
from plancast.errors import PlancastError
from plancast.folders import refuse_foreign
from plancast.postgres.copies import Identity
from plancast.postgres.drift import find_drift
from plancast.rewrites.rewrite import Step
from plancast.sql.catalog import Catalog
from plancast.tuning.symptoms import Symptom

FILE = "measurements.jsonl"  # Each further server has its own, as in measurements.2.jsonl.
VERSION = 1
_BEGINNING = b'{"type":"opened","version":'

# "open": another proof may decide it. "unmeasured": none can, under the same limits.
# "tied": it gave other rows, in a query whose ties allow that.
Finding = Literal["proven", "refuted", "tied", "open", "unmeasured"]


class Opened(msgspec.Struct, tag="opened"):
    """The first line."""

    version: int
    catalog: Catalog
    server: Identity | None = None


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
    # With row counts if it finished, and else as EXPLAIN gave it. Release 0.1.0 kept only a few.
    plan: dict[str, Any] | None = None
    steps: tuple[Step, ...] = ()
    symptoms: tuple[Symptom, ...] = ()


class Verdict(Record, tag="verdict"):
    """The outcome of a proof."""

    target: str = ""
    terms: str = ""  # the values and thresholds that it was reached with
    signature: str = ""  # of the trial that it is about
    sql: str = ""
    settings: dict[str, str] = {}
    plan: dict[str, Any] | None = None
    finding: Finding = "open"
    problem: str | None = None
    compared: bool = True  # whether both results were seen
    default_ms: float | None = None
    advised_ms: float | None = None
    values: list[Values] = []  # those that the times are for
    only_for: list[Bound] | None = None
    steps: tuple[Step, ...] = ()
    # If the default was cut off at `default_ms`: the settings under which its text gave the rows.
    reference: dict[str, str] | None = None

    @property
    def is_lost(self) -> bool:
        """Whether the advice was shown not to hold."""
        return self.finding in ("refuted", "tied")

    @property
    def is_final(self) -> bool:
        """Whether another proof would add nothing. One may be proven, but for fewer values."""
        return self.finding != "open" and not (self.finding == "proven" and self.problem)


class DrawnValues(Record, tag="drawn"):
    """The values for a template that the workload has none for."""

    template: str
    sets: list[Values]
    recorded_ms: float | None  # the mean that they were drawn for
    ms: float | None  # of the first set, if it ran to its end
    rows: float | None


class IndexTrial(Record, tag="index trial"):
    """One plan's time in a sandbox, as the mean over a template's values."""

    signature: str
    ms: float
    finished: bool


class Share(Record, tag="share"):
    """The queries that this server was given, out of a workload that is spread over several."""

    queries: list[str]


class Finished(Record, tag="finished"):
    pass


class Journal:
    """A run's records and its budget's clock, which go on from where an unfinished run stopped."""

    def __init__(self, file: BinaryIO, records: list[Record]) -> None:
        self._file = file
        self.trials: dict[str, list[Trial]] = defaultdict(list)
        self.verdicts: dict[str, list[Verdict]] = defaultdict(list)
        self.index_trials: dict[str, IndexTrial] = {}
        self.share: list[str] = []
        self.drawn: dict[str, DrawnValues] = {}
        for record in records:
            self._note(record)
        # A sandbox's indexes end with its run, and so the next one needs their time again.
        records = [each for each in records if type(each) is not IndexTrial]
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
            self.verdicts[record.target].append(record)
        elif isinstance(record, DrawnValues):
            self.drawn[record.template] = record
        elif isinstance(record, IndexTrial):
            self.index_trials[record.signature] = record
        elif isinstance(record, Share):
            self.share = record.queries
        else:
            self.verdicts.clear()  # The next run proves everything afresh.


def is_journal(path: Path) -> bool:
    """Whether a file begins as a journal does. A kill may have cut it off anywhere."""
    with path.open("rb") as file:
        return _BEGINNING.startswith(file.read(len(_BEGINNING)))


def journal_names(folder: Path, servers: Sequence[Identity]) -> list[str]:
    """For each server, the file that it wrote before, and else one that none of the others did."""
    owners = {}
    for path in sorted(folder.glob("measurements*.jsonl")):
        # Opening the journal explains what is wrong with one that cannot be read.
        with suppress(OSError, PlancastError), path.open("rb") as file:
            opened, _ = read_journal(file.readline(), path)
            if opened and opened.server and ".outdated" not in path.suffixes:
                owners[path.name] = opened.server
    names: dict[Identity, str] = {}
    for server in servers:
        if own := [name for name, owner in owners.items() if owner.is_same_server(server)]:
            names[server] = own[0]
            del owners[own[0]]
    every = (FILE if number == 1 else f"measurements.{number}.jsonl" for number in count(1))
    free = (name for name in every if name not in names.values())
    return [names.get(server) or next(free) for server in servers]


@contextmanager
def open_journal(
    folder: Path, catalog: Catalog, server: Identity | None = None, name: str = FILE
) -> Iterator[Journal]:
    """Measurements of another server, or of a database that has changed since, are set aside."""
    path = folder / name
    outdated = path.with_suffix(".outdated.jsonl")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        refuse_foreign([path, outdated], is_journal)
        path.touch(mode=0o600)
        with path.open("r+b") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise PlancastError(f"Another run is tuning into {folder}. Wait for it.") from None
            content = file.read()
            opened, records = read_journal(content, path)
            if not (opened and _still_holds(opened, catalog, server)):
                if records:
                    outdated.touch(mode=0o600)
                    outdated.write_bytes(content)
                content = msgspec.json.encode(Opened(VERSION, catalog, server)) + b"\n"
                records = []
                file.truncate(file.seek(0))  # First, or a kill would leave old times under it.
                file.write(content)
            file.truncate(file.seek(content.rfind(b"\n") + 1))  # A kill can tear the last line.
            yield Journal(file, records)
    except OSError as error:
        raise PlancastError(
            f"Cannot write {path}: {error.strerror}. What was measured is kept. Check the rights "
            "and free space there, and run the same command again."
        ) from None


def _still_holds(opened: Opened, catalog: Catalog, server: Identity | None) -> bool:
    is_same = not server or bool(opened.server and opened.server.is_same_server(server))
    is_released = not opened.catalog.signatures  # Its catalog does not say what is proved.
    is_sound = is_released or _proved_in(opened.catalog) == _proved_in(catalog)
    return is_same and is_sound and not find_drift(opened.catalog, catalog)


def _proved_in(catalog: Catalog) -> dict[tuple[str, str], object]:
    """What a trial's text may rely on and its plan does not, as that a foreign key is valid."""
    return {
        (table.schema, table.name): (
            {*table.keys},
            {key for key in table.foreign_keys if key.proved},
            [(each.name, each.collation, each.modifier, each.virtual) for each in table.columns],
        )
        for table in catalog.tables
    }


def read_journal(content: bytes, path: Path) -> tuple[Opened | None, list[Record]]:
    *lines, _ = content.split(b"\n")
    if not lines:
        return None, []
    with suppress(msgspec.DecodeError):
        opened = msgspec.json.decode(lines[0], type=Opened)
        if opened.version == VERSION:
            decoder = msgspec.json.Decoder(
                Trial | Verdict | DrawnValues | IndexTrial | Share | Finished
            )
            return opened, decoder.decode_lines(b"\n".join(lines[1:]))
    raise PlancastError(f"{path} is damaged, or from another release. Move it away to start anew.")
