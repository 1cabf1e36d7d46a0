"""The configuration that ships with the package, and project folders made from it."""

import shutil
from pathlib import Path

from plancast.errors import PlancastError

_PACKAGE = Path(__file__).parents[1]
_SHIPPED = ("base", "cosql", "source")
_FILES = {
    "pyproject.toml": (
        "[tool.kedro]\n"
        'package_name = "plancast"\n'
        'project_name = "plancast"\n'
        'kedro_init_version = "1.7.0"\n'
        'source_dir = "."\n'
    ),
    ".telemetry": "consent: false\n",
    ".gitignore": "/.viz/\n/data/\n/mlflow.db*\n/mlruns/\n/conf/local/*\n!/conf/local/.gitkeep\n",
    "conf/local/.gitkeep": "",
}


def shipped_configuration() -> Path:
    """A wheel holds a copy of the repository's conf/."""
    in_wheel = _PACKAGE / "conf"
    return in_wheel if in_wheel.is_dir() else _PACKAGE.parents[1] / "conf"


def create_project(folder: Path) -> None:
    if taken := [name for name in ("conf", *_FILES) if (folder / name).exists()]:
        raise PlancastError(f"{folder / taken[0]} is already there. Choose a new or empty folder.")
    try:
        for name, text in _FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        (folder / "conf/local").chmod(0o700)
        (folder / "data/01_raw").mkdir(parents=True, exist_ok=True)
        shutil.copy(shipped_configuration() / "logging.yml", folder / "conf")
        for environment in _SHIPPED:
            shutil.copytree(shipped_configuration() / environment, folder / "conf" / environment)
    except OSError as error:
        raise PlancastError(f"Cannot write to {folder}: {error}. Choose another folder.") from None
