"""An output folder loses nothing: no file of the user's, and no advice that still holds."""

import pytest
from click.testing import CliRunner

from plancast.advice.stored import read_entries
from plancast.cli import cli
from plancast.errors import PlancastError
from plancast.postgres.statistics import read_catalog
from plancast.tuning.export import check_folder, export
from plancast.tuning.summary import summary

FEES = "SELECT sum(l.fee) FROM loan l JOIN hold h ON h.reader_id = l.reader_id"
MODEL_FILES = ["predictor/notes.txt", "predictor/catalog.json", "predictor", ".replaced/a"]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def tune_into(tune, library):
    def run(folder, statements, **changes):
        tuned = tune(folder, statements, dsns=[library], **changes)
        export(folder, tuned, read_catalog(library))
        return read_entries(folder), "\n".join(summary(tuned))

    return run


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("tune", name) for name in ("sql/query_1.sql", "hints/query_001.sql", "sql")),
        *(("tune", name) for name in ("report.html", "catalog.json", "advice.jsonl", ".draft/a")),
        *(("tune", f"measurements{part}.jsonl") for part in ("", ".2", ".outdated")),
        *(("tune", f"model/{name}") for name in MODEL_FILES),
        *(("train", name) for name in (*MODEL_FILES, ".draft/a")),
    ],
)
@pytest.mark.parametrize("text", ['{"query": "mine"}', "mine"])
def test_a_users_file_is_named_before_any_work(tmp_path, command, name, text):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(text)
    (tmp_path / "q.sql").write_text("SELECT 1")
    before = contents(tmp_path)
    options = ["--queries", tmp_path / "q.sql", "--out", tmp_path, "--dsn", "no DSN"]
    options += ["--model", tmp_path] * (command == "tune")
    result = CliRunner().invoke(cli, [command, *map(str, options)])
    assert result.exit_code == 1 and "did not write it" in result.output
    assert str(tmp_path / name.removesuffix("/a")) in result.output
    assert contents(tmp_path) == before


def test_a_file_that_was_edited_or_linked_is_the_users(released, tmp_path):
    check_folder(released, with_model=True)
    script = released / "sql/query_002.sql"
    script.write_text("-- Ask before using this.\n" + script.read_text())
    with pytest.raises(PlancastError, match="query_002"):
        check_folder(released, with_model=False)
    script.unlink()
    script.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(PlancastError, match="query_002"):
        check_folder(released, with_model=False)


def test_a_report_that_was_edited_is_the_users(released, tune_into):
    tune_into(released, ["SELECT 2"])
    check_folder(released, with_model=False)
    report = released / "report.html"
    report.write_text(report.read_text().replace("<h1>", "<p>Mine.</p><h1>"))
    with pytest.raises(PlancastError, match=r"report\.html"):
        check_folder(released, with_model=False)


def test_the_wrong_database_is_an_error_and_changes_no_advice(released, tune):
    before = (released / "advice.jsonl").read_bytes()
    with pytest.raises(PlancastError, match=r"No query could be timed.*unknown table"):
        tune(released, [FEES])
    assert (released / "advice.jsonl").read_bytes() == before


def test_a_file_that_appears_during_the_run_stays(tmp_path, tune, library):
    tuned = tune(tmp_path, ["SELECT 1"], dsns=[library])
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(PlancastError, match=r"report\.html"):
        export(tmp_path, tuned, read_catalog(library))
    assert (tmp_path / "report.html").read_text() == "mine"


def test_advice_stays_without_time_to_prove_it_or_its_query(released, tune_into):
    before = read_entries(released)
    entries, said = tune_into(released, ["SELECT 2", FEES.lower()], budget=0.001)
    assert [each.advice for each in entries[1:3]] == [each.advice for each in before[:2]]
    assert [each.weight for each in entries[1:3]] == [1, 0] and entries[1].assumes
    assert (
        "as fast" not in said
        and "kept as it was" in said
        and (released / "sql/query_003.sql").exists()
    )
    again, _ = tune_into(released, ["SELECT 2", FEES.lower()], budget=0.001)
    assert again[1:3] == entries[1:3]


def test_advice_is_proven_again_or_bettered(released, tune_into):
    (entry, *_), said = tune_into(released, [FEES])
    assert 3 * entry.advised_ms < entry.default_ms
    assert "1 proven again" in said or "1 replaced by better" in said


def test_advice_goes_when_a_proof_refutes_it(released, tune_into, settings):
    for name in ("advice.jsonl", "sql/query_001.sql", "hints/query_001.sql"):
        path = released / name
        path.write_text(path.read_text().replace("sum(l.fee) AS sum1", "max(l.fee) AS sum1"))
    unreachable = settings.proof.model_copy(update={"min_saving_ms": 10_000})
    (entry, *_), said = tune_into(released, [FEES], proof=unreachable)
    assert entry.advice is None and "Withdrawn for query 1: the faster plan gave another" in said


def test_advice_goes_when_its_assumptions_are_broken(released, tune_into, library, execute):
    execute(library, "ALTER TABLE hold ADD note text")
    try:
        entries, said = tune_into(released, ["SELECT 2"])
    finally:
        execute(library, "ALTER TABLE hold DROP note")
    assert not any(each.advice for each in entries) and "note of public.hold is new" in said


def test_check_passes_released_advice_and_tells_failing_from_not_measuring(
    released, library, execute
):
    def check(dsn):
        return CliRunner().invoke(cli, ["check", "--dsn", dsn, str(released)])

    lines = (released / "advice.jsonl").read_text().splitlines()
    (released / "advice.jsonl").write_text(lines[0])
    assert check(library).exit_code == 0 and check("no DSN").exit_code == 2
    execute(library, "CREATE ROLE visitor")
    refused = check(f"{library} options='-c role=visitor'")
    assert refused.exit_code == 2 and "not measured: the query as written fails" in refused.output
