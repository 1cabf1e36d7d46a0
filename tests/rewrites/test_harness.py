"""The harness must catch rules that are wrong in the well-known ways."""

import pytest
from msgspec.structs import replace

from plancast.rewrites.rewrite import Rewrite, changes_by
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    Call,
    Column,
    Form,
    Join,
    Op,
    Output,
    Range,
    Select,
    Sublink,
    Subquery,
)
from plancast.sql.walk import equality_of, outer_columns, relations_of, substituted, walk


def not_in_to_not_exists(node, facts):
    """Wrong where either side may be null."""
    for each in getattr(node, "where", ()):
        match each:
            case Form("not", (Sublink("any", Select() as inner, tested),)):
                equal = Op("=", (inner.outputs[0].expr, tested))
                exists = Sublink("exists", replace(inner, where=(*inner.where, equal)))
                yield Rewrite(substituted(node, {each: Form("not", (exists,))}))


def count_to_grouped_join(node, facts):
    """Wrong where no row matches: the count becomes null, and not zero."""
    if not (isinstance(node, Select) and len(node.from_items) == 1) or node.group:
        return
    for each in walk(node, into_blocks=False):
        match each:
            case Sublink(
                "scalar", Select(outputs=(Output(Call("count") as n),), where=(on,)) as inner
            ):
                ours = {relation.range for relation in relations_of(*node.from_items)}
                if (
                    (pair := equality_of(on))
                    and outer_columns(inner) == [pair[1]]
                    and pair[1].range in ours
                ):
                    own, outputs = Range("counted"), (Output(pair[0], "key"), Output(n, "n"))
                    grouped = replace(inner, where=(), outputs=outputs, group=pair[:1])
                    right, link = (
                        Subquery(own, grouped, grouped.names),
                        (Column(own, "key"), pair[1]),
                    )
                    joined = Join("left", node.from_items[0], right, (Op("=", link),))
                    yield Rewrite(
                        replace(substituted(node, {each: Column(own, "n")}), from_items=(joined,))
                    )


def difference(harness, rule, sql):
    written = harness.candidate(sql)
    (change,) = changes_by(rule, Facts(written.query))
    return harness.difference(written, [written.after([change])])


@pytest.mark.parametrize(
    ("tested", "listed", "is_wrong"),
    [("id", "item_id", True), ("size", "client_id", True), ("id", "client_id", False)],
)
def test_not_in_differs_from_not_exists_just_where_a_column_is_nullable(
    harness, tested, listed, is_wrong
):
    sql = f"SELECT id FROM item WHERE {tested} NOT IN (SELECT {listed} FROM sale)"
    assert bool(difference(harness, not_in_to_not_exists, sql)) == is_wrong


@pytest.mark.parametrize(("test", "is_wrong"), [("= 0", True), ("< 2", True), ("> 0", False)])
def test_a_count_that_loses_its_zero_differs_just_where_zero_passes(harness, test, is_wrong):
    sql = f"SELECT id FROM client c WHERE (SELECT count(*) FROM sale WHERE client_id = c.id) {test}"
    assert bool(difference(harness, count_to_grouped_join, sql)) == is_wrong


@pytest.mark.parametrize("rule", [not_in_to_not_exists, count_to_grouped_join])
def test_random_queries_catch_both_with_no_case(harness, rule):
    found = harness.random_difference([rule], 100)
    assert found and "Error" not in found


@pytest.mark.parametrize(
    "other",
    [
        "id AS key FROM item ORDER BY 1",
        "id::bigint FROM item ORDER BY 1",
        "id FROM item ORDER BY 1 DESC",
    ],
)
def test_names_types_and_order_count_too(harness, other):
    written = harness.candidate("SELECT id FROM item ORDER BY id")
    assert harness.difference(written, [harness.candidate(f"SELECT {other}")])


@pytest.mark.parametrize(
    ("other", "is_wrong"),
    [
        ("id FROM sale ORDER BY quantity, id DESC LIMIT 3", False),
        ("id FROM sale ORDER BY quantity, id LIMIT 3", False),
        ("id FROM sale ORDER BY quantity LIMIT 2", True),
        ("id FROM sale ORDER BY quantity LIMIT 3 OFFSET 1", True),
        ("id + 1 AS id FROM sale ORDER BY quantity LIMIT 3", True),
    ],
)
def test_ties_may_be_settled_otherwise_and_nothing_else_may(harness, other, is_wrong):
    written = harness.candidate("SELECT quantity, id FROM sale ORDER BY quantity LIMIT 3")
    found = harness.difference(written, [harness.candidate(f"SELECT quantity, {other}")])
    assert bool(found) == is_wrong
