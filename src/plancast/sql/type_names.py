"""Families of types, and one name for a type however a driver or an ORM spells it."""

from collections.abc import Sequence

INTEGERS = ("int2", "int4", "int8")
FLOATS = ("float4", "float8")
EXACT_NUMBERS = (*INTEGERS, "numeric")
NUMBERS = (*EXACT_NUMBERS, *FLOATS)
TEXTS = ("text", "varchar", "bpchar")
MOMENTS = ("date", "timestamp", "timestamptz")
INTERVAL_FIELDS = ("year", "month", "day", "hour", "minute", "second")

_ALIASES = {
    **{"smallint": "int2", "int": "int4", "integer": "int4", "bigint": "int8", "boolean": "bool"},
    **{"real": "float4", "float": "float8", "double precision": "float8", "decimal": "numeric"},
    **{"character varying": "varchar", "character": "char"},
    **{"timestamp with time zone": "timestamptz", "timestamp without time zone": "timestamp"},
    **{"time with time zone": "timetz", "time without time zone": "time"},
}


def read_type(words: Sequence[str], start: int) -> tuple[str, int]:
    """The type that begins at `start`, and where it ends; no name if it is of a rare form.

    `words` are in lower case, and are followed by empty ones.

    >>> words = ["timestamp", "(", "3", ")", "with", "time", "zone", "[", "]", "and", "", "", ""]
    >>> read_type(words, 0)
    ('timestamptz(3)[]', 9)
    """
    name, at, size = words[start], start + 1, ""
    if not (name.isidentifier() or name.startswith('"')):
        return "", start
    if words[at] == ".":
        name, at = f"{name}.{words[at + 1]}".removeprefix("pg_catalog."), at + 2
    elif words[at] in ("precision", "varying") or (
        name == "interval" and words[at] in INTERVAL_FIELDS
    ):
        name, at = f"{name} {words[at]}", at + 1
    if words[at] == "(":
        stop = at + (5 if words[at + 2] == "," else 3)
        if words[stop - 1] != ")" or not all(each.isdigit() for each in words[at + 1 : stop : 2]):
            return "", start
        size, at = "".join(words[at:stop]), stop
    if words[at] in ("with", "without") and words[at + 1] == "time":
        name, at = f"{name} {words[at]} time zone", at + 3
    name = _ALIASES.get(name, name) + size
    while words[at] == "[" and words[at + 1] == "]":
        name, at = f"{name}[]", at + 2
    return ("", start) if words[at] in ("[", ".", "to", "array") else (name, at)
