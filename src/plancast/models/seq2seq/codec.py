"""Between texts and the integers that the network reads and writes.

The network chooses among *classes*: first the steps that it can generate, then, when it copies,
one class for each position of the input. A token that occurs twice has the class of its first
position, and one that can also be generated has that class alone.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plancast.models.seq2seq.phrases import Phrases
from plancast.models.seq2seq.settings import Seq2SeqSettings
from plancast.vectorizers.cleansing import SYMBOLS, cleanse
from plancast.vectorizers.vectorizer import Vectorizer
from plancast.vectorizers.vocabulary import END, SPECIALS, START, Vocabulary

# Attention's memory grows with input length times output length. Longer inputs are cut here.
MAX_TOKENS = 2000
END_CLASS = 0
NO_CLASS = -1


class SourceIds(NamedTuple):
    tokens: list[str]
    kinds: list[str]
    names: list[str]  # each operator as the input spells it: `join`, or `join_1`
    operators: list[int]  # for each token, the index of the operator that it is part of


def read_source(text: str, kinds: str, words_only: bool = False) -> SourceIds:
    """Raw SQL has no operators to find; all its tokens then count as part of the first."""
    expected = kinds.split()
    tokens: list[str] = []
    names: list[str] = []
    operators: list[int] = []
    table_follows = False  # and may itself be called "sort" or "scan"
    for word in text.split():
        stem, _, number = word.partition("_")
        opens = expected[len(names) : len(names) + 1] == [stem] and not table_follows
        opens = opens and (not number or number.isdecimal())
        table_follows = opens and stem == "scan"
        if opens:
            names.append(word)
        cleansed = [each for each in cleanse(word) if not (words_only and each in SYMBOLS)]
        tokens += cleansed
        operators += [max(len(names) - 1, 0)] * len(cleansed)
    # The end mark gives attention somewhere to rest, even in an empty input.
    tokens = [*tokens[:MAX_TOKENS], SPECIALS[END]]
    return SourceIds(tokens, expected, names, [*operators[:MAX_TOKENS], len(names)])


class Codec:
    def __init__(
        self,
        inputs: Vocabulary,
        outputs: Vocabulary,
        phrases: Phrases,
        generated: list[str],
        copying: bool,
    ) -> None:
        self.inputs, self.outputs, self.phrases = inputs, outputs, phrases
        self.generated, self.copying = generated, copying
        self.steps = Vocabulary([*outputs.tokens, *phrases.texts])
        self._classes = {step: i for i, step in enumerate(generated)}

    @classmethod
    def fit(
        cls,
        pairs: Sequence[tuple[SourceIds, list[str]]],
        vectorizer: Vectorizer,
        settings: Seq2SeqSettings,
    ) -> "Codec":
        names = [(set(source.tokens) - set(source.kinds), target) for source, target in pairs]
        phrases = Phrases.fit(names, settings.phrases)
        # What could always be copied is only ever copied, which carries over to unseen names.
        needed: set[str] = set()
        for source, target in pairs:
            copied = source.tokens if settings.copying else ()
            needed |= set(phrases.shorten(target)).difference(copied)
        generated = [SPECIALS[END], *sorted(needed)]
        return cls(vectorizer.inputs, vectorizer.outputs, phrases, generated, settings.copying)

    def encode_source(self, source: SourceIds) -> np.ndarray:
        """A row for each token: its id, first position, class and operator."""
        seen: dict[str, int] = {}
        firsts = [seen.setdefault(token, i) for i, token in enumerate(source.tokens)]
        classes = self._classes_of(source.tokens, source)
        columns = [self.inputs.ids(source.tokens), firsts, classes, source.operators]
        return np.array(columns, np.int32).T

    def encode_target(self, steps: list[str], source: SourceIds) -> np.ndarray:
        """Teacher forcing. A row for each step: the id and class fed in, and the class expected."""
        classes = self._classes_of(steps, source)
        columns = [[START, *self.steps.ids(steps)], [NO_CLASS, *classes], [*classes, END_CLASS]]
        return np.array(columns, np.int32).T

    def choices(self, source: SourceIds) -> list[str]:
        """The step that each class stands for."""
        return self.generated + source.tokens if self.copying else self.generated

    def _classes_of(self, steps: list[str], source: SourceIds) -> list[int]:
        copies: dict[str, int] = {}
        for i, token in enumerate(source.tokens if self.copying else (), len(self.generated)):
            copies.setdefault(token, i)
        return [self._classes.get(step, copies.get(step, NO_CLASS)) for step in steps]

    def to_data(self) -> list[Any]:
        vocabularies = [self.inputs.tokens, self.outputs.tokens]
        return [*vocabularies, self.phrases.merges, self.generated, self.copying]

    @classmethod
    def from_data(cls, data: list[Any]) -> "Codec":
        inputs, outputs, merges, generated, copying = data
        return cls(Vocabulary(inputs), Vocabulary(outputs), Phrases(merges), generated, copying)
