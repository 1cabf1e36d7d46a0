"""The file system behind a catalog path, where other machines may be writing too."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import fsspec
from fsspec.implementations.local import LocalFileSystem

from plancast.errors import PlancastError
from plancast.runtime.passwords import masked
from plancast.runtime.project import refuse_blocked


class Files:
    """An fsspec file system that remembers no listing, and whose remote failures are explained."""

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        self._url, self.is_local = url, False
        with self._explained():
            self._fs, path = fsspec.core.url_to_fs(url, **options)
        self.path, self.is_local = PurePosixPath(path), isinstance(self._fs, LocalFileSystem)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        # By name, since an asynchronous driver's method comes out of a pickle as a coroutine.
        return partial(self._call, name)

    def check(self) -> None:
        """Refuse a bucket that does not exist, and a file that stands where a folder must be."""
        if self.is_local:
            refuse_blocked(Path(self.path))
        elif not self.path.is_absolute():
            # Keys that are good for one prefix alone may not look at the bucket.
            with self._explained(), suppress(PermissionError):
                try:
                    self._fs.info(bucket := self.path.parts[0])
                except FileNotFoundError:
                    raise LookupError(f"There is no bucket `{bucket}`.") from None

    @contextmanager
    def writing(self, folder: PurePosixPath, mode: int) -> Iterator[Path]:
        """A new, local folder: the real one if it can be, so that a kill leaves no data astray."""
        if self.is_local:
            Path(folder).mkdir(mode, parents=True, exist_ok=True)
            yield Path(folder)
            return
        with tempfile.TemporaryDirectory() as staging:
            yield Path(staging)
            for path in filter(Path.is_file, Path(staging).rglob("*")):
                target = folder / path.relative_to(staging)
                if target.is_absolute():  # An object store has no folders, and would make a bucket.
                    self.makedirs(str(target.parent), exist_ok=True)
                self.put_file(str(path), str(target))

    @contextmanager
    def reading(self, path: PurePosixPath) -> Iterator[Path]:
        """A file or folder itself if it is local, and otherwise a copy."""
        if self.is_local:
            yield Path(path)
            return
        with tempfile.TemporaryDirectory() as folder:
            for file in self.find(str(path)):
                target = Path(folder, PurePosixPath(file).relative_to(path.parent))
                target.parent.mkdir(parents=True, exist_ok=True)
                self.get_file(file, str(target))
            yield Path(folder, path.name)

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        self._fs.invalidate_cache()
        with self._explained():
            return getattr(self._fs, method)(*arguments, **options)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each driver has errors of its own.
            if self.is_local or isinstance(error, FileNotFoundError):
                raise
            url = urlsplit(self._url)
            raise PlancastError(
                f"Cannot use the catalog at {url.scheme}://{url.netloc.rpartition('@')[2]}: "
                f"{masked(str(error), self._url)}\nCheck `data` in globals.yml, that its fsspec "
                "driver is installed, and that the store is running and lets you in."
            ) from None
