import pytest
from click.testing import CliRunner

from plancast.cli import cli
from plancast.errors import PlancastError
from plancast.postgres.statistics import read_catalog
from plancast.tuning.own_rewrite import compare_files
from plancast.tuning.query_file import read_query_file

SLOW = "SELECT id, (SELECT count(*) FROM a WHERE k = b.k) AS n FROM b WHERE id <= 40 ORDER BY id"
FAST = (
    "SELECT id, n FROM b JOIN (SELECT k, count(*) AS n FROM a GROUP BY k) g USING (k)"
    " WHERE id <= 40 ORDER BY id"
)
FEW = "SELECT id, k FROM b WHERE id < 4"
TIED = "SELECT id FROM (SELECT * FROM b ORDER BY id{} OFFSET 0) b ORDER BY p LIMIT 2"


@pytest.fixture
def files(tmp_path, monkeypatch):
    def write(old, new):
        paths = tmp_path / "old.sql", tmp_path / "new.sql"
        for path, sql in zip(paths, (old, new), strict=True):
            path.write_bytes(sql.encode() if isinstance(sql, str) else sql)
        return tuple(path.relative_to(tmp_path) for path in paths)

    monkeypatch.chdir(tmp_path)
    return write


@pytest.fixture
def compare(dsn, settings, files):
    def run(old, new, values=(), ties="same", **limits):
        proof = settings.proof.model_copy(update=limits)
        found = compare_files(dsn, files(old, new), values, proof, ties)
        return found.result, "\n".join(found.lines)

    return run


@pytest.fixture(scope="module")
def catalog(dsn):
    return read_catalog(dsn)


def test_the_exit_status_tells_the_outcomes_apart(dsn, files):
    def run(old, new):
        paths = map(str, files(old, new))
        return CliRunner().invoke(cli, ["compare", "--dsn", dsn, "--require-gain", *paths])

    faster, slower = run(SLOW, FAST), run(FAST, SLOW)
    assert faster.exit_code == 0 and "Same result: 40 rows, in the same order" in faster.output
    assert "x as fast" in faster.output and "on this data only" in faster.output
    assert slower.exit_code == 3 and "new.sql is SLOWER" in slower.output
    assert run(FEW, f"{FEW} LIMIT 0").exit_code == 1 and run(FEW, "TABLE nowhere").exit_code == 2


@pytest.mark.parametrize(
    ("new", "said"),
    [
        (f"{FEW} UNION ALL SELECT 1, NULL ORDER BY id", "Only in new.sql (1):\n  1 | NULL"),
        (f"{FEW} UNION ALL SELECT 1, 1 ORDER BY id", "old.sql gives 3 rows, and new.sql 4"),
        (f"{FEW} ORDER BY id DESC", "DIFFERENT order"),
        ("SELECT id, k::text AS j FROM b", "is k integer in old.sql, and j text in new.sql"),
        ("SELECT 1", "old.sql has 2 columns, and new.sql 1 column"),
        ("SELECT id, k / (id - id) FROM b", "new.sql: a run failed: division by zero"),
    ],
)
def test_a_difference_is_named(compare, new, said):
    result, text = compare(f"{FEW} ORDER BY id, k", new)
    assert result == "other" and said in text


def test_other_ties_pass_only_if_they_are_allowed(compare):
    old, new = TIED.format(""), TIED.format(" DESC")
    result, text = compare(old, new)
    assert result == "other" and "Only ties differ" in text
    assert compare(old, new, ties="any")[0] == "same"
    assert compare(old, new.replace("BY p", "BY -p"), ties="any")[0] == "other"


def test_weak_evidence_is_called_that(compare):
    old = "SELECT id FROM b WHERE id = $1"
    result, text = compare(f"{old} ORDER BY id", old, values=("-1",))
    assert result == "same" and "Neither returns a row" in text and "has no ORDER BY" in text
    with pytest.raises(PlancastError, match="takes 1 value and is given 0"):
        compare(old, old)


def test_a_query_that_is_stopped_or_writes_is_not_compared(compare):
    with pytest.raises(PlancastError, match=r"but old\.sql was stopped after .* Raise --timeout"):
        compare("SELECT count(*) FROM a, b, c", "SELECT 1::bigint AS count", timeout=0.2)
    with pytest.raises(PlancastError, match=r"old\.sql: .* read-only"):
        compare("SELECT sneaky()", "SELECT sneaky()")


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff-- mine\r\nset JIT to off;\r\n\r\n{FEW}",
        f"\\timing\nBEGIN;\nSET LOCAL jit = 'off';\n{FEW};\nCOMMIT;\n",
        f"```sql\nSET jit = off;\n{FEW};\nRESET jit;\n```\n",
    ],
)
def test_a_file_is_read_as_people_save_it(files, catalog, text):
    assert read_query_file(files(text, "")[0], catalog)[1:3] == (FEW, {"jit": "off"})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("-- nothing", "holds no query"),
        (f"{FEW};\n{FEW}", "line 2, column 1: a statement follows the query"),
        ("WITH gone AS (DELETE FROM b RETURNING id) TABLE gone", "DELETE is not run"),
        ("SELECT nextval('counter')", "volatile"),
        (f"SET transaction_read_only = off; {FEW}", "only a planner setting"),
        ("SELECT\n  nope FROM b", 'line 2, column 3: no column "nope"'),
        (FEW.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_is_not_one_query_is_refused(files, catalog, text, said):
    with pytest.raises(PlancastError, match=said):
        read_query_file(files(text, "")[0], catalog)
