"""The rows of pg_stat_statements as psql prints them: aligned or expanded, with any border."""

from collections.abc import Iterable
from itertools import chain

from plancast.errors import PlancastError
from plancast.workloads.readers.stat_statements import EXPORT, Rows, is_header

_RULE = set("-+─┼├┤┌┬┐└┴┘ \n")
_RECORD = ("-[ RECORD ", "+-[ RECORD ", "─[ RECORD ", "┌─[ RECORD ", "├─[ RECORD ")
# In a cell's right margin: it goes on after a line break, or was wrapped.
_JOINTS = {"+": "\n", "↵": "\n", ".": "", "…": ""}


def begins_table(line: str, following: str) -> bool:
    is_heading = is_header(line.replace("│", "|").split("|")) and _is_rule(following)
    return is_heading or line.startswith(_RECORD)


def psql_rows(lines: Iterable[str], name: str) -> Rows:
    """Each table's header, then its rows. Prompts and footers are left out."""
    header: list[str] = []
    record: list[tuple[int, str]] | None = None
    parts: list[list[str]] = []
    for number, line in enumerate(chain(lines, [""]), 1):
        line = line.rstrip("\n")
        bar = "│" if "│" in line else "|"
        if record is not None and (bar not in line or line.startswith(_RECORD)):
            yield from _expanded(record)
            record = None
        if line.startswith(_RECORD):
            record = []
        elif record is not None:
            record.append((number, line))
        elif is_header(cells := line.split(bar)):
            header, parts = cells, []
            yield number, header
        elif header and bar in line:
            if len(cells) < len(header):
                raise PlancastError(f"{name}, line {number} is cut short. Export with {EXPORT}")
            at = next(i for i, cell in enumerate(header) if is_header([cell, "calls"]))
            stop = len(cells) - (len(header) - at - 1)  # Only the query can hold a bar.
            parts.append([*cells[:at], bar.join(cells[at:stop]), *cells[stop:]])
            if not parts[-1][at].endswith(tuple(_JOINTS)):
                row = [cell.strip() for cell in parts[0]]
                row[at] = _joined([each[at] for each in parts])
                yield number + 1 - len(parts), row
                parts = []
        elif not _is_rule(line):
            header = []


def _is_rule(line: str) -> bool:
    return bool(line.strip()) and set(line) <= _RULE


def _expanded(record: list[tuple[int, str]]) -> Rows:
    cells: dict[str, list[str]] = {}
    name = ""
    for _, line in record:
        bar = "│" if "│" in line else "|"
        line = line[1:-1] if line.startswith(bar) else line
        label, _, text = line.partition(bar)
        name = label.strip() or name
        cells.setdefault(name, []).append(text)
    if is_header(list(cells)):
        yield record[0][0], list(cells)
        yield record[0][0], [_joined(each) for each in cells.values()]


def _joined(parts: list[str]) -> str:
    """A cell's text, without the margin on either side of each of its lines."""
    lines = (
        part[1:-1].rstrip(" ") + "\n" if _JOINTS.get(part[-1:]) else part[1:-1]
        for part in parts[:-1]
    )
    return ("".join(lines) + parts[-1][1:]).strip()
