"""What counts as a well-formed output of each task."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from plancast.models.seq2seq.json_grammar import JsonGrammar
from plancast.models.seq2seq.tree_grammar import TreeGrammar


class Grammar(Protocol):
    """An automaton over tokens. A state is never None."""

    @property
    def start(self) -> Hashable: ...

    def advance(self, state: Any, token: str) -> Hashable | None:
        """The state after a token, or None if the token cannot stand here."""

    def closing(self, state: Any) -> list[str] | None:
        """Tokens that end the output: none if it is complete, None in the middle of a node."""


class AnyTokens:
    start = 0

    def advance(self, state: int, token: str) -> int:
        return state

    def closing(self, state: int) -> list[str]:
        return []


class Labels:
    """One label for each operator, out of those that its kind has. The commonest comes first."""

    start = 0

    def __init__(self, kinds: Sequence[str], labels: Mapping[str, list[str]]) -> None:
        every = [label for each in labels.values() for label in each]
        self._allowed = [labels.get(kind, every) for kind in kinds]

    def advance(self, state: int, token: str) -> int | None:
        return state + 1 if state < len(self._allowed) and token in self._allowed[state] else None

    def closing(self, state: int) -> list[str]:
        return [labels[0] for labels in self._allowed[state:]]


class Permutation:
    def __init__(self, names: Iterable[str]) -> None:
        self.start = tuple(names)

    def advance(self, state: tuple[str, ...], token: str) -> tuple[str, ...] | None:
        return tuple(name for name in state if name != token) if token in state else None

    def closing(self, state: tuple[str, ...]) -> list[str]:
        return list(state)


PLAN_GRAMMARS: dict[str, Grammar] = {"full_plan": TreeGrammar(), "raw_plan": JsonGrammar()}


def follow(grammar: Grammar, state: Hashable, tokens: Iterable[str]) -> Hashable | None:
    for token in tokens:
        if (state := grammar.advance(state, token)) is None:
            break
    return state


def well_formed(tokens: Sequence[str], task: str) -> bool:
    """Whether cleansed tokens spell one whole plan of `full_plan` or `raw_plan`."""
    grammar = PLAN_GRAMMARS[task]
    state = follow(grammar, grammar.start, tokens)
    return state is not None and grammar.closing(state) == []


def completed(grammar: Grammar, tokens: list[str]) -> list[str]:
    """An unfinished output, cut back to where it can be closed, and closed."""
    states = [grammar.start]
    for token in tokens:
        states.append(grammar.advance(states[-1], token))
    while (closing := grammar.closing(states[-1])) is None:
        states.pop()
    return tokens[: len(states) - 1] + closing
