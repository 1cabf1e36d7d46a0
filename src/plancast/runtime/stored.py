"""The wrapper that gives any of Kedro's datasets whole versions and a lineage."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from kedro.io import AbstractDataset, AbstractVersionedDataset, DatasetError, Version

from plancast.errors import PlancastError
from plancast.runtime.files import Files
from plancast.runtime.manifest import (
    FORMAT_VERSION,
    Manifest,
    Source,
    combined_lineage,
    fingerprint_of,
    is_private,
)
from plancast.runtime.previews import PREVIEWS

_MANIFEST = "manifest.json"


class StorageError(DatasetError, PlancastError):
    """Kedro wraps any other error, and the one inside would not come back from a worker."""


@dataclass(frozen=True)
class Copy:
    """What a node returns in place of an output that it need not make again."""

    version: str


class Stored(AbstractVersionedDataset[Any, Any]):
    """Kedro's layout, `filepath/version/name`, with a manifest beside the data, written last.

    `dataset` is a catalog entry with no path, and does the reading and writing. `parameters` and
    `sources` are set before a run, and travel with the catalog to any worker.
    """

    versioned = True
    _version: Version

    def __init__(
        self,
        filepath: str,
        version: Version,
        dataset: dict[str, Any],
        load_bytes: bool = False,
        preview: str = "files",
        credentials: dict[str, Any] | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        self.files = Files(filepath, credentials or {})
        super().__init__(self.files.path, version, self.files.exists, self._whole_paths)
        self.dataset, self._load_bytes, self.metadata = dataset, load_bytes, metadata
        self._preview = preview
        self.parameters: dict[str, Any] = {}
        self.sources: dict[str, Stored] = {}
        self.recipe = ""

    def will_be_made(self, parameters: dict[str, Any], sources: dict[str, "Stored"]) -> None:
        self.parameters, self.sources = parameters, sources
        self.pin(self._version.save)

    def pin(self, version: str) -> None:
        """Load this version from now on, whatever another run saves meanwhile."""
        self._version = Version(version, self._version.save)

    @property
    def pinned(self) -> str | None:
        return self._version.load

    @property
    def filepath(self) -> PurePosixPath:
        """The data of the version that `load` reads. Kedro-Viz looks for this name."""
        return self._get_load_path()

    @property
    def preview(self) -> Callable[..., Any]:
        """A function, whose return type tells Kedro-Viz how to show the result."""
        return partial(PREVIEWS[self._preview], self)

    def manifests(self) -> Iterator[tuple[str, Manifest]]:
        """The versions that this release can read, newest first."""
        for version in self.list_versions(full_path=False):
            with suppress(PlancastError):
                yield version, self.manifest(version)

    def manifest(self, version: str | None = None) -> Manifest:
        """The manifest of a given version, or else of the one that `load` reads."""
        path = self._path(version).with_name(_MANIFEST)
        try:
            content = msgspec.json.decode(self.files.cat_file(str(path)), type=dict)
            if content.get("format") == FORMAT_VERSION:
                return msgspec.convert(content, Manifest)
            problem = f"Another release of plancast wrote {path.parent}"
        except (OSError, msgspec.DecodeError) as error:
            problem = f"Cannot read {path}: {error}"
        raise StorageError(f"{problem}. Run its stage again.")

    def lineage(self, name: str) -> dict[str, Source]:
        """The version that `load` reads, under `name`, and all that it was made from."""
        manifest = self.manifest()
        return manifest.made_from | {name: Source(self._path().parent.name, manifest.fingerprint)}

    def made_from(self) -> dict[str, Source]:
        """All that lies behind the version about to be saved."""
        return combined_lineage({name: each.lineage(name) for name, each in self.sources.items()})

    @contextmanager
    def opened(self, version: str | None = None) -> Iterator[Path]:
        """A version's data on this machine, once it is known to be as it was saved."""
        expected, path = self.manifest(version).fingerprint, self._path(version)
        with self.files.reading(path) as local:
            if fingerprint_of(local) != expected:
                raise StorageError(f"{path} has changed since it was saved. Run its stage again.")
            yield local

    def inner(self, path: Path) -> Any:
        """The wrapped dataset, on a local path. Its libraries are first imported here."""
        return AbstractDataset.from_config(path.name, self.dataset | {"filepath": str(path)})

    def load(self) -> Any:
        return self.read()

    def read(self, version: str | None = None) -> Any:
        with _explained(f"Cannot load {self._filepath}"), self.opened(version) as path:
            return path.read_bytes() if self._load_bytes else self.inner(path).load()

    def write(self, data: Any, path: Path) -> None:
        if isinstance(data, Copy):
            with self.opened(data.version) as earlier:
                (shutil.copytree if earlier.is_dir() else shutil.copy)(earlier, path)
        else:
            self.inner(path).save(data)

    def save(self, data: Any) -> None:
        folder = self._path(self.resolve_save_version()).parent
        if self.files.exists(str(folder)):
            raise StorageError(f"{folder} is already there, and a version is never replaced.")
        shape = dict(zip(("rows", "columns"), getattr(data, "shape", ()), strict=False))
        with _explained(f"Cannot save {folder}", self.discard):
            shape = self.manifest(data.version).shape if isinstance(data, Copy) else shape
            made = (self.recipe, self.parameters, self.made_from(), shape)
            mode = 0o700 if is_private(self.parameters) else 0o777
            with self.files.writing(folder, mode) as local:
                self.write(data, path := local / self._filepath.name)
                manifest = Manifest(FORMAT_VERSION, fingerprint_of(path), *made)
            unfinished = str(folder / f"{_MANIFEST}.part")
            self.files.pipe_file(unfinished, msgspec.json.format(msgspec.json.encode(manifest)))
            self.files.mv(unfinished, str(folder / _MANIFEST))

    def discard(self) -> None:
        """Remove what there is of the version that this run saves."""
        with suppress(OSError, PlancastError):
            self.files.rm(str(self._path(self.resolve_save_version()).parent), recursive=True)

    def _path(self, version: str | None = None) -> PurePosixPath:
        return self._get_versioned_path(version) if version else self._get_load_path()

    def _whole_paths(self, _pattern: str) -> list[str]:
        """Stands in for Kedro's glob, which finds partial versions and misreads `[x]`."""
        root = str(self._filepath)
        folders = self.files.ls(root, detail=False) if self.files.isdir(root) else []
        paths = (PurePosixPath(folder, self._filepath.name) for folder in folders)
        return [str(path) for path in paths if self.files.exists(str(path.with_name(_MANIFEST)))]

    def _exists(self) -> bool:
        # A run's outputs are pinned to its own version, so `--only-missing-outputs` cannot
        # take one that other parameters made.
        return self.files.exists(str(self._path().with_name(_MANIFEST)))

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self._filepath, "dataset": self.dataset["type"]}


@contextmanager
def _explained(failure: str, undo: Callable[[], None] = lambda: None) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        undo()
        cause = error.__cause__ or error if isinstance(error, DatasetError) else error
        if isinstance(cause, OSError):
            raise StorageError(
                f"{failure}: {cause.strerror or cause}. Earlier versions are intact. Check the "
                "rights and free space there and in TMPDIR, then run the same command to go on."
            ) from None
        if isinstance(cause, PlancastError):
            raise StorageError(str(cause)) from None
        raise
