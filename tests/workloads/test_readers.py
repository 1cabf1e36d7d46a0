import gzip
import io
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plancast.advice.assumptions import assumptions_of
from plancast.advice.pinning import Advice
from plancast.errors import PlancastError
from plancast.postgres.connection import read_only
from plancast.postgres.schema_check import SchemaCheck
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog, Table
from plancast.sql.normalized import OWN_MARK
from plancast.workloads.readers import tally, text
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
        f"\ufeffSELECT\r\n1;\r\nALTER ROLE r PASSWORD '{SECRET}';\n"
        f"-- ALTER ROLE r PASSWORD '{SECRET}'\nSELECT\n1;\n"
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
        "the statement is not UTF-8; give the file's --encoding: q.sql, line 3",
        "a quote or comment is never closed: q.sql, line 4",
    ]
    assert queries["query_id"].is_unique


def csvlog(*messages):
    return "".join(f',,,,,a.1,1,,,,,LOG,,"{message}"{"," * 9}\n' for message in messages)


def read_folder(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_workload(folder, "db")


def test_every_file_of_a_folder_is_read_or_counted(tmp_path):
    (tmp_path / "gone.sql").symlink_to("nowhere")
    queries, dropped = read_folder(
        tmp_path,
        {
            **{"a.sql": "SELECT 1;\n\\i b.txt", "more/B.SQL": "SELECT 2", ".a.sql": "SELECT 0"},
            "log.json": jsonlog("duration: 8 ms"),
            "log.json.1": jsonlog("statement: SELECT 4"),
            "log.json.2": jsonlog("statement: SELECT 3"),
            "log.json.3.gz": gzip.compress(jsonlog("statement: SELECT 6").encode()),
            "old/log.csv-20200101": csvlog("statement: SELECT 3"),
            **{"top.tsv": "query\tcalls\nSELECT 5\t9", "a.sql~": "SELECT 0", "empty.csv": ""},
            **{"server.log": "12:00 LOG:  statement: SELECT 7", "README": "Our queries"},
            **{"cut.log.gz": gzip.compress(b"SELECT 0")[:-9], "logs.zip": b"PK\0"},
        },
    )
    assert weights(queries) == {
        "SELECT 1": 1,
        "SELECT 2": 1,
        "SELECT 3": 2,
        "SELECT 4": 1,
        "SELECT 5": 9,
        "SELECT 6": 1,
        "SELECT 7": 1,
    }
    assert queries.set_index("sql")["total_ms"]["SELECT 4"] == 8
    assert dropped == {
        "links to no file [gone.sql]": 1,
        "files in no format that plancast reads [README]": 1,
        "files of SQL not named *.sql [a.sql~]": 1,
        "files that are damaged or not text [cut.log.gz]": 1,
        "files that are not text [logs.zip]": 1,
        "files that psql would include": 1,
    }


def test_progress_ends_at_the_size_of_what_is_read(tmp_path):
    read_folder(tmp_path, {"a.sql": "SELECT 1", "b.sql": "SELECT 2", "README": "Ours"})
    steps = []
    read_workload(tmp_path, "db", lambda *step: steps.append(step))
    assert steps[-1] == (16, 16)


@pytest.mark.parametrize("name", ["a.json", "rotated_later.json"])
def test_a_log_in_two_formats_counts_once(tmp_path, name):
    files = {"a.csv": csvlog("statement: SELECT 1"), name: jsonlog("statement: SELECT 1")}
    queries, dropped = read_folder(tmp_path, files)
    assert weights(queries) == {"SELECT 1": 1}
    assert dropped == {f"jsonlog files of a log that is read as csvlog [{name}]": 1}


@pytest.mark.parametrize("out", [".", "advice", "sql"])
def test_plancasts_own_output_is_no_workload(tmp_path, out):
    advice = Advice("SELECT 0", {"jit": "off"}, "/*+ Set(jit off) */")
    ours = {
        "advice.jsonl": '{"query": "SELECT 0", "version": 1}',
        "sql/query_001.sql": f"-- Measured: 1 ms, against 9 ms as written.\n{advice.transaction()}",
        "hints/query_001.sql": f"{advice.hints}\n{advice.sql};",
        **{"report.html": "<html>", "data/01/x.json": "{}", "model/predictor/graph.npz": b"\0"},
    }
    theirs = {"sql/query_002.sql": "SELECT 1", "data/q.sql": "/*+ SeqScan(t) */ SELECT 2"}
    queries, dropped = read_folder(tmp_path, {f"{out}/{n}": c for n, c in ours.items()} | theirs)
    assert weights(queries) == {"SELECT 1": 1, "SELECT 2": 1}
    assert dropped == {"files that plancast wrote": 6}
    for own in ("hints", "sql/query_001.sql"):
        with pytest.raises(PlancastError, match="plancast wrote"):
            read_workload(tmp_path / out / own, "db")


def test_the_servers_own_exports_give_the_same_queries(server, read):
    texts = [
        "SELECT a,\n\tb -- it's\nFROM t",
        "SELECT 1 -- note\nFROM t",
        r"SELECT 'a\nb' ~ '\d'",
        "SELECT 'two\nlines', \"x\"",
    ]
    for options in ("FORMAT text", "FORMAT csv", "FORMAT csv, DELIMITER E'\\t'"):
        with read_only(server) as connection, connection.cursor() as cursor:
            rows = cursor.mogrify("SELECT unnest(%s), 2, 1.5", [[*texts, None]]).decode()
            cursor.copy_expert(f"COPY ({rows}) TO STDOUT ({options})", export := io.StringIO())
        header = ("," if options == "FORMAT csv" else "\t").join(["query", "calls", "total_ms"])
        queries, dropped = read(f"{header}\n{export.getvalue()}", "top.txt")
        assert weights(queries) == dict.fromkeys(texts, 2)
        assert dropped == {"exported without their text": 2}


def test_a_backslash_that_could_be_either_is_not_guessed(read):
    queries, _ = read("query\tcalls\nSELECT 1\t1\nSELECT 'a\\nb'\t1\n", "top.tsv")
    assert "may be escapes of COPY" in queries["problem"].iloc[1]


@pytest.mark.parametrize(
    ("heading", "total"),
    [
        *(
            ("total_ms", 2),
            ("Total Time (s)", 2000),
            ("avg_exec_time_ms", 6),
            ("total_min", 120_000),
        ),
        *(("total", None), ("total_plan_time", None), ("min_ms", None), ("time_ms", None)),
    ],
)
def test_a_renamed_time_is_read_or_said_to_be_left_out(read, heading, total):
    queries, dropped = read(f"query,calls,{heading}\nSELECT 1,3,2", "top.csv")
    assert queries["total_ms"].dropna().tolist() == ([total] if total else [])
    assert ["times in top.csv" in reason for reason in dropped] == ([] if total else [True])


def test_joined_exports_keep_their_own_columns(read):
    text = "query,calls,total_ms\nSELECT 1,3,20\nquery,total_ms,calls\nSELECT 1,10,4\n"
    queries, _ = read(text, "top.csv")
    assert (weights(queries), queries["total_ms"].tolist()) == ({"SELECT 1": 7}, [30])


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
        (
            f"12:00 [7] LOG:  statement: ALTER ROLE r PASSWORD '{SECRET}'",
            "a.log",
            "dropped: 1 ALTER",
        ),
        (f"ALTER ROLE r PASSWORD '{SECRET}'", "a.sql", r"no SELECT statement \(dropped: 1 ALTER"),
        (f"query,calls\nALTER ROLE r,{SECRET}\n", "a.csv", "line 2: `calls` is not a whole"),
        ("query,calls\nSELECT 1,2,3\n", "a.csv", "line 2: the cells do not match"),
        ('query,calls,total_time\nSELECT 1,2,"1,234"\n', "a.csv", "line 2: the time is not"),
        (f"name,password\nr,{SECRET}\n", "a.csv", "no format that plancast reads"),
        ("SELECT 1".encode("utf-16"), "a.sql", "Give its --encoding"),
        (gzip.compress(b"SELECT 1", mtime=0), "a.csv", "or unpack it"),
        (gzip.compress(b"SELECT 1", mtime=0)[:-9], "a.sql.gz", "is cut short"),
        ("SELECT a,\\n b\t12\t3.5\nSELECT 2\t1\t1\n", "a.txt", "without a header line"),
        ("SELECT 1,12,3.5\n", "a.csv", "without a header line"),
        ("", "a.csv", "no SELECT statement"),
        ("SELECT " + "1" * 500, "a.sql", "line or entry of 500 characters"),
        ('query,calls\n"' + "SELECT 1\n" * 99, "a.csv", "line or entry of 500 characters"),
    ],
)
def test_refusals_name_the_cause_and_quote_nothing(read, monkeypatch, content, name, message):
    monkeypatch.setattr(text, "MAX_ENTRY_CHARACTERS", 500)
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


def test_what_plancast_itself_ran_is_no_part_of_a_workload(read):
    check = SchemaCheck(
        assumptions_of(bind("TABLE t", Catalog((Table("s", "t", ()),), {"": ("s",)})))
    )
    own = f"SELECT 2 {OWN_MARK}", f"{check.lock}SELECT {check.moment}"
    queries, dropped = read(jsonlog(*(f"statement: {sql}" for sql in ("SELECT 1", *own))), "a.json")
    assert (weights(queries), dropped) == ({"SELECT 1": 1}, {"plancast's own": 3})
    queries, dropped = read(f"query,calls\nSELECT 1,1\n{own[0]},5", "top.csv")
    assert (weights(queries), dropped) == ({"SELECT 1": 1}, {"plancast's own": 5})
