"""From a real server's pg_stat_statements to advice for the statements that it recorded."""

import json
from pathlib import Path

import pandas as pd
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from psycopg2.extensions import make_dsn

from plancast.advice.matching import Matcher
from plancast.advice.pinning import Advice
from plancast.advice.safety import left_open
from plancast.advice.spans import Span
from plancast.advice.stored import Entry, read_entries
from plancast.postgres.advisor import Advisor
from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import read_only
from plancast.postgres.copies import identified
from plancast.postgres.explain import explain
from plancast.postgres.recorded import NotRecorded, read_recorded
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import Run, stopwatch
from plancast.sql.binder import bind
from plancast.sql.normalized import parsable
from plancast.sql.parser import parse_select
from plancast.sql.printer import explainable
from plancast.sql.repair import plannable
from plancast.tuning.export import export
from plancast.tuning.general.advice import for_any_types
from plancast.tuning.proof import Prover
from plancast.tuning.run import tune_workload
from plancast.tuning.targets import targets_of, written_out
from plancast.tuning.values.fit import Means, fitted
from plancast.workloads.readers.statements import split_statements
from plancast.workloads.repaired import as_templates, made_plannable

SCHEMA = """
CREATE SCHEMA "Stats";
CREATE EXTENSION pg_stat_statements SCHEMA "Stats";
CREATE TYPE state AS ENUM ('open', 'paid');
CREATE TABLE shop AS
    SELECT n AS id, 'c' || n AS city, 'k' || n AS country FROM generate_series(1, 300) n;
ALTER TABLE shop ADD PRIMARY KEY (id);
CREATE TABLE sale AS
    SELECT i AS id, i % 5 + 1 AS shop_id, i % 10 AS n, i / 4.0 AS price, 'Sale ' || i AS title,
        date '2024-01-01' + i / 20 AS day, timestamptz '2024-01-01' + i * interval '1h' AS at,
        md5(i::text)::uuid AS uid, 'open'::state AS state, ARRAY['t' || i % 3] AS tags,
        jsonb_build_object('lang', (ARRAY['en', 'fr'])[i % 2 + 1], 'n', i % 3) AS doc
    FROM generate_series(1, 400) i;
CREATE FUNCTION nested() RETURNS bigint LANGUAGE plpgsql AS
    'BEGIN RETURN (SELECT max(id) FROM shop); END';
CREATE VIEW totals AS SELECT title, sum(price) AS total, max(id) AS last FROM sale GROUP BY 1;
CREATE ROLE watcher LOGIN;
GRANT SELECT ON shop, sale TO watcher;
ANALYZE
"""
# Five users wrote the first events, and hundreds of new ones the last.
EVENTS = """
CREATE TABLE event AS
    SELECT n AS id, CASE WHEN n > 97000 THEN 100 + n % 300 ELSE n % 5 END AS user_id
    FROM generate_series(1, 100000) n;
ALTER TABLE event ADD PRIMARY KEY (id);
CREATE INDEX ON event (user_id);
ALTER TABLE event ALTER user_id SET (n_distinct = 6), ALTER user_id SET STATISTICS 5;
ANALYZE event
"""
FIRST = "SELECT * FROM event WHERE user_id = %s ORDER BY id LIMIT %s"
STATEMENTS = split_statements(Path(__file__).with_name("normalized.sql").read_text())


@pytest.fixture(scope="module")
def recording(execute):
    preloaded = {"shared_preload_libraries": "pg_stat_statements"}
    with private_cluster(preloaded | {"pg_stat_statements.track": "all"}) as dsn:
        execute(dsn, SCHEMA)
        yield dsn, read_catalog(dsn)


@pytest.fixture
def record(recording, execute):
    dsn, catalog = recording

    def run(*statements):
        execute(dsn, 'SELECT "Stats".pg_stat_statements_reset()')
        return [execute(dsn, each) for each in statements], read_recorded(dsn, catalog, print)

    return run


@pytest.fixture(scope="module")
def watch(recording):
    with stopwatch(recording[0], ["public"]) as opened:
        yield opened


@pytest.mark.parametrize("sql", [each.text for each in STATEMENTS], ids=lambda sql: sql[7:60])
def test_normalized_text_is_planned_run_and_matched(recording, record, watch, sql):
    dsn, catalog = recording
    (rows,), queries = record(sql)
    with read_only(dsn) as connection:
        assert explain(connection, made_plannable(queries, catalog)["sql"][0], {})
    (target,) = targets_of(as_templates(queries, catalog, 1))
    query, values = bind(target.sql, catalog), ()
    if target.lacks_values:
        values = fitted(query, watch, Means(), {}, 60_000).sets[0]
    assert watch.rows(written_out(target.sql, values), 5000)
    entry = Entry(target.sql, advice=Advice(explainable(query), {}, ""), rests_on=left_open(query))
    entry.general = for_any_types(catalog, entry)
    (match,) = Matcher([entry]).matches(sql)
    assert rows and sorted(map(repr, watch.rows(match.sql, 5000))) == sorted(map(repr, rows))


@given(
    st.lists(
        st.sampled_from(
            [
                *("date $", "interval $ day", "timestamp(3) with time zone $", "public.state $"),
                *("extract($ FROM date $)", "a IN ($ /*, ... */)", "ARRAY[$ /*, ... */]", "$"),
                *("character varying(3) $", "a AT TIME ZONE $", "a LIKE $ ESCAPE $", "'date $'"),
            ]
        ),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from([", ", " || ", " AND ", " /* date $1 */ , "]),
)
def test_any_mixture_of_normalized_forms_parses(forms, between):
    first, *rest = ("SELECT " + between.join(f"({each})" for each in forms)).split("$")
    repaired = parsable(first + "".join(f"${n}{each}" for n, each in enumerate(rest, start=1)))
    assert parse_select(repaired) and parsable(repaired) == repaired


def test_a_squashed_list_is_a_list_and_joins_the_others(recording):
    texts = [f"SELECT n FROM sale WHERE id IN ({e}) LIMIT $3" for e in ("$1 /*, ... */", "$1, $2")]
    queries = pd.DataFrame({"sql": texts, "weight": 2.0, "problem": None})
    (target,) = targets_of(as_templates(queries, recording[1], 2))
    assert (target.sql, target.weight) == ("SELECT n FROM sale WHERE id = ANY ($1) LIMIT $2", 4)


def test_a_squashed_list_in_a_key_is_spelled_as_group_by_has_it(recording):
    sql = "SELECT n IN ({}), count(*) FROM sale GROUP BY n IN (1, -2, 3)"
    repaired = plannable(sql.format("$1 /*, ... */"), recording[1])
    assert repaired.split() == sql.format("1, -2, 3").split()


def test_values_are_near_the_recorded_rows(recording, watch):
    query = bind("SELECT id FROM sale WHERE id >= $1 AND id < $2", recording[1])
    for rows in (4, 150):
        found = fitted(query, watch, Means(rows=rows), {}, 20_000)
        assert rows / 3.4 < found.measured.rows < rows * 3.4
        assert all(int(low) < int(high) for low, high in found.sets)


def test_bound_values_keep_types_that_work(recording, watch):
    template = "SELECT id FROM sale WHERE ($1 IS NULL OR n > $2) AND day > current_date - $3"
    row = {"sql": "", "template": template, "parameters": json.dumps(["5", "8", "9000"])}
    queries = pd.DataFrame([row | {"weight": 1.0, "problem": None}])
    (target,) = targets_of(as_templates(queries, recording[1], 1))
    assert watch.analyze(Run(target.sql, {}, *target.uses), 5000)[1]["Plan"]["Actual Rows"] == 40


def test_only_the_applications_own_queries_are_taken(recording, record, execute):
    dsn, catalog = recording
    utility = "EXPLAIN ANALYZE SELECT min(n) FROM sale", "ALTER ROLE watcher PASSWORD 'secret'"
    others = "SELECT nested()", "SELECT count(*) FROM pg_class", "SELECT 1", *utility
    record(*others, "UPDATE sale SET n = 0 WHERE day < date '1999-01-01'", "TABLE shop")
    for role in (dsn, make_dsn(dsn, user="watcher")):
        with stopwatch(role, ["public"]) as watch:
            watch.fetch(Run("SELECT n FROM sale WHERE id = $1", {}, ["1"]), 5000)
            watch.fetch(Run("TABLE shop", {}), 5000)
    queries = read_recorded(dsn, catalog, print).sort_values("sql")
    assert list(queries["sql"]) == ["SELECT 1 FROM sale WHERE day < date $1", "TABLE shop"]
    assert list(queries["weight"]) == [1, 1] and list(queries["total_rows"]) == [0, 300]


def test_what_keeps_the_view_from_being_read_is_named(recording, record, execute, new_database):
    dsn, catalog = recording
    watcher, said = make_dsn(dsn, user="watcher"), []

    def fails(dsn, remedy):
        with pytest.raises(NotRecorded, match=remedy):
            read_recorded(dsn, catalog, print)

    with pytest.raises(NotRecorded, match="let the application run"):
        record("SELECT 1")
    fails(make_dsn(dsn, dbname="template1"), "enable it, run `CREATE EXTENSION")
    fails(bare := new_database("unrecorded", "SELECT"), "restart the server, then run `CREATE")
    execute(bare, "CREATE EXTENSION pg_stat_statements")
    fails(bare, "until you add pg_stat_statements to shared_preload_libraries")
    record("TABLE shop")
    fails(watcher, 'USAGE on schema "Stats"')
    execute(dsn, 'GRANT USAGE ON SCHEMA "Stats" TO watcher')
    fails(watcher, 'GRANT pg_read_all_stats TO "watcher"')
    execute(watcher, "TABLE sale")
    assert list(read_recorded(watcher, catalog, said.append)["sql"]) == ["TABLE sale"]
    assert "are hidden" in said[1]


def test_advice_from_drawn_values_serves_the_real_ones_and_spares_the_others(
    tmp_path, recording, execute, settings
):
    dsn = recording[0]
    execute(dsn, f'{EVENTS}; SELECT "Stats".pg_stat_statements_reset()')
    for user in (150, 250, 350):
        execute(dsn, FIRST % (user, 1))
    catalog = read_catalog(dsn)
    own = settings.model_copy(update={"out": str(tmp_path), "patience": 12})
    queries = read_recorded(dsn, catalog, print)
    export(tmp_path, tune_workload([identified(dsn)], catalog, queries, own, None, 0), catalog)
    (entry,) = read_entries(tmp_path)
    assert "drawn" in entry.drawn and entry.drawn in (tmp_path / "sql/query_001.sql").read_text()
    assert isinstance(entry.only_for[0][1], Span)
    advisor = Advisor(tmp_path)
    with read_only(dsn) as connection:
        cursor = connection.cursor()
        assert advisor.execute(cursor, FIRST, [251, 1]) and cursor.fetchall() == [(97051, 251)]
        assert not advisor.execute(cursor, FIRST, [3, 1]) and cursor.fetchall() == [(3, 3)]
    with psycopg.connect(dsn) as connection:  # It binds its values on the server.
        assert advisor.execute(connection.cursor(), FIRST, [252, 1])
    assert not read_recorded(dsn, catalog, print)["sql"].str.contains("locked").any()
    with stopwatch(dsn, ["public"]) as watch:
        prover = Prover(watch, own.proof, lambda: 20_000)
        assert prover.prove_again(bind(entry.query, catalog), entry, 2).only_for == entry.only_for
