import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec import structs

import plancast
from plancast.advice.recipes import RECIPES
from plancast.models.graph.model import GraphModel, Metadata
from plancast.models.graph.network import GraphNetwork, export
from plancast.models.graph.ranking import Calibration
from plancast.postgres.statistics import read_catalog
from plancast.prediction.folder import save_model
from plancast.prediction.tuned import TunedPredictor
from plancast.runtime.launch import source_parameters
from plancast.sql.binder import bind
from plancast.tuning.journal import FILE, Trial, read_journal
from plancast.tuning.learning import learn
from plancast.tuning.outcomes import RecipeTimes

SINGLE = "SELECT count(*) FROM a WHERE id > {}"


@pytest.fixture(scope="module")
def untrained():
    shape = source_parameters("").graph
    network = GraphNetwork(shape)
    stored = Metadata(shape.model_dump(), Calibration(), [])
    return GraphModel(stored, export(network), network.get_weights())


def test_practice_times_every_recipe_on_more_queries(tmp_path, tune, slow, untrained):
    own, *generated = tune(tmp_path, [slow(1)], model=untrained, practice_share=0.1).recipe_times
    assert own.sql == slow(1) and len(own.ms) == len(RECIPES) and min(own.ms) < own.default_ms / 2
    assert generated and slow(1) not in [each.sql for each in generated]


def test_practice_reads_only_the_workloads_tables(tmp_path, tune, dsn, untrained):
    sql = "SELECT count(*) FROM a, c WHERE a.id = c.id"
    times = tune(tmp_path, [sql], model=untrained, practice_share=0.05).recipe_times
    catalog, path = read_catalog(dsn), tmp_path / FILE
    ran = {each.sql for each in read_journal(path.read_bytes(), path)[1] if isinstance(each, Trial)}
    relations = [each for sql in ran for each in bind(sql, catalog).relations]
    assert len(times) > 5 and {each.table.name for each in relations if each.table} == {"a", "c"}


def test_it_advises_what_was_faster_and_abstains_where_runs_were_cut_off(
    tmp_path, dsn, slow, untrained, execute
):
    catalog, count = read_catalog(dsn), len(RECIPES)
    second_wins = [2.0 if i == 1 else 11.0 for i in range(count)]
    times = [RecipeTimes(slow(i), 10.0, second_wins, [True] * count) for i in range(50)]
    times += [
        RecipeTimes(SINGLE.format(i), 10.0, [9.0] * count, [False] * count) for i in range(50)
    ]
    speed, held_out = learn(untrained, catalog, times, seed=0)
    assert held_out["held_out_speedup"] > 1.1
    save_model(tmp_path, untrained, catalog, speed)
    joined, single, unsafe, broken = plancast.load(tmp_path).predict(
        [slow(7, "count(c.id)"), SINGLE.format(77), slow(7, "*") + " LIMIT 1", "SELECT FROM"]
    )
    assert joined.advice.settings == {"join_collapse_limit": "1"} | RECIPES[1].settings
    assert joined.confidence > 0.9
    assert execute(dsn, joined.advice.transaction().removesuffix("COMMIT;")) == [(56,)]
    assert single.advice is None and "not confident" in single.note
    assert unsafe.advice is None and "LIMIT" in unsafe.note and "syntax" in broken.note
    guarded = [structs.replace(table, row_security=True) for table in catalog.tables]
    blind = TunedPredictor(untrained, structs.replace(catalog, tables=tuple(guarded)), speed)
    guess = blind.predict(slow(7))
    assert guess.advice is guess.confidence is None and "guess" in guess.note


def test_the_command_works_anywhere_and_logs_no_literal(tmp_path, dsn, slow):
    (tmp_path / "queries.sql").write_text(slow(1) + " AND name <> 'confidential'")
    program = Path(sys.executable).with_name("plancast")
    options = ["--dsn", dsn, "--queries", "queries.sql", "--out", "a, b", "--budget", "30s"]
    done = subprocess.run(
        [program, "tune", *options, "--params", "tune.patience=3"],
        cwd=tmp_path,
        env={name: each for name, each in os.environ.items() if "MLFLOW" not in name},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "1 of 1 queries have advice" in done.stderr, done.stderr
    out = tmp_path / "a, b"
    assert "confidential" in json.loads((out / "advice.jsonl").read_text())["advice"]["sql"]
    assert not (out / "advice.jsonl").stat().st_mode & 0o077
    store = (out / "mlflow.db").read_bytes()
    assert b"speedup" in store and b"confidential" not in store
