"""A bare `kedro run` on the Lahman demo, and what can be done with its results."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from plancast.vectorizers.cleansing import cleanse

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
RUNS = [
    (task, vectorizer)
    for task in ("operator_impl", "operator_order")
    for vectorizer in ("bow", "glove", "graph")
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
    assert any((artifacts / "model").iterdir())


def test_no_training_query_is_like_a_held_out_one(finished):
    catalog = finished[0].catalog
    held_out = catalog.load("splits").query("split != 'train'")
    for task in ("operator_impl", "operator_order"):
        assert set(catalog.load(f"{task}/training")["key"]).isdisjoint(held_out["key"])
    taught = catalog.load("graph_training").query("split == 'train'")
    assert set(taught["sql"]).isdisjoint(held_out["sql"])


def test_kedro_viz_gets_table_and_plot_previews(finished):
    catalog = finished[0].catalog
    assert "sql" in catalog["plans"].preview()["columns"]
    assert catalog["operator_impl/bow/learning_curves_plot"].preview().startswith("iVBOR")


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


def test_the_notebook_that_compares_runs(finished):
    assert executed("compare_runs.ipynb", finished[0].folder).count("glove - bow") == 2
