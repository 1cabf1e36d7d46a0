"""Versioned storage on any fsspec path. A version is either complete or invisible."""

import tempfile
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from fsspec.implementations.local import LocalFileSystem
from kedro.io import AbstractDataset, AbstractVersionedDataset, DatasetError, Version

from plancast.datasets.manifest import (
    FORMAT_VERSION,
    Manifest,
    Source,
    combined_lineage,
    fingerprint_of,
    is_private,
    recipe_of,
)
from plancast.datasets.remote_files import file_system_of
from plancast.errors import PlancastError

_MANIFEST = "manifest.json"


class StorageError(DatasetError, PlancastError):
    """Kedro wraps any other error, and the one inside would not come back from a worker."""


@contextmanager
def _unwrapped() -> Iterator[None]:
    try:
        yield
    except PlancastError as error:
        raise StorageError(str(error)) from None


class Stored(AbstractVersionedDataset[Any, Any]):
    """Kedro's layout, `filepath/version/name`, with a manifest beside the data, written last.

    Before a run, `pipelines.lineage` tells each dataset its parameters and sources. They travel
    with the catalog to any worker, where hooks may not fire.
    """

    versioned = True
    _version: Version

    def __init__(
        self,
        filepath: str,
        version: Version,
        credentials: dict[str, Any] | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        self._fs, path = file_system_of(filepath, credentials or {})
        super().__init__(PurePosixPath(path), version, self._fs.exists, self._complete_paths)
        self.metadata = metadata
        self._parameters: dict[str, Any] = {}
        self._sources: dict[str, Stored] = {}

    @abstractmethod
    def write(self, data: Any, path: Path) -> None:
        """Write a local file or folder."""

    @abstractmethod
    def read(self, path: Path) -> Any:
        """Read what `write` wrote. The path may be gone once this returns."""

    def will_be_made(self, parameters: dict[str, Any], sources: dict[str, "Stored"]) -> None:
        self._parameters, self._sources = parameters, sources
        self.pin(self._version.save)

    def pin(self, version: str) -> None:
        """Load this version from now on, whatever another run saves meanwhile."""
        self._version = Version(version, self._version.save)

    @property
    def pinned(self) -> str | None:
        return self._version.load

    def manifests(self) -> Iterator[tuple[str, Manifest]]:
        """The versions that this release can read, newest first."""
        for version in self.list_versions(full_path=False):
            with suppress(PlancastError):
                yield version, self.manifest(version)

    def manifest(self, version: str | None = None) -> Manifest:
        """Of a given version, or else of the one that `load` reads."""
        path = self._folder(version) / _MANIFEST
        try:
            content = msgspec.json.decode(self._fs.cat_file(str(path)), type=dict)
            if content.get("format") != FORMAT_VERSION:
                raise PlancastError(
                    f"Another release of plancast wrote {path.parent}. Run its stage again."
                )
            return msgspec.convert(content, Manifest)
        except (OSError, msgspec.DecodeError) as error:
            raise PlancastError(f"Cannot read {path}: {error}. Run its stage again.") from None

    def lineage(self, name: str) -> dict[str, Source]:
        """The version that `load` reads, under `name`, and all that it was made from."""
        manifest = self.manifest()
        return manifest.made_from | {name: Source(self._folder().name, manifest.fingerprint)}

    def made_from(self) -> dict[str, Source]:
        """All that lies behind the version about to be saved."""
        return combined_lineage({name: each.lineage(name) for name, each in self._sources.items()})

    def reusable_version(self) -> str | None:
        """A version made from the same data, parameters and code as the next would be."""
        recipe = recipe_of(self._parameters, self.made_from())
        return next((version for version, each in self.manifests() if each.recipe == recipe), None)

    @_unwrapped()
    def load(self) -> Any:
        return self.load_version(self._folder().name)

    def load_version(self, version: str) -> Any:
        expected = self.manifest(version).fingerprint
        with self._local_copy(version) as path:
            if _fingerprint(path) != expected:
                raise PlancastError(
                    f"{self._folder(version)} has changed since it was saved. Run its stage again."
                )
            return self.read(path)

    @_unwrapped()
    def save(self, data: Any) -> None:
        folder = self._get_save_path().parent
        made_from = self.made_from()
        recipe = recipe_of(self._parameters, made_from)
        try:
            with self._writable(folder) as local:
                path = local / self._filepath.name
                self.write(data, path)
                fingerprint = _fingerprint(path)
            manifest = Manifest(FORMAT_VERSION, fingerprint, recipe, self._parameters, made_from)
            unfinished = str(folder / f"{_MANIFEST}.part")
            self._fs.pipe_file(unfinished, msgspec.json.format(msgspec.json.encode(manifest)))
            self._fs.mv(unfinished, str(folder / _MANIFEST))
        except BaseException as error:
            self.discard()
            if not isinstance(error, OSError):
                raise
            where = "there" if isinstance(self._fs, LocalFileSystem) else "there and in TMPDIR"
            raise PlancastError(
                f"Cannot save {folder}: {error.strerror or error}. Earlier versions are intact. "
                f"Check the rights and free space {where}, then run the same command to go on."
            ) from None

    def discard(self) -> None:
        """Remove what there is of the version that this run saves."""
        with suppress(OSError, PlancastError):
            self._fs.rm(str(self._folder(self.resolve_save_version())), recursive=True)

    @contextmanager
    def _writable(self, folder: PurePosixPath) -> Iterator[Path]:
        """The folder itself if it is local, so that a kill leaves no one's data elsewhere."""
        self._fs.makedirs(str(folder), exist_ok=True)
        if isinstance(self._fs, LocalFileSystem):
            if is_private(self._parameters):
                Path(folder).chmod(0o700)
            yield Path(folder)
            return
        with tempfile.TemporaryDirectory() as staging:
            yield Path(staging)
            for path in (path for path in Path(staging).rglob("*") if path.is_file()):
                target = folder / path.relative_to(staging)
                self._fs.makedirs(str(target.parent), exist_ok=True)
                self._fs.put_file(str(path), str(target))

    @contextmanager
    def _local_copy(self, version: str) -> Iterator[Path]:
        remote = self._get_versioned_path(version)
        if isinstance(self._fs, LocalFileSystem):
            yield Path(remote)
            return
        with tempfile.TemporaryDirectory() as folder:
            for file in self._fs.find(str(remote)):
                target = Path(folder, PurePosixPath(file).relative_to(remote.parent))
                target.parent.mkdir(parents=True, exist_ok=True)
                self._fs.get_file(file, str(target))
            yield Path(folder, remote.name)

    def _folder(self, version: str | None = None) -> PurePosixPath:
        return (self._get_versioned_path(version) if version else self._get_load_path()).parent

    def _complete_paths(self, _pattern: str) -> list[str]:
        """Stands in for Kedro's glob, which finds partial versions and misreads `[x]`."""
        if not self._fs.isdir(str(self._filepath)):
            return []
        folders = map(PurePosixPath, self._fs.ls(str(self._filepath), detail=False))
        complete = (each for each in folders if self._fs.exists(str(each / _MANIFEST)))
        return [str(folder / self._filepath.name) for folder in complete]

    def _exists(self) -> bool:
        # A run's outputs are pinned to its own version, so `--only-missing-outputs` cannot
        # take one that other parameters made.
        return self._fs.exists(str(self._folder() / _MANIFEST))

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self._filepath}


class Earlier(AbstractDataset[None, list[Any] | None]):
    """A node's stored outputs if nothing that made them has changed, and otherwise None.

    Measurements differ each time, and are reused only `until` that dataset is made from them.
    """

    def __init__(
        self, of: list[str], until: str | None = None, metadata: dict[str, Any] | None = None
    ) -> None:
        self.of, self.until = of, until
        self.metadata = metadata
        self.datasets: dict[str, Stored] = {}

    @property
    def names(self) -> list[str]:
        return [*self.of, self.until] if self.until else self.of

    @_unwrapped()
    def load(self) -> list[Any] | None:
        found = []
        for name in self.of:
            output = self.datasets[name]
            if not (version := output.reusable_version()) or self._is_used_up(name, version):
                return None
            try:
                found.append(output.load_version(version))
            except PlancastError:
                return None  # A damaged copy is made again.
        return found

    def _is_used_up(self, name: str, version: str) -> bool:
        later = self.datasets[self.until].manifests() if self.until else ()
        return any(each.made_from[name].version == version for _, each in later)

    def save(self, data: None) -> None:
        raise NotImplementedError("It only reads what other datasets saved.")

    def _describe(self) -> dict[str, Any]:
        return {"of": self.of}


def _fingerprint(path: Path) -> str:
    return fingerprint_of(path) if path.is_dir() else fingerprint_of(path.parent, path.name)
