import json
import os
import subprocess
import sys
from pathlib import Path


def test_the_command_works_anywhere_and_logs_no_literal(tmp_path, dsn, slow):
    (tmp_path / "queries.sql").write_text(slow(1) + " AND name <> 'confidential'")
    program = Path(sys.executable).with_name("plancast")
    options = ["--dsn", dsn, "--queries", "queries.sql", "--out", "a, b", "--budget", "30s"]
    done = subprocess.run(
        [program, "tune", *options, "--params", "tune.patience=3"],
        cwd=tmp_path,
        env={name: each for name, each in os.environ.items() if "MLFLOW" not in name},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "1 of 1 queries have advice" in done.stderr, done.stderr
    actions = done.stderr.partition("What to do first:\n")[2].splitlines()
    assert actions and all(line.startswith("  ") for line in actions)
    out = tmp_path / "a, b"
    assert "confidential" in json.loads((out / "advice.jsonl").read_text())["advice"]["sql"]
    assert not (out / "advice.jsonl").stat().st_mode & 0o077
    store = (out / "mlflow.db").read_bytes()
    assert b"speedup" in store and b"confidential" not in store
