"""Run pipelines for a `plancast` command, from any folder."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from yaml import YAMLError

from plancast.errors import PlancastError
from plancast.runtime.parameters import Parameters, validated
from plancast.runtime.project import current_project, shipped, use_shipped_logging


def run_on_source(
    pipelines: Sequence[str],
    dsns: Sequence[str],
    queries: Sequence[Path],
    out: Path,
    overrides: str = "",
    tags: Sequence[str] = (),
    given: Mapping[str, Any] | None = None,
) -> Callable[[str], Any]:
    """Returns a function that loads what the run made, by its name in the catalog.

    In a project folder the run uses that project's configuration, catalog and MLflow store.
    Elsewhere it uses the shipped configuration, and keeps the other two under `out`.
    `given` are the parameters that a command's own options set, by their dotted names.
    """
    project = current_project()
    configuration = _configuration(project)
    from kedro.framework.project import configure_project

    from plancast.runtime.configuration import SOURCE_VARIABLE
    from plancast.runtime.session import Session

    configure_project("plancast")
    parameters = _parsed(overrides)
    for name, value in (given or {}).items():
        *groups, last = name.split(".")
        reduce(lambda values, group: values.setdefault(group, {}), groups, parameters)[last] = value
    if queries and isinstance(workload := parameters.setdefault("workload", {}), dict):
        paths = ["-" if each == Path("-") else str(each.resolve()) for each in queries]
        workload["path"] = paths if paths[1:] else paths[0]
    if dsns:
        os.environ[SOURCE_VARIABLE] = json.dumps(dsns)
    options: Any = {
        "env": "source",
        "runtime_params": parameters,
        "conf_source": str(configuration),
    }
    earlier_mask = os.umask(0o077)
    try:
        _make(out)
        session = Session.create(project or out, **options)
        with session:
            session.run(pipeline_names=list(pipelines), tags=tags)
    finally:
        os.umask(earlier_mask)
    catalog = cache(lambda: session.load_context().catalog)
    return lambda name: catalog().load(name, session.session_id)


def source_parameters(overrides: str) -> Parameters:
    """The parameters that `run_on_source` would use, for a command that runs no pipeline."""
    folder = _configuration(current_project())
    from plancast.settings import CONFIG_LOADER_CLASS

    loader = CONFIG_LOADER_CLASS(str(folder), "source", runtime_params=_parsed(overrides))
    return validated(loader["parameters"])


def _configuration(project: Path | None) -> Path:
    use_shipped_logging()
    return project / "conf" if project else shipped("conf")


def _parsed(overrides: str) -> dict[Any, Any]:
    items = [item.strip() for item in overrides.split(",") if item.strip()]
    try:
        if all("=" in item for item in items):
            return dict(OmegaConf.to_container(OmegaConf.from_dotlist(items)))  # type: ignore[arg-type]
    except (YAMLError, ValueError):
        pass
    raise PlancastError(f"Cannot read --params {overrides}. Write NAME=VALUE,NAME=VALUE.")


def _make(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            folder.chmod(0o700)
    except OSError as error:
        raise PlancastError(
            f"Cannot make {folder}: {error.strerror}. Choose another --out."
        ) from None
