"""What ends the reuse of a node's stored outputs, and what does not."""

import importlib
import itertools
import sys

import pytest
from kedro.io import DataCatalog, Version
from kedro.pipeline import Node, Pipeline
from kedro.runner import SequentialRunner

from plancast.pipelines.plan_extraction.nodes import extract_plans
from plancast.runtime import code
from plancast.runtime.lineage import Lineage
from plancast.runtime.stored import Stored

SOURCES = {
    "__init__": "",
    "nodes": """
from plancast.runtime.reuse import reusable
SCALE = 2
CALLS = []

def read(value):
    return value

def found(*_):
    return [getattr(__import__("study.plugin", fromlist=["Model"]), "Model")]

@reusable("result", uses=found)
def costly(value, more):
    from study.helper import double
    CALLS.append(1)
    return double(value) * SCALE + more

def draw(result):
    from study import plots
    return 10
""",
    "helper": "from .deep import TWO\ndef double(n):\n    return TWO * n  # comment",
    "deep": "TWO = 2",
    "plugin": "import beside\nclass Model:\n    width = 2 * beside.WIDTH",
    "../beside": "WIDTH = 2",
    "plots": "COLOURS = 2",
}


@pytest.fixture
def is_reused(tmp_path, monkeypatch):
    """Runs the pipeline as a new process would, after a first run."""

    def run(value=1, more=0):
        for name in [name for name in sys.modules if name.partition(".")[0] in ("study", "beside")]:
            monkeypatch.delitem(sys.modules, name)
        code._summary.cache_clear()
        nodes = importlib.import_module("study.nodes")
        pipeline = Pipeline(
            [Node(nodes.read, "outside", "a"), Node(nodes.costly, ["a", "params:more"], "b")]
        )
        version, json = Version(None, str(next(versions))), {"type": "json.JSONDataset"}
        catalog = DataCatalog({name: Stored(f"{tmp_path}/{name}", version, json) for name in "ab"})
        catalog["outside"], catalog["params:more"] = value, more
        Lineage(pipeline, catalog).bind(pipeline)
        SequentialRunner().run(pipeline, catalog)
        assert (
            catalog.load("b") == nodes.SCALE * sys.modules.get("study.deep", Two).TWO * value + more
        )
        return not nodes.CALLS

    class Two:
        TWO = 2

    (tmp_path / "study").mkdir()
    for name, text in SOURCES.items():
        (tmp_path / f"study/{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    versions = itertools.count(1)
    assert not run()
    return run


@pytest.mark.parametrize(
    ("module", "old", "new", "reused"),
    [
        ("plots", "2", "3", True),
        ("nodes", "return 10", "return 11", True),
        ("helper", "# comment", "# another", True),
        ("helper", "def double", "\n# a line more\ndef double", True),
        ("helper", "TWO * n", "n * TWO", False),
        ("nodes", "+ more", "+ more + 0", False),
        ("nodes", "SCALE = 2", "SCALE = 3", False),
        ("deep", "2", "3", False),
        ("plugin", "2", "3", False),
        ("../beside", "2", "3", False),
    ],
)
def test_only_an_edit_that_the_node_can_reach_counts(tmp_path, is_reused, module, old, new, reused):
    (tmp_path / f"study/{module}.py").write_text(SOURCES[module].replace(old, new))
    assert is_reused() == reused


def test_other_data_other_parameters_and_damage_end_it(tmp_path, is_reused):
    assert [is_reused(value=2), is_reused(more=1), is_reused()] == [False, False, True]
    (tmp_path / "b/4/b").write_text("5")
    assert not is_reused()


def test_the_plans_rest_on_explain_and_on_no_model_or_report(monkeypatch):
    def file(module, find=code._file):
        read.add(module)
        return find(module)

    read = set()
    code._summary.cache_clear()
    monkeypatch.setattr(code, "_file", file)
    code.code_fingerprint(extract_plans)
    assert {"plancast.postgres.explain", "plancast.postgres.load"} <= read
    packages = {name.split(".")[1] for name in read if "." in name}
    assert packages.isdisjoint({"models", "evaluation", "tuning", "commands", "vectorizers"})
