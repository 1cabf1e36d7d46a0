"""`tune --model` leaves a model that advises on queries that were never run."""

import json
import shutil
import subprocess
import sys
import tarfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec import structs

import plancast
from plancast.advice.recipes import FIXED_CHOICES
from plancast.cli import cli
from plancast.models.run_time.fixed_choices import AS_WRITTEN, Saving, savings_of
from plancast.models.run_time.settings import NetworkSettings
from plancast.models.run_time.timings import FEWEST_TEMPLATES, Timing
from plancast.pipelines.tune.nodes import learn
from plancast.postgres.statistics import read_catalog
from plancast.prediction.choice import TOO_QUICK
from plancast.prediction.folder import load_model, load_timings, save_model
from plancast.prediction.formats import as_hints, as_sql
from plancast.prediction.policy import NOT_SURE
from plancast.prediction.predictor import UNMEASURED, Predictor
from plancast.sql.binder import bind
from plancast.tuning.outcomes import Tuned

COUNTED = "(SELECT count(*) FROM b WHERE b.k = a.k)"
CORRELATED = f"SELECT id FROM a WHERE id < 400 AND {COUNTED} > 5"
PRACTISED = "SELECT count(*) FROM a WHERE id < 30 AND (SELECT max(id) FROM b WHERE b.k = a.k) > 5"
FEES = "SELECT sum(l.fee) FROM loan l JOIN hold h ON h.reader_id = l.reader_id"
WIDE = "SELECT a.id FROM a, a b, a c, a d WHERE a.id = b.id AND b.id = c.id AND c.id = d.id"
_, NO_LOOPS, PINNING, HASHING = FIXED_CHOICES
# It learns next to nothing, so that its times are its first guesses on any machine.
BRIEFLY = NetworkSettings(members=2, width=4, rounds=0, steps=1, learning_rate=1e-9, trees=1)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """What `tune --model` of release 0.1.0 wrote for the database `library`."""
    with tarfile.open(Path(__file__).parents[1] / "released/tuned-model.tar.gz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("old"), filter="data")
    return folder


@pytest.fixture(scope="module")
def practised(tmp_path_factory, tune, old):
    model, _ = load_model(old / "model")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("plancast.tuning.practice._MOST_TIMINGS", 25)
        return tune(tmp_path_factory.mktemp("practice"), [PRACTISED], model=model, budget=600)


@pytest.fixture(scope="module")
def teach(dsn, settings):
    def run(tuned, source, out):
        own = settings.model_copy(update={"out": str(out), "model": str(source)})
        return learn(tuned, {"speedup": 1.0}, read_catalog(dsn), own, BRIEFLY, 0)

    return run


@pytest.fixture(scope="module")
def folder(tmp_path_factory, practised, old, teach):
    """The released model, tuned again in its own folder."""
    shutil.copytree(old / "model", (out := tmp_path_factory.mktemp("tuned")) / "model")
    own = [each for each in practised.timings if not each.generated]
    many = [
        structs.replace(each, template=str(n), sql=f"{each.sql} -- {n}")
        for n in range(FEWEST_TEMPLATES)
        for each in own[:3]
    ]
    teach(structs.replace(practised, timings=many), out / "model", out)
    return out / "model"


@pytest.fixture(scope="module")
def predictor(folder):
    loaded = plancast.load(folder)
    fixed = {"modelled_reach": 2, "pair_scale": 0.25, "trees_share": 0}
    calibration = loaded.run_time.calibration._replace(**fixed)
    run_time = replace(loaded.run_time, calibration=calibration, savings=[])
    return Predictor(loaded.model, loaded.catalog, run_time)


def test_practice_times_alternatives_and_reads_only_the_workloads_tables(practised, dsn):
    own = [each for each in practised.timings if not each.generated]
    assert own[0].sql == PRACTISED and min(each.ms for each in own) < own[0].ms
    assert len({each.template for each in own}) == 1 and len(own) < len(practised.timings)
    catalog = read_catalog(dsn)
    relations = [r for each in practised.timings for r in bind(each.sql, catalog).relations]
    assert {each.table.name for each in relations if each.table} == {"a", "b"}


def test_too_few_queries_are_kept_for_the_next_run(tmp_path, practised, old, teach):
    few = structs.replace(practised, timings=practised.timings[:3])
    teach(few, old / "model", tmp_path)
    teach(structs.replace(few, timings=practised.timings[2:5]), tmp_path / "model", tmp_path)
    assert load_timings(tmp_path / "model") == practised.timings[:5]
    assert plancast.load(tmp_path / "model").run_time is None


def test_it_rewrites_a_query_that_was_never_run(predictor, dsn, execute):
    prediction = predictor.predict(CORRELATED)
    assert "grouped_join" in prediction.note and UNMEASURED in prediction.note
    rows = execute(dsn, prediction.advice.transaction().removesuffix("COMMIT;"))
    assert len(rows) == 399 and Counter(rows) == Counter(execute(dsn, CORRELATED))
    assert json.dumps(prediction.to_dict()["assumes"]).count('"table"') == 2
    assert "--   a is the table public.a" in as_sql(prediction)
    assert as_hints(prediction).startswith("/*+ Set(jit off)")


@pytest.mark.parametrize(
    ("sql", "note"),
    [
        ("SELECT count(*) FROM a", TOO_QUICK),
        ("SELECT count(*) FROM a, c WHERE a.id + c.id::numeric > 7", NOT_SURE),
        (f"{CORRELATED} ORDER BY x LIMIT 3", "--ties any"),
        (f"{CORRELATED} AND 7 / x > 1", "can fail"),
        (f"SELECT sum(f) FROM a WHERE {COUNTED} > 5", "floating-point"),
        (f"{CORRELATED} AND random() < 2", "volatile"),
    ],
)
def test_it_abstains_and_says_why(predictor, sql, note):
    prediction = predictor.predict(sql)
    assert prediction.advice is None and note in prediction.note
    if note not in (TOO_QUICK, NOT_SURE):
        assert predictor.predict(sql, advise="always").advice is None
    assert bool(predictor.predict(sql, ties="any").advice) == (note == "--ties any")


def test_the_counts_that_early_aggregation_multiplies_do_not_bar_it(predictor, dsn, execute):
    sql = "SELECT count(*) FROM a, b, b b2, b b3 WHERE a.k = b.k AND b.k = b2.k AND b2.k = b3.k"
    prediction = predictor.predict(sql)
    assert "early_aggregation" in prediction.note
    assert execute(dsn, prediction.advice.transaction().removesuffix("COMMIT;")) == [(864_000,)]


def with_savings(predictor, savings):
    run_time = replace(predictor.run_time, savings=[Saving(*each) for each in savings.items()])
    return Predictor(predictor.model, predictor.catalog, run_time)


def test_practice_times_each_fixed_choice_beside_the_query_as_written(practised):
    default, *own = (each for each in practised.timings if not each.generated)
    fixed = {each.fixed_choice: each.default_ms for each in own if each.fixed_choice}
    assert fixed == dict.fromkeys(FIXED_CHOICES, default.ms)


def runs(times, count=8, finished=True, generated=False):
    """Of queries that take 100 ms as written."""
    return [
        Timing(f"{times} {n}", "", {}, {}, ms, finished, generated, choice, 100)
        for n in range(count)
        for choice, ms in times.items()
    ]


@pytest.mark.parametrize(
    ("timings", "savings"),
    [
        (runs({"a": 25}) + runs({"a": 200}, generated=True), {"a": 0.75}),
        (runs({"a": 25}, 4) + runs({"a": 75}, 4, generated=True), {"a": 0.5}),
        (runs({"a": 1}, 7) + runs({"": 1}), {}),
        (runs({"a": 10}, finished=False), {AS_WRITTEN: 0}),
        (runs({"a": 50}) + runs({"a": 200}), {AS_WRITTEN: 0, "a": 0.25}),
        (
            runs({"a": 20, "like a": 21, "b": 150}) + runs({"a": 80, "like a": 79.5, "b": 30}),
            {"a": 0.5, "b": 0.5},
        ),
    ],
)
def test_savings_rank_the_fixed_choices_by_what_each_adds(timings, savings):
    assert savings_of(timings) == list(savings.items())


def test_the_fixed_choice_that_saved_most_is_advised_on_a_wide_query(predictor, dsn, execute):
    wide = f"{WIDE} AND a.id = 7"
    pinning = with_savings(predictor, {PINNING: 0.6})
    hasty, other = pinning.predict([wide, "SELECT 1"])
    assert f"{PINNING} saved 60%" in hasty.note and hasty.confidence is None and hasty.expected_ms
    assert execute(dsn, hasty.advice.transaction().removesuffix("COMMIT;")) == [(7,)]
    assert other.query == "SELECT 1" and other.confidence and not other.advice
    assert pinning.predict(wide, k=2).confidence
    assert not pinning.predict(f"{wide} AND random() < 2").advice
    assert not with_savings(predictor, {AS_WRITTEN: 0}).predict(wide).advice


def test_fail_over_brings_back_the_search_for_the_servers_own_plan(predictor, tmp_path):
    run_time = with_savings(predictor, {PINNING: 0.6}).run_time
    save_model(tmp_path, predictor.model, predictor.catalog, run_time)
    command = ["predict", "--model", str(tmp_path), "--format=json", "-"]
    hasty, thorough = (
        json.loads(CliRunner().invoke(cli, command + options, input=WIDE).stdout)
        for options in ([], ["--fail-over=1h"])
    )
    assert hasty["confidence"] is None and thorough["confidence"] > 0
    assert f"{PINNING} saved" in hasty["note"] and f"{PINNING} saved" in thorough["note"]


@pytest.fixture(scope="module")
def indexed(predictor, new_database):
    """The model, on tables whose index makes nested loops good for few rows and bad for many."""
    rows = "SELECT n AS id, n * 7919 % 30000 AS k FROM generate_series(1, 30000) n"
    dsn = new_database("indexed", f"CREATE TABLE t AS {rows}; CREATE INDEX ON t (id); ANALYZE")
    return Predictor(predictor.model, read_catalog(dsn), predictor.run_time)


@pytest.mark.parametrize(("below", "is_vetoed"), [(30, True), (30000, False)])
def test_the_model_vetoes_a_fixed_choice_that_should_do_harm(indexed, below, is_vetoed):
    sql = f"SELECT a.id FROM t a, t b WHERE a.k = b.id AND a.id < {below}"
    prediction = with_savings(indexed, {NO_LOOPS: 0.9}).predict(sql, advise="always")
    assert (f"{NO_LOOPS} saved" not in prediction.note) == is_vetoed


def test_a_quick_query_loses_no_nested_loop_without_a_look(indexed):
    sql = "SELECT a.id FROM t a, t b, t c, t d WHERE a.k = b.id AND b.k = c.id AND c.k = d.id"
    assert with_savings(indexed, {PINNING: 0.5}).predict(f"{sql} AND a.id = 7").advice
    assert not with_savings(indexed, {HASHING: 0.5}).predict(f"{sql} AND a.id = 7").advice


@pytest.mark.parametrize(("below", "winner"), [(1000, PINNING), (6000, HASHING)])
def test_the_model_picks_between_fixed_choices(indexed, below, winner):
    sql = f"SELECT a.id FROM t a, t b WHERE a.k = b.id AND a.id < {below}"
    both = with_savings(indexed, {HASHING: 0.5, PINNING: 0.3})
    assert both.predict(sql, advise="always").note.startswith(winner)


def test_the_model_may_overrule_the_fixed_choice(predictor):
    prediction = with_savings(predictor, {NO_LOOPS: 0.5}).predict(CORRELATED)
    assert "grouped_join" in prediction.note
    assert prediction.advice.settings["enable_nestloop"] == "off"


def test_a_model_that_has_timed_no_alternatives_picks_none(predictor):
    unsteered = replace(predictor.run_time, steered=0)
    prediction = Predictor(predictor.model, predictor.catalog, unsteered).predict(CORRELATED)
    assert prediction.advice is None and prediction.expected_ms


def test_a_rewrite_is_withheld_where_the_servers_schema_has_changed(predictor, new_database):
    dsn = new_database("altered", "CREATE TABLE a (id int, k text); CREATE TABLE b (k text)")
    served = Predictor(predictor.model, predictor.catalog, predictor.run_time, dsn)
    prediction = served.predict(CORRELATED)
    assert prediction.advice is None and "the schema has changed" in prediction.note


def test_a_released_folder_opens_and_says_how_to_make_it_advise(old, folder, caplog):
    assert json.loads((old / "model/predictor/speed.json").read_text())["version"] == 2
    assert plancast.load(old / "model").predict(FEES).plan.inputs[0].type == "Hash Join"
    assert "plancast tune --model" in caplog.text
    assert Tuned.load(old).outcomes[0].entry.query == FEES
    assert not list(folder.glob("predictor/speed.*"))


def test_neither_tuning_nor_advising_imports_tensorflow(folder):
    code = (
        "import sys, plancast, plancast.tuning.run;"
        f"assert plancast.load(sys.argv[1]).predict({CORRELATED!r}, advise='always').advice;"
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, folder], check=True)
