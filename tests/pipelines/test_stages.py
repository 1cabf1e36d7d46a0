"""The stages and the plan experiments, on a small workload in CoSQL's layout."""

import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

DATABASES = [f"shop{number}" for number in range(5)]
QUERIES = [
    "SELECT * FROM item",
    "SELECT name FROM item WHERE price > 3",
    "SELECT count(*) FROM sale WHERE amount = 2",
    "SELECT name FROM item JOIN sale ON item.id = sale.item ORDER BY name",
    "SELECT name FROM item JOIN sale ON item.id = sale.item WHERE amount > 1",
    "SELECT missing FROM item",
]


def write_workload(folder, queries):
    for name in DATABASES:
        path = folder / "database" / name / f"{name}.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as database:
            database.executescript(
                f"""CREATE TABLE IF NOT EXISTS item (id int PRIMARY KEY, name text, price int);
                CREATE TABLE IF NOT EXISTS sale (item int REFERENCES item (id), amount int);
                CREATE TABLE IF NOT EXISTS {name}_staff (id int PRIMARY KEY, age int);
                INSERT OR IGNORE INTO item VALUES (1, 'pen', 2), (2, 'ink', 5);"""
            )
    turns = [{"query": sql} for sql in queries]
    dialogues = [{"database_id": name, "interaction": turns} for name in DATABASES]
    (folder / "sql_state_tracking").mkdir(exist_ok=True)
    for part, content in (("train", dialogues[1:]), ("dev", dialogues[:1])):
        (folder / "sql_state_tracking" / f"cosql_{part}.json").write_text(json.dumps(content))


@pytest.fixture
def project(new_project):
    project = new_project()
    write_workload(project.folder / "data/01_raw/cosql_dataset", QUERIES)
    return project


def run(project, pipelines, *arguments, **options):
    cosql = ("--env=cosql", "--params=split.by=unseen_database")
    return project.run(f"--pipelines={pipelines}", *cosql, *arguments, **options)


def test_plans_are_reused_until_the_workload_changes_and_stale_data_is_refused(project):
    assert "Run the `ingestion` stage first" in run(project, "plan_extraction", fails=True)
    assert "Reusing" not in run(project, "ingestion,plan_extraction,encoding")
    plans, rejects = map(project.catalog.load, ("plans", "rejects"))
    assert (len(plans), len(rejects)) == (25, 5)

    assert "Reusing the stored plans" in run(project, "ingestion,plan_extraction")
    assert len({each.fingerprint for _, each in project.catalog["plans"].manifests()}) == 1
    run(project, "vectorization", "--tags=bow")

    write_workload(project.folder / "data/01_raw/cosql_dataset", QUERIES[1:])
    assert "Reusing" not in run(project, "ingestion,plan_extraction")
    assert "has changed since" in run(project, "vectorization", fails=True)


def test_the_plan_experiments_run_in_spawned_workers(project, logged_model):
    arguments = ("--tags=bow", "--runner=ParallelRunner", "--runner-params=max_workers=1")
    run(project, "full_plan,raw_plan", *arguments, KEDRO_MP_CONTEXT="spawn")
    runs = project.tracked_runs()
    assert sorted(runs) == [("full_plan", "bow"), ("raw_plan", "bow")]
    for tracked, artifacts in runs.values():
        assert tracked.data.params["split"] == "unseen_database"
        assert tracked.data.metrics["examples"] == 5
        assert 0 <= tracked.data.metrics["well_formed"] <= 1
        assert (artifacts / "attention.png").exists()

    model = logged_model(project.folder, runs["full_plan", "bow"][0].info.run_id)
    asked = {"sql": ["SELECT * FROM shop1_staff"] * 3, "database": ["shop1", "shop2", "mall"]}
    errors = model.predict(pd.DataFrame(asked))["error"]
    assert list(errors) == ["", 'unknown table "shop1_staff"', "unknown database 'mall'"]

    splits, plans = map(project.catalog.load, ("splits", "seq2seq_training"))
    generated = plans.query("generated")
    held_out = splits.query("split != 'train'")
    assert len(generated) and set(generated["database"]).isdisjoint(held_out["database"])


def test_a_stage_goes_on_with_the_task_that_has_been_encoded(project):
    run(project, "operator_impl", "--to-outputs=operator_impl/training")
    assert "Leaving out operator_order" in run(project, "vectorization", "--tags=bow")
    assert project.catalog.exists("operator_impl/bow/vectorizer")


def test_the_thesis_takes_flat_queries_and_its_own_two_models(project):
    nested = "SELECT name FROM item WHERE id IN (SELECT item FROM sale)"
    write_workload(project.folder / "data/01_raw/cosql_dataset", [*QUERIES * 3, nested])
    project.run("--env=thesis", "--pipelines=ingestion,plan_extraction,encoding")
    catalog = project.catalog
    assert len(catalog.load("plans")) == 80 and len(catalog.load("operator_impl/examples")) == 75
    assert catalog["splits"].manifest().parameters["split.by"] == "random"
    assert catalog.exists("operator_impl/training") and not catalog.exists("graph_training")


def test_kedro_viz_s_run_command_finds_a_node_outside_the_default_pipeline(project):
    project.run(
        "--to-nodes=encoding.encode_raw_plan", "--env=cosql", "--params=split.by=unseen_database"
    )
    assert "count ( * )" in "".join(project.catalog.load("raw_plan/examples")["input"]).lower()
