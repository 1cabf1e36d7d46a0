"""One model or vectorizer for each seed, stored as one folder."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from plancast.folders import read_folder, write_folder

_KIND, _VERSION = "repeats", 1


class Fit(NamedTuple):
    fitted: Any  # with `save(folder)`
    seconds: float = 0  # that it took, if it was timed: equal vectorizers must give equal files


@dataclass(frozen=True)
class Repeats:
    """The fits for `seed`, `seed` + 1 and so on.

    The first lies in the folder itself, so that its own class can open that, and each later one
    in a folder within.
    """

    fits: list[Fit]

    @classmethod
    def fit(cls, count: int, fit: Callable[[int], Any]) -> "Repeats":
        """Call `fit(0)`, `fit(1)` and so on, and time each call."""
        fits = []
        for repeat in range(count):
            started = perf_counter()
            fits.append(Fit(fit(repeat), perf_counter() - started))
        return cls(fits)

    def __iter__(self) -> Iterator[Any]:
        return (fit.fitted for fit in self.fits)

    def __getitem__(self, repeat: int) -> Any:
        return self.fits[repeat].fitted

    def save(self, folder: Path) -> None:
        for repeat, fitted in enumerate(self):
            _place(folder, repeat).mkdir(exist_ok=True)
            fitted.save(_place(folder, repeat))
        write_folder(folder, _KIND, _VERSION, [fit.seconds for fit in self.fits], {})

    @classmethod
    def load(cls, folder: Path, load: Callable[[Path], Any]) -> "Repeats":
        listed = (folder / f"{_KIND}.json").exists()  # Release 0.1 stored one fit, and no list.
        seconds = read_folder(folder, _KIND, _VERSION)[0] if listed else [0.0]
        return cls([Fit(load(_place(folder, i)), each) for i, each in enumerate(seconds)])


def _place(folder: Path, repeat: int) -> Path:
    return folder / f"repeat_{repeat}" if repeat else folder
