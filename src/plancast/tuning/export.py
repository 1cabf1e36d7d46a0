"""The files that a run of tuning leaves for its user, and no file of the user's in their way."""

import hashlib
import json
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import msgspec

from plancast.advice.spans import Span
from plancast.advice.stored import CATALOG, FILE, Entry, read_as_stored
from plancast.errors import PlancastError
from plancast.folders import drafting, refuse_foreign, refuse_foreign_draft
from plancast.plans.render import printable
from plancast.prediction.folder import check_model_folder
from plancast.sql.catalog import Catalog
from plancast.tuning.indexes import found
from plancast.tuning.indexes.script import script_of
from plancast.tuning.journal import is_journal
from plancast.tuning.outcomes import Tuned
from plancast.tuning.report.page import render_report
from plancast.tuning.report.words import for_command

REPORT, MODEL = "report.html", "model"
_SCRIPT_FOLDERS = ("sql", "hints")
_SEAL, _SQL_SEAL = b"<!-- sha256 ", b"\n-- plancast replaces this file only while it is unchanged: "


def check_folder(folder: Path, with_model: bool) -> None:
    """Refuse a folder in which a run would remove or replace a file that plancast did not write."""
    _check_exported(folder)
    refuse_foreign(sorted(folder.glob("measurements*.jsonl")), is_journal)
    if with_model:
        refuse_foreign([folder / MODEL], Path.is_dir)
        check_model_folder(folder / MODEL)


def export(folder: Path, tuned: Tuned, catalog: Catalog, is_kedro: bool = False) -> None:
    """With `is_kedro`, remedies name the parameters of `kedro run`."""
    try:
        # Numbers may mean other queries now, so this run's files never stand among the last one's.
        with drafting(folder) as draft:
            _check_exported(folder)
            displaced = _displaced_script(folder, tuned.indexes, catalog)
            if displaced and tuned.indexes:
                note = f"What the last run recommended is kept in {displaced.name}."
                tuned.indexes.notes.append(note)
            files = _files(tuned, catalog, is_kedro)
            for name, content in files.items():
                (draft / name).parent.mkdir(mode=0o700, exist_ok=True)
                (folder / name).parent.mkdir(mode=0o700, exist_ok=True)
                (draft / name).touch(mode=0o600)
                (draft / name).write_bytes(content)
            if displaced:
                (folder / found.SCRIPT).rename(displaced)
            for old in (*_scripts_in(folder), folder / found.FILE, folder / found.SCRIPT):
                old.unlink(missing_ok=True)
            for name in files:
                (draft / name).replace(folder / name)
    except OSError as error:
        raise PlancastError(
            f"Cannot write to {folder}: {error.strerror}. The measurements are kept. Check the "
            "rights and free space there, and run the same command again."
        ) from None


def _files(tuned: Tuned, catalog: Catalog, is_kedro: bool) -> dict[str, bytes]:
    entries = [
        msgspec.structs.replace(entry, note=entry.note and for_command(entry.note, is_kedro))
        for entry in (each.entry for each in tuned.outcomes)
    ]
    files = {
        FILE: msgspec.json.Encoder().encode_lines(entries),
        REPORT: _sealed(render_report(tuned, is_kedro).encode()),
        CATALOG: msgspec.json.encode(catalog),
        **_scripts(entries),
    }
    if tuned.indexes:
        files[found.FILE] = msgspec.json.encode(tuned.indexes)
        files[found.SCRIPT] = _sealed(script_of(tuned, is_kedro).encode(), _SQL_SEAL, b"")
    return files


def _displaced_script(folder: Path, new: found.Indexes | None, catalog: Catalog) -> Path | None:
    """A free name for indexes.sql, if this run drops an unbuilt index of it, or only estimates.

    This run may have had less time, other queries or no sandbox, and so has not refuted it.
    """
    if not all((folder / name).exists() for name in (found.FILE, found.SCRIPT)):
        return None
    old = msgspec.json.decode((folder / found.FILE).read_bytes(), type=found.Indexes)
    covered = {index.name for table in catalog.tables for index in table.indexes}
    if new and new.is_measured >= old.is_measured:
        covered |= {each.name for each in new.recommended}
    if all(each.name in covered for each in old.recommended):
        return None
    names = (folder / f"indexes.earlier.{number}.sql" for number in count(1))
    return next(each for each in names if not os.path.lexists(each))


def _check_exported(folder: Path) -> None:
    refuse_foreign_draft(folder)
    refuse_foreign([folder / name for name in _SCRIPT_FOLDERS], Path.is_dir)
    # `predict --format json` prints much the same lines, but no weights.
    refuse_foreign([folder / FILE], lambda f: read_as_stored(f) and b'"weight":' in f.read_bytes())
    refuse_foreign([folder / CATALOG], lambda f: msgspec.json.decode(f.read_bytes(), type=Catalog))
    refuse_foreign([folder / REPORT], _is_report)
    refuse_foreign(
        [folder / found.FILE], lambda f: msgspec.json.decode(f.read_bytes(), type=found.Indexes)
    )
    refuse_foreign([folder / found.SCRIPT], _is_index_script)
    ours = _scripts(read_as_stored(folder / FILE)) if (folder / FILE).exists() else {}
    refuse_foreign(
        _scripts_in(folder), lambda f: ours.get(f"{f.parent.name}/{f.name}") == f.read_bytes()
    )


def _sealed(page: bytes, opening: bytes = _SEAL, closing: bytes = b" -->") -> bytes:
    return page + opening + hashlib.sha256(page).hexdigest().encode() + closing + b"\n"


def _is_index_script(path: Path) -> bool:
    content = path.read_bytes()
    return _sealed(content.rpartition(_SQL_SEAL)[0], _SQL_SEAL, b"") == content


def _is_report(path: Path) -> bool:
    """Whether a page is ours and unchanged. Release 0.1.0 put no seal on its reports."""
    page, seal, _ = (content := path.read_bytes()).partition(_SEAL)
    is_whole = _sealed(page) == content if seal else page.endswith(b"</html>\n")
    return is_whole and b"<title>plancast tune" in page


def _scripts_in(folder: Path) -> list[Path]:
    return [path for name in _SCRIPT_FOLDERS for path in sorted(folder.glob(f"{name}/query_*.sql"))]


def _scripts(entries: list[Entry]) -> dict[str, bytes]:
    """The SQL files by their paths. Stored ones are known as ours by these very bytes."""
    files = {}
    named = [(f"query_{number:03}", each) for number, each in enumerate(entries, start=1)]
    named += [(f"{name}_with_indexes", e.with_indexes) for name, e in named if e.with_indexes]
    for name, entry in named:
        if advice := entry.advice:
            heading, terms = (
                "".join(f"-- {printable(line)}\n" for line in lines)
                for lines in (_heading(entry), _terms(entry))
            )
            files[f"sql/{name}.sql"] = f"{heading}{terms}{advice.transaction()}\n"
            # The extension reads only the first comment.
            files[f"hints/{name}.sql"] = f"{advice.hints}\n{advice.sql};\n{terms}"
    return {name: text.encode() for name, text in files.items()}


def _heading(entry: Entry) -> Iterator[str]:
    before, after = entry.default_ms or 0, entry.advised_ms or 0
    at_least = "at least " * entry.at_least
    # Not `duration`: stored files must come out the same, to be known as ours.
    yield f"Measured: {after:,.1f} ms, against {at_least}{before:,.1f} ms as written."
    if entry.drawn:
        yield entry.drawn
    if entry.needs:
        names = ", ".join(each.name for each in entry.needs)
        yield f"Use it ONLY once indexes.sql has made {names}."
    if entry.values:
        yield "Bind the same values to $1, $2, ... as in the original statement."


def _terms(entry: Entry) -> Iterator[str]:
    yield from entry.caveats()
    if entry.only_for:
        yield "Use it ONLY for these values. It may be slower for others: run those as written."
        for values in entry.only_for:
            shown = (
                f"${n} is {v}"
                if isinstance(v, Span)
                else f"${n} = {json.dumps(v, ensure_ascii=False)}"
                for n, v in values.items()
            )
            yield f"  {', '.join(shown)}"
    if lines := list(entry.assumes.lines()) if entry.assumes else []:
        yield "It gives the original's result only as long as:"
        yield from (f"  {line}" for line in lines)
