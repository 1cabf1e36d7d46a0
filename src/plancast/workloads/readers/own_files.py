"""Recognize what `tune` and `train` wrote, since their --out may lie among a user's queries."""

from contextlib import suppress
from pathlib import Path

_MARKS = ("advice.jsonl", "mlflow.db", "predictor/catalog.json")
_NAMES = {
    *("advice.jsonl", "measurements.jsonl", "catalog.json", "report.html"),
    *("mlflow.db", "mlflow.db.lock"),
}
_FOLDERS = {"data", "mlruns", "mlartifacts", "model", "predictor"}


def is_advice_script(file: Path) -> bool:
    """Whether it is one of the SQL files of `tune`. A user's own may have the same name."""
    if not (file.suffix == ".sql" and file.stem.removeprefix("query_").isdecimal()):
        return False
    first, out = _first_line(file), file.resolve().parent.parent
    if first.startswith("/*+ ") and file.resolve().parent.name == "hints":
        return (out / "advice.jsonl").exists() or _is_heading(_first_line(out / "sql" / file.name))
    return _is_heading(first)


def is_other_output(file: Path) -> bool:
    """Whether a file that holds no queries has a place in one of plancast's folders."""
    places = [file] if file.name in _NAMES else [p for p in file.parents if p.name in _FOLDERS]
    return any((place.parent / mark).exists() for place in places for mark in _MARKS)


def _is_heading(line: str) -> bool:
    return line.startswith("-- Measured: ") and line.rstrip().endswith(" ms as written.")


def _first_line(file: Path) -> str:
    with suppress(FileNotFoundError), file.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.readline(200)
    return ""
