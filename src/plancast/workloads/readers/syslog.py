"""The lines of a plain log, put together again from what syslog or Heroku made of them."""

import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from plancast.workloads.readers.stderr_log import FIELDS, Lines, labelled, session_in

# The sender as RFC 3164, RFC 5424 or Heroku names it, then the numbers of message and chunk.
_HEADER = re.compile(
    r"(?:[a-zA-Z][\w.-]{0,40}\[(?:postgres\.)?(\d+)\]:|^(?:\d+ )?<\d+>1 \S+ \S+ \S+ (\S+) -(?: -)?)"
    r"(?: \[[A-Z][A-Z_0-9 .a-z]*\])*(?: \[(\d+)(?:-(\d+))?\])? ?"
)
# rsyslog writes control characters in octal. After a quote, '#012abc' is more likely a colour.
_CONTROL = re.compile(r"(?<!')#(01[125])|#(012)(?=#011)")
_CHUNK_BYTES = 900  # PG_SYSLOG_LIMIT
_OPEN_MESSAGES = 1000


def is_syslog(line: str) -> bool:
    """Whether a sender's name stands before the line's severity."""
    parts = labelled(line)
    return bool(parts and (header := _HEADER.search(parts[0])) and header[0][-1] == " ")


def syslog_lines(lines: Iterable[str]) -> Lines:
    """Chunks of several sessions' messages may alternate, and other programs' lines are skipped."""
    messages: OrderedDict[object, tuple[int, str, list[tuple[int, str]]]] = OrderedDict()
    latest: dict[str, object] = {}
    for number, line in enumerate(lines, 1):
        if not (header := _HEADER.search(line, 0, 300)):
            continue
        sender, sequence, chunk = header[1] or header[2], header[3], int((header[4] or "0")[:9])
        text = line[header.end() :].removesuffix("\n")
        if "#01" in text:
            text = _CONTROL.sub(lambda found: chr(int(found[1] or found[2], 8)), text)
        parts = labelled(text) if chunk < 2 else None
        if parts and parts[1] not in FIELDS:
            key: object = (sender, sequence) if chunk else number
            if key in messages:  # The server's numbers have begun again.
                yield from _joined(*messages.pop(key))
            messages[key], latest[sender] = (number, sender, [(chunk, text)]), key
        elif message := messages.get((sender, sequence) if chunk > 1 else latest.get(sender)):
            message[2].append((chunk or len(message[2]), text if sequence else f"\n{text}"))
        if len(messages) > _OPEN_MESSAGES:
            key, oldest = messages.popitem(last=False)
            if latest.get(oldest[1]) == key:
                del latest[oldest[1]]
            yield from _joined(*oldest)
    for message in messages.values():
        yield from _joined(*message)


def _joined(number: int, sender: str, chunks: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """The server cuts at each line break, and before a word that would pass the limit."""
    texts = [text for _, text in sorted(chunks, key=lambda each: each[0])]
    whole = texts[:1]
    for before, text in pairwise(texts):
        word = text[:1] + text[1:].partition(" ")[0]
        if text.startswith("\n"):  # The journal may take the tab off.
            is_bare = not text[1:2].isspace() and not labelled(text[1:])
            whole.append(f"\n\t{text[1:]}" if is_bare else text)
        elif text.startswith("\t") or ((parts := labelled(text)) and parts[1] in FIELDS):
            whole.append(f"\n{text}")
        else:
            is_cut = len((before + word).encode()) >= _CHUNK_BYTES - 4
            whole.append(text if is_cut else f"\n\t{text}")
    is_backend = chunks[0][0] > 0  # The journal numbers no chunks, and names the postmaster.
    for line in "".join(whole).split("\n"):
        is_named = (parts := labelled(line)) and (is_backend or not session_in(parts[0]))
        yield number, f"[{sender.rpartition('.')[2]}] {line}\n" if is_named else f"{line}\n"
