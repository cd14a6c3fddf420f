"""A method in a user's file. It travels as text, with the modules of the user's own that it imports.

So workers need no copy of it, and an edit during a run cannot mix two versions.
"""

import ast
import functools
import hashlib
import importlib.abc
import importlib.util
import linecache
import site
import sys
import sysconfig
import time
import tokenize
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from benchmark.errors import InputError, blaming_method

_OURS = ("benchmark", "methods", "search_spaces", "analysis")
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_BEGAN = time.time()
_ADDED_FOLDERS: set[str] = set()


@dataclass(frozen=True)
class Helper:
    """A module of the user's own."""

    name: str
    path: str
    source: str = field(repr=False)


@dataclass(frozen=True)
class MethodFile:
    name: str
    """Of the class."""
    path: str
    source: str = field(repr=False)
    helpers: tuple[Helper, ...] = ()

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.source.encode()).hexdigest()

    @property
    def imports(self) -> str:
        texts = [(helper.name, helper.source) for helper in self.helpers]
        return hashlib.sha256(repr(texts).encode()).hexdigest()

    @property
    def module(self) -> types.ModuleType:
        _FINDER.serve(self.helpers)
        return _execute(self)

    @property
    def cls(self) -> Any:
        return getattr(self.module, self.name)

    def homes(self) -> list[Path]:
        """The modules and packages to send to a cluster's nodes, for any other files that those packages hold."""
        paths = [Path(helper.path) for helper in self.helpers if "." not in helper.name]
        return [path.parent if path.name == "__init__.py" else path for path in paths]

    def with_helpers(self) -> "MethodFile":
        """As they are on disk now. A file that adds to `sys.path` must have been run for all to be found."""
        search = [entry for entry in sys.path if entry not in _ADDED_FOLDERS] + [str(Path(self.path).parent)]
        found: dict[str, Helper] = {}
        pending = [("", self.source)]
        while pending:
            for name in _imported(*pending.pop()):
                for spec in _users_specs(name, search):
                    if spec.name not in found and spec.origin and spec.origin.endswith(".py"):
                        found[spec.name] = Helper(spec.name, spec.origin, read_source(Path(spec.origin)))
                        pending.append((spec.parent or "", found[spec.name].source))
        return MethodFile(self.name, self.path, self.source, tuple(found[name] for name in sorted(found)))


def read_source(path: Path) -> str:
    try:
        with tokenize.open(path) as stream:
            return stream.read()
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"Cannot read the method file {path}: {cause}.") from error


def is_users(module: str, path: str | None) -> bool:
    """Whether it is neither ours nor installed."""
    installed = path is None or path.startswith(_INSTALLED) or "site-packages" in Path(path).parts
    return not installed and module.partition(".")[0] not in _OURS


def _imported(package: str, source: str) -> Iterator[str]:
    """The dotted names in all its import statements, those inside functions too."""
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):  # running it will say so
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".")) * bool(package):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _users_specs(name: str, search: Sequence[str]) -> Iterator[ModuleSpec]:
    """Of a module and the packages above it, for as far as they are the user's. Nothing is imported."""
    top, *rest = name.split(".")
    if top in sys.stdlib_module_names or top == "__main__":
        return
    finders = [
        finder for finder in sys.meta_path if finder not in (_FINDER, PathFinder)
    ]  # of editable installs
    spec = PathFinder.find_spec(top, search) or next(
        filter(None, (f.find_spec(top, None) for f in finders)), None
    )
    while spec:
        folders = list(spec.submodule_search_locations or [])
        if not is_users(top, spec.origin or next(iter(folders), None)):
            return
        yield spec
        parent, spec = spec.name, PathFinder.find_spec(rest[0], folders) if rest else None
        if spec:
            spec.name = f"{parent}.{rest.pop(0)}"


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports helpers from the text that was recorded."""

    def __init__(self) -> None:
        self._served: dict[str, Helper] = {}

    def serve(self, helpers: Sequence[Helper]) -> None:
        """If any is new or has changed, all are imported afresh, since they may hold parts of each other."""
        changed = [helper for helper in helpers if self._served.get(helper.name) != helper]
        if any(helper.name in self._served or not _is_current(helper) for helper in changed):
            for top in {helper.name.partition(".")[0] for helper in helpers}:
                for name in [name for name in sys.modules if name.partition(".")[0] == top]:
                    del sys.modules[name]
        self._served |= {helper.name: helper for helper in changed}
        if changed and self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._served or target:  # `importlib.reload` gives a target, and wants the file
            return None
        file = Path(self._served[name].path)
        folders = [str(file.parent)] if file.name == "__init__.py" else None
        return importlib.util.spec_from_file_location(
            name, file, loader=self, submodule_search_locations=folders
        )

    def exec_module(self, module: types.ModuleType) -> None:
        helper = self._served[module.__name__]
        _run(module, helper.path, helper.source)


_FINDER = _Finder()


def _is_current(helper: Helper) -> bool:
    """Whether any copy that the user's own program has imported can stay, with what that program has set in it."""
    if helper.name not in sys.modules:
        return True
    file = getattr(sys.modules[helper.name], "__file__", None)
    return file == helper.path and Path(file).exists() and Path(file).stat().st_mtime < _BEGAN


@functools.cache
def _execute(file: MethodFile) -> types.ModuleType:
    """It may import the files beside it, which cannot shadow ours."""
    key = hashlib.sha256((file.path + file.source + file.imports).encode()).hexdigest()[:12]
    module = sys.modules[f"user_method_{key}"] = types.ModuleType(f"user_method_{key}")
    module.__file__ = file.path
    if (folder := str(Path(file.path).parent)) not in sys.path:
        sys.path.append(folder)
        _ADDED_FOLDERS.add(folder)
    with blaming_method(file.name):
        _run(module, file.path, file.source)
    return module


def _run(module: types.ModuleType, path: str, source: str) -> None:
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)  # for tracebacks
    exec(compile(source, path, "exec"), vars(module))
