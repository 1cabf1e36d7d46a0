"""The lines of a plain log, from the JSON or CSV in which a host wraps them."""

from collections.abc import Iterable, Iterator
from zlib import crc32

import msgspec

from plancast.errors import PlancastError
from plancast.workloads.readers.log_formats import Entries, LogEntry
from plancast.workloads.readers.stat_statements import csv_rows
from plancast.workloads.readers.stderr_log import Lines, labelled, stderr_entries

MAX_DOCUMENT_CHARACTERS = 200_000_000

_TEXT_COLUMNS = ("textpayload", "message", "@message")
_TIME_COLUMNS = ("timestamp", "@timestamp", "timegenerated", "timegenerated[utc]")


class _Azure(msgspec.Struct, rename="camel"):
    message: str = ""
    detail: str | None = None
    error_level: str = "LOG"
    process_id: int | str = ""


class _Record(msgspec.Struct):
    """Each host fills one of the first six. The lists hold a whole export."""

    text_payload: str | None = msgspec.field(name="textPayload", default=None)  # Google Cloud
    message: str | None = None  # CloudWatch
    log: str | None = None  # Docker
    properties: _Azure | None = None
    record: LogEntry | None = None  # CloudNativePG
    file: str = msgspec.field(name="LogFileData", default="")  # the RDS API
    records: list["_Record"] = []  # Azure's Event Hubs
    events: list["_Record"] = []  # aws logs filter-log-events
    timestamp: str | float = ""
    msg: str | None = None  # of CloudNativePG's own programs

    @property
    def is_known(self) -> bool:
        texts = (self.text_payload, self.message, self.log, self.msg, self.properties, self.record)
        return any(each is not None for each in texts) or bool(self.file)

    def flattened(self) -> Iterator["_Record"]:
        if not (self.records or self.events):
            yield self
        for each in self.records or self.events:
            yield from each.flattened()

    def lines(self) -> Iterator[str]:
        if (entry := self.record) and entry.backend_type != "parallel worker":
            fields = {entry.error_severity: entry.message, "DETAIL": entry.detail}
            yield from _written(
                f"[{crc32(entry.session_id.encode())}]", fields | {"CONTEXT": entry.context}
            )
        elif azure := self.properties:
            prefix, parts = f"[{azure.process_id}]", labelled(azure.message)
            # A flexible server's message is a whole line of the log.
            if parts and not azure.message.startswith(("duration: ", "statement: ", "execute ")):
                yield from _unwrapped(f"{prefix} {azure.message}")
                prefix += f" {parts[0]}"
            else:
                yield from _written(prefix, {azure.error_level: azure.message})
            yield from _written(prefix, {"DETAIL": azure.detail or ""})
        elif text := self.text_payload or self.message or self.log or self.file:
            yield from _unwrapped(text)


_decode = msgspec.json.Decoder(_Record | list[_Record]).decode


def is_hosted(line: str) -> bool:
    """Whether a line is a host's record of something that PostgreSQL logged."""
    return any(labelled(text) for each in _records(line) or () for text in each.lines())


def hosted_entries(lines: Iterable[str]) -> Entries:
    """Of a file with one JSON record on each line."""
    return _entries(
        (number, each)
        for number, line in enumerate(lines, 1)
        if line.strip()
        for each in _records(line) or [_Record()]
    )


def document_entries(lines: Iterable[str], name: str) -> Entries:
    """Of one JSON document. Its records are numbered, oldest first, in place of its lines."""
    if (records := _records("".join(_limited(lines, name)))) is None:
        raise PlancastError(
            f"{name} is not a whole JSON export of a log. Export it again, or write one record on"
            " each line, as `jq -c` does."
        )
    return _entries(enumerate(_oldest_first(records), 1))


def is_hosted_header(row: list[str]) -> bool:
    return len(row) > 1 and any(cell in _TEXT_COLUMNS for cell in _headings(row))


def table_entries(lines: Iterable[str], delimiter: str, name: str) -> Entries:
    """Of a CSV file that a host's log viewer wrote."""
    rows = (row for _, row in csv_rows(_limited(lines, name), delimiter))
    header = _headings(next(filter(is_hosted_header, rows), []))
    records = []
    for cells in (dict(zip(header, row, strict=False)) for row in rows):
        text, time = (
            next(filter(None, map(cells.get, c)), "") for c in (_TEXT_COLUMNS, _TIME_COLUMNS)
        )
        if text:
            records.append(_Record(message=text, timestamp=time))
    return _entries(enumerate(_oldest_first(records), 1))


def _entries(records: Iterable[tuple[int, _Record]]) -> Entries:
    """A record of no known host counts as a damaged entry."""
    unknown = []

    def lines() -> Lines:
        for number, each in records:
            if not each.is_known:
                unknown.append(number)
            yield from ((number, text) for text in each.lines())

    yield from stderr_entries(lines())
    yield from ((number, None) for number in unknown)


def _headings(row: list[str]) -> list[str]:
    return ["".join(cell.lower().split()) for cell in row]


def _records(text: str) -> list[_Record] | None:
    try:
        found = _decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None
    return [
        one for each in (found if isinstance(found, list) else [found]) for one in each.flattened()
    ]


def _oldest_first(records: list[_Record]) -> list[_Record]:
    """gcloud and the log viewers begin with the newest, which puts values before their query."""
    times = [str(each.timestamp).removesuffix("Z") for each in records if each.timestamp]
    return records[::-1] if times and times[0] > times[-1] else records


def _limited(lines: Iterable[str], name: str) -> Iterator[str]:
    size = 0
    for line in lines:
        if (size := size + len(line)) > MAX_DOCUMENT_CHARACTERS:
            raise PlancastError(
                f"{name} is an export of more than {MAX_DOCUMENT_CHARACTERS:,} characters. Split"
                " it, or export one JSON record on each line, oldest first."
            )
        yield line


def _written(prefix: str, fields: dict[str, str]) -> Iterator[str]:
    """As the server would write them to stderr."""
    for label, text in fields.items():
        if text:
            first, *rest = text.split("\n")
            yield f"{prefix} {label}:  {first}\n"
            yield from (f"\t{line}\n" for line in rest)


def _unwrapped(text: str) -> Iterator[str]:
    """A host may take the tab off a statement's later lines, or give each a record."""
    for line in text.removesuffix("\n").split("\n"):
        yield f"{line}\n" if line.startswith("\t") or labelled(line) else f"\t{line}\n"
