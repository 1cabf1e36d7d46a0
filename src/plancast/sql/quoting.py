"""Names and values written into SQL so that they stay text."""

from functools import lru_cache

from plancast.sql.names import quoted
from plancast.sql.parser import tokenize


@lru_cache(maxsize=1 << 16)
def sql_name(name: str, *allowed: str) -> str:
    """A name, in quotes only if it needs them. Keywords of the `allowed` reservations need none.

    >>> print(sql_name("year_id"), sql_name("2b"), sql_name("order"), sql_name("left", "function"))
    year_id "2b" "order" left
    """
    is_plain = name.isascii() and name.isidentifier() and name == name.lower()
    is_free = is_plain and tokenize(name)[0].reservation in ("", "unreserved", *allowed)
    return name if is_free else quoted(name)


def sql_string(value: str) -> str:
    r"""A literal that means the same under either setting of standard_conforming_strings.

    >>> print(sql_string("O'Neil"), sql_string("a\\b"))
    'O''Neil' E'a\\b'
    """
    text = "'" + value.replace("'", "''") + "'"
    return "E" + text.replace("\\", "\\\\") if "\\" in value else text


def operator_text(name: str, schema: str = "") -> str:
    return f"OPERATOR({sql_name(schema)}.{name})" if schema else name
