"""A fingerprint of the code that a function can reach, read from its imports."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_MAKE_NO_DATA = ("plancast.runtime.reuse", "plancast.runtime.console")


def code_fingerprint(*roots: Any) -> str:
    """A hash of some functions or classes, and of the modules that they import, directly or not.

    Comments do not count. Of another installed package, only the version does.
    """
    packages = {root.__module__.partition(".")[0] for root in roots}
    statements = [each for root in roots for each in _used_by(root.__name__, root.__module__)]
    found = {"": "".join(ast.dump(each) for each, _ in statements)}
    found |= dict.fromkeys(_MAKE_NO_DATA, "")
    waiting = [name for each, module in statements for name in _imports(each, module)]
    while waiting:
        top = (name := waiting.pop()).partition(".")[0]
        if top not in packages and (release := _release(top)) is not None:
            found[top] = release
        elif name not in found and (summary := _summary(name)):
            found[name], imported = summary
            waiting += imported
    return hashlib.sha256(repr(sorted(found.items())).encode()).hexdigest()


def _used_by(name: str, module: str) -> list[tuple[ast.AST, str]]:
    """The statements of a module that define a name, and the names that those use in turn."""
    defining: dict[str, list[ast.AST]] = {}
    for statement in (tree := _parsed(module) or ast.Module([], [])).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            defining.setdefault(statement.name, []).append(statement)
            continue
        for each in ast.walk(statement):
            if isinstance(each, ast.Name):
                defining.setdefault(each.id, []).append(statement)
            elif isinstance(each, ast.Import | ast.ImportFrom):
                for alias in each.names:
                    defining.setdefault(alias.asname or alias.name.split(".")[0], []).append(each)
    used = defining.pop(name, [tree])
    for definition in used:
        for each in ast.walk(definition):
            used += defining.pop(getattr(each, "id", ""), [])
    return [(each, module) for each in used]


def _imports(tree: ast.AST, module: str) -> Iterator[str]:
    """Dotted names that may be modules, also from inside functions."""
    for each in (statements := [tree]):
        for block in ("body", "orelse", "finalbody", "handlers", "cases"):
            statements += getattr(each, block, ())
        if isinstance(each, ast.Import):
            yield from (alias.name for alias in each.names)
        elif isinstance(each, ast.ImportFrom):
            # A relative import starts one level lower in a package's __init__.py.
            for parts in (module.split("."), [*module.split("."), ""]):
                base = ".".join(filter(None, [*parts[: -each.level], each.module]))
                yield from (base, *(f"{base}.{alias.name}" for alias in each.names))


@cache
def _summary(module: str) -> tuple[str, set[str]] | None:
    """A module's hash and imports. Keeping its tree would slow every later garbage collection."""
    if not (tree := _parsed(module)):
        return None
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest(), {*_imports(tree, module)}


def _parsed(module: str) -> ast.Module | None:
    top, *inner = module.split(".")
    if not (spec := find_spec(top)):
        return None
    folders = spec.submodule_search_locations or [str(spec.origin).removesuffix(".py")]
    bases = [Path(folder, *inner) for folder in folders]
    files = (file for base in bases for file in (base / "__init__.py", Path(f"{base}.py")))
    return next((ast.parse(file.read_bytes()) for file in files if file.is_file()), None)


@cache
def _release(top: str) -> str | None:
    """The version of an installed library, if it is known. None for code that may be edited."""
    if top in sys.stdlib_module_names or not top or not (spec := find_spec(top)):
        return ""
    with suppress(PackageNotFoundError):
        return version(top) if "-packages" in str(spec.origin or spec) else None
    return ""
