"""Harmless values for placeholders that no column tells anything about."""

from collections.abc import Iterator, Mapping

from plancast.sql.fingerprint import array_text
from plancast.sql.query import Query
from plancast.sql.tree import Call, Cast, Node, Op, Param
from plancast.sql.type_names import MOMENTS, NUMBERS
from plancast.sql.walk import walk

Options = tuple[str, ...]  # The first is the likeliest.

_ZONES = ("UTC", "America/Los_Angeles", "Asia/Tokyo")
# Functions that are alike, and the values of their arguments by position.
_FAMILIES: dict[str, dict[int, Options]] = {
    "date_trunc": {0: ("day", "month", "year"), 2: _ZONES},
    "extract date_part": {0: ("year", "month", "day")},
    "timezone": {0: _ZONES},
    "to_char to_date to_timestamp": {1: ("YYYY-MM-DD",)},
    "to_number": {1: ("999999",)},
    "round trunc": {1: ("2", "0")},
    "substr substring": {1: ("1",), 2: ("2", "5")},
    "left right": {1: ("2", "5")},
    "like_escape similar_to_escape": {1: ("\\",)},
    "percentile_cont percentile_disc": {0: ("0.5",)},
    "encode decode": {1: ("hex",)},
    "convert_from convert_to": {1: ("UTF8",)},
    "regexp_match regexp_matches regexp_like": {2: ("i",)},
    "regexp_split_to_array regexp_split_to_table": {2: ("i",)},
    "regexp_replace": {3: ("i",)},
    "make_date": {0: ("2020",)},
    "width_bucket": {1: ("0",), 2: ("100",), 3: ("10",)},
    "log": {0: ("10",)},
    "tsrange tstzrange daterange int4range int8range numrange": {2: ("[)",)},
    "string_to_array string_to_table": {1: (",",)},
    "json_to_recordset jsonb_to_recordset json_array_elements jsonb_array_elements": {0: ("[]",)},
    "json_array_elements_text jsonb_array_elements_text": {0: ("[]",)},
    "json_populate_recordset jsonb_populate_recordset": {1: ("[]",)},
    "format": {0: ("%s",)},
    "setweight": {1: ("A",)},
    "current_setting": {0: ("TimeZone",)},
}
_ARGUMENTS = {name: known for names, known in _FAMILIES.items() for name in names.split()}
_BY_TYPE: dict[str, Options] = {
    **dict.fromkeys(NUMBERS, ("1", "2", "100")),
    **dict.fromkeys(MOMENTS, ("2020-01-01", "1990-01-01", "2030-01-01")),
    **dict.fromkeys(("time", "timetz"), ("12:00",)),
    **dict.fromkeys(("json", "jsonb"), ("{}",)),
    **dict.fromkeys(("inet", "cidr"), ("10.0.0.0/8",)),
    "interval": ("1 day", "1 month"),
    "bool": ("true", "false"),
    "uuid": ("00000000-0000-0000-0000-000000000000",),
    "regconfig": ("simple",),
    "regclass": ("pg_class",),
    "jsonpath": ("$",),
    "point": ("(0,0)",),
    "xml": ("<a/>",),
}


def plain_values(query: Query, types: Mapping[int, str]) -> dict[int, Options]:
    """Some values for each placeholder that its type, and any function it is passed to, accept."""
    found = {number: _of_type(kind, query) for number, kind in types.items()}
    for node in walk(query.root):
        for argument, options in _known_arguments(node):
            argument = argument.arg if isinstance(argument, Cast) else argument
            if isinstance(argument, Param) and options:
                is_array = types[argument.number].startswith("_")
                found[argument.number] = tuple(f"{{{e}}}" if is_array else e for e in options)
    return found


def _of_type(kind: str, query: Query) -> Options:
    if kind.startswith("_"):
        return tuple(array_text([each]) for each in _of_type(kind[1:], query))
    if kind in _BY_TYPE:
        return _BY_TYPE[kind]
    if query.catalog.resolver.category(kind) == "R":
        return ("empty",)
    # An enum takes only its own labels, and a text may be cast to a number.
    alike = (c.statistics for t in query.catalog.tables for c in t.columns if c.type == kind)
    known = (each.common_values + each.histogram for each in alike if each)
    is_text = query.catalog.resolver.category(kind) == "S"
    return ("1", "2") if is_text else next(filter(None, known), ("1",))[:3]


def _known_arguments(node: Node) -> Iterator[tuple[Node, Options]]:
    match node:
        case Call(name, args) if name in _ARGUMENTS:
            yield from ((each, _ARGUMENTS[name].get(i, ())) for i, each in enumerate(args))
        case Cast(Op("||", (_, unit)), "interval"):  # `($1 || ' days')::interval`
            yield unit, (" days",)
