"""A Dask cluster of two worker processes, and two PostgreSQL servers."""

import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import mean

import dask
import pandas as pd
import pytest
import yaml
from distributed import Client
from kedro.io import DataCatalog, Version
from kedro.pipeline import Node, Pipeline
from psycopg2.extensions import make_dsn

from plancast.errors import PlancastError
from plancast.pipeline_registry import all_nodes
from plancast.pipelines.plan_extraction.nodes import explain_on
from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import writable
from plancast.postgres.copies import identified
from plancast.postgres.explain import explain_queries
from plancast.runner import DaskRunner, stays_here
from plancast.runtime.remote import Parcel
from plancast.runtime.stored import Stored

PASSWORD = "pw-83d1"
SCHEMA = """
CREATE TABLE shelves AS
    SELECT n AS id, n % 9 AS room, n % 9 AS floor FROM generate_series(1, 300) n;
CREATE TABLE books AS
    SELECT n AS id, n % 300 + 1 AS shelf_id, n % 70 AS year FROM generate_series(1, 3000) n;
CREATE TABLE loans AS SELECT n * 3 AS book_id, n % 30 AS days FROM generate_series(1, 900) n;
ALTER TABLE shelves ADD PRIMARY KEY (id);
ALTER TABLE books ADD PRIMARY KEY (id), ADD FOREIGN KEY (shelf_id) REFERENCES shelves;
ALTER TABLE loans ADD FOREIGN KEY (book_id) REFERENCES books;
ANALYZE
"""
TIMINGS = """
SELECT count(*) FROM pg_stat_activity WHERE datname = 'library' AND state = 'active'
    AND backend_type = 'client backend' AND query LIKE 'EXPLAIN (ANALYZE%'
"""
JSON = {"type": "json.JSONDataset"}
MEAN = Pipeline([Node(mean, "given", "made", name="mean")])
EXPERIMENT = ("--env=source", "--pipelines=operator_impl", "--tags=bow,graph")


@pytest.fixture(scope="module")
def dsns(server, new_database):
    with private_cluster() as second:
        made = [new_database("library", SCHEMA, on=each) for each in (server, second)]
        yield [make_dsn(each, password=PASSWORD) for each in made]


@contextmanager
def dask_program(folder, *arguments):
    folder.mkdir()
    local = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
    command = [Path(sys.executable).with_name("dask"), *arguments, *local]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            yield
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A client, and the folder with the logs. Each process starts in an empty folder."""
    folder = tmp_path_factory.mktemp("dask")
    file = str(folder / "scheduler.json")
    with ExitStack() as stack:
        for name, *arguments in (
            ("scheduler", "scheduler", "--port=0"),
            ("workers", "worker", "--nworkers=2", "--nthreads=2", "--memory-limit=0"),
        ):
            stack.enter_context(dask_program(folder / name, *arguments, "--scheduler-file", file))
        client = stack.enter_context(Client(scheduler_file=file, set_as_default=False, timeout=300))
        client.wait_for_workers(2, timeout=300)
        yield client, folder


@pytest.fixture
def project_on(new_project):
    def make(dsns):
        project = new_project()
        (project.folder / "conf/local/credentials.yml").write_text(yaml.safe_dump({"source": dsns}))
        return project

    return make


def on(cluster, *parameters):
    parameters = ",".join([f"dask.address={cluster[0].scheduler.address}", *parameters])
    return "--runner=plancast.runner.DaskRunner", f"--params={parameters}"


def untimed(values):
    return {name: each for name, each in values.items() if "seconds" not in name}


def test_a_cluster_gives_the_datasets_and_runs_of_a_sequential_run(
    project_on, dsns, cluster, logged_model
):
    alone, spread = project_on(dsns[0]), project_on(dsns)
    alone.run(*EXPERIMENT)
    both = ("--pipelines=operator_impl,run_time", "--tags=bow,graph,tree_conv")
    printed = spread.run(EXPERIMENT[0], *both, *on(cluster))
    assert "2 servers share the planning" in printed and "Encoding operator_impl" in printed
    assert any(cluster[0].run(lambda: "tensorflow" in sys.modules).values())

    names = all_nodes().to_outputs("operator_impl/bow/run", "operator_impl/graph/run").all_outputs()
    # These hold how long each epoch took, or the run's id.
    timed = {name for name in names if name.endswith(("model", "/run"))}
    ours, theirs = alone.catalog, spread.catalog
    differing = {
        name
        for name in names - timed
        if ours[name].manifest().fingerprint != theirs[name].manifest().fingerprint
    }
    assert differing == set() and len(names - timed) > 25

    def recorded(project):
        return {
            name: (
                run.info.status,
                {key: each for key, each in run.data.params.items() if "version." not in key},
                untimed(run.data.metrics),
                sorted(path.relative_to(artifacts) for path in artifacts.rglob("*")),
            )
            for name, (run, artifacts) in project.tracked_runs().items()
            if name[0] == "operator_impl"
        }

    assert recorded(spread) == recorded(alone) and len(recorded(alone)) == 2

    # Times differ in each run, so that experiment has only run here.
    run, artifacts = spread.tracked_runs()["run_time", "tree_conv"]
    predictors = ("", "network_", "trees_", "cost_")
    assert min(run.data.metrics[f"own_plan_{each}q_median"] for each in predictors) >= 1
    assert (artifacts / "predicted_against_measured.png").exists() and "q-error" in printed
    tags = spread.mlflow.get_experiment_by_name("plancast").tags
    assert "metrics.`q_median`" in tags["mlflow.sharedViewState.times"]
    asked = pd.DataFrame({"sql": ["SELECT * FROM nope", "SELECT * FROM books"]})
    unknown, known = logged_model(spread.folder, run.info.run_id).predict(asked).itertuples()
    assert "nope" in unknown.error and 0 < known.expected_ms_low < known.expected_ms


def test_tuning_runs_on_the_cluster_and_both_servers(project_on, dsns, cluster):
    project = project_on([*dsns, dsns[0]])
    queries = "SELECT count(*) FROM books; SELECT count(*) FROM loans"
    (project.folder / "slow.sql").write_text(queries)
    tiny = on(cluster, "workload.path=slow.sql", "tune.patience=1")
    printed = project.run("--env=source", "--pipelines=tune", "--to-outputs=tune/scores", *tiny)
    assert "each is used once" in printed and "Tuning on 2 servers" in printed
    journals = list((project.folder / "data/09_advice").glob("measurements*"))
    assert [b'"trial"' in path.read_bytes() for path in journals] == [True, True]
    assert project.catalog.load("tune/scores")["queries_read"] == 2


def test_a_failure_on_a_worker_reads_as_in_a_sequential_run(project_on, dsns, cluster):
    project = project_on(dsns)
    printed = project.run(*EXPERIMENT, *on(cluster, "generator.count=4"), fails=True)
    alone = project.run(
        "--env=source", "--pipelines=encoding", "--params=generator.count=4", fails=True
    )
    assert printed.partition("Error: ")[2] == alone.partition("Error: ")[2] != ""
    logs = "".join(path.read_text() for path in cluster[1].glob("*/log"))
    assert "Compute Failed" in logs and PASSWORD not in logs + printed


def test_no_dsn_travels_to_the_cluster(project_on, dsns):
    catalog = project_on(dsns).catalog
    for name in all_nodes().inputs():
        if name.startswith("params:"):
            catalog[name] = {}
    remote = [node for node in all_nodes().nodes if not stays_here(node, catalog)]
    assert {"splits", "graph_model"} <= Pipeline(remote).all_outputs()
    for node in remote:
        assert PASSWORD.encode() not in Parcel.of(node, catalog, "").contents


def summaries(root, address, data=(1, 2), **options):
    """A stored input, and an output that a worker is to make from it."""
    given, made = (Stored(f"{root}/{name}", Version("1", "1"), JSON, **options) for name in "ab")
    given.save(data)
    catalog = DataCatalog({"given": given, "made": made})
    catalog["params:dask.address"] = address
    return catalog


def test_a_task_that_dask_runs_again_replaces_only_a_torn_output(tmp_path, cluster):
    catalog = summaries(tmp_path, cluster[0].scheduler.address)
    (output := tmp_path / "b/1/b").parent.mkdir(parents=True)
    output.write_text("torn")
    DaskRunner().run(MEAN, catalog)
    saved = output.stat()
    DaskRunner().run(MEAN, catalog)
    assert catalog.load("made") == 1.5 and output.stat().st_mtime_ns == saved.st_mtime_ns


def test_a_catalog_that_workers_cannot_see_is_named_without_its_password(tmp_path, cluster):
    address = cluster[0].scheduler.address
    catalog = summaries(f"memory://{tmp_path}", address, credentials={"secret": PASSWORD})
    with pytest.raises(PlancastError, match=r"cannot see `given`.*globals\.yml"):
        DaskRunner().run(MEAN, catalog)
    logs = "".join(path.read_text() for path in cluster[1].glob("*/log"))
    assert "mean-" in logs and PASSWORD not in logs


def test_a_fault_too_deep_to_pickle_comes_back_with_its_traceback(tmp_path, cluster):
    endless = partial(eval, "(lambda f: f(f))(lambda f: f(f))", {})
    pipeline = Pipeline([Node(endless, "given", "made", name="endless")])
    with pytest.raises(RuntimeError, match="RecursionError"):
        DaskRunner().run(pipeline, summaries(tmp_path, cluster[0].scheduler.address, {}))


def test_a_worker_with_other_code_is_refused(tmp_path, cluster, monkeypatch):
    monkeypatch.setattr("plancast.runtime.remote.installed_code", lambda: "newer")
    with pytest.raises(PlancastError, match="has another plancast"):
        DaskRunner().run(MEAN, summaries(tmp_path, cluster[0].scheduler.address))


def test_a_missing_address_scheduler_or_library_is_explained(tmp_path, monkeypatch):
    with pytest.raises(PlancastError, match=r"dask\.address=tcp"):
        DaskRunner().run(MEAN, summaries(tmp_path / "unnamed", ""))
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.1s"}):
        deaf.bind(("127.0.0.1", 0))
        catalog = summaries(tmp_path, f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(PlancastError, match="Cannot reach the Dask scheduler"):
            DaskRunner().run(MEAN, catalog)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(PlancastError, match=r"plancast\[dask\]"):
        DaskRunner().run(MEAN, catalog)


def test_a_server_that_would_plan_otherwise_plans_nothing(dsns, capsys, execute):
    sql = [f"SELECT * FROM shelves WHERE room = {n} AND floor = {n}" for n in range(4)]
    queries = pd.DataFrame({"query_id": sql, "sql": sql}).assign(
        database="library", weight=1.0, problem=None
    )
    execute(dsns[1], "CREATE STATISTICS together ON room, floor FROM shelves; ANALYZE shelves")
    try:
        first, second = map(identified, dsns)
        assert first.catalog.tables == second.catalog.tables
        alone, other = (
            explain_queries(each, first.catalog, queries, 10)[0]["plan"] for each in dsns
        )
        plans, _ = explain_on([first, second], first.catalog, queries, 10, lambda *_: None)
    finally:
        execute(dsns[1], "DROP STATISTICS together")
    assert (other != alone).all()
    assert plans["plan"].equals(alone) and f"{second} plans nothing" in capsys.readouterr().err


def test_a_killed_tune_command_leaves_no_query_running_on_either_server(dsns, tmp_path):
    endless = "SELECT count(*) FROM books a, books b, books c, {} d WHERE a.id < b.id"
    (tmp_path / "slow.sql").write_text(";".join(map(endless.format, ("loans", "shelves"))))
    command = [Path(sys.executable).with_name("plancast"), "tune", "--queries=slow.sql", "--out=o"]
    command += ["--budget=10h", "--timeout=1h", *(f"--dsn={dsn}" for dsn in dsns)]

    def wait_until_each_runs(count):
        for dsn in dsns:
            with writable(dsn) as connection, connection.cursor() as cursor:
                connection.autocommit = True
                for _ in range(3000):
                    cursor.execute(TIMINGS)
                    if cursor.fetchone() == (count,):
                        break
                    assert not count or process.poll() is None
                    time.sleep(0.1)
                else:
                    pytest.fail(f"A server never had {count} timings running.")

    with subprocess.Popen(command, cwd=tmp_path) as process:
        try:
            wait_until_each_runs(1)
        finally:
            process.kill()
    wait_until_each_runs(0)
