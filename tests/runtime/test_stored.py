import json

import pandas as pd
import pytest
from kedro.io import DatasetError, Version

from plancast.runtime.stored import Stored

PARQUET = {"type": "pandas.ParquetDataset"}


class Notes(dict):
    def save(self, folder):
        for name, text in self.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)


def summary(path, version=None):
    return Stored(str(path), Version(None, version), {"type": "json.JSONDataset"})


def made(path, version, data, parameters=None, **sources):
    dataset = summary(path, version)
    dataset.will_be_made(parameters or {}, sources)
    dataset.save(data)
    return dataset


@pytest.fixture(params=["{}/a [x] b", "memory://{}"])
def root(request, tmp_path):
    return request.param.format(tmp_path)


def test_the_newest_version_loads_from_any_path(root):
    for version in ("1", "2"):
        frame = pd.DataFrame({"text": [version, None], "flag": [True, False]})
        Stored(f"{root}/t.parquet", Version(None, version), PARQUET).save(frame)
    assert Stored(f"{root}/t.parquet", Version(None, None), PARQUET).load().equals(frame)


def test_a_folder_comes_back_whole(root):
    folder = {"type": "plancast.runtime.formats.Folder", "holds": ""}
    dataset = Stored(f"{root}/notes", Version(None, "1"), folder)
    dataset.save(Notes({"a": "1", "inner/b": "2"}))
    with dataset.opened() as path:
        assert [(path / name).read_text() for name in ("a", "inner/b")] == ["1", "2"]


def test_what_a_killed_save_leaves_is_invisible(tmp_path):
    made(tmp_path / "s", "1", "whole")
    (tmp_path / "s/2").mkdir()
    (tmp_path / "s/2/s").write_text('"partial"')
    (tmp_path / "s/2/manifest.json.part").write_text("{")
    assert summary(tmp_path / "s").load() == "whole"


def test_a_changed_file_is_refused(tmp_path):
    dataset = made(tmp_path / "s", "1", 1)
    (tmp_path / "s/1/s").write_text("2")
    with pytest.raises(DatasetError, match="has changed since it was saved"):
        dataset.load()


def test_another_format_is_refused(tmp_path):
    dataset = made(tmp_path / "s", "1", 1)
    (tmp_path / "s/1/manifest.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(DatasetError, match="Another release"):
        dataset.load()


def test_inputs_from_different_splits_are_not_mixed(tmp_path):
    model = made(tmp_path / "model", "1", 0, splits=made(tmp_path / "splits", "1", "a"))
    examples = made(tmp_path / "examples", "2", 0, splits=made(tmp_path / "splits", "2", "b"))
    with pytest.raises(DatasetError, match="different versions of `splits`"):
        made(tmp_path / "scores", "3", 0, model=model, examples=examples)
