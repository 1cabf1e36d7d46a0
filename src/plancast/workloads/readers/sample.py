"""A log's executions, summed up before anything parses them.

A long log is mostly a few statements with ever new values. Past the first distinct ones, only some
executions of each shape are kept, and each stands for those that were skipped before it. So a
shape's count and time stay exact, and values that recur are counted from when they are first kept.
"""

from collections.abc import Callable
from functools import lru_cache
from random import Random

import msgspec

EXACT = 50_000

# A gap is on average this share of a shape's executions so far, so the sample grows as their
# logarithm. Many shapes together keep no more than _SHAPES_AT_THAT_SHARE would.
_GAP_SHARE = 1 / 32
_SHAPES_AT_THAT_SHARE = 250
_MOST_HELD = 200_000
_MOST_CHARACTERS = 100_000_000
_IN_VALUES = b"0123456789$,.- "
_CLASSES = bytes(
    ord("0" if chr(c).isdecimal() else "a" if chr(c).isalpha() or chr(c) == "_" or c > 127 else " ")
    for c in range(256)
)
_WORDS = bytes(c if _CLASSES[c] != ord(" ") else ord(" ") for c in range(256))

# The search_path, or one for each statement of a string.
Paths = str | None | tuple[str | None, ...]


class Runs(msgspec.Struct, gc=False):
    text: str
    parameters: str
    paths: Paths
    order: int  # of its file
    line: int
    ms: float | None = None  # of all together
    count: int = 1


class _Shape(msgspec.Struct, gc=False):
    kept: Runs
    slowest: float = 0.0
    seen: int = 1
    gap: int = 0
    skipped: int = 0
    skipped_ms: float = 0.0

    def settle(self) -> None:
        self.kept.count += self.skipped
        if self.skipped_ms:
            self.kept.ms = (self.kept.ms or 0.0) + self.skipped_ms
        self.skipped, self.skipped_ms = 0, 0.0


class Sample:
    def __init__(self, take: Callable[[Runs], None]) -> None:
        self._take = take
        self._held: dict[tuple[str, str, Paths], Runs] = {}
        self._shapes: dict[tuple[int, Paths], _Shape] = {}
        self._distinct = self._characters = 0
        self._random = Random(0)

    def add(self, run: Runs) -> None:
        key = run.text, run.parameters, run.paths
        if held := self._held.get(key):
            held.count += 1
            if run.ms is not None:
                held.ms = (held.ms or 0.0) + run.ms
            return
        if self._distinct >= EXACT:
            own = _remembered_shape(run.text) if run.parameters else _shape(run.text)
            mark, ms = (own, run.paths), run.ms or 0.0
            if not (shape := self._shapes.get(mark)):
                self._shapes[mark] = _Shape(run, ms)
            elif ms > 2 * shape.slowest:  # It is kept, and stands for itself alone.
                shape.slowest = ms
            elif shape.skipped < shape.gap:
                shape.skipped += 1
                shape.skipped_ms += ms
                return
            else:
                shape.seen += shape.skipped + 1
                share = _GAP_SHARE * max(len(self._shapes) / _SHAPES_AT_THAT_SHARE, 1)
                shape.kept, shape.gap = run, int(2 * self._random.random() * share * shape.seen)
                shape.settle()
        self._held[key] = run
        self._distinct += 1
        self._characters += len(run.text) + len(run.parameters)
        if len(self._held) >= _MOST_HELD or self._characters > _MOST_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        """Hand over all that is held, in the log's order."""
        for shape in self._shapes.values():
            shape.settle()
        for run in sorted(self._held.values(), key=lambda each: (each.order, each.line)):
            self._take(run)
        self._held, self._shapes, self._characters = {}, {}, 0
        _remembered_shape.cache_clear()


def _shape(text: str) -> int:
    """Roughly the text without its values and tags. Two that meet here only share a sample."""
    if text.endswith("*/"):
        text = text.rpartition("/*")[0]
    if text.startswith("/*"):
        text = text.partition("*/")[2]
    if "'" in text and len(parts := text.split("'")) % 2:
        text = "".join(parts[::2])
    code = text.encode(errors="replace")
    plain = hash(code.translate(None, _IN_VALUES))
    if b"a0" not in code.translate(_CLASSES):
        return plain
    # The digits of a name, as in events_2026, are no value.
    return hash((plain, *[word for word in code.translate(_WORDS).split() if word >= b"A"]))


_remembered_shape = lru_cache(maxsize=256)(_shape)
