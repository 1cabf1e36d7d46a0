"""PostgreSQL's rules for reading and writing names."""

NAME_BYTES = 63


def clipped(name: str, size: int) -> str:
    return name.encode()[:size].decode(errors="ignore")


def quoted(name: str) -> str:
    """
    >>> print(quoted('a "b"'))
    "a ""b""\"
    """
    return '"' + name.replace('"', '""') + '"'
