"""What a log entry says about a statement."""

from typing import Literal

import msgspec

from plancast.workloads.readers.log_formats import LogEntry

_Kind = Literal["statement", "plan", "unreadable plan", "bind", "fetch", "duration"]


class Message(msgspec.Struct, gc=False):
    kind: _Kind
    text: str = ""
    parameters: str = ""
    milliseconds: float | None = None


class _Explained(msgspec.Struct):
    text: str = msgspec.field(name="Query Text")
    parameters: str = msgspec.field(name="Query Parameters", default="")


_decode_plan = msgspec.json.Decoder(_Explained).decode


def read_message(entry: LogEntry) -> Message | None:
    """The message in an entry about an execution; None for others, and for the parse step."""
    text, milliseconds = entry.message, None
    if text.startswith("duration: "):
        number, _, text = text[len("duration: ") :].partition(" ms")
        if not number.replace(".", "", 1).isdecimal():
            return None
        text, milliseconds = text.lstrip(), float(number)
        if text.startswith("plan:"):
            # A parallel worker explains its share of the leader's query once more.
            worker = entry.backend_type == "parallel worker" or _is_partial(text)
            return None if worker else _plan(text.removeprefix("plan:").lstrip(), milliseconds)
    # Only auto_explain can be set to another level.
    if entry.error_severity != "LOG":
        return None
    if text.startswith("statement: "):
        return Message("statement", text.removeprefix("statement: "), "", milliseconds)
    if text.startswith("execute fetch from "):
        return Message("fetch", text.partition(": ")[2], "", milliseconds)
    if text.startswith(("execute ", "bind ")):
        label, _, values = entry.detail.partition(": ")
        parameters = values.rstrip() if label.lower() == "parameters" else ""
        kind: _Kind = "bind" if text[0] == "b" else "statement"
        return Message(kind, text.partition(": ")[2], parameters, milliseconds)
    return Message("duration", milliseconds=milliseconds) if entry.message and not text else None


def _is_partial(output: str) -> bool:
    """Whether a plan is a worker's. A plain log does not say who wrote an entry."""
    marks = ("->  Parallel ", "\nParallel ", '"Parallel Aware": true')
    return any(mark in output for mark in marks) and "Gather" not in output


def _plan(output: str, milliseconds: float) -> Message:
    if output.startswith("Query Text: "):
        lines = output.removeprefix("Query Text: ").split("\n")
        # The plan's root is its only node that is not indented.
        roots = [n for n, line in enumerate(lines) if "  (cost=" in line and line[0] != " "]
        if roots:
            query = "\n".join(lines[: roots[-1]])
            text, found, values = query.partition("\nQuery Parameters: $1 = ")
            return Message("plan", text, f"$1 = {values}" if found else "", milliseconds)
    try:
        explained = _decode_plan(output)
    except (msgspec.DecodeError, RecursionError):
        return Message("unreadable plan")
    return Message("plan", explained.text, explained.parameters, milliseconds)
