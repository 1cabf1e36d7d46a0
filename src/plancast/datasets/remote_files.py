"""The file system behind a catalog path, where other machines may be writing too."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import fsspec
from fsspec.implementations.local import LocalFileSystem

from plancast.datasets.passwords import masked
from plancast.errors import PlancastError


def file_system_of(url: str, options: dict[str, Any]) -> tuple[Any, str]:
    """The file system, and the path within it."""
    with _explained(url):
        files, path = fsspec.core.url_to_fs(url, **options)
    return files if isinstance(files, LocalFileSystem) else _RemoteFiles(files, url), path


class _RemoteFiles:
    """An fsspec file system that remembers no listing, and whose failures are explained."""

    def __init__(self, files: fsspec.AbstractFileSystem, url: str) -> None:
        self._files, self._url = files, url

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        # By name, since an asynchronous driver's method comes out of a pickle as a coroutine.
        return partial(self._call, name)

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        self._files.invalidate_cache()
        with _explained(self._url):
            return getattr(self._files, method)(*arguments, **options)


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except Exception as error:  # Each driver has errors of its own.
        address = urlsplit(url)
        reason = masked(str(error), url)
        raise PlancastError(
            f"Cannot use the catalog at {address.scheme}://{address.netloc.rpartition('@')[2]}: "
            f"{reason}\nCheck `data` in globals.yml, that its fsspec driver is installed, and that "
            "the store is running and lets you in."
        ) from None
