"""Reading conf/: base, then the environment, then conf/local, then --params."""

import glob
import json
import os
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from fsspec.implementations.local import LocalFileSystem
from kedro.config import MissingConfigException, OmegaConfigLoader
from kedro.framework.context import KedroContext
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from plancast.errors import PlancastError
from plancast.runtime.parameters import validated

SOURCE_VARIABLE = "PLANCAST_SOURCE_DSN"
_SERVERS = ("scratch", "source")
_CREDENTIALS_FORM = (
    'Write `scratch: "DSN"` or `source: "DSN"`, or a list of DSNs, with any `${` as `\\${`.'
)


class _ConfigurationFiles(LocalFileSystem):
    """Kedro globs from the folder's own path, in which `[x]` must stay text."""

    cachable = False

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder = Path(folder).as_posix()

    def glob(self, path: str) -> list[str]:
        pattern = glob.escape(self._folder) + path.removeprefix(self._folder)
        return glob.glob(pattern, recursive=True)  # noqa: PTH207


class LayeredLoader(OmegaConfigLoader):
    """Kedro's own loader drops conf/local, and so the credentials, under any other environment."""

    def __init__(self, conf_source: str, env: str | None = None, **options: Any) -> None:
        if env and not Path(conf_source, env).is_dir():
            known = sorted(each.name for each in Path(conf_source).iterdir() if each.is_dir())
            raise PlancastError(f"There is no environment `{env}`. Choose from {', '.join(known)}.")
        catalog = Path(conf_source, "base/catalog.yml")
        if catalog.is_file() and b"plancast.datasets." in catalog.read_bytes():
            raise PlancastError(
                f"{conf_source} is from plancast 0.1.0. In its project, run `mv conf conf.old && "
                "plancast init . && cp -a conf.old/local conf/`. Your data and runs are kept."
            )
        soft = {"parameters": "soft", "globals": "soft"}
        super().__init__(
            conf_source,
            env,
            base_env="base",
            default_run_env="base",
            merge_strategy=soft,
            **options,
        )

    def __getitem__(self, key: str) -> dict[str, Any]:
        try:
            config = self._layered(key)
        except (YAMLError, OmegaConfBaseException, ValueError, TypeError, OSError) as error:
            # These errors can quote the text around the fault.
            place, reason = self.conf_source, " ".join(str(error).split())
            if mark := getattr(error.__cause__, "problem_mark", None):
                # Kedro's message names the file, but counts its lines from 0.
                file = reason.partition(" file ")[2].rpartition(", unable")[0]
                place = f"{file or place}, line {mark.line + 1}"
                reason = "Write YAML: `name: value`, indented with spaces."
            reason = _CREDENTIALS_FORM if key == "credentials" else reason
            raise PlancastError(f"Cannot read the {key} in {place}. {reason}") from None
        return _with_servers(config) if key == "credentials" else config

    @staticmethod
    def _initialise_filesystem_and_protocol(conf_source: str) -> tuple[LocalFileSystem, str]:
        return _ConfigurationFiles(conf_source), "file"

    def _layered(self, key: str) -> dict[str, Any]:
        try:
            config = super().__getitem__(key)
        except MissingConfigException:
            if key != "credentials":
                raise
            config = {}
        if not (folder := Path(self.conf_source, "local")).is_dir():
            return config
        patterns = self.config_patterns[key]
        local = self.load_and_merge_dir_config(
            str(folder), patterns, key, set(), key == "credentials"
        )
        if key not in self.merge_strategy:
            return config | local
        return OmegaConf.to_container(OmegaConf.merge(config, local))  # type: ignore[return-value]


class ValidatingContext(KedroContext):
    @property
    def params(self) -> dict[str, Any]:
        """All of them are checked, unknown names included, whichever pipeline is to run."""
        return dict(validated(self.config_loader["parameters"]))


def _with_servers(credentials: dict[str, Any]) -> dict[str, Any]:
    """Each kind of server as a list of DSNs. Where none is given, it holds an empty one."""
    servers = {}
    for name, entry in credentials.items():
        if str(name).lower() not in _SERVERS:
            # Others may be a file system's, but a slip must not send the run to another server.
            if get_close_matches(str(name).lower(), _SERVERS, cutoff=0.8):
                raise PlancastError(f"`{name}` in the credentials is misspelt. {_CREDENTIALS_FORM}")
            continue
        servers[name.lower()] = _dsns(entry, f"`{name}` in the credentials")
    if (given := os.environ.get(SOURCE_VARIABLE)) is not None:
        try:
            listed = json.loads(given) if given.lstrip().startswith("[") else given
        except ValueError:
            raise PlancastError(f"{SOURCE_VARIABLE} is not a DSN or a JSON list of DSNs.") from None
        servers["source"] = _dsns(listed, SOURCE_VARIABLE)
    return credentials | {name: [""] for name in _SERVERS} | servers


def _dsns(entry: Any, place: str) -> list[str]:
    dsns = []
    for each in entry if isinstance(entry, list) else [entry or ""]:
        # Kedro's own SQL datasets write `con: DSN`.
        if isinstance(each, dict) and {str(key).lower() for key in each} in ({"dsn"}, {"con"}):
            (each,) = each.values()
        if not isinstance(each, str | None):
            raise PlancastError(f"{place} is not a DSN. {_CREDENTIALS_FORM}")
        dsns.append(each or "")
    # An empty one would stand for a server that the user never named.
    if len(dsns) > 1 and not all(map(str.strip, dsns)):
        raise PlancastError(f"One of several DSNs is empty ({place}). Fill it in, or remove it.")
    return dsns or [""]
