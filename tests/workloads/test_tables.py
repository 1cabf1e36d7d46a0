import json

import pyarrow as pa
import pytest

from plancast.errors import PlancastError
from plancast.workloads.tables import Keys, TableData, Tables, read_tables, write_tables


def tables(database="db", name="t", rows=None, keys=None):
    rows = pa.table({"a": [1, None]}) if rows is None else rows
    empty = TableData("empty", pa.table({"b": pa.array([], pa.string())}), Keys())
    return Tables({database: (empty, TableData(name, rows, keys or Keys()))})


def test_tables_come_back_as_they_were(tmp_path):
    original = tables(keys=Keys(unique=(("a",),)))
    write_tables(original, tmp_path / "new")
    assert read_tables(tmp_path / "new") == original


def test_the_fingerprint_follows_content_and_not_layout():
    chunked = pa.table({"a": pa.chunked_array([[1], [None]], pa.int64())})
    assert tables(rows=chunked).fingerprint == tables().fingerprint
    variants = [
        tables(),
        tables(database="other"),
        tables(name="other"),
        tables(rows=pa.table({"a": [1, 0]})),
        tables(rows=pa.table({"b": [1, None]})),
        tables(rows=pa.table({"a": [1.0, None]})),
        tables(keys=Keys(indexes=(("a",),))),
    ]
    assert len({each.fingerprint for each in variants}) == len(variants)


@pytest.mark.parametrize("name", ["rows.arrows", "tables.json"])
@pytest.mark.parametrize("share", [0, 0.5, 0.9])
def test_a_truncated_file_is_refused(tmp_path, name, share):
    write_tables(tables(), tmp_path)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * share)])
    with pytest.raises(PlancastError, match="ingestion"):
        read_tables(tmp_path)


def test_another_format_version_is_refused(tmp_path):
    (tmp_path / "tables.json").write_text(json.dumps({"version": 99}))
    with pytest.raises(PlancastError, match="Another release"):
        read_tables(tmp_path)
