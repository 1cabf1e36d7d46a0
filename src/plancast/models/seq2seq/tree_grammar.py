"""The breadth-first plan encoding: every node is complete, and has all its children.

A comma may part two columns or two nodes, and a column may be called `hash`. So a state is the
set of all readings so far, each a phase and the number of nodes still owed.
"""

from collections.abc import Iterator, Sequence

from plancast.plans.node_types import INPUTS, QUALIFIERS
from plancast.vectorizers.cleansing import SYMBOLS

Reading = tuple[str | tuple[str, ...], int]  # a tuple as phase: the words of a node's name so far

NAME_STARTS = {tuple(name.split()[:n]) for name in INPUTS for n in range(1, len(name.split()) + 1)}
_TABLE, _COLUMN = "<table>", "<column>"


def _column_moves(name: str, then: dict[str, str]) -> dict[str, dict[str, str]]:
    """`table.column`, with a schema before it or not."""
    return {
        f"{name} start": {_COLUMN: f"{name} table"},
        f"{name} table": {".": f"{name} dot"},
        f"{name} dot": {_COLUMN: name},
        name: {".": f"{name} dot", **then},
    }


_MOVES = {
    "node": {_COLUMN: "left table"},
    "scan": {_TABLE: "relation", ",": "comma"},
    "relation": {".": "schema"},
    "schema": {_TABLE: "relation"},
    "comma": {"table": "table"},
    "table": {"scan": "filter start"},
    **_column_moves("filter", {",": "filter start"}),
    **_column_moves("left", {"-": "right start"}),
    **_column_moves("right", {",": "left start", _COLUMN: "left table"}),
    "plus": {},
}
_NODE_ENDS = {"node", "scan", "relation", "filter", "right", "plus"}


class TreeGrammar:
    start: frozenset[Reading] = frozenset({((), 0)})

    def __init__(self, source: Sequence[str] | None = None) -> None:
        """Given the input's tokens, columns may use only the words that its columns use."""
        self._column_words = source and {
            source[i + side]
            for i in range(1, len(source) - 1)
            if source[i] == "."
            for side in (-1, 1)
        }

    def advance(self, state: frozenset[Reading], token: str) -> frozenset[Reading] | None:
        return frozenset(new for old in state for new in self._readings(old, token)) or None

    def closing(self, state: frozenset[Reading]) -> list[str] | None:
        if state == self.start:
            return ["result"]
        owed = min((owed for phase, owed in state if phase in _NODE_ENDS), default=None)
        return None if owed is None else [",", "result"] * owed

    def _readings(self, reading: Reading, token: str) -> Iterator[Reading]:
        phase, owed = reading
        if isinstance(phase, tuple):
            if not phase and token in QUALIFIERS:
                yield reading
            if (words := (*phase, token)) in NAME_STARTS:
                yield words, owed
                if (name := " ".join(words)) in INPUTS:
                    yield "scan" if token == "scan" else "node", owed + INPUTS[name]
            return
        for expected, following in _MOVES[phase].items():
            if self._fits(token, expected):
                yield following, owed
        if phase in _NODE_ENDS and token == "+":
            yield "plus", owed + 1
        if phase in _NODE_ENDS and token == "," and owed:
            yield (), owed - 1

    def _fits(self, token: str, expected: str) -> bool:
        if expected == _COLUMN and self._column_words is not None:
            return token in self._column_words
        return token not in SYMBOLS if expected in (_TABLE, _COLUMN) else token == expected
