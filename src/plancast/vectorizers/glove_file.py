"""Stanford's text format for vectors: on each line a word, then its numbers."""

from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from plancast.errors import PlancastError

_LARGEST = float(np.finfo(np.float32).max)
_REMEDY = (
    "Set glove.path to an unzipped UTF-8 text file in Stanford's format (a word and its numbers "
    "on each line, separated by spaces), or to null to fit vectors to the training corpus."
)


def read_vectors(path: Path | str, wanted: Collection[str]) -> dict[str, np.ndarray]:
    """The vectors of the `wanted` lower-case words. The file is streamed: it may hold millions."""
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig") as lines:
            vectors = _wanted_vectors(lines, wanted)
    except (OSError, ValueError) as error:
        raise PlancastError(f"Cannot read vectors from {path}: {error}. {_REMEDY}") from error
    if not vectors:
        raise PlancastError(f"{path} has no vector for any word of the workload. {_REMEDY}")
    return vectors


def _wanted_vectors(lines: Iterable[str], wanted: Collection[str]) -> dict[str, np.ndarray]:
    vectors: dict[str, np.ndarray] = {}
    width = 0
    for number, line in enumerate(lines, 1):
        head = line.split(maxsplit=1)
        word = head[0].lower() if head else None
        # Cased files list the most frequent spelling first.
        if word is None or (width and (word not in wanted or word in vectors)):
            continue
        fields = line.split()[1:]
        values = _trailing_numbers(fields)
        if not width:
            if len(values) < max(len(fields), 2):
                continue  # a title, or the "count width" line of word2vec's format
            width = len(values)
        if len(values) != width or not (np.abs(values) < _LARGEST).all():
            raise ValueError(f"line {number} does not hold {width} numbers, as the first one does")
        # More fields than numbers: a phrase such as ". . .", which the 840B file has.
        if word in wanted and len(fields) == width:
            vectors[word] = np.array(values, np.float32)
    if not width:
        raise ValueError("no line holds a word followed by numbers")
    return vectors


def _trailing_numbers(fields: list[str]) -> list[float]:
    values = []
    for field in reversed(fields):
        try:
            values.append(float(field))
        except ValueError:
            break
    return values[::-1]
