"""A fingerprint of the code that a function can reach, read from its imports."""

import ast
import hashlib
import marshal
import sys
from collections.abc import Iterator
from contextlib import suppress
from dis import opmap
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from modulefinder import ModuleFinder
from pathlib import Path
from types import CodeType
from typing import Any

_MAKE_NO_DATA = ("plancast.runtime.reuse", "plancast.runtime.console")


def code_fingerprint(*roots: Any) -> str:
    """A hash of some functions or classes, and of the modules that they import, directly or not.

    Comments do not count. Of another installed package, only the version does.
    """
    packages = {root.__module__.partition(".")[0] for root in roots}
    own = [_summarized(_used_by(root.__name__, root.__module__), root.__module__) for root in roots]
    found = {"": "".join(digest for digest, _ in own)} | dict.fromkeys(_MAKE_NO_DATA, "")
    waiting = [name for _, imported in own for name in imported]
    while waiting:
        top = (name := waiting.pop()).partition(".")[0]
        if top not in packages and (release := _release(top)) is not None:
            found[top] = release
        elif name not in found and (summary := _summary(name)):
            found[name], imported = summary
            waiting += imported
    return hashlib.sha256(repr(sorted(found.items())).encode()).hexdigest()


def _used_by(name: str, module: str) -> CodeType:
    """The statements of a module that define a name, and the names that those use in turn."""
    defining: dict[str, list[ast.stmt]] = {}
    body = ast.parse(file.read_bytes() if (file := _file(module)) else "").body
    for statement in body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            defining.setdefault(statement.name, []).append(statement)
            continue
        for each in ast.walk(statement):
            if isinstance(each, ast.Name):
                defining.setdefault(each.id, []).append(statement)
            elif isinstance(each, ast.Import | ast.ImportFrom):
                for alias in each.names:
                    defining.setdefault(alias.asname or alias.name.split(".")[0], []).append(each)
    used = defining.pop(name, body)
    for definition in used:
        for each in ast.walk(definition):
            used += defining.pop(getattr(each, "id", ""), [])
    return compile(ast.Module(used, []), module, "exec")


@cache
def _summary(module: str) -> tuple[str, set[str]] | None:
    """A module's hash and imports, from its bytecode, which Python has cached."""
    code = (file := _file(module)) and SourceFileLoader(module, str(file)).get_code(module)
    return _summarized(code, module) if code else None


def _summarized(code: CodeType, module: str) -> tuple[str, set[str]]:
    # Later versions of the format also record which objects are shared.
    content = marshal.dumps(_without_places(code), 2)
    return hashlib.sha256(content).hexdigest(), {*_imports(code, module)}


def _without_places(code: CodeType) -> CodeType:
    inner = tuple(_without_places(c) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_consts=inner, co_filename="", co_firstlineno=1, co_linetable=b"")


def _imports(code: CodeType, module: str) -> Iterator[str]:
    """Dotted names that may be modules, also from inside functions."""
    may_import = opmap["IMPORT_NAME"] in code.co_code[::2]  # Most functions do not.
    for kind, found in ModuleFinder().scan_opcodes(code) if may_import else ():
        if kind != "store":
            level, (names, source) = found[0] if kind == "relative_import" else 0, found[-2:]
            # A relative import starts one level lower in a package's __init__.py.
            for parts in (module.split("."), [*module.split("."), ""]):
                base = ".".join(filter(None, [*parts[:-level], source]))
                yield from (base, *(f"{base}.{name}" for name in names or ()))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _imports(inner, module)


def _file(module: str) -> Path | None:
    top, *inner = module.split(".")
    if not (spec := find_spec(top)):
        return None
    folders = spec.submodule_search_locations or [str(spec.origin).removesuffix(".py")]
    bases = [Path(folder, *inner) for folder in folders]
    files = (file for base in bases for file in (base / "__init__.py", Path(f"{base}.py")))
    return next(filter(Path.is_file, files), None)


@cache
def _release(top: str) -> str | None:
    """The version of an installed library, if it is known. None for code that may be edited."""
    if top in sys.stdlib_module_names or not top or not (spec := find_spec(top)):
        return ""
    with suppress(PackageNotFoundError):
        return version(top) if "-packages" in str(spec.origin or spec) else None
    return ""
