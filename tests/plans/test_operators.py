import pytest

from plancast.plans.operators import input_text, operator_set_key, operators_of
from plancast.sql.binder import bind
from plancast.sql.catalog import Attribute, Catalog, Table


def table(name, columns, schema="public", **more):
    return Table(schema, name, tuple(Attribute(each, "int4") for each in columns.split()), **more)


CATALOG = Catalog(
    (
        table("a", "id x"),
        table("b", "id a_id y"),
        table("c", "id b_id z"),
        table("a", "id w", schema="other"),
        table("Größe", "Wert"),
        table("v", "id y", kind="view", definition="SELECT a.id, y FROM a, b WHERE a.id = a_id"),
    ),
    {"db": ("public",)},
)


def encoded(sql, all_operators=False):
    return input_text(operators_of(bind(sql, CATALOG), all_operators))


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT * FROM a", "scan a"),
        ("SELECT 1 FROM A WHERE X > 1 AND x < 5 AND id = 2", "scan a.x,a.id"),
        ("SELECT 1 FROM a, b WHERE a.id = a_id AND x = y", "join a.id-b.a_id,a.x-b.y"),
        ("SELECT 1 FROM a, b WHERE a.id = a_id AND y = x", "join a.id-b.a_id,a.x-b.y"),
        ("SELECT id FROM a JOIN b USING (id)", "join a.id-b.id"),
        ("SELECT id FROM a NATURAL JOIN b WHERE id = 1", "join a.id-b.id scan a.id"),
        ("SELECT 1 FROM a p, a q WHERE p.id < q.x", "join a.id-a.x"),
        ("SELECT 1 FROM a, b WHERE x = 1 OR y = 2", "join a.x-b.y"),
        ("SELECT 1 FROM a, other.a WHERE public.a.id = other.a.w", "join a.id-other.a.w"),
        ('SELECT 1 FROM "Größe" WHERE "Wert" = 1', "scan Größe.Wert"),
        ("SELECT 1 FROM a t(k, l) WHERE l = 1", "scan a.x"),
        ("SELECT 1 FROM a WHERE id IN (SELECT a_id FROM b)", "join a.id-b.a_id scan a scan b"),
        (
            "SELECT 1 FROM a WHERE EXISTS (SELECT FROM b WHERE a_id = a.id AND y = 1)",
            "scan a join b.a_id-a.id scan b.y",
        ),
        ("SELECT 1 FROM a WHERE x > (SELECT max(y) FROM b)", "scan a.x scan b"),
        (
            "WITH w(k) AS (SELECT a_id FROM b) SELECT 1 FROM a JOIN w ON k = id",
            "join b.a_id-a.id scan b",
        ),
        ("SELECT 1 FROM a, LATERAL (SELECT 1 FROM b WHERE y = x) l", "join b.y-a.x scan b"),
        ("SELECT 1 FROM v WHERE y = 1", "scan v.y join a.id-b.a_id"),
        ("SELECT 1 FROM a WHERE x IN ($1,$2)", "scan a.x"),
    ],
)
def test_input_encoding(sql, expected):
    assert encoded(sql) == expected


def test_all_operators_follow_the_joins_and_scans():
    sql = (
        "SELECT DISTINCT x, count(*) FROM a GROUP BY 1 UNION SELECT id, y FROM b ORDER BY 2 LIMIT 3"
    )
    assert encoded(sql, True) == "union sort limit scan a aggregate a.x distinct a.x scan b"


def test_a_window_is_no_aggregate():
    assert encoded("SELECT sum(x) OVER () FROM a", True) == "scan a"
    assert encoded("SELECT sum(sum(x)) OVER () FROM a", True) == "scan a aggregate"


def test_key_ignores_order_aliases_and_literals():
    def key(sql):
        return operator_set_key(operators_of(bind(sql, CATALOG), False))

    first = key("SELECT 1 FROM a JOIN b ON a.id = b.a_id WHERE x = 1 AND y = 2")
    assert first == key("SELECT * FROM b p, a q WHERE p.y > 7 AND p.a_id = q.id AND q.x < 0")
    assert first != key("SELECT 1 FROM a JOIN b ON a.id = b.a_id WHERE x = 1")
