import random
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pyarrow as pa
import pytest

from plancast.errors import PlancastError
from plancast.postgres.load import load_tables
from plancast.postgres.statistics import read_catalog
from plancast.workloads.tables import KeyReference, Keys, TableData, Tables

SCHEMAS = "SELECT nspname FROM pg_namespace WHERE nspname LIKE 'plancast%'"


def shop(owners=(1, 2), pets=(1, 2, 2)):
    key = KeyReference(("owner",), "owners", ("id",))
    return Tables(
        {
            "Shop": (
                TableData("pets", pa.table({"owner": pets}), Keys(foreign=(key,))),
                TableData("owners", pa.table({"id": owners}), Keys(primary=("id",))),
            )
        }
    )


@pytest.fixture
def database(database_with):
    return database_with("CREATE TABLE owners AS SELECT 'mine' AS id")


def test_rows_and_odd_names_arrive_unchanged(database):
    texts = ["", None, 'a,"b"\r\n', "\\.", "\n\\.\n", "\\N", "NULL", "é 東", "'); DROP TABLE x; --"]
    numbers = [0.1, None, float("inf"), 1e-300, -1.0, 2.0, 3.0, 4.0, 5.0]
    rows = pa.table({'a "%s"': texts, "order": numbers, "day": [date(1871, 5, 4)] * 9})
    tables = Tables({"it's; odd": (TableData("x y", rows, Keys(indexes=(('a "%s"',),))),)})
    [(schema,)] = load_tables(database.dsn, tables).values()
    expected = [tuple(row.values()) for row in rows.to_pylist()]
    assert database.run(f'SELECT * FROM "{schema}"."x y"') == expected


def test_loading_again_does_nothing_and_other_schemas_are_untouched(database):
    first = load_tables(database.dsn, shop())
    identity = f"SELECT '{first['Shop'][0]}.pets'::regclass::oid"
    before = database.run(identity)
    assert load_tables(database.dsn, shop()) == first
    assert database.run(identity) == before
    assert load_tables(database.dsn, shop(pets=(1,))) != first
    assert database.run("SELECT * FROM public.owners") == [("mine",)]


def test_concurrent_runs_share_one_schema(database):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: load_tables(database.dsn, shop()), range(4)))
    assert [result["Shop"] for result in results] == database.run(SCHEMAS) * 4


def test_a_failed_load_leaves_no_schema(database):
    with pytest.raises(PlancastError, match="unique index"):
        load_tables(database.dsn, shop(owners=(1, 1)))
    assert database.run(SCHEMAS) == []


def test_a_schema_without_the_mark_is_not_ours(database):
    [(schema,)] = load_tables(database.dsn, shop()).values()
    database.run(f"COMMENT ON SCHEMA {schema} IS NULL")
    with pytest.raises(PlancastError, match="did not load"):
        load_tables(database.dsn, shop())
    assert database.run(f"SELECT count(*) FROM {schema}.pets") == [(3,)]


@pytest.mark.parametrize(("pets", "valid"), [((1, 2), True), ((1, 3), False)])
def test_a_broken_foreign_key_is_still_known_to_the_planner(database, pets, valid):
    catalog = read_catalog(database.dsn, load_tables(database.dsn, shop(pets=pets)))
    assert database.run("SELECT convalidated FROM pg_constraint WHERE contype = 'f'") == [(valid,)]
    assert [key.table for key in catalog.find("pets").foreign_keys] == ["owners"]


def test_two_loads_of_more_rows_than_analyze_samples_give_one_catalog(database_with):
    generator = random.Random(0)
    values = [int(generator.expovariate(1 / 5000)) for _ in range(70_000)]
    tables = Tables({"big": (TableData("t", pa.table({"n": values}), Keys()),)})
    first, second = (
        read_catalog(each.dsn, load_tables(each.dsn, tables))
        for each in (database_with(), database_with())
    )
    assert first == second
    table = first.find("t")
    statistics = table.column["n"].statistics
    assert table.rows == len(values)
    assert table.visible_fraction > 0.8  # Newer servers leave some empty pages at the end.
    assert round(-statistics.distinct * table.rows) == len(set(values))
    assert len(statistics.histogram) == 101
