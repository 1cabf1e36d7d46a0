"""A user's model folder: the graph model, its catalog, and any run-time model with its timings."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from plancast.errors import PlancastError
from plancast.folders import drafting, refuse_foreign, refuse_foreign_draft
from plancast.models.graph.model import GraphModel
from plancast.models.run_time.model import KIND, RunTimeModel
from plancast.models.run_time.timings import Timing
from plancast.postgres.drift import find_drift
from plancast.sql.catalog import Catalog

_VERSION = 1
_SUBFOLDER = "predictor"
_REPLACED = ".replaced"
_CATALOG, _TIMINGS = "catalog.json", "timings.json"
# Release 0.1.0's `tune` added "speed", a choice among seven recipes, which nothing reads now.
_KINDS = ("graph", KIND, "speed")
_FILES = {
    _CATALOG,
    _TIMINGS,
    *(f"{kind}.{suffix}" for kind in _KINDS for suffix in ("json", "npz")),
}


class _Snapshot(msgspec.Struct):
    version: int
    catalog: msgspec.Raw = msgspec.Raw()  # Another format need only have a version.


class _Timings(msgspec.Struct):
    version: int
    timings: msgspec.Raw = msgspec.Raw()


def check_model_folder(folder: Path) -> None:
    """Refuse a folder in which `save_model` would remove a file that plancast did not write."""
    refuse_foreign_draft(folder)
    for own in (folder / _SUBFOLDER, folder / _REPLACED):
        refuse_foreign([own], Path.is_dir)
        refuse_foreign(sorted(own.glob("*")), _is_part_of_model)


def _is_part_of_model(path: Path) -> bool:
    """Whether a file has a name of ours, beside one of our stamps: some may have been damaged."""
    if path.name not in _FILES or not path.is_file():
        return False
    # A kill can leave any part of the model that was being removed.
    if path.parent.name == _REPLACED and path.parent.with_name(_SUBFOLDER).exists():
        return True
    stamps = {_CATALOG: b'{"version":1,"catalog":', "graph.json": b'"data": {"settings":'}
    return any(
        (file := path.with_name(name)).is_file() and stamp in file.read_bytes()[:40]
        for name, stamp in stamps.items()
    )


def save_model(
    folder: Path | str,
    model: GraphModel,
    catalog: Catalog,
    run_time: RunTimeModel | None = None,
    timings: Sequence[Timing] = (),
) -> None:
    """For its owner's eyes alone, since statistics hold sample values. It appears whole."""
    target, replaced = Path(folder, _SUBFOLDER), Path(folder, _REPLACED)
    try:
        with drafting(Path(folder)) as draft:
            check_model_folder(Path(folder))
            model.save(draft)
            if run_time:
                run_time.save(draft)
            if timings:
                stored = _Timings(_VERSION, msgspec.Raw(msgspec.json.encode(timings)))
                (draft / _TIMINGS).write_bytes(msgspec.json.encode(stored))
            snapshot = _Snapshot(_VERSION, msgspec.Raw(msgspec.json.encode(catalog)))
            (draft / _CATALOG).write_bytes(msgspec.json.encode(snapshot))
            for file in draft.iterdir():
                file.chmod(0o600)
            if target.exists():
                shutil.rmtree(replaced, ignore_errors=True)
                target.rename(replaced)
            draft.rename(target)
            shutil.rmtree(replaced, ignore_errors=True)
    except OSError as error:
        raise PlancastError(
            f"Cannot save the model in {folder}: {error.strerror}. Any earlier one is intact. "
            "Check the rights and free space there, then run the same command to go on."
        ) from None


def load_model(folder: Path | str) -> tuple[GraphModel, Catalog]:
    try:
        source = _source(folder)
        snapshot = msgspec.json.decode((source / _CATALOG).read_bytes(), type=_Snapshot)
        if snapshot.version != _VERSION:
            raise PlancastError(
                f"{folder} holds a model of format {snapshot.version}, and this release reads "
                f"format {_VERSION}. Use the release that wrote it, or train again."
            )
        return GraphModel.load(source), msgspec.json.decode(snapshot.catalog, type=Catalog)
    except (OSError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise PlancastError(
            f"{folder} holds no complete model ({error}). Give the folder that "
            "`plancast train --out` wrote, or train again."
        ) from None


def load_run_time(folder: Path | str) -> RunTimeModel | None:
    """The part that `train --measure` or `tune` adds, if either has."""
    source = _source(folder)
    if (source / "speed.json").exists():
        logging.getLogger(__name__).warning(
            "%s was tuned by release 0.1.0. It predicts plans as `train` left it. To advise on new"
            " queries again, it must learn run times: give it to `plancast tune --model`.",
            folder,
        )
    return RunTimeModel.load(source) if any(source.glob(f"{KIND}.*")) else None


def load_timings(folder: Path | str) -> list[Timing]:
    """What the run-time model learned from, to learn again together with more."""
    if not (file := _source(folder) / _TIMINGS).exists():
        return []
    try:
        stored = msgspec.json.decode(file.read_bytes(), type=_Timings)
        if stored.version != _VERSION:
            raise ValueError(f"they are of format {stored.version}, and not {_VERSION}")
        return msgspec.json.decode(stored.timings, type=list[Timing])
    except (OSError, RecursionError, ValueError) as error:
        raise PlancastError(
            f"Cannot read the timings in {file} ({error}). Copy the folder again, or remove "
            "that file to go on without them."
        ) from None


def earlier_times(folder: Path, catalog: Catalog) -> tuple[RunTimeModel | None, list[Timing]]:
    """What a folder holds of run times, unless it is a model of another database.

    The model outlasts drift, since it reads sizes. Timings do not: they are of other data.
    """
    if not any((_source(folder) / name).exists() for name in (_TIMINGS, f"{KIND}.json")):
        return None, []
    try:
        if (earlier := load_model(folder)[1]).databases.keys() != catalog.databases.keys():
            return None, []
        timings = [] if find_drift(earlier, catalog) else load_timings(folder)
    except PlancastError:  # Training again is the remedy for a damaged model.
        return None, []
    with suppress(PlancastError):
        return load_run_time(folder), timings
    return None, timings


def _source(folder: Path | str) -> Path:
    """The earlier model serves if a save was killed between its two renamings."""
    current, replaced = Path(folder, _SUBFOLDER), Path(folder, _REPLACED)
    return replaced if replaced.exists() and not current.exists() else current
