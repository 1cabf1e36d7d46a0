"""A project folder that release 0.1.0 made and ran on a tiny workload in CoSQL's layout."""

import tarfile
from pathlib import Path

import pytest

from plancast.evaluation.comparison import Comparison
from plancast.models.answers import cleansed_answers
from plancast.models.interface import Questions

RELEASED = Path(__file__).parents[1] / "released"
PER_TASK = ["examples", "unencoded", "training", "baselines", "bow/vectorizer", "bow/model"]
PER_RUN = ["predictions", "results", "scores", "run"]
NAMES = [
    *("tables", "given_queries", "dropped_statements", "statistics", "queries", "plans", "rejects"),
    *("splits", "plans_for_graph", "graph_training", "graph_model"),
    *("workload_summary", "operator_counts_plot"),
    *(f"operator_impl/{name}" for name in PER_TASK),
    *(f"operator_impl/{model}/{name}" for model in ("bow", "graph") for name in PER_RUN),
]


def unpack(name, folder):
    with tarfile.open(RELEASED / name) as archive:
        archive.extractall(folder, filter="data")


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    unpack("catalog-0.1.0.tar.gz", project.folder)
    return project


def test_its_datasets_load_and_have_previews(project):
    catalog = project.catalog
    loaded = {name: catalog.load(name) for name in NAMES}
    assert (len(loaded["plans"]), len(loaded["rejects"])) == (25, 5)
    assert len(loaded["tables"].databases) == len(loaded["statistics"].databases) == 5
    assert loaded["workload_summary"]["queries_read"] == 30
    assert loaded["operator_counts_plot"].startswith(b"\x89PNG")
    assert all(catalog[name].preview() for name in NAMES)
    assert ["item", 2, 3, "id", "shop0"] in catalog["tables"].preview()["data"]
    _, sql, _, plan = catalog["plans"].preview()["data"][0]
    assert [line.split() for line in sql.split(" ")] == [["SELECT", "*"], ["FROM", "item"]]
    assert plan.split() == ["Seq", "Scan", "on", "item", "(rows=2)"]


def test_its_models_give_the_answers_that_it_stored(project):
    catalog = project.catalog
    results = {name: catalog.load(f"operator_impl/{name}/results") for name in ("bow", "graph")}
    examples = catalog.load("operator_impl/examples").query("split != 'train'")
    questions = Questions(examples, "operator_impl", catalog.load("statistics"), False)
    for name, dataset in (("bow", "operator_impl/bow/model"), ("graph", "graph_model")):
        (model,) = catalog.load(dataset)
        assert list(cleansed_answers(model, questions)["model"]) == list(results[name]["model"])
    assert Comparison(results).estimate("graph").mean == 1


def test_a_stage_goes_on_from_them(project):
    examples = project.catalog.load("operator_impl/examples")
    project.run("--env=cosql", "--nodes=encoding.encode_operator_impl")
    assert len(list(project.catalog["operator_impl/examples"].manifests())) == 2
    assert project.catalog.load("operator_impl/examples").equals(examples)


def test_its_configuration_is_told_how_to_upgrade(new_project):
    unpack("conf-plancast.tar.gz", (old := new_project()).folder)
    assert "mv conf conf.old && plancast init ." in old.run(fails=True)
