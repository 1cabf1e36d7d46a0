"""The files that a run of tuning leaves for its user."""

from pathlib import Path

import msgspec

from plancast.advice.stored import FILE, Entry
from plancast.errors import PlancastError
from plancast.folders import drafting
from plancast.queries.catalog import Catalog
from plancast.tuning.outcomes import Tuned
from plancast.tuning.report import render_report

REPORT = "report.html"
CATALOG = "catalog.json"  # for `plancast check` to name what has changed


def export(folder: Path, tuned: Tuned, catalog: Catalog) -> None:
    entries = [each.entry for each in tuned.outcomes]
    files = {
        FILE: msgspec.json.Encoder().encode_lines(entries),
        REPORT: render_report(tuned).encode(),
        CATALOG: msgspec.json.encode(catalog),
    }
    for number, entry in enumerate(entries, start=1):
        if advice := entry.advice:
            heading = _heading(entry)
            files[f"sql/query_{number:03}.sql"] = f"{heading}{advice.transaction()}\n".encode()
            # The extension reads only the first comment.
            files[f"hints/query_{number:03}.sql"] = f"{advice.hints}\n{advice.sql};\n".encode()
    try:
        # Numbers may mean other queries now, so this run's files never stand among the last one's.
        with drafting(folder) as draft:
            for name, content in files.items():
                (draft / name).parent.mkdir(mode=0o700, exist_ok=True)
                (folder / name).parent.mkdir(mode=0o700, exist_ok=True)
                (draft / name).touch(mode=0o600)
                (draft / name).write_bytes(content)
            for old in [*folder.glob("sql/query_*.sql"), *folder.glob("hints/query_*.sql")]:
                old.unlink()
            for name in files:
                (draft / name).replace(folder / name)
    except OSError as error:
        raise PlancastError(
            f"Cannot write to {folder}: {error.strerror}. The measurements are kept. Check the "
            "rights and free space there, and run the same command again."
        ) from None


def _heading(entry: Entry) -> str:
    lines = [
        f"Measured: {entry.advised_ms:,.1f} ms, against {entry.default_ms:,.1f} ms as written."
    ]
    if entry.values:
        lines.append("Bind the same values to $1, $2, ... as in the original statement.")
    return "".join(f"-- {line}\n" for line in lines)
