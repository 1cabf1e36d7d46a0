"""The rules of docs/architecture.md, whose table of modules is read here."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/plancast"
TABLE = (ROOT / "docs/architecture.md").read_text().split("## Modules")[1].split("##")[0]
ROWS = [line.split("|")[1].split("`")[1::2] for line in TABLE.splitlines() if line[:3] == "| `"]
LEVELS = {Path(name).stem: level for level, row in enumerate(ROWS) for name in row}
KEDRO_ROW = tuple(ROWS[LEVELS["pipelines"]])


def imports(path):
    """Dotted names, also from inside functions."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


IMPORTS = {
    (str(path.relative_to(PACKAGE)), *name.split(".")[:2], "")[:3]
    for path in PACKAGE.rglob("*.py")
    for name in imports(path)
}


def top(file):
    return Path(Path(file).parts[0]).stem


def test_the_table_names_every_module():
    files = (path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))
    assert set(map(top, files)) == set(LEVELS)


def test_a_module_imports_none_from_a_later_row():
    upward = {
        (file, module)
        for file, library, module in IMPORTS
        if library == "plancast" and module and LEVELS[module] > LEVELS[top(file)]
    }
    assert upward == set()


@pytest.mark.parametrize(
    ("libraries", "homes"),
    [
        ("kedro kedro_datasets mlflow dask distributed", KEDRO_ROW),
        ("psycopg2", ("postgres/",)),
        ("psycopg", ("postgres/executions.py", "postgres/binding.py")),
        ("django", ("postgres/django.py",)),
        ("sqlglot", ("workloads/sqlite/",)),
        ("postgast google", ("sql/parser.py",)),
        ("tensorflow keras", ("models/backend.py",)),
        ("onnxruntime", ("models/graph/model.py",)),
    ],
)
def test_a_library_is_imported_only_where_it_belongs(libraries, homes):
    users = {file for file, library, _ in IMPORTS if library in libraries.split()}
    assert users and {file for file in users if not file.startswith(homes)} == set()


def test_every_imported_library_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    wanted = project["dependencies"] + extras["dask"] + extras["django"]
    declared = {canonicalize_name(Requirement(each).name) for each in wanted}
    owners = packages_distributions()
    libraries = {library for _, library, _ in IMPORTS} - sys.stdlib_module_names - {"plancast"}
    undeclared = [
        library
        for library in libraries
        if declared.isdisjoint(map(canonicalize_name, owners[library]))
    ]
    assert sorted(undeclared) == ["distributed", "pluggy"]  # parts of Dask and of Kedro
