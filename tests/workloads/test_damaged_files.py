"""Whatever happens to a file's bytes, its reader gives a result or an explained error."""

import json
import sqlite3
import zipfile
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plancast.advice.matching import Matcher
from plancast.advice.stored import read_entries
from plancast.errors import PlancastError
from plancast.folders import read_folder, write_folder
from plancast.postgres.advisor import Advisor
from plancast.tuning.targets import targets_of
from plancast.vectorizers.glove_file import read_vectors
from plancast.workloads.cosql import read_cosql
from plancast.workloads.readers.workload import read_workload

MESSAGE, DETAIL = "duration: 1.5 ms  execute a: SELECT $1", "parameters: $1 = '7'"
ADVICE = {"query": "SELECT $1", "advice": {"sql": "SELECT $1", "settings": {}, "hints": ""}}
TEXTS = {
    "q.sql": "SELECT 'a', $$b$$ FROM t; -- c\nSELECT /* d */ 2;",
    "log.csv": f',,,,,a.1,1,,,,,LOG,,"{MESSAGE}","{DETAIL}",,,,,,,,\n' * 2,
    "log.json": json.dumps({"error_severity": "LOG", "message": MESSAGE, "detail": DETAIL}),
    "top.csv": 'query,calls,mean_exec_time\n"SELECT 1,\n2",1200,7.5\nTABLE t,3,1\n',
    "advice.jsonl": json.dumps(ADVICE),
    "vectors.txt": "scan 1 2 3\njoin 1.5 -2 3e-2\n",
}
READERS = dict.fromkeys(TEXTS, lambda path: targets_of(read_workload(path, "db")[0])) | {
    "advice.jsonl": lambda path: (
        Advisor(path) and [*Matcher(read_entries(path)).matches("SELECT 1")]
    ),
    "vectors.txt": lambda path: read_vectors(path, {"scan", "join"}),
    "cosql.zip": read_cosql,
    "model.npz": lambda path: read_folder(path.parent, "model", 1),
    "model.json": lambda path: read_folder(path.parent, "model", 1),
}
DEBRIS = st.binary(max_size=1) | st.sampled_from(
    [b"\0", b"\1", b"\x63", b"\xff", b'"', b"\n", b"9" * 5000, b"e39", b"\\ud800", b'[{"a":' * 3000]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damaged")
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    write_folder(folder, "model", 1, {"sizes": [1, 2]}, {"weights": [1.0]})
    dialogues = json.dumps([{"database_id": "z", "interaction": [{"query": "SELECT * FROM t"}]}])
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (n INT)")
        with zipfile.ZipFile(folder / "cosql.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(
                zipfile.ZipInfo("z/z.sqlite"), database.serialize(), archive.compression
            )
            for part in ("train", "dev"):
                archive.writestr(
                    zipfile.ZipInfo(f"sql_state_tracking/cosql_{part}.json"), dialogues
                )
    return folder


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", READERS)
@settings(max_examples=150)
@given(position=st.integers(1, 250), debris=DEBRIS)
def test_damage_is_survived_or_explained(folder, name, position, debris):
    path = folder / name
    sound = path.read_bytes()
    at = -position % len(sound)  # An archive's directory is at its end.
    path.write_bytes(sound[:at] + debris + sound[at + 1 :])
    try:
        READERS[name](path)
    except PlancastError as error:
        assert str(folder) in str(error) or name in str(error) or name == "advice.jsonl"
    finally:
        path.write_bytes(sound)


@pytest.mark.parametrize("name", READERS)
def test_the_undamaged_files_are_read(folder, name):
    assert READERS[name](folder / name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        (f"\ufeff{json.dumps(ADVICE)}\r\n\r\n{json.dumps(ADVICE)[:30]}", "advice.jsonl, line 3"),
        ('{"version": 3, "query": ["of another kind"]}', "Another release"),
    ],
)
def test_advice_that_is_cut_short_or_newer_is_refused(tmp_path, text, message):
    (tmp_path / "advice.jsonl").write_text(text)
    with pytest.raises(PlancastError, match=message):
        read_entries(tmp_path)
