"""Which statements a template serves, and the text that they are given."""

import json
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from plancast.advice.matching import Matcher
from plancast.advice.pinning import Advice
from plancast.advice.spans import Span
from plancast.advice.stored import Entry
from plancast.sql.errors import QueryError
from plancast.sql.fingerprint import Argument, fingerprint
from plancast.sql.recurrence import Recurrence
from plancast.tuning.targets import targets_of


def advised(template, sent, *arguments, advice=None, only_for=None):
    """What follows SELECT in the advice for a statement, with single spaces."""
    own = Advice(f"SELECT {advice or template}", {}, "")
    matcher = Matcher([Entry(f"SELECT {template}", advice=own, only_for=only_for)])
    matches = matcher.matches(f"SELECT {sent}", [Argument(*each) for each in arguments])
    return next((" ".join(each.sql.split()[1:]) for each in matches), None)


@pytest.mark.parametrize(
    ("template", "sent", "expected"),
    [
        ("a = ANY ($1)", "a IN (1,2,3)", "a IN (1,2,3)"),
        ("a <> ALL ($1)", "a not in ('x', NULL)", "a NOT IN ('x', NULL)"),
        ("a = ANY ($1)", "a=any(ARRAY[1, -2])", "a = ANY ((ARRAY[1, -2]))"),
        ("a = ANY ($1)", "a = ANY('{1}'::int[])", "a = ANY (('{1}'::int[]))"),
        ("a = ANY ($1::numeric[])", "a IN (1, 2.5)", "a IN (1, 2.5)"),
        ("a IN ($1, 2)", "a IN (7, 2)", "a IN ((7), 2)"),
        ("a @> $1", "a @> ARRAY['x']", "a @> (ARRAY['x'])"),
        ("a > $1::date", "a > date '2020-01-01'", "a > CAST('2020-01-01' AS date)"),
        (
            "a > CAST($1 AS timestamptz)",
            "a > timestamp with time zone '2020-01-01'",
            "a > CAST('2020-01-01' AS timestamptz)",
        ),
        ("a - $1::interval", "a - interval '1' day", "a - CAST(interval '1' day AS interval)"),
        ("$1::interval day", "interval '2' day", "CAST('2 day' AS interval day)"),
        ("concat(a, $1::text)", "concat(a, 'b')", "concat(a, CAST('b' AS text))"),
        ("count($1::int)", "count(1)", "count(CAST(1 AS int))"),
        ("pg_catalog.extract($1, d)", "extract(YEAR FROM d)", "pg_catalog.extract(('year'), d)"),
        ("coalesce(a, $1) * $2", "coalesce(a, -1) * -2.5", "coalesce(a, (-1)) * (-2.5)"),
        ("a - $1", "a -1", "a - (1)"),
        ("a = $1", "a = '5'::int4::INTEGER", "a = ('5'::int4::INTEGER)"),
        ("a WHERE $1::int IS NULL", "a WHERE 2.5 IS NULL", "a WHERE CAST(2.5 AS int) IS NULL"),
        ("a > date '2020-01-01'", "a > CAST('2020-01-01' AS DATE)", "a > date '2020-01-01'"),
        ("number, $1 AS string", "number, true AS string", "number, (true) AS string"),
    ],
)
def test_a_statement_is_served_however_it_spells_its_values(template, sent, expected):
    assert advised(template, sent) == expected


@pytest.mark.parametrize(
    ("template", "sent"),
    [
        ("a = ANY ($1)", "a NOT IN (1)"),
        ("a = ANY ($1)", "a IN (1, b)"),
        ("a = ANY ($1::int[])", "a IN (1.5)"),
        ("a IN (1, 2)", "a IN (1, 2, 3)"),
        ("a IN (0.1, 0.2)", "a = ANY (ARRAY[0.1, 0.2])"),  # They differ for a real.
        ("a > $1::date", "a > '2020-01-01 12:00'"),
        ("a > $1::timestamp", "a > '2020-01-01'::timestamptz"),
        ("a > '2020-01-01 12:00+02'::timestamp", "a > '2020-01-01 10:00+00'::timestamp"),
        ("a * $1::int", "a * 5000000000"),
        ("a * 2", "a * 2.0"),
        ("a / $1::numeric", "a / 1_000"),  # An integer, so the remainder is dropped.
        ("a / $1::numeric", "a / 0x10"),
        ("a || $1::text", "a || '[1]'"),  # For a jsonb, this appends to an array.
        ("concat(coalesce(a, $1::text))", "concat(coalesce(a, 'b'))"),
        ("a = $1::char", "a = char 'abc'"),  # The cast would keep one letter.
        ("a = $1", "a = 9007199254740992::float8"),  # Two bigints equal it.
        ("$1 = a", "'b'::char(2) = a"),
        ("a = 1", "a = '1'"),
        ("a = $1::varchar(2)", "a = 'abc'::varchar(3)"),
        ("$1 FROM t", "'2020-01-01'::date FROM t"),  # The column would have another name.
        ("extract(year FROM d)", "extract(month FROM d)"),
        ("f($1) GROUP BY f($1)", "f('a') GROUP BY f('b')"),
        ("a IS NULL", "a IS TRUE"),
        ("a, b ORDER BY a, $1", "a, b ORDER BY a, 2"),  # A position is no value.
        ("a GROUP BY 1", "a GROUP BY 1::int"),
        ("DISTINCT ON ($1) a", "DISTINCT ON (1) a"),
    ],
)
def test_a_statement_that_may_mean_something_else_is_not_served(template, sent):
    assert advised(template, sent) is None


def test_bound_values_stay_bound_and_are_judged_by_their_types():
    sent, seven = "a IN ($1, $2) LIMIT $3", [("1", "int2"), ("2", "int2"), ("7", "int2")]
    assert advised("a = ANY ($1) LIMIT 7", sent, *seven) == "a IN ($1, $2) LIMIT 7"
    assert not advised("a = ANY ($1) LIMIT 8", sent, *seven)
    assert not advised("a * 7", "a * $1", ("7", "int2"))
    # The server gives a placeholder one type, and a literal one at each use.
    assert advised("a = $1, b = $1", "a = $1, b = $2", ("x",), ("x",)) == "a = ('x'), b = ('x')"
    assert not advised("a = $1, b = $2", "a = $1, b = $1", ("x",))


def test_a_value_that_is_bound_with_no_type_keeps_the_one_that_the_server_would_give_it():
    noon = ("2020-01-01 12:00",)
    both, each = "a = ANY ($1), b = ANY ($1)", "a IN ($1), b IN ($2)"
    assert advised(both, each, noon, noon) == f"a IN ('{noon[0]}'), b IN ('{noon[0]}')"
    assert not advised("a = ANY ($1), b = $2", "a IN ($1), b = $1", noon)
    assert not advised("a = $1::date, b = $2", "a = $1::date, b = $1", noon)
    assert not advised(f"a = '{noon[0]}', b = '{noon[0]}'", "a = $1, b = $1", noon)
    assert advised("a = $1::date, b = $2::date", "a = $1::date, b = $1::date", noon)


def test_a_cast_of_a_bound_value_is_not_always_the_cast_of_its_text():
    assert advised("a = 2.5::int", "a = $1::int", ("2.5", "numeric"))
    assert not advised("a = 2.5::int", "a = $1::int", ("2.5", "float8"))  # 3, and 2
    late = "2020-01-01 23:00:00-05:00"
    assert not advised(f"a = '{late}'::date", "a = $1::date", (late, "timestamptz"))


def test_advice_for_indexes_serves_only_the_spelling_whose_tables_it_checks():
    query, bare = "SELECT a FROM north.t", "SELECT a FROM t"
    indexed = Entry(query, advice=Advice(query, {}, ""))
    matcher = Matcher([Entry(query, sent=bare, with_indexes=indexed)])
    assert list(matcher.matches(query))
    assert not list(matcher.matches(bare))  # Another session's `t` is not north's.


def test_a_list_becomes_an_array_only_where_that_is_the_same():
    unnested = {"advice": "a FROM unnest($1::int[]) a"}
    assert "CAST(ARRAY[1, 2] AS" in advised("a = ANY ($1)", "a IN (1, 2)", **unnested)
    assert not advised("a = ANY ($1)", "a IN (1.5, 2)", **unnested)


@pytest.mark.parametrize(
    ("held", "served", "other"),
    [
        ("{1,2}", "IN (2, 1)", "IN (1, 2, 3)"),
        ('{"a b",c}', "= ANY (ARRAY['c', 'a b'])", "IN ('a', 'c')"),
        (Span(excluding=("3",)), "= ANY ('{1, 2}')", "= ANY ('{1,3}')"),
        (Span(high="5"), "IN (1, 5)", "IN (1, 6)"),
        (Span(shortest=2), "IN (1, 5)", "IN (1)"),
    ],
)
def test_a_list_is_held_to_its_values(held, served, other):
    assert advised("a = ANY ($1)", f"a {served}", only_for=[{1: held}])
    assert not advised("a = ANY ($1)", f"a {other}", only_for=[{1: held}])


def targets(*statements):
    rows = [
        (sql, 1, None, *((sql, json.dumps(values)) if values else (None, None)))
        for sql, *values in statements
    ]
    frame = pd.DataFrame(rows, columns=["sql", "weight", "problem", "template", "parameters"])
    return [(" ".join(each.sql.split()), list(each.uses)) for each in targets_of(frame)]


def test_lists_of_any_length_give_one_template():
    query = "SELECT a FROM t WHERE b {} LIMIT {}".format
    expected = [(query("= ANY ($1)", "$2"), [("{1,2}", "5"), ("{3}", "6")])]
    assert targets([query("IN (1, 2)", 5)], [query("= ANY (ARRAY[3])", 6)]) == expected
    two, one = query("IN ($1, $2)", "$3"), query("IN ($1)", "$2")
    assert targets([two, "1", "2", "5"], [one, "3", "6"]) == expected
    page = query("= ANY ($1)", "{}").format
    assert targets([page(5), "{1,2}"], [page(6), "{3}"]) == expected


SPELLINGS = "@ @::int CAST(@_AS_bigint) -@ (@) '@' '@'::date date_'2024-01-0@' @.5 @::numeric(4,1)"
PLACES = "a_=_# a_IN_(#,#) a_IN_(#) a_=_ANY(ARRAY[#,#]) a_BETWEEN_#_AND_# a_*_#_>_b a_<>_ALL(#)"


@given(
    st.lists(
        st.tuples(*(st.sampled_from(each.split()) for each in (PLACES, SPELLINGS))), max_size=3
    ),
    st.sampled_from(["LIMIT @", "LIMIT @::int", "FETCH FIRST CAST(@ AS int) ROWS ONLY"]),
    st.booleans(),
)
def test_a_template_serves_the_statements_that_it_was_made_from(conditions, page, is_bound):
    where = "".join(f" AND {place.replace('#', spelling)}" for place, spelling in conditions)
    first, *pieces = f"SELECT a FROM t WHERE b{where} {page}".replace("_", " ").split("@")
    is_bound &= "'" not in where and ".5" not in where
    logged = []
    for value in "12":
        marks = (f"${n}" if is_bound else value for n in range(1, len(pieces) + 1))
        sql = first + "".join(map(str.__add__, marks, pieces))
        logged.append([sql, *[value] * (is_bound * len(pieces))])
    matcher = Matcher(Entry(sql, advice=Advice(sql, {}, "")) for sql, _ in targets(*logged))
    for sql, *values in logged:
        assert list(matcher.matches(sql, [*map(Argument, values)]))


VALUES = st.sampled_from(
    [
        *[
            "1",
            "25",
            "2.5",
            "-1",
            "1e3",
            "3000000000",
            "''",
            "'a'",
            "'a''b'",
            "E'a'",
            "'é'",
            "'1'::int",
            "$1",
            "1+1",
            "'",
        ],
        "'a'\n'b'",
    ]
)


@given(st.sampled_from(PLACES.split()), VALUES, VALUES, VALUES)
@example("a_=_#", "1", "25", "'a'")
def test_a_repeat_is_read_as_the_lexer_would(place, first, second, last):
    old, new = (
        f"SELECT 1 WHERE {place.replace('#', each)} OR b = {last}".replace("_", " ")
        for each in (first, second)
    )
    with suppress(QueryError):
        found = Recurrence(old, fingerprint(old)).read(new)
        assert found or (place, first, second) != ("a_=_#", "1", "25")
        if found:
            assert (found.words, facts(found)) == (fingerprint(new).words, facts(fingerprint(new)))


def facts(found):
    return [(s.text, s.kind, s.value, s.type, s.is_whole_operand) for s in found.scalars()]


PIECES = "( ) [ ] , :: - 1 'a' $1 cast as in not = any array interval day timestamp with extract"


@given(st.lists(st.sampled_from([*PIECES.split(), "from", ".", "is", "null"]), max_size=9))
def test_any_text_has_a_slot_for_each_gap_in_its_words(pieces):
    try:
        words, slots = fingerprint(sql := " ".join(["SELECT", *pieces]))
    except QueryError:
        return
    assert words.count(None) == len(slots)
    assert all(0 < each.start < each.stop <= len(sql) for each in slots)
