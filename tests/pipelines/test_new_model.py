"""docs/reference/new-model.md, done as it says."""

import json
import os
import re
import shlex
import tomllib
from pathlib import Path

import pandas as pd
import pytest

PAGE = (Path(__file__).parents[2] / "docs/reference/new-model.md").read_text()
FILES = dict(re.findall(r"^`([^`\n]+)`[^\n]*\n\n```\w+\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))
(COMMAND,) = re.findall(r"^kedro run (.*)", PAGE, re.MULTILINE)
LOAD = """
import sys, mlflow, pandas as pd
model = mlflow.pyfunc.load_model(f"runs:/{sys.argv[1]}/model")
print(model.predict(pd.read_parquet("asked.parquet"))["prediction"].to_json(orient="values"))
"""


def install(package):
    """Leaves what pip would, and returns the variables under which Python finds it."""
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    (info := package / "size_tree-0.1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    ((group, entries),) = project["entry-points"].items()
    lines = [f"[{group}]", *map(" = ".join, entries.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    paths = [str(package), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(paths)}


@pytest.fixture(scope="module")
def finished(new_project):
    project = new_project()
    for name, text in FILES.items():
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text(text)
    variables = install(project.folder / "my-model")
    printed = project.run(*shlex.split(COMMAND), **variables)
    return project, printed, variables


def test_it_gets_baselines_plots_and_a_run(finished):
    project, printed, _ = finished
    ((name, (run, artifacts)),) = project.tracked_runs().items()
    metrics = run.data.metrics
    assert name == ("operator_impl", "tree") and run.data.params["tree.depth"] == "6"
    assert f"{metrics['exact_match']:.1%}" in printed and "mean of 2 seeds" in printed
    assert {f"{each}_exact_match" for each in ("rule", "nearest", "dummy")} < set(metrics)
    assert "A decision tree on the sizes" in run.data.tags["mlflow.note.content"]
    plots = {"accuracy_by_complexity", "confusion_matrix", "operator_counts"}
    assert {path.stem for path in artifacts.glob("*.png")} == plots


def test_each_seed_is_a_child_run_and_the_parent_has_their_mean(finished):
    project = finished[0]
    parent, _ = project.tracked_runs()["operator_impl", "tree"]
    query = f"tags.mlflow.parentRunId = '{parent.info.run_id}'"
    children = project.mlflow.search_runs([parent.info.experiment_id], query)
    stem = "tree operator_impl, lahman, unseen_input split"
    assert parent.info.run_name == f"{stem}, seeds 0 to 1"
    assert {each.data.params["seed"]: each.info.run_name for each in children} == {
        seed: f"{stem}, seed {seed}" for seed in "01"
    }
    exact = pd.Series(each.data.metrics["exact_match"] for each in children)
    assert parent.data.metrics["exact_match"] == pytest.approx(exact.mean())
    assert parent.data.metrics["exact_match_sd"] == pytest.approx(exact.std())
    assert all(len(each.outputs.model_outputs) == 1 for each in (parent, *children))
    (stored,) = project.folder.glob("data/06_models/operator_impl/tree/model/*/model")
    trees = [pd.read_pickle(path) for path in stored.rglob("tree.pickle")]
    assert sorted(tree.random_state for tree in trees) == [0, 1]


def test_its_logged_model_answers_sql_in_a_fresh_process(finished, program):
    project, _, variables = finished
    run, artifacts = project.tracked_runs()["operator_impl", "tree"]
    table = pd.read_json(artifacts / "predictions.json", orient="split")
    table[["sql"]].to_parquet(project.folder / "asked.parquet")
    variables = variables | {"MLFLOW_TRACKING_URI": project.mlflow.tracking_uri}
    printed = program(project.folder, "python", "-c", LOAD, run.info.run_id, **variables)
    assert json.loads(printed.splitlines()[-1]) == list(table["prediction"])


def test_the_corpus_is_exported(finished, program):
    project, _, variables = finished
    program(project.folder, "python", "export.py", **variables)
    corpus = pd.read_parquet(project.folder / "corpus.parquet")
    assert list(corpus) == re.findall(r"`(\w+)`", PAGE.rpartition("The columns are")[2])
    assert len(corpus) == 80 and set(corpus["split"]) == {"train", "validation", "test"}
    assert all("Node Type" in json.loads(plan) for plan in corpus["plan"])
