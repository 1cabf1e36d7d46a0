import pytest
from click.testing import CliRunner

from plancast.advice.stored import read_entries
from plancast.cli import cli
from plancast.postgres.advisor import Advisor
from plancast.postgres.connection import read_only
from plancast.postgres.statistics import read_catalog
from plancast.tuning.export import export

# Any plan of it as written joins some 600,000 rows.
FANS_OUT = (
    "SELECT b.q, count(*), avg(a.id) FROM a, b WHERE a.x = b.p AND a.k > {}"
    " GROUP BY b.q ORDER BY count(*) DESC, 1 LIMIT 5"
)


@pytest.fixture(scope="module")
def exported(tmp_path_factory, dsn, tune):
    folder = tmp_path_factory.mktemp("advice")
    export(folder, tune(folder, [FANS_OUT.format(k) for k in (1, 9)]), read_catalog(dsn))
    return folder


def test_a_join_that_fans_out_is_aggregated_first(exported):
    (entry,) = read_entries(exported)
    advice = entry.advice  # Either of two rules may group the table.
    assert any(f") {name}" in advice.sql and name in advice.hints for name in ("part1", "groups"))
    assert "a.k > $1" in advice.sql
    assert 3 * entry.advised_ms < entry.default_ms


def test_it_holds_for_other_values_and_passes_the_check(exported, dsn, execute):
    with read_only(dsn) as connection:
        cursor = connection.cursor()
        assert Advisor(exported).execute(cursor, FANS_OUT.format("%s"), [333])
        assert [each.name for each in cursor.description] == ["q", "count", "avg"]
        assert cursor.fetchall() == execute(dsn, FANS_OUT.format(333))
    checked = CliRunner().invoke(cli, ["check", "--dsn", dsn, str(exported)])
    assert checked.exit_code == 0, checked.output
