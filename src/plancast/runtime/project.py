"""The configuration that ships with the package, and project folders made from it."""

import os
import tomllib
from pathlib import Path

from plancast.errors import PlancastError

_PACKAGE = Path(__file__).parents[1]
_FILES = {
    "pyproject.toml": (
        "[tool.kedro]\n"
        'package_name = "plancast"\n'
        'project_name = "plancast"\n'
        'kedro_init_version = "1.7.0"\n'
        'source_dir = "."\n'
    ),
    ".telemetry": "consent: false\n",
    ".gitignore": (
        "/.viz/\n/data/\n/dist/\n/mlflow.db*\n/mlruns/\n"
        "/conf/local/*\n!/conf/local/.gitkeep\n/conf/**/credentials*\n"
    ),
    "conf/local/.gitkeep": "",
}


def shipped_configuration() -> Path:
    """A wheel holds a copy of the repository's conf/."""
    in_wheel = _PACKAGE / "conf"
    return in_wheel if in_wheel.is_dir() else _PACKAGE.parents[1] / "conf"


def use_shipped_logging() -> None:
    """Call it before importing Kedro, which sets up logging as it is imported."""
    os.environ.setdefault("KEDRO_LOGGING_CONFIG", str(shipped_configuration() / "logging.yml"))


def shareable_files(conf: Path) -> list[Path]:
    """Relative to `conf`: all but conf/local, and what Kedro would read as credentials."""
    files = (path.relative_to(conf) for path in sorted(conf.rglob("*")) if path.is_file())
    return [
        file
        for file in files
        if file.parts[0] != "local"
        and not any(part.startswith("credentials") for part in file.parts)
    ]


def current_project() -> Path | None:
    """The plancast project that the working folder is in."""
    from kedro.utils import find_kedro_project

    if not (folder := find_kedro_project(Path.cwd())):
        return None
    settings = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))
    ours = settings.get("tool", {}).get("kedro", {}).get("package_name") == "plancast"
    return folder if ours else None


def create_project(folder: Path) -> None:
    if taken := [name for name in ("conf", *_FILES) if (folder / name).exists()]:
        raise PlancastError(f"{folder / taken[0]} is already there. Choose a new or empty folder.")
    conf = shipped_configuration()
    files = {name: text.encode() for name, text in _FILES.items()}
    files |= {f"conf/{file}": (conf / file).read_bytes() for file in shareable_files(conf)}
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        (folder / "conf/local").chmod(0o700)
        (folder / "data/01_raw").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PlancastError(f"Cannot write to {folder}: {error}. Choose another folder.") from None
