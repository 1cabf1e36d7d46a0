"""A file or standard input as blocks of text."""

import bz2
import gzip
import lzma
import sys
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from io import StringIO, TextIOWrapper
from itertools import chain
from multiprocessing import parent_process
from pathlib import Path
from typing import Any

import pyarrow

from plancast.errors import PlancastError

STANDARD_INPUT = Path("-")
MAX_ENTRY_CHARACTERS = 32_000_000

_BLOCK_CHARACTERS = 100_000
_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda raw: pyarrow.CompressedInputStream(raw, "zstd"),
}


def unpacked_name(file: Path) -> Path:
    return file.with_suffix("") if file.suffix.lower() in _UNPACKERS else file


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise PlancastError(
            f"{encoding!r} is no known encoding. Give one such as latin-1, cp1252 or utf-16."
        ) from None


def read_blocks(
    file: Path, name: str, encoding: str, progress: Callable[[int], None] | None = None
) -> Generator[str, None, None]:
    """Blocks of whole lines, with their line ends as they are. Progress is in the file's bytes."""
    with _opened(file) as raw:
        unpack = _UNPACKERS.get(file.suffix.lower())
        stream = TextIOWrapper(unpack(raw) if unpack else raw, encoding, "replace", newline="")
        try:
            while block := stream.read(_BLOCK_CHARACTERS):
                block += stream.readline(MAX_ENTRY_CHARACTERS)
                if len(block) - max(map(block[:-2].rfind, "\r\n")) > MAX_ENTRY_CHARACTERS:
                    raise too_long(name)
                if progress and raw.seekable():
                    progress(raw.tell())
                yield block.removeprefix("\ufeff")
        except UnicodeError:
            raise PlancastError(f"{name} is not in {encoding}. Give its --encoding.") from None
        except (EOFError, OSError, zlib.error, lzma.LZMAError):
            if not unpack:
                raise
            raise PlancastError(
                f"{name} is cut short, or is no {file.suffix} file. Copy it again, or unpack what"
                " is left of it."
            ) from None
        finally:
            if not stream.closed:
                stream.detach()  # Standard input stays open.


def _opened(file: Path) -> AbstractContextManager[Any]:
    if file != STANDARD_INPUT:
        return file.open("rb")
    # In a runner's worker process, sys.stdin is the null device, but the descriptor is inherited.
    return open(0, "rb", closefd=False) if parent_process() else nullcontext(sys.stdin.buffer)


def lines_of(blocks: Iterable[str], any_line_end: bool = True) -> Iterator[str]:
    newline = None if any_line_end else "\n"
    return chain.from_iterable(StringIO(block, newline) for block in blocks)


def too_long(name: str) -> PlancastError:
    return PlancastError(
        f"{name} has a line or entry of {MAX_ENTRY_CHARACTERS:,} characters or more. Remove it, or"
        " look for a quote that is never closed."
    )
