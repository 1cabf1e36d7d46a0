"""One set of executions, as each prefix, host and packer writes it."""

import bz2
import csv
import gzip
import io
import json
import lzma

import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plancast.errors import PlancastError
from plancast.workloads.readers import sample
from plancast.workloads.readers.workload import read_workload

LONG = "SELECT " + ", ".join(f"column_{n}" for n in range(250)) + " FROM t"
LINES = "SELECT 'é' -- note\nFROM t\nWHERE a = 1"
# process, message and detail. Only the processes tell whose durations these are.
ENTRIES = [
    (101, "connection authorized: user=app", ""),
    (101, f"statement: {LINES}", ""),
    (102, "execute S_1: SELECT $1", "parameters: $1 = 'it''s\nhere'"),
    (101, "duration: 1.500 ms", ""),
    (102, "duration: 2.500 ms", ""),
    (103, f"duration: 4.000 ms  statement: {LONG}", ""),
]
EXPECTED = {LINES: 1.5, "SELECT 'it''s\nhere'": 2.5, LONG: 4}
TIME = "2026-03-01 10:00:00.123 UTC"
PREFIXES = {
    "stock": TIME + " [{pid}] ",
    "pgbadger": TIME + " [{pid}]: [3-1] user=app,db=shop,app=a b,client=192.0.2.1 ",
    "rds": "2026-03-01 10:00:00 UTC:192.0.2.1(5432):app@shop:[{pid}]:",
    "azure": "2026-03-01 10:00:00 UTC-69a40e20.{pid:x}-",
    "epoch": "1772359200.123 {pid} ",
    "debian": "2026-03-01 10:00:00 UTC [{pid}-2] app@shop ",
    "unspaced": "pid={pid} app@shop",
    "patroni": TIME + " [{pid}]: [1-1] 69a40e20.{pid:x} 0 shop app psql 192.0.2.1 ",
}


def fields(prefix, entries=ENTRIES):
    for pid, message, detail in entries:
        texts = (("LOG", message), ("DETAIL", detail))
        own = [f"{prefix.format(pid=pid)}{label}:  {text}" for label, text in texts if text]
        yield pid, [each.replace("\n", "\n\t") for each in own]


def stderr(prefix=PREFIXES["stock"], entries=ENTRIES):
    return "".join(f"{each}\n" for _, own in fields(prefix, entries) for each in own)


def syslog(header, tab="#011", prefix=""):
    """The server cuts a message at its line breaks, and between words after 900 bytes."""
    lines = []
    for number, (pid, own) in enumerate(fields(prefix), 1):
        chunks = []
        for line in "\n".join(own).split("\n"):
            while len(line) > 900:
                chunks.append(line[: line.rindex(" ", 0, 901)])
                line = line[len(chunks[-1]) :]
            chunks.append(line)
        for n, chunk in enumerate(chunks, 1):
            lines.append(f"{header.format(pid=pid)} [{number}-{n}] {chunk}".replace("\t", tab))
            lines.append("Mar  1 10:00:00 db cron[9]: a line of another program")
    return "\n".join(lines)


def records(wrap):
    return "".join(json.dumps(wrap(*entry)) + "\n" for entry in ENTRIES)


def payloads():
    texts = (each for _, own in fields(PREFIXES["pgbadger"]) for each in own)
    return [{"textPayload": t, "timestamp": f"10:00:0{n}Z"} for n, t in enumerate(texts)]


def table():
    writer = csv.DictWriter(text := io.StringIO(), ["timestamp", "textPayload"])
    writer.writeheader()
    writer.writerows(payloads()[::-1])
    return text.getvalue()


FILES = {
    **{f"{name}.log": stderr(prefix) for name, prefix in PREFIXES.items()},
    "verbose.log": stderr().replace("LOG:  ", "LOG:  00000: "),
    "windows.log": "\ufeff" + stderr().replace("\n", "\r\n"),
    "pasted.log": stderr(entries=ENTRIES[1:]).replace("  ", " ").replace("\t", ""),
    "compose.log": "".join(f"db-1  | {line}" for line in stderr().splitlines(True)),
    "journal.log": "".join(
        f"Mar 01 10:00:00 db postgres[7]: {line.lstrip()}" for line in stderr().splitlines(True)
    ),
    "syslog": syslog("Mar  1 10:00:00 db postgres[{pid}]:"),
    "rfc5424.log": syslog("<134>1 2026-03-01T10:00:00Z db postgres {pid} - -", "\t"),
    "heroku.log": syslog(
        "2026-03-01T10:00:00+00:00 app[postgres.{pid}]: [RED]", "\t", " sql_error_code = 00000 "
    ),
    "cloudsql.json": "\n".join(map(json.dumps, payloads())),
    "gcloud.json": json.dumps(payloads()[::-1], indent=2),
    "viewer.csv": table(),
    "typed.csv": "```\n" + table().replace(",textPayload", ", Text Payload ") + "```",
    "cloudwatch.json": json.dumps({"events": [{"message": e["textPayload"]} for e in payloads()]}),
    "docker.json": "\n".join(json.dumps({"log": line}) for line in stderr().splitlines(True)),
    "azure.json": records(
        lambda pid, text, detail: {
            "properties": {"processId": pid, "errorLevel": "LOG", "message": text, "detail": detail}
        }
    ),
    "cloudnativepg.json": '{"level":"info","msg":"Starting"}\n'
    + records(
        lambda pid, text, detail: {
            "record": {"session_id": f"a.{pid}", "error_severity": "LOG"}
            | {"message": text, "detail": detail}
        }
    ),
    "a.log.gz": gzip.compress(stderr().encode()),
    "a.log.bz2": bz2.compress(stderr().encode()),
    "a.log.xz": lzma.compress(stderr().encode()),
    "a.log.zst": pyarrow.compress(stderr().encode(), "zstd", asbytes=True),
}


def times(path, **options):
    queries, dropped = read_workload(path, "db", **options)
    assert not dropped and {*queries["weight"]} == {1}
    return dict(zip(queries["sql"], queries["total_ms"], strict=True))


@pytest.mark.parametrize("name", FILES)
def test_each_way_to_write_a_log_gives_the_same_executions(tmp_path, name):
    content = FILES[name]
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert times(tmp_path / name) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_standard_input_in_another_encoding(monkeypatch, encoding):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stderr().encode(encoding))))
    assert times("-", encoding=encoding) == EXPECTED


def test_rotated_files_are_read_oldest_first(tmp_path):
    parts = {"pg.log.10.gz": ENTRIES[:2], "pg.log.2.gz": ENTRIES[2:4], "pg.log": ENTRIES[4:]}
    for name, entries in parts.items():
        pack = gzip.compress if name.endswith(".gz") else bytes
        (tmp_path / name).write_bytes(pack(stderr(entries=entries).encode()))
    assert times(tmp_path) == times(sorted(tmp_path.iterdir())) == EXPECTED


@pytest.mark.parametrize("prefix", ["[{pid}-{line}] ", "[{line}-1] ", "{pid} [{line}] "])
def test_a_lines_number_does_not_part_a_query_from_its_values(tmp_path, prefix):
    texts = ["LOG:  duration: 1.0 ms  execute a: SELECT $1", "DETAIL:  parameters: $1 = '{}'"]
    lines = (
        f"{prefix.format(pid=pid, line=line)}{text.format(pid)}\n"
        for pid in (101, 102)
        for line, text in enumerate(texts, 1)
    )
    (tmp_path / "a.log").write_text("".join(lines))
    assert [*times(tmp_path / "a.log")] == ["SELECT '101'", "SELECT '102'"]


def test_values_that_only_the_bind_step_shows(tmp_path):
    steps = [(1, "bind a: SELECT $1", "parameters: $1 = '7'"), (1, "execute a: SELECT $1", "")]
    (tmp_path / "a.log").write_text(stderr(entries=[*steps, steps[1]]))
    assert [*times(tmp_path / "a.log")] == ["SELECT '7'", "SELECT $1"]


def test_spaces_after_the_values_are_none_of_them(tmp_path):
    (tmp_path / "a.log").write_text(stderr(entries=ENTRIES[2:3]).rstrip() + " \n  \n")
    assert [*times(tmp_path / "a.log")] == ["SELECT 'it''s\nhere'"]


def test_json_under_other_text_is_not_taken_for_a_plain_log(tmp_path):
    (tmp_path / "a.json").write_text("// exported\n" + FILES["gcloud.json"])
    with pytest.raises(PlancastError, match="not a whole JSON export"):
        times(tmp_path / "a.json")


def test_a_line_that_may_have_lost_its_tab_is_counted(tmp_path):
    (tmp_path / "a.log").write_text("LOG:  statement: TABLE t\nLIMIT 1\n")
    assert read_workload(tmp_path / "a.log", "db")[1] == {"damaged log entry": 1}


PIECES = ["\n", "\t", "\r", "a", " ", "LOG:  ", "[9] ", "statement: ", "DETAIL:  ", "''", ";"]


@settings(max_examples=40)
@given(text=st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_value_can_pass_for_an_entry(tmp_path_factory, text):
    entries = [(1, "duration: 1.0 ms  execute a: SELECT $1", f"parameters: $1 = '{text}'")]
    file = tmp_path_factory.getbasetemp() / "forged.log"
    file.write_bytes(stderr(entries=entries).encode())
    queries, dropped = read_workload(file, "db")
    assert ([*map(json.loads, queries["parameters"])], dropped) == ([[text.replace("''", "'")]], {})


def test_a_long_log_keeps_each_templates_count_and_time(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "EXACT", 10)
    texts = [f"SELECT {n}, 'v{n}' FROM t{n % 3 // 2}" for n in range(3000)]
    entries = [(1, f"duration: 2.0 ms  statement: {text}", "") for text in texts]
    entries[2000] = (1, f"duration: 502.0 ms  statement: {texts[2000]}", "")
    (tmp_path / "a.log").write_text(stderr(entries=entries))
    queries, _ = read_workload(tmp_path / "a.log", "db")
    sums = queries.groupby(queries["sql"].str[-2:])[["weight", "total_ms"]].sum()
    assert sums.to_numpy().tolist() == [[2000, 4000], [1000, 2500]]
    assert len(queries) < 500 and texts[2000] in {*queries["sql"]}


@pytest.mark.parametrize(
    "odd", ['{"jsonPayload": {"text": "LOG:  statement: TABLE u"}}', '{"log": 7}', '{"textPay']
)
@pytest.mark.parametrize("name", ["cloudsql.json", "docker.json", "cloudnativepg.json"])
def test_a_record_that_is_not_understood_is_counted(tmp_path, name, odd):
    (tmp_path / name).write_text(f"{FILES[name]}\n{odd}\n")
    queries, dropped = read_workload(tmp_path / name, "db")
    assert ({*queries["sql"]}, dropped) == ({*EXPECTED}, {"damaged log entry": 1})


def test_so_is_one_in_a_whole_export(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([*payloads(), {"jsonPayload": {}}], indent=1))
    assert read_workload(tmp_path / "a.json", "db")[1] == {"damaged log entry": 1}
