import pytest

from plancast.sql.catalog import (
    Attribute,
    Catalog,
    ForeignKey,
    Index,
    Partition,
    Partitioning,
    Statistics,
    Table,
)
from plancast.workloads.generator.foreign_keys import find_links


def table(name, columns, unique=(), indexed=(), schema="public", rows=1000, **more):
    """Columns are integers unless written as `name:type`, or given as Column."""
    if isinstance(columns, str):
        columns = [Attribute(*f"{each}:int4".split(":")[:2]) for each in columns.split()]
    indexes = [Index(key, tuple(key.split()), unique=key in unique) for key in (*unique, *indexed)]
    return Table(schema, name, tuple(columns), rows=rows, indexes=tuple(indexes), **more)


def numbers(name, low, high, distinct):
    return Attribute(
        name, "int4", False, Statistics(0, 4, distinct, histogram=(str(low), str(high)))
    )


def catalog(*tables):
    return Catalog(tables, {"db": ("public",)})


def links(*tables, sqls=()):
    return sorted(
        str(link).removesuffix(" (inferred)") for link in find_links(catalog(*tables), sqls)
    )


@pytest.mark.parametrize(
    ("target", "key", "column"),
    [
        ("users", "id", "user_id"),
        ("users", "id", "lastreviewinguserid"),
        ("categories", "id", "category_id"),
        ("addresses", "id", "BillingAddressID"),
        ("auth_user", "id", "user_id"),
        ("genre_type", "id", "genre_id"),
        ("shops", "id", "id_shop"),
        ("persons", "memberid", "memberid"),
        ("books", "isbn", "isbn"),
    ],
)
def test_a_name_leads_to_its_key(target, key, column):
    found = links(table(target, f"{key} size", [key]), table("notes", f"id {column} size", ["id"]))
    assert found == [f"notes.{column} -> {target}.{key}"]


def test_prefixed_names_need_neither_keys_nor_rows():
    assert links(
        table("vendor", "v_vendkey v_name:text"),
        table("vendor_address", "va_address_sk va_city:text"),
        table("day_dim", "d_day_sk d_year"),
        table("sales", "sa_vendkey sa_ship_addr_sk sa_paid_day_sk sa_net_paid:numeric"),
    ) == [
        "sales.sa_paid_day_sk -> day_dim.d_day_sk",
        "sales.sa_ship_addr_sk -> vendor_address.va_address_sk",
        "sales.sa_vendkey -> vendor.v_vendkey",
    ]


def test_a_parent_is_a_row_of_the_same_table():
    assert links(table("nodes", "id parent_id", ["id"])) == ["nodes.parent_id -> nodes.id"]


def test_a_composite_key_is_joined_whole():
    assert links(
        table("squads", "clubid seasonid wins", ["clubid seasonid"]),
        table("goals", "seasonid clubid minute", indexed=["clubid seasonid"]),
    ) == ["goals.(clubid, seasonid) -> squads.(clubid, seasonid)"]


def test_a_column_that_is_unique_itself_can_still_refer():
    badges = table("badges", [numbers("id", 1, 500, -1), numbers("introtopicid", 3, 800, -1)])
    topics = table("topics", [numbers("id", 1, 1000, -1)], ["id"])
    assert links(badges, topics) == ["badges.introtopicid -> topics.id"]


def test_types_and_statistics_overrule_a_name():
    users = table("users", [numbers("id", 1, 1000, -1)], ["id"])
    assert links(users, table("visits", "user_id:text")) == []
    assert links(users, table("visits", [numbers("user_id", 5000, 9000, 400)])) == []
    assert links(users, table("visits", "users")) == []


def test_statistics_find_a_key_that_no_name_leads_to():
    assert links(
        table("title", [numbers("id", 1, 25_000, -1)], ["id"], rows=25_000),
        table("studio", [numbers("id", 1, 900, -1)], ["id"]),
        table("reviews", [numbers("film_id", 7, 24_990, 800)], indexed=["film_id"]),
    ) == ["reviews.film_id -> title.id"]


def test_each_link_names_its_origin():
    declared = ForeignKey(("boss",), "public", "staff", ("id",))
    assert links(
        table("staff", "id boss desk", ["id"], foreign_keys=(declared,)),
        table("rooms", "nr staff_id", ["nr"]),
        sqls=[
            "SELECT 1 FROM rooms, (SELECT desk AS d FROM staff) s WHERE nr = d",
            "SELECT nonsense",
        ],
    ) == [
        "rooms.staff_id -> staff.id",
        "staff.boss -> staff.id (declared)",
        "staff.desk -> rooms.nr (queries)",
    ]


def test_partitions_and_unreadable_tables_are_left_out():
    first = Partition("public", "events_1", ())
    assert links(
        table("users", "id", ["id"]),
        table("events", "user_id", partitioning=Partitioning("list", ("user_id",), (first,))),
        table("events_1", "user_id"),
        table("secrets", "user_id", readable=False),
    ) == ["events.user_id -> users.id"]


def test_links_grow_with_the_tables_and_stay_in_their_schema():
    tables = [
        table(name, columns, ["id"], schema=f"tenant{number}")
        for number in range(1000)
        for name, columns in (("users", "id"), ("orders", "id user_id"))
    ]
    found = find_links(catalog(*tables))
    assert len(found) == 1000
    assert all(link.source.schema == link.target.schema for link in found)
