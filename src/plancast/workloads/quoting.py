"""Names and values written into SQL so that they stay text."""

from functools import lru_cache

from sqlglot.dialects.postgres import Postgres

from plancast.queries.names import quoted

_RESERVED_WORDS = """
    all analyse analyze and any array as asc asymmetric authorization binary both case cast check
    collate collation column concurrently constraint create cross current_catalog current_date
    current_role current_schema current_time current_timestamp current_user default deferrable desc
    distinct do else end except false fetch for foreign freeze from full grant group having ilike
    in initially inner intersect into is isnull join lateral leading left like limit localtime
    localtimestamp natural not notnull null offset on only or order outer overlaps placing primary
    references returning right select session_user similar some symmetric system_user table
    tablesample then to trailing true union unique user using variadic verbose when where window
    with
"""
RESERVED = frozenset(_RESERVED_WORDS.split())
# Our own parser must read the text too, and it has keywords that PostgreSQL lacks.
_PARSER_WORDS = " ".join(
    [*Postgres.tokenizer_class.KEYWORDS, *Postgres.parser_class.NO_PAREN_FUNCTION_PARSERS]
)
_KEYWORDS = RESERVED.union(_PARSER_WORDS.lower().split())


@lru_cache(maxsize=1 << 16)
def sql_name(name: str) -> str:
    """A name, in quotes only if it needs them.

    >>> print(sql_name("year_id"), sql_name("2b"), sql_name("order"))
    year_id "2b" "order"
    """
    plain = name.isascii() and name.isidentifier() and name.islower() and name not in _KEYWORDS
    return name if plain else quoted(name)


def sql_string(value: str) -> str:
    r"""A literal that means the same under either setting of standard_conforming_strings.

    >>> print(sql_string("O'Neil"), sql_string("a\\b"))
    'O''Neil' E'a\\b'
    """
    text = "'" + value.replace("'", "''") + "'"
    return "E" + text.replace("\\", "\\\\") if "\\" in value else text
