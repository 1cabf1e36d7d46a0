import gc
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner
from psycopg2.extensions import make_dsn

import plancast
from plancast.cli import cli
from plancast.errors import PlancastError
from plancast.models.graph.network import GraphNetwork
from plancast.models.graph.ranking import probabilities
from plancast.models.graph.targets import predict_targets
from plancast.models.graph.training import train_graph_model
from plancast.postgres.connection import read_only
from plancast.prediction.folder import save_model
from plancast.prediction.predictor import UNMEASURED, Predictor
from plancast.sql.binder import bind
from plancast.vectorizers.graph import batch_of, vectorize
from plancast.workloads.readers.statements import Statement

SMALL = "SELECT namelast FROM people JOIN halloffame USING (playerid) WHERE votes > 500"
TIMES = ["expected_ms", "expected_ms_low", "expected_ms_high"]
STAR = ", ".join(f"managers m{i}" for i in range(12))
LINKS = " AND ".join(f"m{i}.playerid = p.playerid AND m{i}.yearid = {1990 + i}" for i in range(12))
WIDE = f"SELECT * FROM people p, {STAR} WHERE {LINKS}"


def run(folder, text, *options):
    result = CliRunner().invoke(cli, ["predict", "--model", str(folder), *options, "-"], input=text)
    assert result.exit_code == 0, result.output
    return result


def test_the_served_graph_is_the_keras_network(folder, graph_settings):
    predictor = plancast.load(folder)
    choices = [vectorize(predictor.planner, bind(sql, predictor.catalog)) for sql in (SMALL, WIDE)]
    network = GraphNetwork(graph_settings)
    network.set_weights(predictor.model.weights)
    expected, _ = probabilities(
        np.array(network(batch_of(choices))), predictor.model.stored.calibration
    )
    for sql, chances in zip((SMALL, WIDE), expected, strict=True):
        (alone,) = predictor.model.rank_all(predictor.planner, [(sql, predictor.catalog)])
        served = [chance for _, chance in alone.candidates]
        assert served == pytest.approx(sorted(chances, reverse=True)[: len(served)], abs=1e-4)


def test_a_confidence_does_not_depend_on_the_other_queries_of_a_batch(folder):
    predictor = plancast.load(folder)
    for sql in (SMALL, "SELECT * FROM parks", "SELECT count(*) FROM batting WHERE hr > 30"):
        beside_a_wider_one = predictor.predict([sql, WIDE])[0].confidence
        assert predictor.predict(sql).confidence == pytest.approx(beside_a_wider_one, abs=1e-6)


def test_the_network_learns_where_the_formulas_are_wrong(lahman, planned, graph_settings):
    dsn, catalog = lahman
    plans = planned(
        make_dsn(dsn, options="-c enable_bitmapscan=off -c enable_indexscan=off"),
        catalog,
        500,
        1,
        2,
    )
    model = train_graph_model(
        plans[:250],
        plans[250:400],
        catalog,
        graph_settings.model_copy(update={"learning_rate": 0.01}),
        0,
    )
    predicted = predict_targets(model, plans[400:], catalog, all_operators=False)
    by_index = predicted["operator_impl_by_cost"].isin(["index_scan", "bitmap_scan"])
    assert by_index.sum() >= 5
    assert (predicted["operator_impl"][by_index] == "seq_scan").mean() > 0.7


def test_each_statement_gets_an_answer_or_a_note_with_its_place(folder):
    text = f"\ufeff{SMALL};\r\nSELECT 1\r\n  FROM nope;\r\nSELEC 1; DROP TABLE people; {WIDE}"
    rows = [json.loads(line) for line in run(folder, text, "--format", "json").stdout.splitlines()]
    keys = ["query", "plan", "confidence", "note", "advice", *TIMES]
    assert [list(row) for row in rows] == [keys] * 5
    assert [row["plan"] is not None for row in rows] == [True, False, False, False, True]
    assert rows[0]["query"] == SMALL and 0.5 < rows[0]["confidence"] <= 1
    assert rows[0]["advice"] is None and "if it runs slowly" in rows[0]["note"]
    assert rows[1]["note"] == 'line 3, column 8: unknown table "nope"'
    assert rows[3]["note"] == "line 4, column 10: not a SELECT statement"


@pytest.mark.parametrize("was_enabled", [False, True])
def test_the_garbage_collector_is_left_as_the_caller_set_it(folder, was_enabled):
    (gc.enable if was_enabled else gc.disable)()
    try:
        answers = plancast.load(folder).stream([Statement(SMALL, 1, 1, "")] * 40)
        assert [gc.isenabled() for _ in answers] == [was_enabled] * 40
    finally:
        gc.enable()


def test_advice_on_a_wide_join_keeps_the_result(folder, lahman):
    advice = plancast.load(folder).predict(WIDE, advise="always").advice
    assert advice.settings == {"join_collapse_limit": "1"}
    results = []
    with read_only(lahman[0]) as connection, connection.cursor() as cursor:
        cursor.execute(f"SET LOCAL search_path = {lahman[1].search_path[0]}")
        for sql in (WIDE, f"SET LOCAL join_collapse_limit = 1; {advice.sql}"):
            cursor.execute(sql)
            results.append(([each.name for each in cursor.description], sorted(map(str, cursor))))
    assert results[0] == results[1] and results[0][1]


def test_auto_advises_only_where_it_is_safe_and_pays(folder):
    predictor = plancast.load(folder)
    chain = "SELECT 1 FROM people p " + " ".join(
        f"JOIN managers m{i} ON m{i}.playerid = p.playerid AND m{i}.yearid = 1990"
        for i in range(12)
    )
    slow_chain = (
        "SELECT 1 FROM people p "
        + " ".join(f"JOIN batting b{i} ON b{i}.playerid = p.playerid" for i in range(9))
        + " JOIN halloffame h ON h.playerid = p.playerid WHERE h.votes > 550"
    )
    wide, limited, quick, slow = predictor.predict([WIDE, WIDE + " LIMIT 1", chain, slow_chain])
    assert wide.advice and wide.note == UNMEASURED
    assert limited.advice is None and "LIMIT" in limited.note and "--ties any" in limited.note
    tied, failing = predictor.predict(
        [WIDE + " LIMIT 1", WIDE + " AND 1 / m0.yearid < 1 LIMIT 1"], "always", ties="any"
    )
    assert tied.advice and "among ties" in tied.note
    assert failing.advice is None and "division" in failing.note
    printed = run(folder, WIDE + " LIMIT 1", "--advise=always", "--ties=any", "--format=sql").stdout
    assert "among ties" in printed and "BEGIN;" in printed
    assert quick.advice is None and "JOIN chain" in quick.note
    assert slow.advice
    assert predictor.predict(SMALL, advise="always").advice


def test_no_advice_where_frequent_keys_could_cost_more_than_planning(folder):
    """The planner expects a row for each probe; a player of many seasons yields millions."""
    tables = ", ".join(f"fielding f{i}" for i in range(12))
    links = " AND ".join(f"f{i}.playerid = p.playerid" for i in range(12))
    predictor = plancast.load(folder)
    for condition in ("p.birthyear = 1960", "p.birthyear > 1900"):
        sql = f"SELECT count(*) FROM people p, {tables} WHERE {links} AND {condition}"
        prediction = predictor.predict(sql)
        assert prediction.advice is None and "could cost more time" in prediction.note
        assert predictor.predict(sql, advise="always").advice


@pytest.mark.parametrize("form", ["tree", "json", "sql", "hints"])
def test_every_format_says_that_advice_is_unmeasured(folder, form):
    assert "unmeasured" in run(folder, WIDE, "--format", form).stdout
    assert "unmeasured" not in run(folder, SMALL, "--format", form).stdout


def test_hints_never_switch_compilation_on(folder):
    first_comment = run(folder, WIDE, "--format", "hints").stdout.partition("*/")[0]
    assert first_comment.startswith("/*+ ") and "Set(jit off)" in first_comment


def test_an_order_that_the_text_cannot_hold_is_not_pinned_as_another(folder):
    sql = (
        "SELECT 1 FROM (SELECT playerid FROM batting JOIN fielding USING (playerid)) s"
        " JOIN halloffame USING (playerid) WHERE votes > 550"
    )
    prediction = plancast.load(folder).predict(sql, advise="always")
    assert (prediction.advice.sql, prediction.advice.settings) == (sql, {})
    assert "Leading(" in prediction.advice.hints and "cannot pin" in prediction.note


@pytest.mark.parametrize("rest", ["WHERE ctid = '(0,1)'", "TABLESAMPLE system (1)"])
def test_a_scan_that_is_not_modelled_is_a_guess(folder, rest):
    prediction = plancast.load(folder).predict(f"SELECT playerid FROM people {rest}")
    assert prediction.confidence is None and prediction.note.startswith("a guess")


def test_the_k_best_plans_differ_and_come_likeliest_first(folder):
    prediction = plancast.load(folder).predict(SMALL, k=3)
    chances = [prediction.confidence, *(chance for _, chance in prediction.alternatives)]
    plans = [prediction.plan, *(plan for plan, _ in prediction.alternatives)]
    assert chances == sorted(chances, reverse=True) and sum(chances) <= 1
    assert len({json.dumps(plan.to_dict()) for plan in plans}) == 3


def test_printed_sql_holds_nothing_but_the_queries(folder):
    text = f'DROP TABLE people; SELECT 1 FROM "x\nDROP TABLE t"; {WIDE}'
    lines = run(folder, text, "--format", "sql").stdout.splitlines()
    assert "DROP TABLE people" not in "".join(lines)
    assert lines[2] == '-- Left alone: line 1, column 34: unknown table "x\\nDROP TABLE t"'
    assert lines[7:9] == ["BEGIN;", "SET LOCAL join_collapse_limit = '1';"]
    assert run(folder, WIDE, "--format", "hints").stdout.startswith("/*+ ")
    assert "└─ " in run(folder, SMALL).stdout


def test_a_terminals_codes_stay_in_a_piped_literal_and_never_reach_a_terminal(folder, tmp_path):
    sql = "SELECT '\x1b[31m<script>'"
    assert f"\n{sql};" in run(folder, sql, "--format", "sql").stdout
    (tmp_path / "q.sql").write_text(sql)
    screen, terminal = os.openpty()
    program = Path(sys.executable).with_name("plancast")
    command = [program, "predict", "--model", folder, "--format=sql", tmp_path / "q.sql"]
    subprocess.run(command, stdout=terminal, check=True)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert rb"SELECT '\x1b[31m<script>';" in shown.read(1000)


def test_an_error_cannot_steer_the_terminal(tmp_path):
    result = CliRunner().invoke(cli, ["predict", "--model", str(tmp_path / "\x1b]0;x\a"), "-"])
    assert result.exit_code == 1 and r"\x1b]0;x\x07 holds no complete model" in result.stderr


def test_a_guess_has_no_confidence_and_no_advice_unless_asked_for(folder):
    known = plancast.load(folder)
    tables = [msgspec.structs.replace(each, row_security=True) for each in known.catalog.tables]
    blind = Predictor(known.model, msgspec.structs.replace(known.catalog, tables=tuple(tables)))
    guess = blind.predict(WIDE)
    assert guess.plan and (guess.confidence, guess.advice) == (None, None)
    assert guess.note == 'a guess, since the row-level security of "people" is not modelled'
    assert blind.predict(WIDE, advise="always").advice


def test_prediction_needs_no_tensorflow_and_no_driver(folder):
    script = (
        f"import sys, plancast; assert plancast.load({str(folder)!r}).predict({SMALL!r}).plan;"
        "print(*{'tensorflow', 'keras', 'psycopg2', 'pandas', 'kedro'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == ""


def test_drift_is_reported(folder, lahman, tmp_path):
    predictor = plancast.load(folder)
    dsn = make_dsn(lahman[0], options=f"-c search_path={lahman[1].search_path[0]} -c work_mem=77MB")
    save_model(tmp_path, predictor.model, predictor.catalog)
    assert (
        "setting work_mem was 4096, and is now 78848" in run(tmp_path, SMALL, "--dsn", dsn).stderr
    )


def test_the_folder_is_private_and_damage_is_named(folder, tmp_path):
    assert all(path.stat().st_mode & 0o077 == 0 for path in folder.rglob("*"))
    for file in (path.relative_to(folder) for path in folder.glob("predictor/*")):
        copy = Path(shutil.copytree(folder, tmp_path / file.name))
        (copy / file).write_bytes((folder / file).read_bytes()[:200])
        with pytest.raises(PlancastError, match="no complete"):
            plancast.load(copy)
    newer = Path(shutil.copytree(folder, tmp_path / "newer"))
    (newer / "predictor/catalog.json").write_bytes(
        msgspec.json.encode({"version": 2, "catalog": 0})
    )
    with pytest.raises(PlancastError, match="format 2"):
        plancast.load(newer)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_explain_and_the_encoding_change_no_answer(folder, encoding):
    sql = "SELECT playerid FROM people WHERE namelast = 'Peña'"
    saved = f"EXPLAIN (ANALYZE, BUFFERS)\r\n{sql};\r\nexplain SELECT ) 1".encode(encoding)
    options = ["--format=json", f"--encoding={encoding.removesuffix('-sig')}"]
    first, second = run(folder, saved, *options).stdout.splitlines()
    assert first == run(folder, sql, "--format=json").stdout.strip()
    assert "line 3, column 16" in second
