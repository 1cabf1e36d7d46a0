"""A fingerprint of the code that a function can reach, read from its imports."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

_MAKE_NO_DATA = ("plancast.runtime.reuse", "plancast.runtime.console")


def code_fingerprint(*roots: Any) -> str:
    """A hash of some functions or classes, of their packages' modules that they import, directly
    or not, and of the versions of the libraries that those import. Comments do not count."""
    packages = {root.__module__.partition(".")[0] for root in roots}
    statements = [each for root in roots for each in _used_by(root.__name__, root.__module__)]
    found = {"": "".join(ast.dump(each) for each, _ in statements)}
    found |= dict.fromkeys(_MAKE_NO_DATA, "")
    waiting = [name for each, module in statements for name in _imports(each, module)]
    while waiting:
        if (top := (name := waiting.pop()).partition(".")[0]) not in packages:
            found[top] = _version(top)
        elif name not in found and (tree := _parsed(name)):
            found[name] = ast.dump(tree)
            waiting += _imports(tree, name)
    return hashlib.sha256(repr(sorted(found.items())).encode()).hexdigest()


def _used_by(name: str, module: str) -> list[tuple[ast.AST, str]]:
    """The statements of a module that define a name, and the names that those use in turn."""
    defining: dict[str, list[ast.AST]] = {}
    for statement in (_parsed(module) or ast.Module([], [])).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            defining.setdefault(statement.name, []).append(statement)
            continue
        for each in ast.walk(statement):
            if isinstance(each, ast.Name):
                defining.setdefault(each.id, []).append(statement)
            elif isinstance(each, ast.Import | ast.ImportFrom):
                for alias in each.names:
                    defining.setdefault(alias.asname or alias.name.split(".")[0], []).append(each)
    used = defining.pop(name, [])
    for definition in used:
        for each in ast.walk(definition):
            used += defining.pop(getattr(each, "id", ""), [])
    return [(each, module) for each in used]


def _imports(tree: ast.AST, module: str) -> Iterator[str]:
    """Dotted names that may be modules, also from inside functions."""
    for each in ast.walk(tree):
        if isinstance(each, ast.Import):
            yield from (alias.name for alias in each.names)
        elif isinstance(each, ast.ImportFrom):
            # A relative import starts one level lower in a package's __init__.py.
            for parts in (module.split("."), [*module.split("."), ""]):
                base = ".".join(filter(None, [*parts[: -each.level], each.module]))
                yield from (base, *(f"{base}.{alias.name}" for alias in each.names))


@cache
def _parsed(module: str) -> ast.Module | None:
    top, *inner = module.split(".")
    package = sys.modules[top]
    bases = [Path(folder, *inner) for folder in getattr(package, "__path__", [])]
    files = [file for base in bases for file in (base / "__init__.py", base.with_suffix(".py"))]
    for file in filter(Path.is_file, files if bases or inner else [Path(package.__file__ or "")]):
        return ast.parse(file.read_bytes())
    return None


@cache
def _version(library: str) -> str:
    with suppress(PackageNotFoundError, ValueError):
        return version(library)
    return ""
