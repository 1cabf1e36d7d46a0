import pytest

from plancast.postgres.connection import read_only
from plancast.postgres.explain import explain

PLAYERS = "FROM people p JOIN batting b ON b.playerid = p.playerid"


def test_every_table_is_loaded_and_each_foreign_key_has_an_index(lahman):
    _, catalog = lahman
    assert len(catalog.tables) == 27
    assert sum(table.rows for table in catalog.tables) == 636_659
    linked = set()
    for table in catalog.tables:
        for key in table.foreign_keys:
            linked |= {table.name, key.table}
            assert key.columns in [index.columns[: len(key.columns)] for index in table.indexes]
    assert len(linked) == 27


@pytest.mark.parametrize(
    ("node", "sql"),
    [
        ("Seq Scan", "SELECT * FROM people WHERE weight > 150"),
        ("Index Scan", "SELECT * FROM people WHERE playerid = 'ruthba01'"),
        ("Index Only Scan", "SELECT playerid FROM people WHERE playerid < 'b'"),
        ("Bitmap Heap Scan", "SELECT * FROM batting WHERE teamid = 'SEA'"),
        ("Hash Join", f"SELECT * {PLAYERS}"),
        ("Nested Loop", f"SELECT * {PLAYERS} WHERE p.namelast = 'Ruth'"),
        ("Merge Join", f"SELECT * {PLAYERS} ORDER BY p.playerid LIMIT 1000"),
    ],
)
def test_every_scan_and_join_occurs(lahman, node, sql):
    dsn, catalog = lahman
    with read_only(dsn) as connection:
        plan = explain(connection, sql, {"search_path": catalog.search_path[0]})
    assert repr(node) in repr(plan)
