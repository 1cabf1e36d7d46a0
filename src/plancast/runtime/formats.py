"""The datasets that kedro-datasets has no type for. `Stored` gives each a local path."""

from pathlib import Path
from typing import Any

import msgspec
from kedro.io import AbstractDataset
from kedro.utils import load_obj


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
