"""The packages that are built from a checkout, and a project made from the wheel."""

import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parents[1]
SECRET = b"source: password=" + b"hunter2"[::-1]
CREDENTIALS = (
    "conf/local/credentials.yml",
    "conf/local/credentials.yaml",
    "conf/local/.credentials.yml.swp",
    "conf/base/credentials.yml",
    "conf/source/credentials/replica.json",
)
LITTER = (".env", ".pgpass", "shop-model/predictor/catalog.json", "slow.sql")


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(SECRET)


def python(*arguments, **options):
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True, **options)


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def files_in_tar(path):
    with tarfile.open(path) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}


def leaks(files):
    return [name for name, content in files.items() if SECRET in content]


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The sdist, and the wheel unpacked as `site`, of a checkout that someone has worked in."""
    checkout = tmp_path_factory.mktemp("checkout")
    for name in ("src", "advisor", "conf", "notebooks"):
        ignored = shutil.ignore_patterns("__pycache__", "local")
        shutil.copytree(ROOT / name, checkout / name, ignore=ignored)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    plant(checkout, CREDENTIALS + LITTER)
    python("-m", "hatchling", "build", cwd=checkout)
    with ZipFile(next(checkout.glob("dist/*.whl"))) as wheel:
        wheel.extractall(checkout / "dist/site")
    return checkout / "dist"


@pytest.fixture(scope="module")
def project(dist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    code = "from plancast import cli; print(cli.__file__); cli.cli(['init', '.'])"
    printed = python("-c", code, cwd=folder, env={"PYTHONPATH": str(dist / "site")})
    assert printed.startswith(str(dist / "site"))
    return folder


def test_no_package_holds_credentials_or_a_user_s_files(dist):
    sdist = files_in_tar(next(dist.glob("*.tar.gz")))
    assert any(name.endswith("conf/base/catalog.yml") for name in sdist)
    assert leaks(sdist) == leaks(files_in(dist / "site")) == []


def test_the_wheel_holds_every_source_file(dist):
    wanted = {name for name in files_in(ROOT / "src") if "__pycache__" not in name}
    assert wanted <= set(files_in(dist / "site"))


def test_the_advisor_s_own_wheel_has_all_that_it_imports(dist):
    python("-m", "hatchling", "build", "-t", "wheel", cwd=(folder := dist.with_name("advisor")))
    with ZipFile(next(folder.glob("dist/*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    code = "import plancast.postgres.advisor, plancast.advice.stored as s; print(s.__file__)"
    assert python("-c", code, env={"PYTHONPATH": str(folder / "site")}).startswith(str(folder))
    own, whole = (
        tomllib.loads((each / "pyproject.toml").read_text())["project"] for each in (folder, ROOT)
    )
    assert own["version"] == whole["version"] and {*own["dependencies"]} <= {*whole["dependencies"]}


def test_init_from_the_wheel_copies_the_repository_s_configuration_and_notebooks(project):
    made = files_in(project / "conf")
    for name in ("base/catalog.yml", "cosql/parameters.yml", "source/parameters.yml"):
        assert made[name] == (ROOT / "conf" / name).read_bytes()
    assert files_in(project / "notebooks") == {
        path.name: path.read_bytes() for path in ROOT.glob("notebooks/*.ipynb")
    }
    assert (project / "conf/local").stat().st_mode & 0o777 == 0o700


def test_kedro_package_leaves_out_credentials(project):
    plant(project, CREDENTIALS)
    python("-m", "kedro", "package", cwd=project)
    archive = files_in_tar(project / "dist/conf-plancast.tar.gz")
    assert "conf/base/catalog.yml" in archive and leaks(archive) == []


def test_mlflow_s_own_command_has_its_telemetry_off(dist, tmp_path):
    # MLflow also turns it off by itself, wherever it sees the variables of pytest or a CI.
    bare = {"PYTHONPATH": str(dist / "site"), "HOME": str(tmp_path), "PATH": os.defpath}
    code = "import mlflow.telemetry as t; print(t.get_telemetry_client())"
    assert python("-c", code, env=bare) == "None\n"
