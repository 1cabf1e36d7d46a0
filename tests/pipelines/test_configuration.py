import inspect
import subprocess
import sys

import pytest

from plancast.errors import PlancastError
from plancast.pipeline_registry import all_nodes, register_pipelines
from plancast.pipelines.names import STAGES, TASKS
from plancast.runtime.configuration import LayeredLoader
from plancast.runtime.parameters import validated


@pytest.fixture
def project(new_project):
    return new_project(tiny=False)


def load(project, key, env=None, **overrides):
    return LayeredLoader(str(project.folder / "conf"), env, runtime_params=overrides)[key]


@pytest.mark.parametrize(
    ("env", "name"), [(None, "lahman"), ("cosql", "cosql"), ("source", "source")]
)
def test_local_settings_lie_over_every_environment_and_under_params(project, env, name):
    (project.folder / "conf/local/parameters.yml").write_text("seed: 5\nsplit: {seed: 6}")
    parameters = validated(load(project, "parameters", env, seed=7))
    assert (parameters.workload.name, parameters.seed, parameters.split.seed) == (name, 7, 6)
    assert parameters.split.by == "unseen_input"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"splt": {"by": "random"}}, "Did you mean split?"),
        ({"seq2seq": {"full_plan": {"unit": 3}}}, "Did you mean seq2seq.full_plan.units?"),
        ({"split": {"by": "randon"}}, "split.by=randon: Input should be 'unseen_input'"),
        ({"split": "random"}, "split is a group of parameters"),
        ({"generator": {"min_tables": 9, "max_tables": 2}}, "generator: .*min_tables is above"),
    ],
)
def test_a_mistyped_parameter_is_named(project, overrides, message):
    with pytest.raises(PlancastError, match=message):
        validated(load(project, "parameters", **overrides))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--params=split.bye=random"], "Did you mean split.by?"),
        (["--env=cosq"], "no environment `cosq`"),
        (["--pipeline=operator"], "no pipeline `operator`"),
        (["--tags=glov"], "no tag `glov`"),
        (["--to-outputs=plan"], "datasets named ['plan']"),
        (["--load-versions=plan:1"], "[plan] are not found"),
        (["--env=source", "--pipeline=raw_plan"], "literals included"),
        (["--env=cosql"], "yale-lily.github.io/cosql"),
    ],
)
def test_a_mistake_is_refused_before_any_work(project, arguments, message):
    assert message in project.run(*arguments, fails=True)
    assert [path.name for path in (project.folder / "data").rglob("*")] == ["01_raw"]


@pytest.mark.parametrize(
    "text",
    [
        'scratch: "host=h"',
        "scratch:\n  dsn: host=h",
        "scratch: {con: host=h}",
        "scratch:\n- host=h",
        "\ufeffScratch: host=h\r\n",
    ],
)
def test_credentials_are_read_under_any_environment(project, text):
    (project.folder / "conf/local/credentials.yml").write_text(text, encoding="utf-8")
    credentials = load(project, "credentials", "cosql")
    assert (credentials["scratch"], credentials["source"]) == (["host=h"], [""])


@pytest.mark.parametrize(
    "text",
    [
        "source: password=${hunter2",
        "source: 'hunter2",
        "source: {password: hunter2}",
        "sorce: hunter2",
        "source: [password=hunter2, '']",
        "source: [[password=hunter2]]",
    ],
)
def test_bad_credentials_are_refused_without_being_shown(project, text):
    (project.folder / "conf/local/credentials.yml").write_text(text)
    with pytest.raises(PlancastError, match="DSN") as refusal:
        load(project, "credentials")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("name", ["parameters", "credentials"])
def test_broken_yaml_is_named_with_its_line(project, name):
    (project.folder / f"conf/local/{name}.yml").write_text("\ufeffsource:\r\n\tdsn: hunter2\r\n")
    with pytest.raises(PlancastError, match=rf"local/{name}\.yml, line 2\. Write") as refusal:
        load(project, name)
    assert "hunter2" not in str(refusal.value)


def test_every_node_is_a_plain_function_with_a_docstring_in_its_stage():
    for node in all_nodes().nodes:
        assert inspect.isfunction(node.func) and node.func.__doc__, node.name
        assert node.namespace_prefixes[0] == node.func.__module__.split(".")[2]


def test_every_dataset_is_in_the_catalog(project):
    names = {name for name in all_nodes().datasets() if not name.startswith("params:")}
    catalog = project.catalog
    assert {name for name in names if name not in catalog} == set()


def test_an_experiment_needs_no_stored_data_and_the_stages_add_up():
    pipelines = register_pipelines()
    for task in TASKS:
        inputs = pipelines[task].inputs()
        assert {name for name in inputs if "params:" not in name} == {"servers"}
    staged = [node for stage in STAGES for node in pipelines[stage].nodes]
    assert sorted(staged) == sorted(pipelines["__default__"].nodes)


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        (
            "import plancast.settings, plancast.pipeline_registry as r; r.register_pipelines()",
            "pandas tensorflow mlflow sqlglot matplotlib",
        ),
        (
            "from plancast.cli import cli; cli(['--help'], standalone_mode=False)",
            "kedro numpy sqlglot pydantic",
        ),
    ],
)
def test_start_up_imports_nothing_heavy(code, heavy):
    check = f"{code}; import sys; print([m for m in {heavy.split()} if m in sys.modules])"
    printed = subprocess.check_output([sys.executable, "-c", check], text=True)
    assert printed.splitlines()[-1] == "[]"
