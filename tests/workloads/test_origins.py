"""What a workload says of a query besides its text: its name, its place, the write behind it."""

import json

import pytest

from plancast.workloads.readers.workload import read_workload

SECRET = "hunter2"


@pytest.fixture
def read(tmp_path):
    def read(text, name="q.sql"):
        (tmp_path / name).write_text(text)
        return read_workload(tmp_path / name, "db", with_writes=True)[0].fillna({"name": ""})

    return read


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("-- Licence\n\n-- Open orders\n-- by day\nTABLE t", "Open orders"),
        ("/**\n * Select the open orders\n */\nTABLE t", "Select the open orders"),
        ("-- name: ListOrders :many\nTABLE t", "ListOrders"),
        ("TABLE t /*action='show',controller='my%20orders'*/", "my orders#show"),
        ("/*application:Shop,controller:orders,action:index*/ TABLE t", "orders#index"),
        ("TABLE u; -- of the other\nTABLE t", ""),
        (f"-- alter role r password '{SECRET}'\nTABLE t", ""),
        ("/*+ SeqScan(t) */ TABLE t", ""),
        ("-- Slow\nEXPLAIN (ANALYZE, BUFFERS) TABLE t", "Slow"),
        ("explain analyse verbose TABLE t", ""),
    ],
)
def test_a_comment_names_its_query(read, text, name):
    last = read(text).iloc[-1]
    line = text.partition("TABLE t")[0].count("\n") + 1
    assert (last["sql"], last["name"], last["source"]) == ("TABLE t", name, f"q.sql:{line}")


@pytest.mark.parametrize("mark", [":id", "?", "%s", "%(id)s"])
def test_a_drivers_placeholder_is_numbered(read, mark):
    (sql,) = read(f"SELECT a::text, b ? 'k' FROM t WHERE id = {mark}")["sql"]
    assert sql.split() == [
        "SELECT",
        "a::text,",
        "b",
        "?",
        "'k'",
        "FROM",
        "t",
        "WHERE",
        "id",
        "=",
        "$1",
    ]


@pytest.mark.parametrize(
    ("write", "select"),
    [
        ("UPDATE ONLY t x SET a = '@' WHERE id = 1 RETURNING '@'", "ONLY t x WHERE id = 1"),
        ("UPDATE t SET a = (SELECT '@' FROM u WHERE b) FROM u WHERE c", "t, u WHERE c"),
        ("UPDATE t SET a = b IS DISTINCT FROM '@' /* @ */ WHERE c", "t WHERE c"),
        (
            "EXPLAIN ANALYZE DELETE FROM t USING u JOIN v USING (k) WHERE c",
            "t, u JOIN v USING (k) WHERE c",
        ),
        ("UPDATE t SET a = '@' WHERE id = :id", "t WHERE id =  $1"),
        ("UPDATE t SET a = v.a FROM (VALUES (1, '@')) v (id, a) WHERE t.id = v.id", None),
        ("WITH v AS (SELECT '@' AS a) UPDATE t SET a = v.a FROM v WHERE c", None),
        ("WITH i AS (INSERT INTO u VALUES ('@') RETURNING 1) DELETE FROM t WHERE c", None),
        ("UPDATE t SET a = $1 WHERE d > date $2", "t WHERE d > date $1"),
        (
            "UPDATE t SET a = '@' WHERE id IN (TABLE u LIMIT 1 FOR UPDATE OF u SKIP LOCKED)",
            "t WHERE id IN (TABLE u LIMIT 1)",
        ),
        ("UPDATE t SET a = '@'", None),
        ("DELETE FROM t WHERE CURRENT OF c", None),
        ("DELETE FROM t WHERE c\nALTER ROLE r PASSWORD '@'", None),
    ],
)
def test_a_write_leaves_only_the_select_of_its_rows(read, write, select):
    queries = read(f"TABLE t;\n{write.replace('@', SECRET)}")
    kind = "UPDATE" if "UPDATE" in write else "DELETE"
    expected = [[f"SELECT 1 FROM {select}", kind]] if select else []
    assert queries[["sql", "write"]].to_numpy().tolist()[1:] == expected
    assert SECRET not in queries.to_csv()


def test_a_logged_write_keeps_only_the_values_of_its_conditions(read):
    (row,) = read(
        "[1] LOG:  duration: 9.0 ms  execute a: UPDATE t SET pin = $1 WHERE id = $2\n"
        f"[1] DETAIL:  parameters: $1 = '{SECRET}', $2 = '7'\n",
        "a.log",
    ).itertuples()
    assert (row.template, json.loads(row.parameters)) == ("SELECT 1 FROM t WHERE id = $1", ["7"])
    assert (row.write, row.total_ms) == ("UPDATE", 9) and SECRET not in repr(row)
