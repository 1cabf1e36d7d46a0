import gzip
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plancast.errors import PlancastError
from plancast.workloads.readers import tally, workload
from plancast.workloads.readers.workload import read_workload

SECRET = "hunter2"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workloads")

    def read(content, name):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_workload(folder / name, "db")

    return read


def weights(queries):
    return dict(zip(queries["sql"], queries["weight"], strict=True))


def jsonlog(*messages):
    entries = ({"error_severity": "LOG", "session_id": "a.1", "message": m} for m in messages)
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def test_repeats_are_weights_and_other_statements_leave_no_text(read):
    queries, dropped = read(
        f"\ufeffSELECT\r\n1;\r\nALTER ROLE r PASSWORD '{SECRET}';\n-- {SECRET}\nSELECT\n1;\n"
        f"WITH w AS (INSERT INTO t VALUES ('{SECRET}') RETURNING 1) TABLE w; SELECT 2",
        "q.sql",
    )
    assert weights(queries) == {"SELECT\n1": 2, "SELECT 2": 1}
    assert dropped == {"ALTER": 1, "INSERT": 1}
    assert queries["total_ms"].isna().all()
    assert SECRET not in queries.to_csv()


def test_bad_statements_become_problems_with_a_place(read):
    text = f"SELECT 1;\n{SECRET};\nSELECT 'é';\nSELECT 'a;\nALTER ROLE r PASSWORD '{SECRET}';"
    queries, _ = read(text.encode("latin-1"), "q.sql")
    assert queries["sql"].tolist() == ["SELECT 1", "", "", ""]
    assert queries["problem"].tolist()[1:] == [
        "not a SQL statement; correct it or comment it out: q.sql, line 2",
        "the statement is not UTF-8; save the file as UTF-8: q.sql, line 3",
        "a quote or comment is never closed: q.sql, line 4",
    ]
    assert queries["query_id"].is_unique


def test_a_folder_is_read_for_one_kind_of_file(tmp_path):
    (tmp_path / "more").mkdir()
    files = {"a.sql": "SELECT 1", "more/B.SQL": "SELECT 2", ".a.sql": "SELECT 3"}
    for name, text in (files | {"log.json": jsonlog("statement: SELECT 4")}).items():
        (tmp_path / name).write_text(text)
    steps = []
    queries, _ = read_workload(tmp_path, "db", lambda *step: steps.append(step))
    assert queries["sql"].tolist() == ["SELECT 1", "SELECT 2"]
    assert steps[-1] == (16, 16)


@pytest.mark.parametrize(
    "text",
    [
        'query,calls,total_exec_time\n"SELECT a, $1",1200,7.5\nEND,3,1\n',
        "\ufeffTop\r\n\r\nCalls;Query;Total Time\r\n1.200;SELECT a, $1;7,5\r\n;;\r\n3;END;1",
        'calls\tmean_exec_time\tquery\n"1,200"\t0.00625\tSELECT a, $1\n3\t1\tEND\n(2 rows)\n',
    ],
)
def test_an_export_as_people_save_it(read, text):
    queries, dropped = read(text, "top.csv")
    assert (weights(queries), dropped) == ({"SELECT a, $1": 1200}, {"END": 3})
    assert queries["total_ms"].tolist() == [7.5]


@pytest.mark.parametrize("time", ["1,234.5", "1.234,5", "1 234,5", "1.2345e3"])
def test_times_with_thousands_separators(read, time):
    queries, _ = read(f"query;calls;total_exec_time\nSELECT 1;1;{time}", "top.csv")
    assert queries["total_ms"].tolist() == [1234.5]


def test_a_log_cut_short_keeps_the_rest(read):
    text = jsonlog("duration: 1.5 ms  statement: SELECT 1", "statement: SELECT 2")
    queries, dropped = read(text[:-9], "log.json")
    assert (weights(queries), dropped) == ({"SELECT 1": 1}, {"damaged log entry": 1})


def test_a_huge_workload_is_sampled_in_favour_of_what_matters(read, monkeypatch):
    monkeypatch.setattr(tally, "MAX_QUERIES", 100)
    messages = [f"statement: SELECT {number if number % 3 else 0}" for number in range(900)]
    queries, dropped = read(
        jsonlog("duration: 9000 ms  statement: TABLE slow", *messages), "l.json"
    )
    assert 50 <= len(queries) <= 100
    assert weights(queries).items() >= {"SELECT 0": 300, "TABLE slow": 1}.items()
    assert queries["weight"].sum() + dropped[tally.THINNED] == 901


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (f"12:00 [7] LOG:  statement: ALTER ROLE r PASSWORD '{SECRET}'", "a.log", "stderr.*csvlog"),
        (f"ALTER ROLE r PASSWORD '{SECRET}'", "a.sql", r"no SELECT statement \(dropped: 1 ALTER"),
        (f"query,calls\nALTER ROLE r,{SECRET}\n", "a.csv", "line 2: `calls` is not a whole"),
        ("query,calls\nSELECT 1,2,3\n", "a.csv", "line 2: the cells do not match"),
        ('query,calls,total_time\nSELECT 1,2,"1,234"\n', "a.csv", "line 2: the time is not"),
        (f"name,password\nr,{SECRET}\n", "a.csv", "no format that plancast reads"),
        ("SELECT 1".encode("utf-16"), "a.sql", "save it as UTF-8"),
        (gzip.compress(b"SELECT 1", mtime=0), "a.csv.gz", "Unpack it"),
        ("", "a.csv", "no SELECT statement"),
        ("SELECT " + "1" * 500, "a.sql", "line or entry of 500 characters"),
        ('query,calls\n"' + "SELECT 1\n" * 99, "a.csv", "line or entry of 500 characters"),
    ],
)
def test_refusals_name_the_cause_and_quote_nothing(read, monkeypatch, content, name, message):
    monkeypatch.setattr(workload, "MAX_ENTRY_CHARACTERS", 500)
    with pytest.raises(PlancastError, match=message) as refusal:
        read(content, name)
    assert name in str(refusal.value) and SECRET not in str(refusal.value)


def test_a_missing_path(tmp_path):
    with pytest.raises(PlancastError, match=r"nowhere\.sql: No such file"):
        read_workload(tmp_path / "nowhere.sql", "db")


PIECES = ["duration: ", "1.5", " ms  ", "plan:\n", "Query Text: ", "statement: ", "execute a: "]


@given(st.lists(st.lists(st.sampled_from([*PIECES, *"{'$;\n", "SELECT 1", "  (cost="]))))
def test_no_message_breaks_the_log_reader(read, messages):
    text = jsonlog("statement: TABLE t", *map("".join, messages))
    queries, _ = read(text, "fuzz.json")
    assert weights(queries)["TABLE t"] == 1
    assert all(time >= 0 or math.isnan(time) for time in queries["total_ms"])
