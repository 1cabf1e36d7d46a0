import json
import shutil
from functools import partial

import msgspec
import pytest
from click.testing import CliRunner
from msgspec import structs
from psycopg2.extensions import TRANSACTION_STATUS_INTRANS, make_dsn
from psycopg2.extras import RealDictCursor

from plancast.advice.matching import Matcher
from plancast.advice.pinning import Advice
from plancast.advice.stored import Entry, read_entries
from plancast.cli import cli
from plancast.errors import PlancastError
from plancast.postgres.advisor import Advisor
from plancast.postgres.connection import read_only, writable
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import stopwatch
from plancast.sql.binder import bind
from plancast.tuning.export import export
from plancast.tuning.journal import FILE, Trial, open_journal, read_journal
from plancast.tuning.proof import Prover
from plancast.tuning.summary import summary
from plancast.tuning.targets import Target
from plancast.tuning.trials import OutOfTime, ServerSession, Trials

LEFT_ALONE = {
    "SELECT nextval('counter')": "volatile",
    "SELECT * FROM b FOR UPDATE": "locks",
    "SELECT sneaky()": "read-only",
    "SELECT * FROM a WHERE id = $1 AND random() < $2": "volatile",
    "SELECT * FROM nowhere": "unknown table",
    "SELECT 1": "clearly faster",
}


@pytest.fixture(scope="module")
def tune(tune):
    """A search here ends by its patience, however busy the machine is."""
    return partial(tune, budget=600)


@pytest.fixture(scope="module")
def exported(tmp_path_factory, dsn, tune, slow):
    folder = tmp_path_factory.mktemp("advice")
    single = slow(1, "'<script>;' AS \"*/\", sum(f)")
    tuned = tune(folder, [single, *map(slow, (2, 3, 25)), *LEFT_ALONE])
    export(folder, tuned, read_catalog(dsn))
    return folder


def test_a_misplanned_query_gets_a_ready_file_that_gives_its_result(exported, dsn, execute):
    entry = read_entries(exported)[0]
    assert entry.advised_ms * 2 < entry.default_ms
    ready = (exported / "sql/query_001.sql").read_text().removesuffix("COMMIT;\n")
    ((text, total),) = execute(dsn, entry.query)
    assert execute(dsn, ready) == [(text, pytest.approx(total))]
    assert (exported / "hints/query_001.sql").read_text().startswith("/*+ Leading(")
    line = json.loads((exported / "advice.jsonl").read_text().splitlines()[0])
    assert {"query", "plan", "confidence", "note", "default_ms", "advised_ms"} < set(line)
    assert set(line["advice"]) == {"sql", "settings", "hints"}


def test_queries_that_differ_in_values_are_one_template(exported):
    entry = read_entries(exported)[1]
    assert entry.query.endswith("x = $1 AND y = $2 AND z = $3") and entry.weight == 3
    assert all(f"= ${n}" in entry.advice.sql for n in "123") and len(entry.values) == 3
    settings = entry.advice.settings
    assert not settings or settings["plan_cache_mode"] == "force_custom_plan"


def test_the_rest_is_left_alone_with_its_reason(exported, dsn, execute):
    for entry, reason in zip(read_entries(exported)[2:], LEFT_ALONE.values(), strict=True):
        assert entry.advice is None and reason in entry.note
    assert execute(dsn, "SELECT is_called FROM counter") == [(False,)]
    assert len(list(exported.glob("sql/*"))) == 2


def test_the_report_shows_the_wrong_estimate_and_keeps_text_as_text(exported):
    page = (exported / "report.html").read_text()
    assert "where the planner expected" in page and "underestimated</mark>" in page
    assert "&lt;script&gt;" in page and page.count("<script") == 1 and "http:" not in page


@pytest.mark.parametrize("autocommit", [False, True])
def test_the_advisor_applies_advice_and_restores_the_settings(exported, dsn, slow, autocommit):
    advisor, show = Advisor(exported), "SELECT json_object_agg(name, setting) FROM pg_settings"
    with read_only(dsn) as connection:
        connection.autocommit = autocommit
        connection.cursor_factory = RealDictCursor
        cursor = connection.cursor()
        assert not advisor.execute(cursor, show)
        before = cursor.fetchall()
        assert advisor.execute(cursor, slow("%s").lower() + " -- any comment", (7, 7, 7))
        assert cursor.fetchall() == [{"count": 56}]
        with pytest.raises(Exception, match="invalid input syntax"):
            advisor.execute(cursor, slow("%s"), ("'; SELECT 1 --", 7, 7))
        connection.rollback()
        assert not advisor.execute(cursor, slow(7, "count(*) + 1"))
        assert advisor.execute(cursor, slow(-7))
        cursor.execute(show)
        assert cursor.fetchall() == before


def test_the_advisor_leaves_the_callers_transaction_open(exported, dsn, slow):
    with read_only(dsn) as connection:
        connection.autocommit = True
        with connection, connection.cursor() as cursor:
            assert Advisor(exported).execute(cursor, slow(7))
            assert connection.info.transaction_status == TRANSACTION_STATUS_INTRANS


def test_the_advisor_takes_only_values_of_the_tuned_type():
    query = "SELECT sum(x * {}) FROM a WHERE y > {}".format
    tuned = query("$1::int", "$2::numeric")
    matcher = Matcher([Entry(tuned, advice=Advice(tuned, {}, ""))])

    def advice_for(sql):
        return list(matcher.matches(sql))

    assert advice_for(query("2::INT", "5")) and advice_for(query("2::int", "5.5"))
    assert not advice_for(query("1.5", "5")) and not advice_for(query("2::int", "5::real"))


def test_check_fails_where_advice_no_longer_helps_and_says_why(exported, dsn, execute, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "copy")
    first = (folder / "advice.jsonl").read_text().splitlines()[0]
    (folder / "advice.jsonl").write_text(first)

    def check():
        return CliRunner().invoke(cli, ["check", "--dsn", dsn, str(folder)])

    assert check().exit_code == 0
    execute(dsn, "CREATE INDEX b_k ON b (k); CREATE INDEX c_id ON c (id)")
    try:
        failed = CliRunner().invoke(
            cli, ["check", "--dsn", dsn, "--params", "tune.proof.min_speedup=5", str(folder)]
        )
    finally:
        execute(dsn, "DROP INDEX b_k, c_id")
    assert failed.exit_code == 1
    assert "the default plan has lost" in failed.output and "on (k) is new" in failed.output
    entry = json.loads(first)
    entry["advice"]["sql"] = entry["advice"]["sql"].replace("x = 1", "x = 2")
    (folder / "advice.jsonl").write_text(json.dumps(entry))
    assert "another result" in check().output


def test_a_stopped_run_resumes_and_repeats_no_measurement(tmp_path, tune, slow):
    path = tmp_path / FILE

    def stop(done, total):
        if path.read_bytes().count(b'"trial"') >= 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(tmp_path, [slow(1)], stop)
    kept = path.read_bytes()
    path.write_bytes(kept + b'{"type":"trial","tar')
    tuned = tune(tmp_path, [slow(1)])
    assert tuned.advised and tuned.resumed_at > 0 and path.read_bytes().startswith(kept)
    trials = [each for each in read_journal(path.read_bytes(), path)[1] if isinstance(each, Trial)]
    assert len({each.signature for each in trials}) == len(trials) > 2


def test_a_resumed_run_keeps_no_proof_from_other_thresholds(tmp_path, tune, slow, settings):
    assert tune(tmp_path, [slow(1)]).advised
    *unfinished, _ = (tmp_path / FILE).read_bytes().splitlines(keepends=True)
    (tmp_path / FILE).write_bytes(b"".join(unfinished))
    stricter = settings.proof.model_copy(update={"float_tolerance": 0})
    before = (tmp_path / FILE).read_bytes().count(b'"verdict"')
    assert tune(tmp_path, [slow(1)], proof=stricter).resumed_at > 0
    assert (tmp_path / FILE).read_bytes().count(b'"verdict"') > before


def test_a_table_locked_after_the_proof_takes_no_advice_away(
    tmp_path, dsn, tune, slow, monkeypatch
):
    with writable(dsn) as other:

        def prove_and_lock(*arguments, prove=Prover.prove):
            verdict = prove(*arguments)
            other.cursor().execute("LOCK a")
            return verdict

        monkeypatch.setattr(Prover, "prove", prove_and_lock)
        impatient = make_dsn(dsn, options="-c lock_timeout=20")
        (outcome,) = tune(tmp_path, [slow(1)], dsns=[impatient]).outcomes
    assert outcome.entry.advice


def test_a_default_that_times_out_gains_at_least_so_much(tmp_path, dsn, tune, settings, slow):
    proof = settings.proof.model_copy(update={"timeout": 0.3})
    heavy = (
        "SELECT count(*) FROM a, b WHERE a.k = b.k"
        " AND x % 1 = 0 AND y % 1 = 0 AND p % 1 = 0 AND q % 1 = 0"
    )
    tuned = tune(tmp_path, [heavy] * 1000 + [slow(1)], proof=proof, patience=8)
    export(tmp_path, tuned, read_catalog(dsn))
    entry, quick = read_entries(tmp_path)
    assert quick.advice and not quick.at_least
    assert entry.advice and entry.at_least and entry.reference and entry.default_ms == 300
    assert "against at least 300.0 ms" in (tmp_path / "sql/query_001.sql").read_text()
    assert "≥ 300.0 ms" in (tmp_path / "report.html").read_text()
    assert "with the advice" in (line := [*summary(tuned)][1]) and line.count("at least") == 2

    def check(changed):
        (tmp_path / "advice.jsonl").write_bytes(msgspec.json.encode(changed))
        return CliRunner().invoke(cli, ["check", "--dsn", dsn, str(tmp_path)]).output

    assert "against at least 300.0" in check(entry)
    wrong = structs.replace(entry.advice, sql="SELECT count(*) FROM c")
    assert "another result" in check(structs.replace(entry, advice=wrong))


def test_a_limit_that_hides_its_cost_is_among_the_costliest(tmp_path, tune):
    walk = "SELECT a.id FROM a, b WHERE a.k < b.p LIMIT 1"
    cheap, limited = tune(tmp_path, ["SELECT count(*) FROM a", walk], max_queries=1).outcomes
    assert limited.plans_run and "costliest" in cheap.entry.note


def test_measurements_of_a_changed_database_are_set_aside(tmp_path, dsn):
    changed = structs.replace(read_catalog(dsn), server_version=990_000)
    with open_journal(tmp_path, read_catalog(dsn)) as journal:
        journal.add(Trial("target", "SELECT", {}, "plan", 1.0, True))
        with pytest.raises(PlancastError, match="Another run"), open_journal(tmp_path, changed):
            pass
    with open_journal(tmp_path, changed) as journal:
        assert not journal.trials
    assert b'"trial"' in (tmp_path / "measurements.outdated.jsonl").read_bytes()


def test_nothing_is_planned_or_run_past_the_budget(tmp_path, dsn):
    catalog, left = read_catalog(dsn), [50.0]
    with stopwatch(dsn, ["public"]) as watch, open_journal(tmp_path, catalog) as journal:
        session, sql = ServerSession(watch, catalog, journal), "SELECT pg_sleep(60)"
        trials = Trials(session, Target(sql, 1), bind(sql, catalog))
        with session.limited_to(lambda: left[0]):
            assert trials.run(trials.default, 60_000).ms == 50
            left[0] = 0
            with pytest.raises(OutOfTime):
                trials.planned(trials.default.candidate.under({"jit": "off"}))
