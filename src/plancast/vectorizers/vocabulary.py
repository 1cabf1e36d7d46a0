"""Tokens as integer ids."""

from collections import Counter
from collections.abc import Iterable

# Cleansing splits `<` and `>` from words, so no text can spell one of these.
SPECIALS = ("<pad>", "<unk>", "<sos>", "<eos>")
PAD, UNKNOWN, START, END = range(len(SPECIALS))


class Vocabulary:
    def __init__(self, tokens: Iterable[str]) -> None:
        self.tokens = list(tokens)
        self._ids = {token: i for i, token in enumerate(self.tokens)}

    @classmethod
    def fit(cls, sentences: Iterable[Iterable[str]]) -> "Vocabulary":
        """The special tokens, then every other, the most frequent first."""
        counts = Counter(token for sentence in sentences for token in sentence)
        return cls([*SPECIALS, *sorted(counts, key=lambda token: (-counts[token], token))])

    @property
    def words(self) -> list[str]:
        return self.tokens[len(SPECIALS) :]

    def ids(self, tokens: Iterable[str]) -> list[int]:
        return [self._ids.get(token, UNKNOWN) for token in tokens]

    def __len__(self) -> int:
        return len(self.tokens)
