"""A bare `kedro run` on the Lahman demo, and what can be done with its results."""

import json
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from plancast.pipelines.names import STAGES
from plancast.vectorizers.cleansing import cleanse

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
RUNS = [
    (task, vectorizer)
    for task in ("operator_impl", "operator_order")
    for vectorizer in ("bow", "glove", "graph", "stats")
]


@pytest.fixture(scope="module")
def finished(new_project):
    project = new_project()
    return project, project.run(), project.tracked_runs()


def test_it_ends_with_the_table_and_the_commands(finished):
    _, printed, runs = finished
    assert sorted(runs) == RUNS
    rows = {tuple(line.split()[:2]): line.split() for line in printed.splitlines()}
    for name, (run, _) in runs.items():
        assert rows[name][3] == f"{run.data.metrics['exact_match']:.1%}"
    assert "mlflow ui" in printed and "kedro viz run" in printed
    (key,) = re.findall(r"viewStateShareKey=(\w+)", printed)
    tags = finished[0].mlflow.get_experiment_by_name("plancast").tags
    assert "metrics.`exact_match`" in tags[f"mlflow.sharedViewState.{key}"]
    assert "Warning" not in printed and len(printed.splitlines()) < 60


@pytest.mark.parametrize("name", RUNS)
def test_a_run_holds_its_parameters_metrics_plots_and_model(finished, name):
    project, _, runs = finished
    run, artifacts = runs[name]
    parameters, metrics = run.data.params, run.data.metrics
    assert run.info.status == "FINISHED"
    assert (parameters["workload"], parameters["split"]) == ("lahman", "unseen_input")
    assert parameters["version.plans"] in project.catalog["plans"].list_versions(full_path=False)
    assert metrics["queries_read"] == 80 >= metrics["queries_planned"] >= metrics["queries_encoded"]
    assert metrics["epochs"] == 2 and metrics["trainable_weights"] > 0
    assert 0 < metrics["generated_examples"] < metrics["training_examples"]
    assert {"token_accuracy", "validation_exact_match", "epoch_val_loss"} <= set(metrics)

    test = project.catalog.load(f"{name[0]}/{name[1]}/results").query("split == 'test'")
    targets = test["target"].map(lambda text: " ".join(cleanse(text)))
    for column, metric in (("model", ""), ("rule", "rule_"), ("nearest", "nearest_")):
        assert metrics[f"{metric}exact_match"] == pytest.approx((test[column] == targets).mean())

    for plot in ("accuracy_by_complexity", "learning_curves", "confusion_matrix"):
        assert (artifacts / f"{plot}.png").read_bytes().startswith(b"\x89PNG")
    assert all(
        (artifacts / f"{plot}.png").exists() for plot in ("comparison", "models_by_complexity")
    )


@pytest.mark.parametrize("name", RUNS)
def test_the_list_of_runs_tells_the_story(finished, name):
    run, _ = finished[2][name]
    metrics, (used,) = run.data.metrics, run.inputs.dataset_inputs
    assert run.info.run_name == f"{name[1]} {name[0]}, lahman, unseen_input split, seed 0"
    assert run.info.end_time - run.info.start_time > 2000 * metrics["seconds_per_epoch"]
    description = run.data.tags["mlflow.note.content"]
    assert description.startswith(f"{metrics['exact_match']:.1%} exact")
    assert f"`nearest`, {metrics['nearest_exact_match']:.1%}: " in description
    assert run.data.params["rule"] in description and metrics["kept_epoch"] in (1, 2)
    columns = [each["name"] for each in json.loads(used.dataset.schema)["mlflow_colspec"]]
    assert columns == ["query_id", "sql", "database", "complexity", "input", "target"]
    assert json.loads(used.dataset.profile) == {"num_rows": metrics["examples"]}


def test_the_difference_of_glove_and_bow_is_printed_and_logged(finished):
    _, printed, runs = finished
    glove, bow = (runs["operator_impl", name][0].data.metrics for name in ("glove", "bow"))
    gap = glove["exact_match"] - bow["exact_match"]
    assert bow["glove_minus_bow"] == pytest.approx(gap)
    assert bow["glove_minus_bow_low"] <= bow["glove_minus_bow"] <= bow["glove_minus_bow_high"]
    assert f"operator_impl, glove - bow: {100 * gap:+.1f} points (" in printed


@pytest.mark.parametrize("name", [each for each in RUNS if each != ("operator_order", "bow")])
def test_the_logged_model_gives_the_scored_answers_from_sql(finished, logged_model, name):
    from mlflow.pyfunc.scoring_server import invocations

    project, _, runs = finished
    run, artifacts = runs[name]
    table = pd.read_json(artifacts / "predictions.json", orient="split")
    assert table["exact"].mean() == pytest.approx(run.data.metrics["exact_match"])
    model = logged_model(project.folder, run.info.run_id)
    found = model.predict(pd.DataFrame({"sql": ["SELECT * FROM nowhere", "", *table["sql"]]}))
    assert list(found["prediction"]) == ["", "", *table["prediction"]]
    assert "nowhere" in found["error"][0] and found["error"][1] and not found["error"][2:].any()
    assert list(found) == model.metadata.get_output_schema().input_names()

    request = json.dumps({"dataframe_records": model.input_example.to_dict("records")})
    served = invocations(request, "application/json", model, model.metadata.get_input_schema())
    assert all(each["prediction"] for each in json.loads(served.response)["predictions"])


def test_no_training_query_is_like_a_held_out_one(finished):
    catalog = finished[0].catalog
    held_out = catalog.load("splits").query("split != 'train'")
    for task in ("operator_impl", "operator_order"):
        assert set(catalog.load(f"{task}/training")["key"]).isdisjoint(held_out["key"])
    taught = catalog.load("graph_training").query("split == 'train'")
    assert set(taught["sql"]).isdisjoint(held_out["sql"])


@pytest.fixture(scope="module")
def viz(finished):
    """A function that asks Kedro-Viz's own server."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]

    def get(path):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", path)
            answer = connection.getresponse()
            return answer.getheader("location") or json.load(answer)

    code = f"from kedro_viz.server import run_server; run_server('127.0.0.1', {port})"
    with subprocess.Popen([sys.executable, "-c", code], cwd=finished[0].folder) as server:
        try:
            while True:
                with suppress(ConnectionRefusedError):
                    get("/")
                    break
                assert server.poll() is None
                time.sleep(0.2)
            yield get
        finally:
            server.kill()


def test_kedro_viz_opens_as_the_six_stages(viz):
    assert viz("/") == "?types=nodes"
    top = viz("/api/pipelines/operator_impl")["modular_pipelines"]["__root__"]["children"]
    drawn = {each["id"] for each in top if each["type"] not in ("data", "parameters")}
    assert drawn == set(STAGES)


def test_kedro_viz_shows_every_node_s_code_and_every_dataset_s_preview_and_size(finished, viz):
    catalog = finished[0].catalog
    for node in viz("/api/pipelines/operator_impl")["nodes"]:
        if node["type"] == "task":
            assert '"""' in viz(f"/api/nodes/{node['id']}")["code"], node["name"]
        elif node["type"] == "data":
            shown = viz(f"/api/nodes/{node['id']}")
            assert shown["preview"] and shown["preview_type"].endswith("Preview"), node["name"]
            if shown["preview_type"] == "JSONPreview":
                json.loads(shown["preview"], parse_constant=pytest.fail)
            if node["name"] != "servers":
                path = Path(catalog[node["name"]].filepath)
                size = sum(
                    each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file()
                )
                assert shown["stats"]["file_size"] == size, node["name"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--params", "split.by=random"], "made with split.by=unseen_input"),
        (["--env", "cosql"], "made with workload.name=lahman"),
    ],
)
def test_a_stage_refuses_the_data_of_another_split_or_workload(finished, arguments, message):
    assert message in finished[0].run("--pipeline=modeling", *arguments, fails=True)


def executed(name, folder):
    notebook = nbformat.read(NOTEBOOKS / name, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    return "".join(output.get("text", "") for output in outputs)


def test_the_notebook_of_one_query(tmp_path):
    printed = executed("one_query.ipynb", tmp_path)
    assert "join_1 batting.playerid-people.playerid" in printed
    assert printed.count("target:") == 5


def test_the_notebook_compares_only_runs_of_the_same_settings(finished, tmp_path):
    folder = shutil.copytree(finished[0].folder, tmp_path / "copy")
    (path,) = folder.glob("data/*/operator_order/bow/results.parquet/*/manifest.json")
    manifest = json.loads(path.read_text())
    manifest["parameters"]["seq2seq.operator_order.units"] = 99
    path.write_text(json.dumps(manifest))
    printed = executed("compare_runs.ipynb", folder)
    assert printed.count("glove - bow") == 1 and "seq2seq.operator_order.units" in printed
