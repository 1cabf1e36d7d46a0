"""The files that ship with the package, and project folders made from them."""

import os
import tomllib
from pathlib import Path

from plancast.errors import PlancastError

_PACKAGE = Path(__file__).parents[1]
_IGNORED = (
    "/.viz/\n/data/\n/dist/\n/mlflow.db*\n/mlruns/\n"
    "/conf/local/*\n!/conf/local/.gitkeep\n/conf/**/credentials*\n"
)
_FILES = {
    "pyproject.toml": (
        "[tool.kedro]\n"
        'package_name = "plancast"\n'
        'project_name = "plancast"\n'
        'kedro_init_version = "1.7.0"\n'
        'source_dir = "."\n'
    ),
    ".telemetry": "consent: false\n",
    ".gitignore": _IGNORED + "/.draft*\n",
    "conf/local/.gitkeep": "",
}


def shipped(folder: str) -> Path:
    """The repository's conf/ or notebooks/, of which a wheel holds a copy."""
    return _PACKAGE / folder if (_PACKAGE / folder).is_dir() else _PACKAGE.parents[1] / folder


def use_shipped_logging() -> None:
    """Call it before importing Kedro, which sets up logging as it is imported."""
    os.environ.setdefault("KEDRO_LOGGING_CONFIG", str(shipped("conf") / "logging.yml"))


def shareable_files(conf: Path) -> list[Path]:
    """The files that may be copied and packed, relative to `conf`."""
    files = (path.relative_to(conf) for path in sorted(conf.rglob("*")) if path.is_file())
    return list(filter(is_shareable, files))


def is_shareable(file: Path) -> bool:
    """Whether a file of conf/ is outside local/, and Kedro would not read it as credentials."""
    parts = file.parts
    return parts[:1] != ("local",) and not any(part.startswith("credentials") for part in parts)


def current_project(folder: Path | None = None) -> Path | None:
    """The plancast project that a folder is in, by default the working one."""
    from kedro.utils import find_kedro_project

    if not (folder := find_kedro_project(folder or Path.cwd())):
        return None
    settings = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))
    ours = settings.get("tool", {}).get("kedro", {}).get("package_name") == "plancast"
    return folder if ours else None


def refuse_blocked(*folders: Path) -> None:
    """Raise an error that names a file or a broken link in the place of a folder or its parents."""
    for path in (path for folder in folders for path in (folder, *folder.parents)):
        if not path.is_dir() and os.path.lexists(path):
            raise PlancastError(f"{path} is in the way: plancast needs a folder there. Move it.")


def create_project(folder: Path) -> None:
    """Write a project's files. One that is already there must be the same, and is left alone."""
    from plancast.folders import refuse_foreign

    conf, notebooks = shipped("conf"), sorted(shipped("notebooks").glob("*.ipynb"))
    files = {folder / name: text.encode() for name, text in _FILES.items()}
    files |= {folder / "conf" / file: (conf / file).read_bytes() for file in shareable_files(conf)}
    files |= {folder / "notebooks" / file.name: file.read_bytes() for file in notebooks}
    folders = {folder / "data/01_raw", *(path.parent for path in files)}
    refuse_blocked(*folders)
    refuse_foreign([folder / ".gitignore"], lambda path: _IGNORED.encode() in path.read_bytes())
    exact = (path for path in files if path.name != ".gitignore")
    refuse_foreign(exact, lambda path: path.read_bytes() == files[path])
    try:
        for each in folders:
            each.mkdir(0o700 if each == folder / "conf/local" else 0o777, True, exist_ok=True)
        for path in (path for path in files if not path.exists()):
            path.write_bytes(files[path])
    except OSError as error:
        raise PlancastError(f"Cannot write to {folder}: {error}. Choose another folder.") from None
