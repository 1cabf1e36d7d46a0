"""The entries of a plain log, whatever its log_line_prefix.

The server writes a tab after each line break inside a message, so a statement's own lines cannot
pass for entries. DETAIL and the other fields are lines of their own, each with the prefix.
"""

import re
from collections.abc import Iterable

from plancast.workloads.readers.log_formats import SEVERITIES, Entries, LogEntry

FIELDS = ("DETAIL", "HINT", "QUERY", "CONTEXT", "LOCATION", "STATEMENT", "BACKTRACE")
Lines = Iterable[tuple[int, str]]  # with their numbers

_NAMES = "|".join((*SEVERITIES, *FIELDS))
# Text that was copied from a web page has one space after a label, and no tabs.
_LABEL = re.compile(f"({_NAMES}): (?: |(?=duration: |statement: |execute |[pP]arameters: ))")
_SQUEEZED = re.compile(f"({_NAMES}): ")
# What tells sessions apart in a prefix, best first: %c, then the usual ways to write %p.
_SESSION_MARKS = [
    re.compile(pattern).search
    for pattern in (
        r"(?<![0-9a-f])([0-9a-f]{8}\.[0-9a-f]{1,8})(?![0-9a-f])(?<!\b\d{10}\.\d{3})",
        r"\[ *(\d+) *\]",
        r"(?i)\b(?:pid|process|proc|p)\W{1,3}(\d+)",
        r"\[(\d+)-\d+\]",
        r"(?:^|[ |,(])(\d{3,7})(?:[ |,)]|:? ?$)",
    )
]
_STATEMENTS = ("duration: ", "statement: ", "execute ")
_HELD_BACK = 200  # entries that may still get a field, where a host has mixed sessions' lines


def labelled(line: str) -> tuple[str, str, str] | None:
    """The prefix, the severity or field, and the text of a line that begins either.

    >>> labelled("10:00 [7] app@shopLOG:  statement: SELECT 1"), labelled("\\tLOG:  a")
    (('10:00 [7] app@shop', 'LOG', 'statement: SELECT 1'), None)
    """
    found = None if line.startswith("\t") else _LABEL.search(line)
    return (line[: found.start()], found[1], line[found.end() :]) if found else None


def session_in(prefix: str) -> str:
    """
    >>> [session_in(f"2026-03-01 10:00:00 UTC{x}") for x in (":h(5):u@d:[12]:", " 345 ", " ")]
    ['12', '345', '']
    """
    return next((found[1] for mark in _SESSION_MARKS if (found := mark(prefix))), "")


def stderr_entries(lines: Lines) -> Entries:
    """Each with its first line. Lines that other programs wrote into the log are skipped."""
    held: list[tuple[int, LogEntry]] = []
    entry, field = LogEntry(""), ""  # what the last labelled line began
    more: list[str] = []
    mark = _SESSION_MARKS[0]
    tabbed_prefix = None
    is_squeezed = False
    for number, line in lines:
        if line.startswith("\t"):
            more.append(line[1:])
            continue
        prefix, _, text = line.partition(":  ")
        if text and prefix.endswith("LOG"):
            prefix, label = prefix[:-3], "LOG"
        elif text and prefix.endswith("DETAIL"):
            prefix, label = prefix[:-6], "DETAIL"
        elif parts := labelled(line):
            prefix, label, text = parts
            is_squeezed = is_squeezed or (not held and f"{label}:  " not in line)
        elif is_squeezed:
            if _SQUEEZED.search(line):
                _continue(entry, field, more)
                field = ""
            more.append(line)
            continue
        else:
            # Docker and the like put a prefix of their own before the tab. A terminal shows spaces.
            if line.startswith(" ") or "\t" in line:
                more.append(line if line[0] == " " else line.partition("\t")[2])
            elif field == "message" and line.strip() and entry.message.startswith(_STATEMENTS):
                yield number, None  # It may be the rest of the statement, without its tab.
            continue
        if tabbed_prefix is None:
            tabbed_prefix = "\t" in prefix
        elif "\t" in prefix and not tabbed_prefix:
            more.append(line.partition("\t")[2])
            continue
        if more:
            _continue(entry, field, more)
        if not (found := mark(prefix)):
            # [7-1] may be the seventh line, or the first of process 7. Other lines will tell.
            marks = (each for each in _SESSION_MARKS if each(prefix.replace("-1]", "?]")))
            mark = next(marks, mark)
            found = mark(prefix)
        session, text = found[1] if found else "", text.removesuffix("\n")
        if label == "LOG" or label not in FIELDS:
            if len(held) > 10 * _HELD_BACK:
                yield from held[:-_HELD_BACK]
                del held[:-_HELD_BACK]
            if text[5:7] == ": " and text[:2].isdigit():  # log_error_verbosity = verbose
                text = text[7:]
            entry, field = LogEntry(label, session, text), "message"
            held.append((number, entry))
            continue
        if entry.session_id != session:
            others = (each for _, each in reversed(held) if each.session_id == session)
            own = next(others, LogEntry(""))
            # What passed for a process may be a line's number, which differs for each field.
            if _lacks_values(own) or not (label == "DETAIL" and _lacks_values(entry)):
                entry = own
        if label == "DETAIL":
            entry.detail, field = text, "detail"
        elif label == "CONTEXT":
            entry.context, field = text, ""
        else:
            field = ""
    _continue(entry, field, more)
    yield from held


def _lacks_values(entry: LogEntry) -> bool:
    step = entry.message.removeprefix("duration: ").lstrip("0123456789. ms")
    return not entry.detail and step.startswith(("execute ", "bind ")) and "$1" in step


def _continue(entry: LogEntry, field: str, more: list[str]) -> None:
    if field and more:
        rest = "".join(more).removesuffix("\n")
        setattr(entry, field, f"{getattr(entry, field)}\n{rest}")
    more.clear()
