"""A user's model folder: the graph model with the catalog that it was trained on."""

import shutil
import tempfile
from pathlib import Path

import msgspec

from plancast.errors import PlancastError
from plancast.models.graph.model import GraphModel
from plancast.models.graph.speed import KIND, SpeedModel
from plancast.queries.catalog import Catalog

_VERSION = 1
_SUBFOLDER = "predictor"
_CATALOG = "catalog.json"


class _Snapshot(msgspec.Struct):
    version: int
    catalog: msgspec.Raw


def save_model(
    folder: Path | str, model: GraphModel, catalog: Catalog, speed: SpeedModel | None = None
) -> None:
    """For its owner's eyes alone, since statistics hold sample values. It appears whole."""
    Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
    target = Path(folder, _SUBFOLDER)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".saving-") as scratch:
        draft = Path(scratch, "new")
        draft.mkdir(mode=0o700)
        model.save(draft)
        if speed:
            speed.save(draft)
        snapshot = _Snapshot(_VERSION, msgspec.Raw(msgspec.json.encode(catalog)))
        (draft / _CATALOG).write_bytes(msgspec.json.encode(snapshot))
        for file in draft.iterdir():
            file.chmod(0o600)
        if target.exists():
            shutil.move(target, Path(scratch, "old"))
        draft.rename(target)


def load_model(folder: Path | str) -> tuple[GraphModel, Catalog]:
    source = Path(folder, _SUBFOLDER)
    try:
        snapshot = msgspec.json.decode((source / _CATALOG).read_bytes(), type=_Snapshot)
        if snapshot.version != _VERSION:
            raise PlancastError(
                f"{folder} holds a model of format {snapshot.version}, and this release reads "
                f"format {_VERSION}. Use the release that wrote it, or train again."
            )
        catalog = msgspec.json.decode(snapshot.catalog, type=Catalog)
    except (OSError, msgspec.DecodeError) as error:
        raise PlancastError(
            f"{folder} holds no complete model ({error}). Give the folder that "
            "`plancast train --out` wrote, or train again."
        ) from None
    return GraphModel.load(source), catalog


def load_speed(folder: Path | str) -> SpeedModel | None:
    """The part that `plancast tune` adds, if it has."""
    source = Path(folder, _SUBFOLDER)
    return SpeedModel.load(source) if any(source.glob(f"{KIND}.*")) else None
