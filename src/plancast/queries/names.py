"""PostgreSQL's rules for reading and writing names."""

import string

from sqlglot import exp

NAME_BYTES = 63
_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def name_of(identifier: exp.Expr) -> str:
    """The name that PostgreSQL stores for an identifier: only ASCII letters fold.

    >>> name_of(exp.to_identifier("ÉTat", quoted=False))
    'État'
    """
    name: str = identifier.name
    if not identifier.args.get("quoted"):
        name = name.lower() if name.isascii() else name.translate(_FOLD)
    return name if len(name) <= NAME_BYTES // 4 else clipped(name, NAME_BYTES)


def clipped(name: str, size: int) -> str:
    return name.encode()[:size].decode(errors="ignore")


def quoted(name: str) -> str:
    """
    >>> print(quoted('a "b"'))
    "a ""b""\"
    """
    return '"' + name.replace('"', '""') + '"'


def start_of(node: exp.Expr) -> int | None:
    """Where the first name of an expression stands in the statement's text."""
    starts = (part.meta.get("start") for part in node.find_all(exp.Identifier))
    return min((start for start in starts if start is not None), default=None)
