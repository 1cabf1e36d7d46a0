"""The thesis's text cleansing (Table 2): lower case, no numbers or stray symbols, spaced tokens."""

import unicodedata
from functools import lru_cache

# SQL's operators, and the punctuation that gives SQL, the encodings and JSON their structure.
SYMBOLS = frozenset("!%<>=*/+-|&^" + ",.:(){}[]'\"\\")


class _Spacing(dict[int, str]):
    """A `str.translate` table that fills itself. Dots wait until numbers have been told apart."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        if char.isalnum() or char in "_." or unicodedata.category(char).startswith("M"):
            self[code] = char
        else:
            self[code] = f" {char} " if char in SYMBOLS else " "
        return self[code]


_SPACING = _Spacing()


def cleanse(text: str) -> list[str]:
    """Digits survive only as part of a name.

    >>> cleanse("WHERE T1.Année <= 19.5 # ~")
    ['where', 't1', '.', 'année', '<', '=']
    """
    return [token for chunk in text.lower().translate(_SPACING).split() for token in _split(chunk)]


@lru_cache(maxsize=1 << 16)
def _split(chunk: str) -> tuple[str, ...]:
    if chunk.replace(".", "").isdecimal():
        return ()
    return tuple(chunk.replace(".", " . ").split())
