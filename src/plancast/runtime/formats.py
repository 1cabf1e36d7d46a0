"""The datasets that kedro-datasets has no type for. `Stored` gives each a local path."""

from pathlib import Path
from typing import Any

import msgspec
from kedro.io import AbstractDataset
from kedro.utils import load_obj

from plancast.models.registry import models
from plancast.models.repeats import Repeats


class Struct(AbstractDataset[Any, Any]):
    """A msgspec struct of the class that `holds` names, as JSON."""

    def __init__(self, filepath: str, holds: str) -> None:
        self.path, self.holds = Path(filepath), holds

    def save(self, data: Any) -> None:
        self.path.write_bytes(msgspec.json.encode(data, order="deterministic"))

    def load(self) -> Any:
        return msgspec.json.decode(self.path.read_bytes(), type=load_obj(self.holds))

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.path}


class Folder(Struct):
    """An object with `save(folder)`, whose class, named by `holds`, has `load(folder)`."""

    def save(self, data: Any) -> None:
        self.path.mkdir()
        data.save(self.path)

    def load(self) -> Any:
        return load_obj(self.holds).load(self.path)


class RepeatsFolder(Folder):
    """A model or vectorizer for each seed. `holds` is a model's name, or the path of a class."""

    def load(self) -> Repeats:
        return Repeats.load(self.path, (models().get(self.holds) or load_obj(self.holds)).load)
